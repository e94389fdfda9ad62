"""CSV and TSV tables: a row to a line, with a column of words or without."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.options import ReadOptions
from bigalign.formats.lines import Lines, head_lines
from bigalign.formats.records import EMPTY_WORD, Decoded
from bigalign.formats.result_tables import unguarded_formulas
from bigalign.messages.errors import Error, quote
from bigalign.model.table import Batch, Columns, Header
from bigalign.sources.base import SKIPPED
from bigalign.sources.cells import cells_of, find_separator, leading_cells
from bigalign.sources.columns import SAMPLE_LINES, WORD_AND_VALUE, Layout, count_values, find_layout
from bigalign.sources.text import COUNTS, NUMBER, LineSource, trailing_numbers
from bigalign.storage.compression import by_name
from bigalign.storage.files import InputFile


def _separator(file: InputFile) -> bytes | None:
    named = by_name(file.name)[0].endswith((".csv", ".tsv"))
    head = head_lines(file)[:SAMPLE_LINES]
    lines = [line for line in head[:20] if line.strip()]
    if not lines or COUNTS.fullmatch(lines[0]):
        return None
    sample = [line for line in head if line.strip(b" \t,;")][-15:]
    # Commas come last: beside another separator they are decimal marks, or part of a list.
    separator = find_separator(sample, (b"\t", b";", b","), count_values, 1 if named else 2)
    if separator == b"\t" and not named:
        # GloVe text with tabs is a table too. It is read as text, where quotes are words.
        has_words = not all(NUMBER.fullmatch(line.partition(b"\t")[0]) for line in lines)
        if (
            has_words
            and len(trailing_numbers(lines[0])) > 1
            and not lines[0].endswith(b"\t%d" % (len(trailing_numbers(lines[0])) - 1))
        ):
            return None
    return separator


class CsvSource(LineSource):
    """Each row is rewritten as a line of text vectors, for the same compiled parser."""

    format = "csv"

    @staticmethod
    def recognises(file: InputFile) -> bool:
        return _separator(file) is not None

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(file, options, precision)
        self._layout = layout = find_layout(file, _separator(file) or b",")
        self.skip, self.ignored_columns = layout.skip, layout.ignored
        rows = (file.size or 0) * len(head_lines(file)) // len(file.head)
        key_type = "position" if layout.key is None else "text"
        self.header = Header(str(file), rows, layout.dim, precision, key_type)  # type: ignore[arg-type]
        self._others: dict[str, int] = {}
        if layout.headings:
            columns, self._others = _columns(layout, precision)
            self.header = replace(self.header, columns=columns)
        self.blank = b' \t\r"' + layout.separator
        if layout.in_one_cell:
            self._as_text = bytes.maketrans(b"[](){},;|", b" " * 9)
        else:  # The other mark becomes one that no number has, since it would group thousands.
            self._as_text = bytes.maketrans(
                *((b",.", b".,") if layout.decimal_comma else (b"", b""))
            )
        self._rest_as_text = (
            bytes(range(256)).replace(layout.separator, b" ").translate(self._as_text)
        )

    def _split(self, line: bytes) -> tuple[bytes, bytes]:
        """A row's word, and its values with spaces between them."""
        layout, separator = self._layout, self._layout.separator
        leading = list(islice(leading_cells(line, separator), layout.values.start))
        rest = line[leading[-1][1] if leading else 0 :]
        as_text = self._as_text
        if layout.values.stop == layout.width and b'"' not in rest and not layout.in_one_cell:
            cells, values, as_text = [cell for cell, _ in leading], rest, self._rest_as_text
        else:
            cells = cells_of(line, separator)
            stop = layout.values.stop + max(0, len(cells) - layout.width)  # A surplus must show.
            values = b" ".join(cells[layout.values.start : stop])
        word = cells[layout.key] if layout.key is not None and layout.key < len(cells) else b""
        if layout.literal_quotes:
            word = b"".join(line.split(separator)[layout.key :][:1])
        if layout.key_holds_value and (found := WORD_AND_VALUE.fullmatch(word)):
            word, values = found[1], b"%b %b" % (found[2], values)
        return word, values.translate(as_text)

    def _extras(self, rows: list[bytes]) -> pa.Table | None:
        if not (self.keeps_extras and self._others):
            return None
        separator, width = self._layout.separator, max(self._others.values()) + 1
        columns: dict[str, list[str | None]] = {name: [] for name in self._others}
        for row in rows:
            cells = [cell for cell, _ in islice(leading_cells(row, separator), width)]
            for name, place in self._others.items():
                cell = cells[place] if place < len(cells) else b""
                columns[name].append(cell.decode(errors="backslashreplace") or None)
        return pa.table(
            {
                name: unguarded_formulas(pa.array(cells, pa.string()))
                for name, cells in columns.items()
            }
        )

    def _check_row_numbers(self, lines: Lines, rows: list[tuple[int, bytes]]) -> None:
        """A filtered frame's index can count up for long before its first gap."""
        cells = [(n, next(leading_cells(row, self._layout.separator))[0]) for n, row in rows]
        for (_, before), (line, cell) in pairwise(cells):
            if before.isdigit() and cell not in (b"0", b"%d" % (int(before[:30]) + 1)):
                raise Error(
                    f"{self.file}, {lines.place(line)}: the first column stops counting rows, "
                    "so it may be the key. Add #key=column1, or an empty #key= to pair by position."
                )

    def _parse_plain(self, lines: Lines, wanted: float) -> Decoded | None:
        """A block of bare words and numbers needs only blanks for its separators."""
        layout, separator = self._layout, self._layout.separator
        if (
            (layout.key, layout.values) != (0, range(1, layout.width))
            or layout.in_one_cell
            or layout.decimal_comma
            or layout.key_holds_value
            or any(mark in lines.text for mark in {b'"', b" ", b"\t"} - {separator})
        ):
            return None
        text = np.frombuffer(lines.text, np.uint8)
        blanked = text ^ (text == separator[0]) * np.uint8(separator[0] ^ ord(" "))
        with suppress(Error):
            decoded = self.parse(replace(lines, text=blanked.tobytes()), wanted)
            joins_cells = pc.any(pc.match_substring(decoded.batch.words, " ")).as_py()
            has_no_word = (text[lines.spans()[0]] == separator[0]).any()
            if not (joins_cells or has_no_word or decoded.anomalies.total()):
                return decoded
        return None

    def _parse_cells(self, lines: Lines, wanted: float) -> Decoded:
        starts, ends = lines.spans()
        rows = [lines.text[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
        split = [self._split(row) if row.strip(self.blank) else None for row in rows]
        for line, row in enumerate(split):
            if row and not row[1].strip() and rows[line].count(b'"') % 2:
                raise Error(
                    f"{self.file}, {lines.place(line)}: a quoted cell runs past the end of the "
                    "line. Take the line breaks out of the cells, or export the table as Parquet."
                )
        if self._layout.row_numbers:
            self._check_row_numbers(lines, [(n, rows[n]) for n, row in enumerate(split) if row])
        text = b"".join(b"w %b\n" % row[1] if row else b"\n" for row in split)
        keys = [row[0] if row else b"" for row in split]
        return self.parse(replace(lines, text=text), wanted, keys, self._extras(rows))

    def decode(self, lines: Lines, wanted: float) -> Decoded:
        decoded = self._parse_plain(lines, wanted) or self._parse_cells(lines, wanted)
        if self._layout.key is None:
            del decoded.anomalies[EMPTY_WORD]
        batch = decoded.batch
        if _ends_in_totals(batch):
            if not self.options.skip_bad_rows:
                place = f"the row {quote(batch.words[-1].as_py())}"
                raise self.bad_row(place, "it is the sum of the others", "Delete the totals")
            batch = batch.take(np.arange(len(batch) - 1))
            decoded.anomalies[SKIPPED] += 1
        if order := self._layout.order:
            batch = replace(batch, vectors=batch.vectors.take(order, axis=1))
        return Decoded(replace(batch, words=unguarded_formulas(batch.words)), decoded.anomalies)


def _ends_in_totals(batch: Batch) -> bool:
    """Return whether the last row is named like a spreadsheet's totals, and sums the others."""
    if len(batch) < 3 or not re.search(r"(?i)\b(total|sum)", batch.words[-1].as_py()):
        return False
    sums = batch.vectors[:-1].sum(axis=0, dtype=np.float64)
    return bool(np.abs(batch.vectors[-1] - sums).max() < 0.01 * np.abs(sums).max())


def _columns(layout: Layout, precision: np.dtype) -> tuple[Columns, dict[str, int]]:
    """The table under a file's headings, and the places of its other columns, which stay text."""
    headings, start = layout.headings, layout.values.start
    dimensions = () if layout.in_one_cell else headings[start : layout.values.stop]
    # A column with no heading holds row numbers or nothing, unless it is the key or the vector.
    wanted = {n: name for n, name in enumerate(headings) if name and n not in layout.values}
    if layout.key is not None:
        wanted.setdefault(layout.key, "word")
    wanted[start] = "vector" if dimensions else headings[start] or "vector"
    names: dict[int, str] = {}
    for place, name in wanted.items():
        while name in names.values():
            name += "_"
        names[place] = name
    kind = pa.list_(pa.from_numpy_dtype(precision), layout.dim)
    schema = pa.schema([(names[n], kind if n == start else pa.string()) for n in sorted(names)])
    key = None if layout.key is None else names[layout.key]
    dimensions = tuple(dimensions[n] for n in layout.order or range(len(dimensions)))
    places = {names[n]: n for n in sorted(names) if n not in (start, layout.key)}
    return Columns(schema, key, names[start], headings=dimensions), places
