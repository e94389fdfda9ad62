"""Writing CSV and TSV tables, and the CSV that pgvector loads."""

from __future__ import annotations

import json
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.options import OutputOptions
from bigalign.engine.running.run import Run
from bigalign.formats.shared.encoder import Encoder
from bigalign.formats.text import print_rows
from bigalign.messages.errors import Error
from bigalign.model.compound_keys import key_parts
from bigalign.model.keys import as_words
from bigalign.model.table import Batch, Header, Table, word_bytes
from bigalign.tabular.records import output_columns
from bigalign.tabular.result_tables import LOOKS_GUARDED, guarded_formulas

_NEEDS_QUOTES = r'[",;\t\n\r]|^ | $'


def _quoted(texts: pa.Array, needed: str = _NEEDS_QUOTES) -> pa.Array:
    """Put quotes around each text in which the pattern `needed` is found."""
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, needed), quoted, texts)


def _as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    try:
        return as_words(column)
    except pa.ArrowNotImplementedError:  # Lists and structs.
        dump = json.JSONEncoder(ensure_ascii=False, default=str).encode
        return pa.array([v if v is None else dump(v) for v in column.to_pylist()], pa.string())


def count_cells(run: Run, table: Table, pattern: str) -> int:
    """Count the headings, keys and other cells in which a pattern is found."""
    return sum(run.map("Checking cells", partial(_count_cells, table, pattern), run.groups(table)))


def _count_cells(table: Table, pattern: str, group: range) -> int:
    columns, count = table.header.columns, 0
    names = [*columns.schema.names, *columns.headings] if columns and not group.start else []
    for rows in table.steps(group):
        extras = table.extras(rows)
        for cells in (
            pa.array(names, pa.string()),
            table.words(rows),
            *(extras.columns if extras else ()),
        ):
            count += pc.sum(pc.match_substring_regex(_as_text(cells), pattern)).as_py() or 0
        names = []
    return count


class CsvEncoder(Encoder):
    """Writes CSV with headings: the input's own columns, or a word and a column to a dimension."""

    forbidden_in_words = r"[\n\r]"
    is_text = keeps_columns = escapes_formulas = True
    separator = ","
    always_one_cell = False
    _quotes_headings = False

    def __init__(self, header: Header, options: OutputOptions) -> None:
        super().__init__(header, options)
        given = header.columns
        self._columns = columns = output_columns(header, as_list=self.always_one_cell)
        self._dimensions = columns.dimensions or columns.headings
        if self.always_one_cell or (given and not (given.dimensions or given.headings)):
            self._dimensions = ()
        elif len(self._dimensions) != header.dim:
            self._dimensions = tuple(f"d{n}" for n in range(header.dim))
        # The dimensions stay side by side, where the first of them was.
        vector = set(columns.dimensions or [columns.vector])
        place = next(n for n, name in enumerate(columns.schema.names) if name in vector)
        names = [name for name in columns.schema.names if name not in vector]
        self._before, self._after = names[:place], names[place:]
        self._keys = columns.keys
        if not names:  # Row numbers, under an empty heading as pandas writes them.
            self._before = self._keys = [""]

    def prepare(self, run: Run, table: Table) -> None:
        if not self.escapes_formulas:  # Then readers must be told to leave apostrophes alone.
            self._quotes_headings = count_cells(run, table, LOOKS_GUARDED) > 0

    def _guarded(self, texts: pa.Array) -> pa.Array:
        return guarded_formulas(texts) if self.escapes_formulas else texts

    def _cells(self, column: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Return a column as cells. A null is empty and an empty string quoted, for PostgreSQL."""
        return _quoted(self._guarded(_as_text(column)), f"{_NEEDS_QUOTES}|^$").fill_null("")

    def preamble(self) -> bytes:
        names = [*self._before, *(self._dimensions or [self._columns.vector]), *self._after]
        needed = "^" if self._quotes_headings else _NEEDS_QUOTES
        cells = _quoted(self._guarded(pa.array(names)), needed)
        return f"{self.separator.join(cells.to_pylist())}\n".encode()

    def encode(self, batch: Batch) -> bytes:
        separator, extras = self.separator, batch.extras
        if self._dimensions and self._before == self._keys == self._keys[:1] and not self._after:
            return print_rows(self, _quoted(self._guarded(batch.words)), batch.vectors, separator)
        blank, within = pa.repeat("", len(batch)), separator if self._dimensions else ","
        printed = bytes(print_rows(self, blank, batch.vectors, within)).decode()
        values = pa.array([line[1:] for line in printed.splitlines()], pa.string())
        if not self._dimensions:
            mark = '"' if separator == "," else ""
            values = pc.binary_join_element_wise(f"{mark}[", values, f"]{mark}", "")
        try:
            keys = key_parts(batch.words, self._keys)
        except ValueError as error:
            raise Error(f"{self.header.name}: {error}. Write a format without columns.") from None
        before, after = (
            [self._cells(keys[n] if n in keys or extras is None else extras[n]) for n in names]
            for names in (self._before, self._after)
        )
        rows = pc.binary_join_element_wise(*before, values, *after, separator)
        return word_bytes(pc.binary_join_element_wise(rows, "\n", ""))[0].tobytes()


class TsvEncoder(CsvEncoder):
    """Writes the same table with tabs between its cells."""

    separator = "\t"


class PgvectorEncoder(CsvEncoder):
    """Writes CSV for PostgreSQL to load: the vector in one cell, and no text altered."""

    always_one_cell = True
    escapes_formulas = False
