"""A Lance table's rows, read and written a fragment to a task."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import ReadOptions
from bigalign.formats import records
from bigalign.formats.lance import Version, lance_errors
from bigalign.formats.lines import BLOCK_BYTES
from bigalign.formats.records import Decoded
from bigalign.formats.schemas import find_columns, leads_to
from bigalign.messages.errors import Error
from bigalign.sources.base import Block, BlockSource

_BUFFER_BYTES = 16 * 2**20
_SAMPLE_ROWS = 64


class LanceSource(BlockSource):
    file: Version
    task_bytes = 2 * _BUFFER_BYTES

    def __init__(self, file: Version, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(file, options, precision)
        with lance_errors(file.location):
            fragments = file.dataset.get_fragments()
            self._fragments = [each.fragment_id for each in fragments]
            self._firsts = np.cumsum([0, *(each.count_rows() for each in fragments)]).tolist()
        if not self._firsts[-1]:
            raise Error(f"{file} has no rows. Name another version with #version=N.")
        schema = file.dataset.schema
        columns = find_columns(str(file), file.settings, schema)
        self._used = [name for name in schema.names if leads_to(name, columns.used)]
        sample = (rows for n in self._fragments for rows in self._scan(n, _SAMPLE_ROWS))
        header = records.header_of(str(file), self._firsts[-1], columns, sample)
        self.header = replace(header, batches=file.record.marks)
        self._block_rows = max(1, BLOCK_BYTES // header.row_bytes)
        self.segments = 1 if options.limit else len(fragments)

    @property
    def most_bytes(self) -> None:
        return None

    @property
    def _names(self) -> list[str] | None:
        return None if self.keeps_extras else self._used

    def _scan(self, fragment: int, rows: int) -> Iterator[pa.Table]:
        dataset = self.file.dataset
        with lance_errors(self.file.location):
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


class LanceRowsSource(LanceSource):
    """Only the rows with these ids, in all their columns."""

    keeps_extras = True

    def __init__(self, whole: LanceSource, ids: np.ndarray) -> None:
        vars(self).update(vars(whole), keeps_extras=True)
        self.header = replace(whole.header, rows=len(ids))
        self._ids, self._segment_rows = ids, 4 * self._block_rows
        self.segments = -(-len(ids) // self._segment_rows)

    def blocks(self, segment: int) -> Iterator[Block]:
        start = segment * self._segment_rows
        for row in range(start, min(start + self._segment_rows, len(self._ids)), self._block_rows):
            yield partial(self._take, row)

    def _take(self, row: int) -> Decoded:
        with lance_errors(self.file.location):
            table = self.file.dataset._take_rows(self._ids[row : row + self._block_rows].tolist())
        return self._decode(table, row)
