"""Measuring how far each pair lies apart after mapping, and how its neighbourhoods compare."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigalign.engine.pairing.gather import Gathered, usable_pairs
from bigalign.engine.running.run import Run
from bigalign.fitting.pair_distances import RECORD, moved_records
from bigalign.geometry.affine import Solution, unit
from bigalign.geometry.best import Best
from bigalign.geometry.topk import Ranker

RANK_BINS, LENGTH_BINS, BINS_PER_DOUBLING = 64, 1024, 8


def _farthest(records: np.ndarray, count: int) -> np.ndarray:
    return records[np.lexsort((records["source_row"], -records["cosine_distance"]))[:count]]


@dataclass(frozen=True)
class DriftSummary:
    """The drift of all pairs in bounded space: totals by bin, and the records of a few pairs.

    Totals are rows of (pairs, Σ residual², Σ cosine distance).
    """

    by_rank: np.ndarray  # Bin n holds the target rows from 2^n − 1 up to 2^(n+1) − 1.
    by_length: np.ndarray
    directions: np.ndarray  # The sums of each side's unit rows, after mapping.
    moved: np.ndarray  # Records, as are the rest.
    moved_frequent: np.ndarray
    first: np.ndarray  # With the lowest target rows.
    sampled: np.ndarray


@dataclass(frozen=True)
class DriftMeasure:
    """Computes the `DriftSummary` of all pairs under a map, in one pass."""

    solution: Solution
    frequent_rows: int
    most_moved: int
    most_first: int
    sample: np.ndarray  # Of source rows.

    def summarize(self, run: Run, gathered: Gathered) -> DriftSummary:
        work = partial(self._of_group, gathered)
        return run.fold("Comparing pairs", work, gathered.groups, self._merge)

    def _of_group(self, gathered: Gathered, group: range) -> DriftSummary:
        dim = self.solution.source.output_dim(gathered.source.header.dim)
        batches, directions = [np.empty(0, RECORD)], np.zeros((2, dim))
        for source, target in usable_pairs(gathered, [group]):
            moved = self.solution.source(source.vectors), self.solution.target(target)
            batches.append(moved_records(source, target, *moved))
            directions += [unit(side).sum(axis=0) for side in moved]
        records = np.concatenate(batches)

        def totals(bins: np.ndarray, count: int) -> np.ndarray:
            values = None, records["residual"] ** 2, records["cosine_distance"]
            bins = np.clip(np.floor(bins), 0, count - 1).astype(int)
            return np.stack([np.bincount(bins, value, count) for value in values], axis=1)

        return self._trimmed(
            totals(np.log2(records["target_row"] + 1), RANK_BINS),
            totals(np.log2(records["length"]) * BINS_PER_DOUBLING + LENGTH_BINS // 2, LENGTH_BINS),
            directions,
            records,
            records[records["target_row"] < self.frequent_rows],
            records,
            records[np.isin(records["source_row"], self.sample)],
        )

    def _merge(self, one: DriftSummary, other: DriftSummary) -> DriftSummary:
        both = list(zip(vars(one).values(), vars(other).values(), strict=True))
        return self._trimmed(*(a + b for a, b in both[:3]), *map(np.concatenate, both[3:]))

    def _trimmed(self, *parts: np.ndarray) -> DriftSummary:
        by_rank, by_length, directions, moved, frequent, first, sampled = parts
        first, sampled = (
            part[np.lexsort((part["source_row"], part["target_row"]))] for part in (first, sampled)
        )
        moved, frequent = (_farthest(part, self.most_moved) for part in (moved, frequent))
        return DriftSummary(
            by_rank, by_length, directions, moved, frequent, first[: self.most_first], sampled
        )


def neighbourhoods(
    run: Run, gathered: Gathered, queries: tuple[np.ndarray, np.ndarray], k: int
) -> list[Best]:
    """Find the k nearest pairs to some rows, in the source's space and in the target's.

    Only paired rows count, so that the lists are comparable. An id is source row × len(target) +
    target row.
    """
    shards, sizes = gathered.shards(run.slots)
    work = partial(_neighbourhoods, gathered, [unit(side) for side in queries], k)
    return run.fold("Comparing neighbours", work, shards, _add_each, sizes)


def _add_each(one: list[Best], other: list[Best]) -> list[Best]:
    return list(map(operator.add, one, other))


def _neighbourhoods(
    gathered: Gathered, queries: list[np.ndarray], k: int, groups: list[range]
) -> list[Best]:
    found = [Ranker(side, k) for side in queries]
    for source, target in usable_pairs(gathered, groups):
        ids = source.source_rows * len(gathered.target) + source.target_rows
        for ranker, rows in zip(found, (source.vectors, target), strict=True):
            ranker.offer(unit(rows), ids)
    return [ranker.best for ranker in found]
