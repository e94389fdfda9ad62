"""Moving a sample of a fit's pairs by maps that never saw them."""

from __future__ import annotations

import numpy as np

from bigalign.engine.running.run import Run
from bigalign.fitting.solver import Evidence, Solver
from bigalign.geometry.sums import pair_weights
from bigalign.geometry.validation import Validation

ENOUGH_HELD_OUT = 200  # With fewer held-out words, all the pairs are cross-validated instead.


def validate(
    run: Run, solver: Solver, whole: Evidence, kept: Evidence, trusted: np.ndarray
) -> Validation:
    """Move all the fetched pairs of `whole` by a fit on the `kept` ones, which `trusted` flags."""
    (source, target), held = whole.fetched, whole.held
    held_rows = np.unique(held[0].source_rows) if held else np.empty(0, np.int64)
    sums = kept.sums[solver.summation]
    with run.on_client("Validating"):
        if len(held_rows) < ENOUGH_HELD_OUT or not sums.count:
            weights = pair_weights(solver.options.pair_weighting, source.vectors, target)
            return Validation.in_folds(source.vectors, target, source.source_rows, trusted, weights)
        # Without an offset, all the pairs of a narrow cone would miss alike.
        solution, held_out = (
            solver.shifted.closed_form(sums),
            np.isin(source.source_rows, held_rows),
        )
        return Validation.of(solution, source.vectors, target, held_out, trusted)
