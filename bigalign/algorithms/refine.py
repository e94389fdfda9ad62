"""Growing a fit's pairs from few, or from none."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigalign.algorithms.pairing import Pairing, pair_rows
from bigalign.algorithms.solver import NOTHING_HELD, Solver, reduce, rows_to_hold
from bigalign.engine.operations import learning
from bigalign.engine.operations.gather import Pairs
from bigalign.engine.operations.reduce import first_pairs
from bigalign.engine.running.run import Run
from bigalign.errors import PoorFit
from bigalign.geometry.induction import LEAST_AGREEMENT
from bigalign.geometry.sums import Sums
from bigalign.table import Table

_UNSUPERVISED_ROUNDS = 3


@dataclass(frozen=True)
class Refined:
    pairing: Pairing
    test: Pairs | None  # Pairs of the seed that took no part.
    agreement: float | None  # Between two searches, if self-learning was needed.
    seed_pairs: int

    @property
    def lacks_test(self) -> bool:
        """Too few pairs were given to hold any out, and induced ones would flatter the map."""
        return self.seed_pairs > 0 and self.test is None


def refine(
    run: Run, solver: Solver, source: Table, target: Table, seed: Pairing | None, rounds: int
) -> Refined:
    hold = NOTHING_HELD if seed is None else rows_to_hold(seed)

    def sums_of(pairing: Pairing, hold: np.ndarray = NOTHING_HELD) -> tuple[Sums, Pairs | None]:
        evidence = reduce(run, pairing.gathered, [solver], hold)
        return evidence.sums[solver.summation], evidence.held

    sums, test = (None, None) if seed is None else sums_of(seed, hold)
    # A dictionary stays in every round. Words that are merely spelt alike only start the first.
    trusted = seed.rows if seed and seed.rows is not None else np.empty((2, 0), np.int64)
    training = trusted[:, ~np.isin(trusted[0], hold)]

    def with_trusted(induced: learning.Rows, pairs: np.ndarray) -> Pairing:
        return pair_rows(run, source, target, np.unique(np.hstack([induced, pairs]), axis=1))

    agreement = None
    if sums is None or sums.count < max(source.header.dim, target.header.dim):
        # So few pairs fix only part of a map, and a full round would go astray.
        few = seed and sums and sums.count and first_pairs(run, seed.gathered, sums.count, hold)
        induced, agreement = learning.self_learn(
            run, source, target, learning.first_guess(run, source, target, few or None)
        )
        if agreement < LEAST_AGREEMENT and seed is None:
            raise PoorFit(
                f"Self-learning did not converge: two searches agree on only {agreement:.0%} of "
                "the frequent words. Nothing was written. Both inputs must list frequent words "
                "first. Try another --seed, or a --dictionary of 25 pairs with --refine 5."
            )
        sums, _ = sums_of(with_trusted(induced, training))

    for remaining in reversed(range(rounds or _UNSUPERVISED_ROUNDS)):
        induced = learning.induce(run, source, target, solver.closed_form(sums))
        if remaining:
            sums, _ = sums_of(with_trusted(induced, training))
    return Refined(with_trusted(induced, trusted), test, agreement, seed.count if seed else 0)
