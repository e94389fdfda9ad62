"""Step 2 of the data path: bring each paired source row to the task that has its target row."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import psutil
import pyarrow as pa

from bigalign.engine.pairing.join import JoinIndex, hash_integers
from bigalign.engine.running import memory
from bigalign.engine.running.memory import GROUP_COPIES
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.running.task import advance
from bigalign.engine.shuffling.spill import (
    BucketCache,
    Shuffle,
    Spill,
    column,
    numbers,
    spill_sorted,
    unpacked_extras,
    with_extras,
)
from bigalign.engine.tables.views import read_rows, take
from bigalign.geometry.affine import (
    nonzero,
)
from bigalign.model.sampling import draw
from bigalign.model.table import Table, as_lists, as_matrix, joined, pieces, split, within

TEST_ROWS = 1000  # The start of a sample, at most, is held out to test a map.
SAMPLE_ROWS = 2**15
_ROW_NUMBER_BYTES = 16
_MOST_PASSES = 16
_BATCH_ROWS = 2048  # Both sides of a batch stay in the processor's cache between passes.


@dataclass(frozen=True)
class SourceRows:
    """Source rows, each with the number of its target row."""

    source_rows: np.ndarray
    target_rows: np.ndarray
    vectors: np.ndarray
    extras: pa.Table | None = None  # The source's other columns, where they were asked for.

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, which: np.ndarray | slice) -> SourceRows:
        extras = None if self.extras is None else self.extras.take(np.arange(len(self))[which])
        return SourceRows(
            self.source_rows[which], self.target_rows[which], self.vectors[which], extras
        )

    def for_target_rows(self, rows: range) -> SourceRows:
        """Return the rows paired with these target rows. `target_rows` must be sorted."""
        return self[slice(*np.searchsorted(self.target_rows, (rows.start, rows.stop)))]

    @classmethod
    def concatenate(cls, parts: list[SourceRows]) -> SourceRows:
        columns = zip(*((p.source_rows, p.target_rows, p.vectors) for p in parts), strict=True)
        return cls(*map(joined, columns))


# Source rows, and the target vector of each.
Pairs = tuple[SourceRows, np.ndarray]


class Gathered(ABC):
    """The pairs of two tables, readable by range of target rows."""

    source: Table
    target: Table
    groups: list[range]  # The target's rows, in the ranges that one task should take.
    count: int
    sample: np.ndarray  # Paired source rows, in a seeded order independent of chunking.

    @abstractmethod
    def source_rows_for(self, rows: range) -> list[SourceRows]:
        """Return the source rows paired with these target rows, at most one for each."""

    @abstractmethod
    def pairs(self, group: range) -> Iterator[Pairs]:
        """Yield a group's pairs in small batches, in no particular order.

        The caller may overwrite an array that is no view.
        """

    @abstractmethod
    def expect(self, group: range) -> None:
        """Say that the running task will ask for this group's `pairs`."""

    def touches(self, rows: range) -> bool:
        """Return whether any of these target rows may have a pair."""
        return True

    def shards(self, count: int) -> tuple[list[list[range]], list[int]]:
        """Divide the groups among at most `count` tasks, and count each task's rows."""
        shards = [self.groups[start::count] for start in range(min(count, len(self.groups)))]
        return shards, [sum(map(len, shard)) for shard in shards]


class InOrder(Gathered):
    """Two tables that pair row by row, so nothing has to move."""

    def __init__(self, run: Run, source: Table, target: Table) -> None:
        self.source, self.target, self.count = source, target, len(source)
        self._step = min(source.step, target.step)
        self.groups = run.groups(target)
        self.sample = draw(self.count, SAMPLE_ROWS, run.seed)

    def source_rows_for(self, rows: range) -> list[SourceRows]:
        numbered = np.arange(rows.start, rows.stop)
        return [SourceRows(numbered, numbered, self.source.vectors(rows), self.source.extras(rows))]

    def expect(self, group: range) -> None:
        self.source.expect(group)
        self.target.expect(group)

    def pairs(self, group: range) -> Iterator[Pairs]:
        for rows in split(group, self._step):
            numbered, chunk = np.asarray(rows), self.target.vectors(rows)
            source = SourceRows(numbered, numbered, self.source.vectors(rows))
            for batch in map(within, split(range(len(rows)), _batch_rows(self.target))):
                yield source[batch], chunk[batch]
            advance(len(rows))


