"""The list that gives a matrix its words: one for each row, in order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.options import ReadOptions
from bigalign.files.input_file import InputFile
from bigalign.formats.shared.reader import INVALID_UTF8, Block, FileReader
from bigalign.lists.delimited import Row, Rows, as_number
from bigalign.lists.roles import (
    COUNT,
    KEY,
    Column,
    Layout,
    key_column,
    list_layout,
    refuse_split_keys,
)
from bigalign.lists.typed_tables import (
    MAX_HELD_BYTES,
    TextTable,
    count_escaped,
    note_headings,
    open_table,
)
from bigalign.messages.errors import Error, quote
from bigalign.model.table import MAX_WORD_BYTES, Batch, Header
from bigalign.tabular.records import Decoded


class WordListReader(FileReader):
    """Reads a matrix's words as an embedding of one dimension, all zeros.

    A blank line is the empty word, so that the lines after it keep their rows.
    `rows` are the matrix's, if it was read whole."""

    def __init__(self, file: InputFile, rows: int | None) -> None:
        super().__init__(file, ReadOptions(), np.dtype(np.float16))
        if file.head.startswith(np.lib.format.MAGIC_PREFIX):
            raise Error(f"{file} is a NumPy array. Save the words as text, JSON or Parquet.")
        self._layout = layout = _as_typed(list_layout(open_table(file, verbatim=True)))
        table, wanted = layout.table, file.settings.get("column")
        has_columns = layout.columns and wanted != "line"
        self._place = key_column(layout, None, ",").place if has_columns else 0
        self._numbers = self._row_numbers(rows or table.entries)
        words = (row.cell(self._place) for row in table.sample)
        self._is_padded = wanted is None and all(word.endswith(" ") for word in words)
        note_headings(table, top := self._top())
        self._after = top[-1].line if top else 0
        self.may_be_headed = not top and table.names is None and wanted is None
        self.header = Header(str(file), table.entries, 1, self.precision)

    @property
    def most_bytes(self) -> int | None:
        return super().most_bytes if isinstance(self._layout.table, TextTable) else None

    def _top(self) -> list[Row]:
        """Return the rows above the words. In a single column, a heading may as well be a word."""
        layout, wanted = self._layout, self.file.settings.get("column")
        if layout.heading and layout.heading.cell(self._place) == wanted:
            return layout.top
        if len(layout.columns) < 2:
            return []
        if layout.heading and (layout.is_certain or wanted is None):
            return layout.top
        return layout.row_count

    def _row_numbers(self, rows: int) -> Column | None:
        """Return the column that says which row each word is for, if there is one."""
        layout, wanted = self._layout, self.file.settings.get("order")
        if wanted:
            return None if wanted == "line" else layout.named("order", wanted)
        others = [each for each in layout.columns if each.place != self._place]
        for column in (c for c in others if not (c.is_row_numbers or c.is_named(COUNT))):
            numbers = {int(cell) for cell in column.cells if re.fullmatch(r"[0-9]{1,18}", cell)}
            is_distinct = len(numbers) == len(layout.body) > 1
            if is_distinct and max(numbers) <= rows:
                raise self._out_of_order(column)
        return next((each for each in others if each.is_row_numbers), None)

    def _out_of_order(self, column: Column) -> Error:
        return Error(
            f"{self.file}: column {quote(column.label)} looks like row numbers, out of order. "
            f"Add ,order={column.label} to give each word the row with its number, or "
            ",order=line to take the words as they come."
        )

    def _words(self) -> Iterator[pa.Array]:
        layout, numbers = self._layout, self._numbers
        places = [self._place, numbers.place] if numbers else [self._place]
        batches = layout.table.columns(places, self._after)
        if len(layout.columns) > 1:  # Then even the empty word has a row with cells.
            batches = (rows.where(rows.widths > 0) for rows in batches)
        if numbers and "order" in self.file.settings:
            yield self._sorted(numbers, batches)
            return
        expected = int(numbers.cells[0]) if numbers else 0
        for rows in batches:
            refuse_split_keys(layout, rows, ",")
            if numbers:
                found = rows.columns[1]
                if not found.equals(pa.array(expected + np.arange(len(found))).cast(pa.string())):
                    raise self._out_of_order(numbers)
                expected += len(found)
            yield rows.columns[0]

    def _sorted(self, numbers: Column, batches: Iterator[Rows]) -> pa.Array:
        if (self.file.size or 0) > MAX_HELD_BYTES:
            raise Error(f"{self.file} is too large to sort here. Sort it by its row numbers.")
        columns = zip(*(rows.columns for rows in batches), strict=True)
        words, found = map(pa.concat_arrays, columns)
        for start in (0, 1):
            places = pc.index_in(pa.array(start + np.arange(len(found))).cast(pa.string()), found)
            if not places.null_count:
                return words.take(places)
        raise Error(
            f"{self.file}: column {quote(numbers.label)} doesn't number each row once, from 0 "
            "or 1. Repair it, or add ,order=line to take the words as they come."
        )

    def blocks(self, segment: int) -> Iterator[Block]:
        return (partial(self._decode, words) for words in self._words() if len(words))

    def _decode(self, words: pa.Array) -> Decoded:
        if words.null_count:
            raise Error(f"{self.file}: a word is null. Give every row a word.")
        if pc.max(pc.binary_length(words)).as_py() > MAX_WORD_BYTES:
            raise Error(
                f"{self.file}: a word is longer than {MAX_WORD_BYTES:,} bytes. Put each "
                "word on a line of its own."
            )
        words = pc.utf8_rtrim(words, " ") if self._is_padded else words
        anomalies = Counter({INVALID_UTF8: count_escaped(words)})
        return Decoded(Batch(words, np.zeros((len(words), 1), self.precision)), anomalies)


def is_heading(first: list[str], rows: int) -> bool:
    """Return whether the first of a list's first two lines could name the words or count them."""
    is_above_numbers = as_number(first[0]) is None and as_number(first[-1]) is not None
    name = first[0].strip(' "')
    return is_above_numbers or name in ("0", "title", str(rows)) or bool(KEY.fullmatch(name))


def _as_typed(layout: Layout) -> Layout:
    """Return the layout of whole lines for a plain file, unless it is evidently in columns."""
    table = layout.table
    if not isinstance(table, TextTable) or table.separator is None:
        return layout
    wanted = table.settings.get("column")
    is_plain = not (wanted or table.is_csv or table.separator == "\t" or layout.is_certain)
    if wanted != "line" and not is_plain:
        return layout
    if is_plain and len(layout.columns) == 1 and table.separator != " ":  # Padded or quoted.
        return layout
    if is_plain and len(layout.columns) > 1:
        rows, first, last = layout.body, layout.columns[0], layout.columns[-1]
        is_counted = all(len(r.cells) > 1 and as_number(r.cells[-1]) is not None for r in rows)
        is_numbered = all(len(row.cells) > 1 and row.cells[0].isdigit() for row in rows)
        words = first if is_counted else last
        if len(rows) > 1 and (is_counted or is_numbered) and not words.repeats:
            cause = "every line has a number, which may be a count or part of the word"
            lines = Column(0, "line", [row.cells[0] for row in table.as_lines().sample])
            raise layout.unclear(cause, "column", [lines, words], ",")
    return list_layout(table.as_lines())
