"""Reading the vectors of Parquet files where they lie, a row group at a time."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.engine.shuffling.spill import BucketCache
from bigalign.engine.tables.views import View
from bigalign.files.extents import Extent, expect
from bigalign.files.lines import BLOCK_BYTES
from bigalign.formats.parquet.parquet_parts import Parts
from bigalign.formats.shared.reader import Block, Reader
from bigalign.model.table import Batch, Reading, Table, joined, non_finite_rows, pieces
from bigalign.tabular import records
from bigalign.tabular.parquet_file import open_parquet
from bigalign.tabular.records import Decoded

_GROUPS_PER_TASK = 32
_GAP_BYTES = 2**16  # Cheaper to read than to ask again.
_BEYOND_ANY_FILE = 2**62  # Arrow asks for the size only to check offsets against it.


class _Fetched(io.RawIOBase):
    """A file of which some extents have been read, and nothing else will be."""

    def __init__(self, extents: list[Extent]) -> None:
        self._parts = [(each.start, each.read()[0]) for each in extents]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, _BEYOND_ANY_FILE)[whence]
        return self._position

    def read(self, size: int = -1) -> Any:
        start, content = max(
            (part for part in self._parts if part[0] <= self._position), key=lambda part: part[0]
        )
        piece = content[self._position - start :][:size]
        self._position += len(piece)
        return piece.data


class RowGroups:
    """The row groups of a table's files, numbered across all of them."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._footers = parts, BucketCache[int, Any]()
        self._places = [(part, n) for part, own in enumerate(parts.groups) for n in range(len(own))]
        self.bounds = np.cumsum([0, *(rows for own in parts.groups for rows in own)])

    def __len__(self) -> int:
        return len(self._places)

    def begins_file(self, group: int) -> bool:
        return self._places[group][1] == 0

    def extents(self, group: int, names: list[str]) -> list[Extent]:
        """Return where some columns of a row group lie. Adjacent ones are read as one."""
        part, number = self._places[group]
        described, spans = self._footer(part).row_group(number), list[list[int]]()
        chunks = map(described.column, range(described.num_columns))
        wanted = (each for each in chunks if _belongs_to(each.path_in_schema, names))
        for start, size in sorted(map(_span, wanted)):
            if spans and start <= spans[-1][1] + _GAP_BYTES:
                spans[-1][1] = max(spans[-1][1], start + size)
            else:
                spans.append([start, start + size])
        file, stream = self._parts.files[part], (str(self._parts.file), *names)
        return [Extent(stream, file, start, stop - start) for start, stop in spans]

    def expect(self, groups: range | list[int], names: list[str]) -> None:
        """Have the columns of some row groups fetched ahead, as far as they are in one file."""
        own = (n for n in groups if self._places[n][0] == self._places[groups[0]][0])
        expect(extent for group in own for extent in self.extents(group, names))

    def tables(self, group: int, names: list[str], most_rows: int) -> Iterator[pa.Table]:
        """Read the named columns of one row group, `most_rows` at a time."""
        part, number = self._places[group]
        first_row = sum(self._parts.groups[part][:number])
        fetched = _Fetched(self.extents(group, names))
        with open_parquet(self._parts.name_of(part), fetched, self._footer(part)) as file:  # type: ignore[arg-type]
            stored = [name for name in file.schema.names if name in names]
            for batch in file.batches(most_rows, stored, [number]):
                yield self._parts.completed(part, batch, first_row)
                first_row += len(batch)

    def _footer(self, part: int) -> Any:
        return self._footers.get(part, self._parts.footer)


def _belongs_to(path: str, names: list[str]) -> bool:
    return any(path == name or path.startswith(f"{name}.") for name in names)


def _span(chunk: Any) -> tuple[int, int]:
    start = chunk.dictionary_page_offset if chunk.has_dictionary_page else None
    return min(start or chunk.data_page_offset, chunk.data_page_offset), chunk.total_compressed_size


class AllButVectors(Reader):
    """Reads a table's keys and its other columns, with a single zero in place of each vector."""

    def __init__(self, whole: Reader, groups: RowGroups, names: list[str]) -> None:
        super().__init__(whole.label, whole.options)
        self._whole, self._groups, self._names = whole, groups, names
        self.header = replace(whole.header, dim=1)
        self.segments = -(-len(groups) // _GROUPS_PER_TASK)

    def blocks(self, segment: int) -> Iterator[Block]:
        own = range(len(self._groups))[segment * _GROUPS_PER_TASK :][:_GROUPS_PER_TASK]
        most_rows = max(1, BLOCK_BYTES // self._whole.header.row_bytes)
        for group in own:
            if group == own.start or self._groups.begins_file(group):
                self._groups.expect(range(group, own.stop), self._names)
            row = int(self._groups.bounds[group])
            for table in self._groups.tables(group, self._names, most_rows):
                yield partial(self._decode, table, row)
                row += len(table)

    def _decode(self, table: pa.Table, first_row: int) -> Decoded:
        extras = self._whole.keeps_extras
        decoded, cause = records.decode(self.header, table, first_row, extras=extras, vectors=False)
        return self.finite_only(decoded, first_row, cause)


class VectorsInPlace(View):
    """A Parquet table whose vectors are read from its files. `rest` has its other columns."""

    def __init__(self, rest: Table, whole: Reader, groups: RowGroups, names: list[str]) -> None:
        super().__init__(rest, dim=whole.header.dim)
        self._reader, self._groups, self._names = whole, groups, names
        self._last = BucketCache[int, np.ndarray]()

    def expect(self, rows: range, reading: Reading = "vectors") -> None:
        if reading != "vectors":
            self.base.expect(rows, reading)
        else:
            self._groups.expect([n for n, _ in pieces(self._groups.bounds, rows)], self._names)

    def vectors(self, rows: range) -> np.ndarray:
        parts = pieces(self._groups.bounds, rows)
        return joined([self._last.get(group, self._decoded)[part] for group, part in parts])

    def _decoded(self, group: int) -> np.ndarray:
        rows, header = range(*self._groups.bounds[group : group + 2]), self._reader.header
        assert header.columns is not None
        keyless = replace(header, columns=replace(header.columns, key=None, has_weights=False))
        table = pa.concat_tables(self._groups.tables(group, self._names, len(rows)))
        decoded, cause = records.decode(keyless, table, rows.start, extras=False)
        if len(non_finite_rows(vectors := decoded.batch.vectors)):
            self._reader.finite_only(Decoded(Batch(self.words(rows), vectors)), rows.start, cause)
        return vectors
