"""Tables kept in scratch space, as the batches that tasks wrote."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.running.task import advance
from bigalign.engine.shuffling.spill import Spill, column, numbers
from bigalign.files.extents import expect
from bigalign.model.table import (
    CHUNK_BYTES,
    WHOLE_ROWS,
    Batch,
    Header,
    Reading,
    Table,
    as_lists,
    as_matrix,
    densest,
    joined,
    pieces,
)

_SEGMENT_OF, _SEGMENTS_PER_BATCH = {"words": 0, "weights": 0, "vectors": 1, "extras": 2}, 3


@dataclass(frozen=True)
class Part:
    """The batches that one task staged."""

    spill: Spill
    lengths: list[int]
    word_sizes: list[int]


def stage_batches(
    scratch: Scratch | None,
    batches: Iterable[Batch],
    first_rows: int = 0,
    is_needed: Callable[[pa.Array], np.ndarray] | None = None,
) -> Part:
    """Write batches to one file in scratch space, and return its description.

    After `first_rows`, only words that are needed keep their vectors. Others read as zeros.
    """
    lengths: list[int] = []
    word_sizes = []

    def vectors_of(batch: Batch) -> pa.Table:
        if is_needed is None or sum(lengths) - len(batch) < first_rows:
            return pa.table({"vector": as_lists(batch.vectors)})
        rows = np.flatnonzero(is_needed(batch.words))
        return pa.table({"vector": as_lists(batch.vectors[rows]), "row": rows})

    def segments() -> Iterator[pa.Table | None]:
        for batch in filter(len, batches):
            lengths.append(len(batch))
            word_sizes.append(pc.sum(pc.binary_length(batch.words)).as_py())
            yield pa.table(
                {"word": batch.words} | ({} if batch.weights is None else {"weight": batch.weights})
            )
            yield vectors_of(batch)
            yield batch.extras
            advance(len(batch))

    return Part(Spill.write(scratch, segments()), lengths, word_sizes)


class Staged(Table):
    """A table made of staged batches of any length."""

    def __init__(
        self, header: Header, parts: list[Part], scratch: Scratch | None, *, has_gaps: bool = False
    ) -> None:
        self._has_gaps = has_gaps  # Rows were skipped, so the stored numbers are the true ones.
        self._batches = [(part.spill, n) for part in parts for n in range(len(part.lengths))]
        self._bounds = np.cumsum([0, *(length for part in parts for length in part.lengths)])
        extras = (self._place(batch, "extras") for batch in range(len(self._batches)))
        self._extra_bytes = sum(spill.size(segment) for spill, segment, _ in extras)
        self.extra_bytes = math.ceil(self._extra_bytes / max(1, self._bounds[-1]))
        self._scratch = scratch  # Kept alive by this reference.
        sizes = np.cumsum([0, *(size for part in parts for size in part.word_sizes)])
        word_bytes = densest(self._bounds, sizes)
        self.header = replace(header, rows=int(self._bounds[-1]), word_bytes=word_bytes)

    def _read(self, rows: range, reading: str, unpack: Callable) -> np.ndarray | pa.Array:
        parts = pieces(self._bounds, rows)
        return joined([unpack(self._segment(index, reading))[part] for index, part in parts])

    def _place(self, batch: int, reading: str) -> tuple[Spill, int, Hashable]:
        """Return the spill and the segment that hold a part of a batch, and its stream of reads."""
        spill, number = self._batches[batch]
        return spill, number * _SEGMENTS_PER_BATCH + _SEGMENT_OF[reading], (id(self), reading)

    def _segment(self, batch: int, reading: str) -> pa.Table:
        spill, segment, stream = self._place(batch, reading)
        return spill.read(segment, stream)

    def expect(self, rows: range, reading: Reading = "vectors") -> None:
        is_stored = {"words": self._stores_words, "weights": self.header.weighted, "vectors": True}
        if is_stored[reading]:
            places = (self._place(index, reading) for index, _ in pieces(self._bounds, rows))
            expect(each for spill, at, stream in places for each in spill.extents(at, stream))

    @property
    def _stores_words(self) -> bool:
        return self.header.key_type != "position" or self._has_gaps

    @property
    def step(self) -> int:
        """Other columns, such as documents, can outweigh the vectors, and are copied more often."""
        if not self._extra_bytes:
            return super().step
        return max(1, min(super().step, CHUNK_BYTES // 4 * len(self) // self._extra_bytes))

    def words(self, rows: range) -> pa.Array:
        if not self._stores_words:
            return super().words(rows)
        return self._read(rows, "words", partial(column, name="word"))

    def vectors(self, rows: range) -> np.ndarray:
        parts = []
        for index, part in pieces(self._bounds, rows):
            table = self._segment(index, "vectors")
            vectors = kept = as_matrix(column(table, "vector"))
            if "row" in table.column_names:
                count = self._bounds[index + 1] - self._bounds[index]
                vectors = np.zeros((count, self.header.dim), kept.dtype)
                vectors[numbers(table, "row")] = kept
            parts.append(vectors[part])
        return joined(parts)

    def weights(self, rows: range) -> np.ndarray:
        if not self.header.weighted:
            return super().weights(rows)
        return self._read(rows, "weights", partial(numbers, name="weight"))

    def extras(self, rows: range) -> pa.Table | None:
        return self._read(rows, "extras", lambda table: table) if self._extra_bytes else None


def stage_rows(scratch: Scratch | None, table: Table, group: range) -> Part:
    return stage_batches(scratch, map(table.batch, table.scan(group, *WHOLE_ROWS)))


def checkpoint(run: Run, table: Table, *, here: bool = False) -> Table:
    """Compute a lazy table once, and keep it in scratch space."""
    size = table.header.bytes + (table.header.word_bytes + 24) * len(table)
    scratch = run.scratch(None if table.header.columns else size)
    work = partial(stage_rows, scratch, table)
    parts = run.map("Keeping rows", work, run.groups(table), here=here)
    return Staged(table.header, parts, scratch)
