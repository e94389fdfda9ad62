"""Reading a file once, into scratch space, so that it can be read by row range from then on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.engine.run import Run
from bigalign.engine.scratch import Scratch
from bigalign.engine.spill import Spill, column
from bigalign.engine.task import advance, in_order
from bigalign.errors import Error, counted
from bigalign.feedback import warn
from bigalign.formats.base import SKIPPED, Reader
from bigalign.location import explain
from bigalign.table import CHUNK_BYTES, Batch, Header, Table, as_lists, as_matrix, joined, pieces

_WORDS, _VECTORS, _EXTRAS, _SEGMENTS_PER_BATCH = range(4)


@dataclass(frozen=True)
class Part:
    """The batches that one task staged."""

    spill: Spill
    lengths: list[int]


def stage_batches(scratch: Scratch | None, batches: Iterable[Batch]) -> Part:
    lengths = []

    def segments() -> Iterator[pa.Table | None]:
        for batch in filter(len, batches):
            lengths.append(len(batch))
            yield pa.table({"word": batch.words})
            yield pa.table({"vector": as_lists(batch.vectors)})
            yield batch.extras
            advance(len(batch))

    return Part(Spill.write(scratch, segments()), lengths)


class Staged(Table):
    """Batches of any length, end to end."""

    def __init__(
        self, header: Header, parts: list[Part], scratch: Scratch | None, *, has_gaps: bool = False
    ) -> None:
        self._has_gaps = has_gaps  # Rows were skipped, so the stored numbers are the true ones.
        self._batches = [(part.spill, n) for part in parts for n in range(len(part.lengths))]
        self._bounds = np.cumsum([0, *(length for part in parts for length in part.lengths)])
        self._extra_bytes = sum(s.size(n * _SEGMENTS_PER_BATCH + _EXTRAS) for s, n in self._batches)
        self._scratch = scratch  # Kept alive by this reference.
        self.header = replace(header, rows=int(self._bounds[-1]))

    def _read(self, rows: range, segment: int, unpack: Callable) -> np.ndarray | pa.Array:
        found = []
        for index, part in pieces(self._bounds, rows):
            spill, number = self._batches[index]
            found.append(unpack(spill.read(number * _SEGMENTS_PER_BATCH + segment))[part])
        return joined(found)

    @property
    def step(self) -> int:
        """Other columns, such as documents, can outweigh the vectors."""
        if not self._extra_bytes:
            return super().step
        return max(1, min(super().step, CHUNK_BYTES * len(self) // self._extra_bytes))

    def words(self, rows: range) -> pa.Array:
        if self.header.key_type == "position" and not self._has_gaps:
            return super().words(rows)
        return self._read(rows, _WORDS, partial(column, name="word"))

    def vectors(self, rows: range) -> np.ndarray:
        return self._read(rows, _VECTORS, lambda table: as_matrix(column(table, "vector")))

    def extras(self, rows: range) -> pa.Table | None:
        return self._read(rows, _EXTRAS, lambda table: table) if self._extra_bytes else None


def ingest(run: Run, reader: Reader) -> Table:
    header, source = reader.header, reader.source
    here, segments = source.is_pipe, reader.segments
    scratch = run.scratch(reader.most_bytes)
    promised = reader.promised_rows
    expected = promised if promised and promised < 2 * header.rows + 2 else header.rows
    expected = min(expected, reader.options.limit or expected)
    results = run.map(
        f"Reading {source.name}",
        partial(_read_segment, reader, scratch, run.helper_threads(segments, here=here)),
        range(segments),
        [expected // segments] * segments,
        here=here,
    )
    oddities = sum((found for _, found in results), Counter[str]())
    table = Staged(header, [part for part, _ in results], scratch, has_gaps=oddities[SKIPPED] > 0)
    if oddities[SKIPPED] and header.key_type == "position" and not reader.has_word_list:
        raise Error(
            f"{source} has {counted(oddities[SKIPPED], 'bad row')} and no words. Skipping a row "
            "would shift all that follow. Repair the file."
        )
    for oddity, count in oddities.items():
        warn(f"{source}: {oddity}: {count:,}.")
    if len(table) < (reader.options.limit or np.inf):
        _check_count(reader, len(table) + oddities[SKIPPED])
    if not len(table):
        raise Error(f"{source} holds no usable vectors. Download or export it again.")
    return table


def _read_segment(
    reader: Reader, scratch: Scratch | None, threads: int, segment: int
) -> tuple[Part, Counter[str]]:
    oddities: Counter[str] = Counter()

    def batches() -> Iterator[Batch]:
        wanted = reader.options.limit or np.inf
        for decoded in in_order(reader.blocks(segment), threads):
            oddities.update(decoded.oddities)
            yield decoded.batch
            if (wanted := wanted - len(decoded.batch)) <= 0:
                return

    try:
        return stage_batches(scratch, batches()), oddities
    except OSError as error:
        if reader.source.is_pipe:  # A retry would start in the middle.
            raise explain(error) from error
        raise


def _check_count(reader: Reader, found: int) -> None:
    promised = reader.promised_rows
    if promised is None or promised == found:
        return
    mismatch = (
        f"{reader.source}: the header promises {counted(promised, 'row')}, "
        f"and the file has {found:,}."
    )
    if found < promised and not reader.options.allow_truncated:
        raise Error(
            f"{mismatch} It was probably cut: download it again, or pass --allow-truncated."
        )
    warn(f"{mismatch} All of them were read.")
