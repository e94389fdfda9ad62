"""Generalised Procrustes: from fits between pairs of inputs to one space that favours none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bigalign.arguments.options import FitOptions
from bigalign.checks.lengths import exploded_beyond
from bigalign.engine.pairing.bundle import Bundle
from bigalign.engine.running import memory
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.fitting.fit_map import Fitted
from bigalign.fitting.methods.catalogue import summation_for
from bigalign.geometry.affine import Affine, Solution
from bigalign.geometry.chains import followed_by, into_target_frame
from bigalign.model.table import Header
from bigalign.unifying.consensus_pass import Member, sums_with_others
from bigalign.unifying.generalised_procrustes import next_round

_MOST_ROUNDS = 20
_FLAT = 1e-5  # A round that raises the mean correlation by less is the last.


def consensus_needs(headers: Sequence[Header], dim: int) -> Needs:
    matrices = sum(8 * each.dim * max(each.dim, dim) for each in headers)
    return Needs(per_task=2 * matrices + 30 * memory.MB, alone=6 * matrices)


def find_consensus(
    run: Run,
    bundle: Bundle,
    fits: Sequence[tuple[int, Fitted] | None],
    options: FitOptions,
    weights: Sequence[float] | None = None,
) -> list[Solution]:
    """Rotate each of a bundle's first tables onto the mean of the others, until that gains nothing.

    `fits` has, for each table, the number of its partner and its fit onto that. One table has None,
    and the result lies in its frame.
    """
    anchor = fits.index(None)
    dim = bundle.headers[anchor].dim
    maps = [_through_partners(fits, n, dim) for n in range(len(fits))]
    if len(fits) == 2:  # Their own fit is the consensus.
        return maps
    # Every table needs an offset if one does.
    shift = any(each.source.offset is not None for each in maps)
    options = replace(options, shift=shift, no_shift=not shift, center=False)
    members = [
        Member(
            weight=weights[n] if weights else 1,
            summation=summation_for(options, bundle.headers[n].dim, dim),
            partner=fit[0] if fit else None,
            admits=fit[1].admits if fit else None,
            exploded_beyond=None if options.no_robust else exploded_beyond,
            top=options.fit_top if fit else None,
        )
        for n, fit in enumerate(fits)
    ]
    for _ in range(_MOST_ROUNDS):
        sums = sums_with_others(run, bundle, members, [each.source for each in maps])
        with run.on_client("Solving"):
            maps, gain = next_round(maps, [each.moments for each in sums], anchor, options)
        if gain < _FLAT:
            break
    return maps


def _through_partners(fits: Sequence[tuple[int, Fitted] | None], start: int, dim: int) -> Solution:
    """Compose the fits that lead from one table to the anchor."""
    move, scale = Affine(), 1.0
    while fit := fits[start]:
        start, solution = fit[0], fit[1].map.solution
        move, scale = followed_by(move, into_target_frame(solution)), scale * solution.scale
    return Solution(replace(move, matrix=np.eye(dim)) if move.matrix is None else move, scale=scale)
