"""A Lance table's rows, read and written a fragment to a task."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.errors import Error
from bigalign.formats import base, records
from bigalign.formats.base import Block, Decoded, Reader
from bigalign.formats.schemas import find_columns, leads_to
from bigalign.formats.versions import Version, lance_errors, library
from bigalign.location import Location
from bigalign.options import ReadOptions

FRAGMENT_BYTES = 128 * 2**20
_BUFFER_BYTES = 16 * 2**20
_SAMPLE_ROWS = 64


class LanceReader(Reader):
    source: Version
    task_bytes = 2 * _BUFFER_BYTES

    def __init__(self, source: Version, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(source, options, precision)
        with lance_errors(source.location):
            fragments = source.dataset.get_fragments()
            self._fragments = [each.fragment_id for each in fragments]
            self._firsts = np.cumsum([0, *(each.count_rows() for each in fragments)]).tolist()
        if not self._firsts[-1]:
            raise Error(f"{source} has no rows. Name another version with #version=N.")
        schema = source.dataset.schema
        columns = find_columns(str(source), source.settings, schema)
        self._used = [name for name in schema.names if leads_to(name, columns.used)]
        sample = (rows for n in self._fragments for rows in self._scan(n, _SAMPLE_ROWS))
        header = records.header_of(str(source), self._firsts[-1], columns, sample)
        self.header = replace(header, batches=source.record.marks)
        self._block_rows = max(1, base.BLOCK_BYTES // header.row_bytes)
        self.segments = 1 if options.limit else len(fragments)

    @property
    def most_bytes(self) -> None:
        return None

    @property
    def _names(self) -> list[str] | None:
        return None if self.keeps_extras else self._used

    def _scan(self, fragment: int, rows: int) -> Iterator[pa.Table]:
        dataset = self.source.dataset
        with lance_errors(self.source.location):
            scanner = dataset.scanner(
                self._names,
                fragments=[dataset.get_fragment(fragment)],
                batch_size=rows,
                batch_readahead=2,
                io_buffer_size=_BUFFER_BYTES,
            )
            yield from map(pa.table, scanner.to_batches())

    def blocks(self, segment: int) -> Iterator[Block]:
        for n in range(len(self._fragments)) if self.segments == 1 else [segment]:
            row = self._firsts[n]
            for table in self._scan(self._fragments[n], self._block_rows):
                yield partial(self._decode, table, row)
                row += len(table)

    def _decode(self, table: pa.Table, first_row: int) -> Decoded:
        decoded, cause = records.decode(self.header, table, first_row, extras=self.keeps_extras)
        return self.finite_only(decoded, first_row, cause)


class RowsReader(LanceReader):
    """Only the rows with these ids, in all their columns."""

    keeps_extras = True

    def __init__(self, whole: LanceReader, ids: np.ndarray) -> None:
        vars(self).update(vars(whole), keeps_extras=True)
        self.header = replace(whole.header, rows=len(ids))
        self._ids, self._segment_rows = ids, 4 * self._block_rows
        self.segments = -(-len(ids) // self._segment_rows)

    def blocks(self, segment: int) -> Iterator[Block]:
        start = segment * self._segment_rows
        for row in range(start, min(start + self._segment_rows, len(self._ids)), self._block_rows):
            yield partial(self._take, row)

    def _take(self, row: int) -> Decoded:
        with lance_errors(self.source.location):
            table = self.source.dataset._take_rows(self._ids[row : row + self._block_rows].tolist())
        return self._decode(table, row)


def write_fragments(
    location: Location, mode: str, schema: pa.Schema, tables: Iterable[pa.Table]
) -> list[Any]:
    """Files that no version holds until a commit names them, so a task is safe to repeat."""
    failures = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for table in tables:
                yield from table.to_batches()
        except BaseException as failure:  # Lance would keep only its text.
            failures.append(failure)

    with lance_errors(location):
        fragments = library(location).fragment.write_fragments(
            pa.RecordBatchReader.from_batches(schema, batches()),
            location.url,
            schema,
            mode=mode,
            storage_options=location.object_store_options(),
        )
    if failures:
        raise failures[0]
    for file in (file for fragment in fragments for file in fragment.files):
        (location / "data" / file.path).flush()
    return fragments
