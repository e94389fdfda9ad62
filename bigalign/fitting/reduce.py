"""Step 3 of the data path: sums over all pairs."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigalign.engine.pairing.gather import Gathered, Pairs, SourceRows, usable_pairs
from bigalign.engine.running.run import Run
from bigalign.geometry.affine import (
    Affine,
    Solution,
    cosines,
    lengths,
    squared_lengths,
)
from bigalign.geometry.sums import Summation, Sums, weighted_lengths
from bigalign.messages.errors import Error

_SMALL_SUMS = 8 * 2**20
_MOST_ROUNDS, _LEAST_REMOTE_GROUPS = 8, 4


@dataclass(frozen=True)
class Reduced:
    """The sums of all pairs but those held out, which are kept as they are."""

    sums: list[Sums]  # One for each summation.
    held_out: list[Pairs]
    longest: np.ndarray  # The greatest `weighted_lengths` on each side.

    def __add__(self, other: Reduced) -> Reduced:
        sums, held_out = [*map(operator.add, self.sums, other.sums)], self.held_out + other.held_out
        return Reduced(sums, held_out, np.maximum(self.longest, other.longest))

    def held_out_pairs(self) -> Pairs | None:
        """Return the held-out pairs, sorted by row number."""
        return lowest_pairs(None, *self.held_out)


def only_zeros(gathered: Gathered) -> Error:
    names = f"{gathered.source.header.name} and {gathered.target.header.name}"
    return Error(f"Every pair of {names} has a row of zeros. Check the vectors.")


def summing_tasks(run: Run, sum_bytes: int, groups: int) -> int:
    """Return how many tasks share a pass over some groups, if each returns sums of this size.

    Many tasks keep all slots busy to the end, but large sums are costly to keep and to send.
    """
    rounds = _MOST_ROUNDS if sum_bytes < _SMALL_SUMS else 1
    if run.plan.window:  # A task on remote storage begins by waiting.
        rounds = min(rounds, max(1, groups // run.slots // _LEAST_REMOTE_GROUPS))
    return min(groups, run.slots * rounds)


def reduce_pairs(
    run: Run, gathered: Gathered, summations: list[Summation], hold: np.ndarray
) -> Reduced:
    """Sum the pairs, holding out those of the source rows in `hold`."""
    dims = gathered.source.header.dim, gathered.target.header.dim
    size = sum(summation.bytes(*dims) for summation in summations)
    work = partial(_reduce, gathered, summations, np.sort(hold))
    shards, sizes = gathered.shards(summing_tasks(run, size, len(gathered.groups)))
    return run.fold("Summing pairs", work, shards, operator.add, sizes)


def _reduce(
    gathered: Gathered, summations: list[Summation], hold: np.ndarray, groups: list[range]
) -> Reduced:
    sums, held_out, longest = [Sums() for _ in summations], [], np.zeros(1)
    padded = np.append(hold, -1)
    for source, target in usable_pairs(gathered, groups):
        found = weighted_lengths(summations[0].weighting, source.vectors, target)
        longest = np.maximum(longest, found.max(axis=1, initial=0))
        held = padded[np.searchsorted(hold, source.source_rows)] == source.source_rows
        if held.any():
            held_out.append((source[held], target[held]))
        kept = _without(source.vectors, held), _without(target, held)
        sums = [sums[n] + each(*kept) for n, each in enumerate(summations)]
    return Reduced(sums, held_out, longest)


def _without(batch: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    """Drop a few rows by moving the last ones into their places, which spares a copy of all."""
    count = len(batch) - np.count_nonzero(dropped)
    if count < len(batch):
        batch = batch if batch.flags.owndata else batch.copy()  # A view is of a table's own rows.
        batch[:count][dropped[:count]] = batch[count:][~dropped[count:]]
    return batch[:count]


def squared_error(run: Run, gathered: Gathered, solution: Solution) -> float:
    """Return the sum of squared distances within pairs after mapping, measured row by row."""
    work = partial(_squared_error, gathered, solution)
    return run.fold("Measuring the error", work, gathered.groups, operator.add)


def _squared_error(gathered: Gathered, solution: Solution, group: range) -> float:
    pairs = usable_pairs(gathered, [group])
    errors = (solution.source(source.vectors) - solution.target(target) for source, target in pairs)
    return sum(float(squared_lengths(lengths(error).astype(float))) for error in errors)


def mean_cosine(run: Run, gathered: Gathered, transform: Affine) -> float:
    """Return the mean cosine of mapped source rows to their partners."""
    work = partial(_cosine_totals, gathered, transform)
    total, count = run.fold("Measuring cosines", work, gathered.groups, operator.add)
    return float(total / max(1, count))


def _cosine_totals(gathered: Gathered, transform: Affine, group: range) -> np.ndarray:
    totals = np.zeros(2)
    for source, target in usable_pairs(gathered, [group]):
        totals += cosines(transform(source.vectors), target).sum(dtype=float), len(target)
    return totals


def first_pairs(run: Run, gathered: Gathered, count: int, without: np.ndarray) -> Pairs:
    """Return the pairs with the lowest source rows, leaving some source rows out."""
    work = partial(_first_pairs, gathered, count, without)
    found = run.fold("Collecting pairs", work, gathered.groups, partial(lowest_pairs, count))
    if found is None:
        raise only_zeros(gathered)
    return found


def _first_pairs(gathered: Gathered, count: int, without: np.ndarray, group: range) -> Pairs | None:
    found: Pairs | None = None
    for source, target in usable_pairs(gathered, [group]):
        keep = ~np.isin(source.source_rows, without)
        if found and len(found[1]) == count:
            keep &= source.source_rows <= found[0].source_rows[-1]
        found = lowest_pairs(count, found, (source[keep], target[keep])) if keep.any() else found
    return found


def lowest_pairs(count: int | None, *parts: Pairs | None) -> Pairs | None:
    """Merge some pairs, and keep the `count` with the lowest source rows."""
    if not (present := [part for part in parts if part]):
        return None
    source = SourceRows.concatenate([rows for rows, _ in present])
    order = np.lexsort((source.target_rows, source.source_rows))[:count]
    return source[order], np.concatenate([targets for _, targets in present])[order]
