"""CSV and TSV tables of vectors: a column to a dimension, or a list in one cell."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.options import ReadOptions
from bigalign.files.input_file import InputFile
from bigalign.files.lines import BLOCK_BYTES, MAX_LINE_BYTES, Lines, head_lines
from bigalign.formats.shared.reader import INVALID_UTF8, SKIPPED, Block
from bigalign.formats.text import COUNTS, LineReader, trailing_numbers
from bigalign.lists.delimited import Dialect, Row, Rows, as_number
from bigalign.lists.roles import Column, Layout, between_spaces, values_in
from bigalign.lists.separators import find_dialect
from bigalign.lists.typed_tables import LineTable, count_escaped
from bigalign.lists.vector_roles import label, vector_columns, vector_key, vector_layout
from bigalign.messages.errors import Error, counted, quote
from bigalign.model.compound_keys import JOINT, joined_key
from bigalign.model.table import MAX_WORD_BYTES, Batch, Columns, Header, non_finite_rows
from bigalign.tabular.records import EMPTY_WORD, Decoded
from bigalign.tabular.result_tables import quotes_its_headings, unguarded_formulas

_SAMPLE_ROWS = 60
_MOST_MISSING_CELLS = 2**20  # In one block. Each takes memory, though the file lacks it.
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_TOTALS = re.compile(r"(?i)\b(total|sum)")
_WORD_AND_VALUE = rf"^(?P<word>.*[^ \t:|=])[ \t:|=]+(?P<value>{_NUMBER})$"


def _dialect(separator: str, text: str) -> Dialect:
    is_literal = separator == "\t" and Dialect(separator, blanks=" ").has_stray_quotes(text)
    return Dialect(separator, verbatim=is_literal, blanks=" \t")


class _CsvTable(LineTable):
    """A file's first rows, split by the first separator that gives most of them a vector."""

    errors = "backslashreplace"

    def __init__(self, file: InputFile) -> None:
        super().__init__(file, None)
        text = self.first_lines()
        # Commas come late: beside another separator they are decimal marks, or part of a list.
        dialects = (_dialect(separator, text) for separator in "\t;, ")
        self.dialect = find_dialect(text, dialects, self._have_vectors, _SAMPLE_ROWS)
        self.sample = self.dialect.rows(self.first_lines(), _SAMPLE_ROWS)

    def _have_vectors(self, rows: list[Row]) -> bool:
        last = rows[-15:]  # Titles are at the other end.
        is_split = 2 * sum(len(row.cells) > 1 for row in last) > len(last)
        return is_split and 2 * sum(map(self._has_vector, last)) >= len(last)

    def _has_vector(self, row: Row) -> bool:
        # Unless its name says CSV, the file may be text vectors in which one word is a comma.
        cells = row.cells if self.is_csv else list(filter(None, row.cells))
        return len(cells) > 1 and sum(map(values_in, cells)) >= (1 if self.is_csv else 2)


def _named_vector(layout: Layout) -> list[Column]:
    """Return the vector's columns. `#vector=` names one of lists, or several as in `d*`."""
    wanted = layout.table.settings.get("vector")
    if wanted and wanted.endswith("*"):
        alike = [c for c in layout.columns if c.is_numeric and fnmatchcase(label(c), wanted)]
        if alike:
            return vector_columns(replace(layout, columns=alike))
    values = vector_columns(layout)
    if wanted is not None and not values[0].list_length:
        raise Error(
            f"{layout.table} has no column of lists, or numbered columns, named {quote(wanted)}. "
            f"Drop #vector= to read the columns from {quote(label(values[0]))} to "
            f"{quote(label(values[-1]))}."
        )
    return values


