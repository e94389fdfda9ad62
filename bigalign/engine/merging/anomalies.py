"""Counting the signs of a broken export among an update's rows."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigalign.engine.fitting.reduce import usable_pairs
from bigalign.engine.merging.hashing import hash_rows
from bigalign.engine.pairing.gather import Gathered
from bigalign.engine.pairing.join import JoinIndex
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance
from bigalign.engine.tables import take
from bigalign.geometry.affine import Affine, lengths, nonzero
from bigalign.model.table import Table

LONGER, SHORTER = 3, 10  # Times beyond nearly all of the base's lengths.
_ENOUGH_ROWS = 30  # Fewer say too little of the usual lengths for the narrower margin.
_RUN = 10  # Fewer identical rows may be chance.
_COMMONEST = 1000  # Of a task's repeated rows, so many are counted on.


@dataclass(frozen=True)
class Anomalies:
    zeros: int = 0
    odd_lengths: int = 0  # Exploded rows, and collapsed ones that would replace a live row.
    identical: int = 0  # Rows in runs of identical ones that the base doesn't have.


@dataclass(frozen=True)
class _Counts:
    zeros: int
    long: int
    short: int
    hashes: Counter  # Of rows that occur several times, or for pairs of their two rows.

    def __add__(self, other: _Counts) -> _Counts:
        hashes = Counter(dict((self.hashes + other.hashes).most_common(_COMMONEST)))
        return _Counts(
            self.zeros + other.zeros, self.long + other.long, self.short + other.short, hashes
        )


def find_anomalies(
    run: Run, new: Table, transform: Affine, base: Table, pairs: Gathered | None
) -> Anomalies:
    """Judge `new`, after `transform`, by a few chunks of `base`, and suspects by their old rows."""
    usual = run.call("Sampling lengths", partial(_usual_lengths, base))
    work = partial(_count_rows, new, transform, usual)
    found = run.fold(f"Checking {new.header.name}", work, run.groups(new), operator.add)
    runs = {row: count for row, count in found.hashes.items() if count >= _RUN}
    shared = _Counts(0, 0, 0, Counter())
    if pairs and (found.long or found.short or runs):
        work = partial(_count_pairs, pairs, transform, usual, list(runs))
        shared = run.fold("Checking shared rows", work, pairs.groups, operator.add)

    were: dict[int, list[int]] = defaultdict(list)  # The runs that each run's keys had in the base.
    for (row, _), count in shared.hashes.items():
        were[row].append(count)
    identical = sum(
        count
        for row, count in runs.items()
        if max(were[row], default=0) < 2 or sum(were[row]) - max(were[row]) >= _RUN
    )
    return Anomalies(found.zeros, found.long - shared.long + shared.short, identical)


def _usual_lengths(base: Table) -> tuple[float, float]:
    steps = list(base.steps())
    chosen = {steps[n * (len(steps) - 1) // 2] for n in range(3)} if steps else set()
    found = np.concatenate([[], *(lengths(base.vectors(rows)) for rows in chosen)])
    if not found.any():
        return 0, np.inf
    low, high = np.quantile(found[found > 0], [0.001, 0.999], method="nearest")
    return low / SHORTER, high * (LONGER if len(found) >= _ENOUGH_ROWS else SHORTER)


def _count_rows(new: Table, transform: Affine, usual: tuple[float, float], group: range) -> _Counts:
    zeros, sizes, hashes = 0, [], []
    for rows in new.steps(group):
        vectors = new.vectors(rows)
        live = vectors[nonzero(vectors)]
        zeros += len(rows) - len(live)
        sizes.append(lengths(transform(live)))
        hashes.append(hash_rows(live))
        advance(len(rows))
    found = np.concatenate(sizes)
    values, counts = np.unique(np.concatenate(hashes), return_counts=True)
    repeats = dict(zip(values[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True))
    return _Counts(
        zeros, int(np.sum(found > usual[1])), int(np.sum(found < usual[0])), Counter(repeats)
    )


def _count_pairs(
    pairs: Gathered, transform: Affine, usual: tuple[float, float], runs: list[int], group: range
) -> _Counts:
    """Count the long rows that were as long before, and the short ones that were not as short."""
    total = _Counts(0, 0, 0, Counter())
    for source, old in usable_pairs(pairs, [group]):
        now, before = lengths(transform(source.vectors)), lengths(old)
        long = (now > usual[1]) & (now <= before * LONGER)
        short = (now < usual[0]) & (now < before / SHORTER)
        hashes = hash_rows(source.vectors)
        in_run = np.isin(hashes, np.array(runs, np.uint64))
        both = Counter(zip(hashes[in_run].tolist(), hash_rows(old[in_run]).tolist(), strict=True))
        total += _Counts(0, int(long.sum()), int(short.sum()), both)
    return total


def first_conflict(run: Run, index: JoinIndex) -> tuple[int, int] | None:
    """Return two rows with one key and different vectors, given a table's join with itself."""
    found = run.map("Comparing repeated keys", partial(_first_conflict, index), index.groups)
    return next(filter(None, found), None)


def _first_conflict(index: JoinIndex, group: range) -> tuple[int, int] | None:
    repeats = (matches := index.load(group))[~matches.first]
    differ = (take(index.source, repeats.rows) != take(index.source, repeats.partners)).any(axis=1)
    found = repeats[differ]
    return (int(found.partners[0]), int(found.rows[0])) if len(found) else None
