"""The reader of any input that comes as Arrow tables."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import pyarrow as pa

from bigalign.arguments.options import ReadOptions
from bigalign.files.lines import BLOCK_BYTES
from bigalign.formats.shared.reader import Block, Reader
from bigalign.messages.errors import Error
from bigalign.model.table import Columns, Header
from bigalign.tabular import records
from bigalign.tabular.records import Decoded

SAMPLE_ROWS = 64


class ArrowReader(Reader):
    """Decodes a table that lies in parts, a part to a task. Workers get it pickled."""

    def __init__(
        self, label: str, options: ReadOptions, columns: Columns, part_rows: Sequence[int]
    ) -> None:
        """Find the header from the first rows, which `tables` must be ready to give."""
        Reader.__init__(self, label, options)
        if not sum(part_rows):
            raise Error(f"{label} has no rows. Name a table that has some.")
        self._parts, self._first_rows = range(len(part_rows)), [0, *accumulate(part_rows)]
        self._used = list(columns.stored or columns.used)
        self.header = self._described = self.describe(columns, sum(part_rows))
        self.segments = 1 if options.limit else len(part_rows)

    @abstractmethod
    def tables(self, part: int, names: list[str] | None, most_rows: int) -> Iterator[pa.Table]:
        """Yield one part's rows in order, with the named columns, or with all for None."""

    def describe(self, columns: Columns, rows: int) -> Header:
        """Make the header, with the dimension that the first rows have."""
        sample = (each for n in self._parts for each in self.tables(n, self._used, SAMPLE_ROWS))
        return records.header_of(self.label, rows, columns, sample, self.precision)

    def blocks(self, segment: int) -> Iterator[Block]:
        names = None if self.keeps_extras else self._used
        for part in self._parts if self.segments == 1 else [segment]:
            row = self._first_rows[part]
            for table in self.tables(part, names, max(1, BLOCK_BYTES // self.header.row_bytes)):
                yield partial(self._decode, table, row)
                row += len(table)

    def _decode(self, table: pa.Table, first_row: int) -> Decoded:
        decoded, cause = records.decode(self._described, table, first_row, extras=self.keeps_extras)
        return self.finite_only(decoded, first_row, cause)