class CsvReader(LineReader):
    """Reads a table's key as text, its vector as numbers, and its other columns as text."""

    format = "csv"
    is_compiled = True

    @staticmethod
    def recognises(file: InputFile) -> bool:
        first = next((line for line in head_lines(file) if line.strip()), b"")
        if COUNTS.fullmatch(first) or len(first) > MAX_LINE_BYTES:
            return False
        table = _CsvTable(file)
        if table.separator == " ":  # Without a heading, these are text vectors.
            is_quantised = "." not in "".join(table.sample[-1].cells[1:])
            if first.startswith(b"#") or (is_quantised and trailing_numbers(first)):
                return False
            return vector_layout(table).heading is not None
        if table.separator == "\t" and not table.is_csv and len(trailing_numbers(first)) > 1:
            has_words = not all(values_in(row.cells[0]) for row in table.sample)
            return not has_words or vector_layout(table).heading is not None
        return table.separator is not None

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(file, options, precision)
        self._table = table = _CsvTable(file)
        self._is_guarded = not quotes_its_headings(table.first_lines())
        layout = vector_layout(table)
        # Cells beyond the usual width make their rows bad, and are no columns.
        layout = replace(layout, columns=[c for c in layout.columns if c.place < layout.width])
        # A short row of values at the top is a bad row, and no title.
        top = [row for row in layout.top if row is layout.heading or _is_title(row)]
        self._after, self._width = top[-1].line if top else 0, layout.width
        values = _named_vector(layout)
        self._values = [each.place for each in values]
        self._has_lists = bool(values[0].list_length)
        others = [c for c in layout.columns if c.cells and c.place not in self._values]
        key = vector_key(layout, others, self._has_lists)
        self._keys, self._key_label = [each.place for each in key], JOINT.join(map(label, key))
        self.ignored_columns = tuple(
            label(c) for c in others if c not in key and not c.is_row_numbers
        )
        is_settled = key or file.settings.keys() & {"key", "words"}
        self._index = others[0].place if others and not is_settled else None
        sample = "".join(cell for each in values for cell in each.cells)
        self._has_commas = not self._has_lists and sample.count(",") > sample.count(".")
        self._key_has_value = self._words_end_in_values(layout)

        dim = values[0].list_length or len(values) + self._key_has_value
        self.header = Header(
            str(file), table.entries, dim, precision, "text" if key else "position"
        )
        self._extras: dict[int, str] = {}
        if layout.heading:
            self.header = replace(self.header, columns=self._name_columns(layout.heading))

    def _unguarded(self, texts: pa.Array) -> pa.Array:
        return unguarded_formulas(texts) if self._is_guarded else texts

    def _name_columns(self, heading: Row) -> Columns:
        """Return the columns that an output table keeps, and remember the places of the extras."""
        headings = self._unguarded(pa.array(heading.cells, pa.string())).to_pylist()
        headings += [""] * (self._width - len(headings))
        start, dimensions = min(self._values), set(self._values)
        # A column with no heading holds row numbers or nothing, unless it is the key or the vector.
        wanted = {n: name for n, name in enumerate(headings) if name and n not in dimensions}
        wanted |= {place: "word" for place in self._keys if place not in wanted}
        wanted[start] = (self._has_lists and headings[start]) or "vector"
        names: dict[int, str] = {}
        for place, name in wanted.items():
            while name in names.values():
                name += "_"
            names[place] = name
        self._extras = {n: names[n] for n in sorted(names) if n not in (start, *self._keys)}
        kind = pa.list_(pa.from_numpy_dtype(self.precision), self.header.dim)
        schema = pa.schema([(names[n], kind if n == start else pa.string()) for n in sorted(names)])
        key = JOINT.join(names[place] for place in self._keys) or None
        each = () if self._has_lists else tuple(headings[n] for n in self._values)
        return Columns(schema, key, names[start], headings=each)

    def _words_end_in_values(self, layout: Layout) -> bool:
        """Return whether the word has a separator of its own, as in `cat 0.1,0.2`."""
        if self._keys != [0] or layout.heading or self._has_lists or "key" in self.file.settings:
            return False
        words = layout.columns[0].cells
        ends = [found["value"] for word in words if (found := re.match(_WORD_AND_VALUE, word))]
        if not (len(ends) == len(words) > 1 and 2 * sum("." in end for end in ends) > len(ends)):
            return False
        largest = max(abs(as_number(cell) or 0) for c in layout.columns[1:] for cell in c.cells)
        if max(abs(float(end)) for end in ends) > 2 * largest:
            raise Error(
                f"{self.file}: every word ends in a number, which may be its first value. Put the "
                "same separator after the word as between the values, or add #key=1 to keep it."
            )
        return True

    def blocks(self, segment: int) -> Iterator[Block]:
        wanted = None if self.options.skip_bad_rows else self.options.limit
        for line, text in self._table.blocks(BLOCK_BYTES):
            if wanted is None:
                yield partial(self._decode, line, text)
            elif wanted:  # Bad rows past the limit don't matter, so rows are counted as they come.
                decoded = self._decode(line, text, wanted)
                wanted -= len(decoded.batch)
                yield partial(Decoded, decoded.batch, decoded.anomalies)
            if wanted == 0:
                return

    def _decode(self, line: int, text: str, wanted: int | None = None) -> Decoded:
        is_inner = wanted is None and line > self._after
        rows, vectors = (is_inner and self._read_plain(line, text)) or self._read(
            line, text, wanted
        )
        self._check_index(rows)
        words = self._words(rows)

        is_bad = (rows.widths > self._width) | (pc.binary_length(words).to_numpy() > MAX_WORD_BYTES)
        is_bad[non_finite_rows(vectors)] = True
        if is_total := self._ends_in_totals(line, words, vectors):
            is_bad[-1] = True
        if is_bad.any() and not self.options.skip_bad_rows:
            if (row := int(is_bad.argmax())) == len(words) - 1 and is_total:
                place = f"the row {quote(words[row].as_py())}"
                raise self.bad_row(place, "it is the sum of the others", "Delete the totals")
            cause = self._cause(self._read(line, text, wanted)[0], row)
            raise self.bad_row(f"line {rows.lines[row]}", cause)

        batch = Batch(words, vectors, self._extra_columns(rows))
        batch = batch.take(np.flatnonzero(~is_bad)) if is_bad.any() else batch
        anomalies = Counter({SKIPPED: int(is_bad.sum()), INVALID_UTF8: count_escaped(words)})
        if self._keys:
            anomalies[EMPTY_WORD] = pc.sum(pc.equal(batch.words, ""), min_count=0).as_py()
        return Decoded(batch, +anomalies)

    def _read(self, line: int, text: str, wanted: int | None) -> tuple[Rows, np.ndarray]:
        """Return a block's cells, and its vectors with NaN for what is missing or no number."""
        parts = self._table.dialect.split(text, line)
        parts = [part.where((part.lines > self._after) & (part.widths > 0)) for part in parts]
        if sum(len(part.lines) for part in parts) * self._width > len(text) + _MOST_MISSING_CELLS:
            raise Error(
                f"{self.file}: after line {line}, too many rows have far fewer than "
                f"{self._width} cells. Remove what isn't a vector."
            )
        rows = Rows.merged(parts, range(self._width))
        rows = rows.where(np.arange(len(rows.lines)) < (wanted or np.inf))
        values, dim, count = self._value_cells(rows), self.header.dim, len(rows.lines)
        if not self._has_lists:
            return rows, self._numbers(pa.concat_arrays(values)).reshape(dim, count).T.copy()
        spaced = pa.array(map(between_spaces, values[0].to_pylist()), pa.string())
        lists = pc.ascii_split_whitespace(spaced)
        fits = pc.list_value_length(lists).to_numpy() == dim
        vectors = np.full((count, dim), np.nan, self.precision)
        vectors[fits] = self._numbers(lists.filter(fits).flatten()).reshape(-1, dim)
        return rows, vectors

    def _read_plain(self, line: int, text: str) -> tuple[Rows, np.ndarray] | None:
        """Read a block whose every line ends in a whole vector, or else return None.

        The compiled parser of text vectors is twice as fast as Arrow, which gets only the cells
        before the values.
        """
        from bigalign.kernels.parsing import parse_lines

        dialect, dim, leading = self._table.dialect, self.header.dim, self._values[0]
        is_last = leading and self._values == [*range(leading, self._width)]
        if not is_last or self._has_lists or self._has_commas or self._key_has_value:
            return None
        content, separator = text.encode(), (dialect.separator or " ").encode()
        starts, ends = Lines(content, self.file, 0, line - 1).spans()
        if (ends - starts).min() <= 2 * dim:
            return None
        codes = np.frombuffer(content, np.uint8)
        blanked = (codes == separator[0]).view(np.uint8)
        separators = np.count_nonzero(blanked)
        blanked *= separator[0] ^ ord(" ")
        blanked ^= codes
        vectors = np.empty((len(ends), dim), self.precision)
        stops = parse_lines(blanked, starts, ends, vectors)
        for n in np.flatnonzero(stops < 0):  # The word may have confused it, so start at its end.
            head = content[starts[n] : ends[n]].rsplit(separator, dim)[0]
            one, start = slice(n, n + 1), starts[n] + max(0, len(head) - 1)
            stops[one] = parse_lines(blanked, np.array([start]), ends[one], vectors[one])
            if stops[n] < 0:
                return None
        heads = b"\n".join([*map(content.__getitem__, map(slice, starts, stops)), b""])
        rows = Rows.merged(dialect.split(heads.decode(), line), range(leading))
        one_to_a_cell = separators - heads.count(separator) == vectors.size
        is_whole = one_to_a_cell and np.count_nonzero(rows.widths == leading) == len(ends)
        return (rows, vectors) if is_whole else None

    def _value_cells(self, rows: Rows) -> list[pa.Array]:
        values = [rows.columns[place] for place in self._values]
        if self._key_has_value:
            values.insert(
                0, pc.extract_regex(rows.columns[0], _WORD_AND_VALUE).flatten()[1].fill_null("")
            )
        return values

    def _words(self, rows: Rows) -> pa.Array:
        if not self._keys:
            return pa.repeat("", len(rows.lines))
        words = joined_key([self._unguarded(rows.columns[place]) for place in self._keys])
        if self._key_has_value:
            words = pc.replace_substring_regex(words, _WORD_AND_VALUE, r"\1")
        # Between two words with a stray quote each, whole rows would vanish into one key.
        broken = pc.index(pc.match_substring(words, "\n"), True).as_py()
        if broken >= 0 and "key" not in self.file.settings:
            raise Error(
                f"{self.file}, line {rows.lines[broken]}: a quoted cell runs past the end of the "
                f"line, and it is the key. Close its quote, or add #key={self._key_label} if keys "
                "do hold line breaks."
            )
        return words

    def _numbers(self, cells: pa.Array) -> np.ndarray:
        if self._has_commas:  # A point would then group thousands, so it must not parse.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        try:
            numbers = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            cells = pc.replace_substring_regex(cells, r"^np\.\w+\((.*)\)$", r"\1")
            cells = pc.ascii_trim_whitespace(pc.replace_substring(cells, "−", "-"))
            is_number = pc.match_substring_regex(cells, f"^{_NUMBER}$")
            numbers = pc.if_else(is_number, cells, "nan").cast(pa.float64())
        with np.errstate(over="ignore"):
            return numbers.to_numpy().astype(self.precision)

    def _ends_in_totals(self, line: int, words: pa.Array, vectors: np.ndarray) -> bool:
        """Return whether a block's last row is named like totals, and sums all the rows above."""
        if len(words) < (3 if line == 1 else 1) or not _TOTALS.search(words[-1].as_py()):
            return False
        above, last = [vectors[:-1]], vectors[-1]
        # Earlier blocks are read again only for a row that stands out, as a sum of so many does.
        stands_out = np.abs(last).max() > np.nanmax(np.abs(vectors[:-1]), initial=0)
        blocks = self._table.blocks(BLOCK_BYTES) if stands_out and not self.file.is_pipe else ()
        earlier = (self._read(*each, None)[1] for each in takewhile(lambda b: b[0] < line, blocks))
        sums = sum(np.nansum(rows, axis=0, dtype=np.float64) for rows in chain(earlier, above))
        return bool(np.abs(last - sums).max() < 0.01 * np.abs(sums).max())

    def _cause(self, rows: Rows, row: int) -> str:
        """Say what is wrong with a bad row."""
        cells, width = [each[row].as_py() for each in self._value_cells(rows)], rows.widths[row]
        cells = between_spaces(cells[0]).split() if self._has_lists else list(filter(None, cells))
        if (found := len(cells) + max(0, width - self._width)) != self.header.dim:
            return f"found {counted(found, 'value')}, expected {self.header.dim}"
        for cell, number in zip(cells, self._numbers(pa.array(cells)), strict=False):
            if np.isinf(number) or cell.lower() == "nan":
                return f"the value {quote(cell)} is NaN or infinite in {self.precision}"
            if np.isnan(number):
                return f"{quote(cell)} is not a number"
        if width > self._width:
            return f"found {width} cells, expected {self._width}"
        return f"the word is longer than {MAX_WORD_BYTES:,} bytes"

    def _extra_columns(self, rows: Rows) -> pa.Table | None:
        if not (self.keeps_extras and self._extras):
            return None
        columns = (self._unguarded(rows.columns[place]) for place in self._extras)
        nulled = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
        return pa.table(nulled, list(self._extras.values()))

    def _check_index(self, rows: Rows) -> None:
        """Refuse row numbers with a gap: a filtered frame's index can count up for long."""
        if self._index is None:
            return
        numbers = np.array([as_number(c) for c in rows.columns[self._index].to_pylist()], float)
        if len(gaps := np.flatnonzero((np.diff(numbers) != 1) & (numbers[1:] != 0))):
            raise Error(
                f"{self.file}, line {rows.lines[gaps[0] + 1]}: the first column stops counting "
                "rows, so it may be the key. Add #key=column1, or an empty #key= to pair by "
                "position."
            )


def _is_title(row: Row) -> bool:
    """Return whether a row above the table is a comment, a count, or holds no values."""
    is_count = len(row.cells) <= 2 and all(map(str.isdigit, row.cells))
    return is_count or row.cells[0].startswith("# ") or not any(map(values_in, row.cells[1:]))
