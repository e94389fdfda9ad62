"""Sorting a table of results that may be larger than memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.spill import Shuffle, Spill, numbers, spill_by


@dataclass(frozen=True)
class Ranking:
    """An order of records, highest `score` first, cut into ranges that are small enough to sort."""

    score: str
    tie_breakers: tuple[str, ...]  # Columns of numbers. The first must have few repeats.
    splitters: np.ndarray | None = None

    @staticmethod
    def range_count(run: Run, size: int) -> int:
        return math.ceil(2 * size / run.plan.largest_group)

    def keys(self, table: pa.Table) -> np.ndarray:
        """Return a key for each record that sorts as the records do.

        By score alone, all records with one score would fall into one range. NumPy orders complex
        numbers by their real part first.
        """
        return -numbers(table, self.score) + 1j * numbers(table, self.tie_breakers[0])

    def cut(self, sampled_keys: np.ndarray, ranges: int) -> Ranking:
        """Return this order with ranges that hold equal parts of a sample."""
        splitters = np.sort(sampled_keys)[np.arange(1, ranges) * len(sampled_keys) // ranges]
        return Ranking(self.score, self.tie_breakers, splitters)

    def spill(self, scratch: Scratch | None, table: pa.Table) -> Spill:
        assert self.splitters is not None
        ranges = np.searchsorted(self.splitters, self.keys(table))
        return spill_by(scratch, table, ranges, len(self.splitters) + 1)


@dataclass(frozen=True)
class Ranked:
    """Records that `Ranking.spill` has written. Iterating gives them in order, as tables."""

    ranking: Ranking
    shuffle: Shuffle

    def __iter__(self) -> Iterator[pa.Table]:
        ranking = self.ranking
        assert ranking.splitters is not None
        order = [(ranking.score, "descending"), *((n, "ascending") for n in ranking.tie_breakers)]
        for bucket in filter(self.shuffle.size, range(len(ranking.splitters) + 1)):
            yield pa.concat_tables(self.shuffle.segments(bucket)).sort_by(order)
