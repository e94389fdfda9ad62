"""Growing a fit's pairs from few, or from none."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigalign.checks.pairs import Judgement
from bigalign.engine.pairing.gather import Pairs
from bigalign.engine.running.run import Run
from bigalign.fitting import learning
from bigalign.fitting.frequent_words import as_table
from bigalign.fitting.judging import judge_alone
from bigalign.fitting.methods.induction import FREQUENT_ROWS, LEARNING_ROWS
from bigalign.fitting.pair_rules import Pairing, pair_rows
from bigalign.fitting.reduce import first_pairs
from bigalign.fitting.robust import sample_rows
from bigalign.fitting.solver import Solver, reduce, rows_to_hold
from bigalign.fitting.too_few_pairs import is_alphabetical
from bigalign.geometry.sums import Sums
from bigalign.model.table import Table

_UNSUPERVISED_ROUNDS, _MOST_ROUNDS = 3, 10
_LEAST_GROWTH = 1.04  # Of the margin, in a round.

Choice = Callable[[int], np.ndarray]  # From a count to the numbers of so many rows.


@dataclass(frozen=True)
class Refined:
    pairing: Pairing
    test: Pairs | None  # Pairs of the seed that took no part.
    agreement: float | None  # Between two searches, if self-learning was needed.
    seed_pairs: int
    is_listed: bool  # Whether the seed was a dictionary.
    margin: float  # Of the last round's pairs.
    judgement: Judgement  # Of the seed, if that was large enough to go without self-learning.

    @property
    def lacks_test(self) -> bool:
        """Too few pairs were given to hold any out, and induced ones would flatter the map."""
        return self.seed_pairs > 0 and self.test is None


class _FrequentRows:
    """Some frequent rows of both sides as small tables, and the way back to their numbers."""

    def __init__(self, run: Run, tables: list[Table], choices: list[Choice], count: int) -> None:
        self._rows = [np.sort(choose(count)) for choose in choices]
        self.tables = [as_table(run, *side) for side in zip(tables, self._rows, strict=True)]

    def numbered(self, pairs: learning.Rows) -> np.ndarray:
        return np.stack([rows[side] for rows, side in zip(self._rows, pairs, strict=True)])


def _spread_rows(table: Table, count: int) -> np.ndarray:
    return np.arange(0, len(table), math.ceil(len(table) / count))


def refine(
    run: Run, solver: Solver, source: Table, target: Table, seed: Pairing | None, rounds: int | None
) -> Refined:
    """Induce pairs among frequent words for some rounds, starting from the `seed`'s if any.

    With None for `rounds`, it goes on while the pairs' margin grows.
    """
    dims = source.header.dim, target.header.dim
    hold, trusted = np.empty(0, np.int64), np.empty((2, 0), np.int64)
    evidence = sums = agreement = None
    judgement = Judgement()
    if seed:
        hold = rows_to_hold(seed)
        evidence = reduce(run, seed.gathered, [solver], hold, sample_rows(solver.options, dims))
        sums = evidence.sums[solver.summation]
        # A dictionary stays in every round. Words that are merely spelt alike only start the first.
        trusted = trusted if seed.rows is None else seed.rows
    tables = [source, target]
    rows = evidence.fetched[0] if evidence else None
    paired = (rows.source_rows, rows.target_rows) if rows else (None, None)
    # In alphabetical order, words spelt alike lie together and say nothing of frequency. Rows from
    # all over the file start instead, and those that find partners lead to the frequent ones.
    unordered = [bool(seed and not trusted.size and is_alphabetical(table)) for table in tables]
    choices: list[Choice] = [
        partial(_spread_rows, table)
        if unordered[n]
        else partial(learning.frequent_rows, run, table, paired[n])
        for n, table in enumerate(tables)
    ]

    def with_trusted(induced: np.ndarray, pairs: np.ndarray) -> Pairing:
        return pair_rows(run, source, target, np.unique(np.hstack([induced, pairs]), axis=1))

    def training_sums(induced: np.ndarray) -> Sums:
        pairing = with_trusted(induced, trusted[:, ~np.isin(trusted[0], hold)])
        return reduce(run, pairing.gathered, [solver]).sums[solver.summation]

    if seed and sums and 2 * sums.count >= max(dims):
        judgement = judge_alone(run, seed, are_listed=True)
    else:  # So few pairs fix only part of a map, and a full round would go astray.
        few = seed and sums and sums.count and first_pairs(run, seed.gathered, sums.count, hold)
        top = _FrequentRows(run, tables, choices, LEARNING_ROWS)
        start = learning.first_guess(run, top.tables[0], top.tables[1], few or None)
        induced, agreement = learning.self_learn(run, top.tables[0], top.tables[1], start)
        sums = training_sums(top.numbered(induced))

    margin, count = 0.0, _MOST_ROUNDS if rounds is None else rounds or _UNSUPERVISED_ROUNDS
    for remaining in reversed(range(count)):
        frequent = _FrequentRows(run, tables, choices, FREQUENT_ROWS)
        latest = learning.induce(
            run, frequent.tables[0], frequent.tables[1], solver.closed_form(sums)
        )
        found, has_grown = frequent.numbered(latest.rows), latest.margin > _LEAST_GROWTH * margin
        margin = latest.margin
        if not (remaining and (has_grown or rounds is not None)):
            break
        sums = training_sums(found)
        choices = [partial(learning.frequent_rows, run, tables[n], found[n]) for n in (0, 1)]
    test, given = evidence.held if evidence else None, seed.count if seed else 0
    pairing = with_trusted(found, trusted)
    return Refined(pairing, test, agreement, given, bool(trusted.size), margin, judgement)
