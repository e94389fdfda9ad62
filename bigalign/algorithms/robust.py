"""Looking for pairs that disagree with the rest, in the sample that a fit's pass brings back."""

from __future__ import annotations

import numpy as np

from bigalign.algorithms.solver import Evidence, Solver
from bigalign.engine.running import memory
from bigalign.engine.running.run import Run
from bigalign.geometry.affine import Solution
from bigalign.geometry.outliers import LEAST_PAIRS, Consensus, consensus_on, find_consensus
from bigalign.options import FitOptions

_SAMPLE_ROWS = 8192
_ROWS_PER_DIM = 10  # Enough for the closer half of half of them to fix a map.


def sample_rows(options: FitOptions, dims: tuple[int, int]) -> int:
    usual = min(_SAMPLE_ROWS, memory.SMALLEST_GROUP // (4 * sum(dims)))
    return max(usual, _ROWS_PER_DIM * max(dims) * options.robust)


def find_outliers(
    run: Run, options: FitOptions, evidence: Evidence, fitted: Solution | None = None
) -> Consensus | None:
    """`fitted` is the map of all the pairs. It serves where the sample is too small to fit on."""
    if not (parts := [each for each in (evidence.sample, evidence.held) if each]):
        return None
    dims = parts[0][0].vectors.shape[1], parts[0][1].shape[1]
    count = sum(len(target) for _, target in parts)
    stride = 1 if options.robust else max(1, count // max(2048, _ROWS_PER_DIM * max(dims)))
    source = np.concatenate([rows.vectors[::stride] for rows, _ in parts])
    target = np.concatenate([rows[::stride] for _, rows in parts])
    if count < LEAST_PAIRS:
        return None
    if fitted and count < (2 if count >= evidence.count else _ROWS_PER_DIM / 2) * max(dims):
        return consensus_on(fitted, source, target)
    if options.method == "auto":  # The most general closed form that the sample can fix.
        is_ample = count >= _ROWS_PER_DIM * max(dims)
        options = FitOptions(method="ridge" if is_ample else "orthogonal", shift=True)
    with run.on_client("Looking for outliers"):
        return find_consensus(source, target, Solver(run, options, dims).fit_rows)