class Shuffled(Gathered):
    """The source's paired rows, spilled in the order of their target rows. Every byte is written
    once and read once, where indexing a Dask array would take a task for each pair of chunks.
    Where the rows can be picked out of the source itself, only their numbers are spilled."""

    def __init__(
        self,
        run: Run,
        index: JoinIndex,
        target: Table,
        *,
        extras: bool = False,
        by_group: bool = False,
    ) -> None:
        """Shuffle the pairs. `by_group` promises that they will be read only by whole `groups`."""
        self.source, self.target, self.count = index.source, target, index.pairs
        row_bytes = self.source.header.row_bytes + _ROW_NUMBER_BYTES
        row_bytes += extras * self.source.extra_bytes
        self._in_place = by_group and _is_quicker_in_place(run, index, target)
        # Each bucket picked in place costs a pass, and nothing is made from it.
        self._capacity = run.plan.largest_group * (GROUP_COPIES if self._in_place else 1)
        self._bucket_rows = run.group_rows(target, row_bytes, self._in_place * self._capacity)
        picked_bytes = self._in_place * self.source.header.row_bytes
        scratch = run.scratch(index.pairs * (row_bytes - picked_bytes))
        layout = _Layout(target.step, len(target), self._bucket_rows, not self._in_place, extras)
        send = partial(_scatter, index, layout, scratch, run.seed)
        sent = run.map("Gathering pairs", send, index.groups)
        self._shuffle = Shuffle([spill for part in sent for spill in part.spills], scratch)
        self._touched = np.unique(np.concatenate([part.target_steps for part in sent]))
        self._loaded = BucketCache[int, list[SourceRows]]()
        self.sample = _sample(np.concatenate([part.sample for part in sent]), run.seed)
        self.groups = list(filter(self.touches, split(range(len(target)), self._bucket_rows)))

    def touches(self, rows: range) -> bool:
        steps = (rows.start // self.target.step, (rows.stop - 1) // self.target.step + 1)
        start, stop = np.searchsorted(self._touched, steps)
        return bool(stop > start)

    def _segments(self, bucket: int) -> Iterator[SourceRows]:
        for table in self._shuffle.segments(bucket):
            rows, source = numbers(table, "source"), self.source
            vectors = (
                take(source, rows, source.peek)
                if self._in_place
                else as_matrix(column(table, "vector"))
            )
            yield SourceRows(rows, numbers(table, "target"), vectors, unpacked_extras(table))

    def source_rows_for(self, rows: range) -> list[SourceRows]:
        found: list[SourceRows] = []
        for part in filter(self.touches, split(rows, self._bucket_rows)):
            bucket = self._loaded.get(
                part.start // self._bucket_rows, lambda n: list(self._segments(n))
            )
            found += filter(len, (segment.for_target_rows(part) for segment in bucket))
        return found

    def expect(self, group: range) -> None:
        self._shuffle.expect(group.start // self._bucket_rows)
        for rows in filter(self.touches, self.target.steps(group)):
            self.target.expect(rows)

    def pairs(self, group: range) -> Iterator[Pairs]:
        held: list[SourceRows] = []
        size = 0
        for segment in self._segments(group.start // self._bucket_rows):
            # Only a dictionary with many words for one translation can overfill a bucket.
            if size > self._capacity:
                yield from self._with_targets(held, group)
                held, size = [], 0
            held.append(segment)
            size += segment.vectors.nbytes
        yield from self._with_targets(held, group)

    def _with_targets(self, segments: list[SourceRows], group: range) -> Iterator[Pairs]:
        most = min(self.source.step, self.target.step, _batch_rows(self.target))
        for rows in self.target.steps(group):
            if parts := list(filter(len, (each.for_target_rows(rows) for each in segments))):
                chunk = self.target.vectors(rows)
                for batch in _in_batches(parts, most):
                    yield batch, chunk.take(batch.target_rows - rows.start, axis=0)
            advance(len(rows))


class Filtered(Gathered):
    """The pairs for which a test of their vectors holds."""

    def __init__(
        self, base: Gathered, keeps: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> None:
        self.source, self.target, self.groups = base.source, base.target, base.groups
        self.count, self.sample, self._base, self._keeps = base.count, base.sample, base, keeps

    def source_rows_for(self, rows: range) -> list[SourceRows]:
        chunk = self.target.vectors(rows)
        return [
            source[self._keeps(source.vectors, chunk[source.target_rows - rows.start])]
            for source in self._base.source_rows_for(rows)
        ]

    def expect(self, group: range) -> None:
        self._base.expect(group)

    def pairs(self, group: range) -> Iterator[Pairs]:
        for source, target in self._base.pairs(group):
            is_pair = nonzero(source.vectors) & nonzero(target)
            source, target = (
                (source, target) if is_pair.all() else (source[is_pair], target[is_pair])
            )
            if (kept := self._keeps(source.vectors, target)).any():
                yield source[kept], target[kept]


def _batch_rows(table: Table) -> int:
    """Return how many pairs make a batch. Wide rows need more, to outweigh merging d×d sums."""
    return max(_BATCH_ROWS, 4 * table.header.dim)


def _in_batches(parts: list[SourceRows], size: int) -> Iterator[SourceRows]:
    bounds = np.cumsum([0, *map(len, parts)])
    for batch in split(range(bounds[-1]), size):
        yield SourceRows.concatenate(
            [parts[index][piece] for index, piece in pieces(bounds, batch)]
        )


@dataclass(frozen=True)
class _Scattered:
    spills: list[Spill]
    target_steps: np.ndarray
    sample: np.ndarray


def _is_quicker_in_place(run: Run, index: JoinIndex, target: Table) -> bool:
    """Return whether picking rows from the source is quicker than spilling them.

    Each bucket visits every chunk, so it takes few buckets and a source in the page cache.
    """
    header, plan = index.source.header, run.plan
    return (
        not run.cluster
        and plan.largest_group > 4 * memory.SMALLEST_GROUP  # A tight plan has no room to spare.
        and index.pairs * header.row_bytes > plan.spill_memory
        and len(target) * header.row_bytes < _MOST_PASSES * GROUP_COPIES * plan.largest_group
        and header.bytes < psutil.virtual_memory().available / 2
        and index.source.has_random_access
    )


@dataclass(frozen=True)
class _Layout:
    target_step: int
    target_rows: int
    bucket_rows: int
    has_vectors: bool
    has_extras: bool


def _scatter(
    index: JoinIndex, layout: _Layout, scratch: Scratch | None, seed: int, group: range
) -> _Scattered:
    if index.pairs > len(index.source) // 2:  # Then its rows will be wanted, whichever match.
        index.source.expect(group)
    matches = index.load(group)
    matches = matches[matches.paired()]
    spills = []
    for start in range(0, len(matches), index.group_rows):  # A row may have several pairs.
        part = matches[start : start + index.group_rows]
        part = part[np.argsort(part.partners)]
        table = pa.table({"source": part.rows, "target": part.partners})
        if layout.has_vectors:
            table = table.append_column("vector", as_lists(take(index.source, part.rows)))
        else:
            for rows in index.source.scan(group, "vectors"):
                index.source.vectors(rows)  # It verifies them.
        if layout.has_extras:
            ascending, slots = np.unique(part.rows, return_inverse=True)
            table = with_extras(
                table, read_rows(index.source, ascending, index.source.extras).take(slots)
            )
        buckets = math.ceil(layout.target_rows / layout.bucket_rows)
        spills.append(spill_sorted(scratch, table, part.partners // layout.bucket_rows, buckets))
    touched = np.flatnonzero(np.bincount(matches.partners // layout.target_step))
    # Together the tasks offer twice as many rows as the sample takes.
    is_drawn = hash_integers(matches.rows, seed) / 2.0**64 <= 2 * SAMPLE_ROWS / index.pairs
    return _Scattered(spills, touched, matches.rows[is_drawn])


def _sample(rows: np.ndarray, seed: int) -> np.ndarray:
    rows = np.sort(rows)
    rows = rows[np.diff(rows, prepend=-1) > 0]
    return rows[np.argsort(hash_integers(rows, seed))[:SAMPLE_ROWS]]


def usable_pairs(gathered: Gathered, groups: Sequence[range]) -> Iterator[Pairs]:
    """Yield the groups' pairs in batches, without those that have a row of zeros."""
    for group in groups:
        gathered.expect(group)
    for group in groups:
        for source, target in gathered.pairs(group):
            usable = nonzero(source.vectors) & nonzero(target)
            yield (source, target) if usable.all() else (source[usable], target[usable])
