"""Opening text, Parquet, JSON or a frame as columns of text. `roles.py` says what they mean."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import IO, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.files.input_file import InputFile, as_utf8, open_file
from bigalign.files.lines import MAX_LINE_BYTES
from bigalign.files.unsupported import refuse_unsupported
from bigalign.lists.delimited import SEPARATORS, Dialect, Row, Rows
from bigalign.lists.separators import list_separator
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.feedback import listener
from bigalign.model.keys import as_words
from bigalign.tabular.parquet_file import is_parquet, open_parquet, range_index
from bigalign.tabular.result_tables import quotes_its_headings, unguarded
from bigalign.tabular.schemas import leads_to

MAX_HELD_BYTES = 256 * 10**6
MAX_JSON_BYTES = 32 * 2**20  # A JSON document is parsed whole.
_SAMPLE_ROWS = 500
_SAMPLE_CHARACTERS = 2**19
_BATCH_ROWS = 2**13
_BLOCK_CHARACTERS = 2**17
_JSON = re.compile(
    rb'\s*(\[\s*("|\{|-?[\d.]+\s*,|-?[\d.]*\s*\]\s*\Z)|\{\s*"(?:[^"\\\n]|\\.)*"\s*:)'
)

# Told a table's name, entries and bytes before it is held in memory. It raises if they don't fit.
Reserve = Callable[[str, int, int], None]
# What the numbers of a JSON object such as {"sea": 3} must be, if the caller knows.
Holds = Literal["counts", "rows"] | None


class TypedTable:
    """A table whose first rows are in `sample`, and whose `columns` stream in any process."""

    sample: list[Row]
    names: list[str] | None = None  # If the container keeps them apart from its rows.
    dialect = Dialect(None)
    entries = 0  # An estimate.

    def __init__(self, source: InputFile | None, reserve: Reserve | None) -> None:
        self.source, self._reserve = source, reserve
        self.settings = source.settings if source else {}

    def __str__(self) -> str:
        return str(self.source or "the frame")

    @property
    def separator(self) -> str | None:
        return self.dialect.separator

    def columns(self, places: Sequence[int], after: int = 0) -> Iterator[Rows]:
        """Yield these columns of the rows below line `after`."""
        raise NotImplementedError

    def _admit(self, entries: int, size: int) -> None:
        """Reserve memory for a table that will be held, or refuse it."""
        if self._reserve:
            if size > MAX_HELD_BYTES:
                raise Error(
                    f"{self} is over the limit of {MAX_HELD_BYTES // 10**6} MB. Use a part of it."
                )
            self._reserve(str(self), entries, size)


class LineTable(TypedTable):
    """A file of UTF-8 text, which is read in blocks of whole rows."""

    source: InputFile
    # A strict decoder fails a buffer ahead of the lines, so its error has no exact line.
    errors = "surrogateescape"
    _piped: list[tuple[int, str]] | None = None

    @property
    def is_csv(self) -> bool:
        return bool(re.search(r"(?i)\.[ct]sv(\.\w+)?$", self.source.name))

    def __init__(self, source: InputFile, reserve: Reserve | None) -> None:
        super().__init__(source, reserve)
        head, size = source.head, source.size or 0
        self.entries = size * max(head.count(b"\n"), head.count(b"\r"), 1) // (len(head) or 1)
        self._admit(self.entries, size)

    def first_lines(self) -> str:
        """Return whole rows from the file's start, for a sample."""
        head = self.source.head
        if len(head) != self.source.size:  # Its last line may be cut.
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
        size = min(_SAMPLE_CHARACTERS, sum(map(len, islice(io.BytesIO(head), _SAMPLE_ROWS))))
        return next(self._decoded(io.BytesIO(head), size), (1, ""))[1]

    def hold_if_piped(self) -> None:
        """Read a pipe whose rows will be held, since only that tells how much memory they need."""
        if self._reserve and self.source.is_pipe:
            self._piped = list(self.blocks())
            self.entries = sum(block.count("\n") for _, block in self._piped)

    def blocks(self, characters: int = _BLOCK_CHARACTERS) -> Iterator[tuple[int, str]]:
        """Yield the text in blocks of whole rows, each with the number of its first line."""
        if self._piped is not None:
            yield from self._piped
            return
        with self.source.open() as stream:
            yield from self._decoded(stream, characters)

    def _decoded(self, stream: IO[bytes], characters: int) -> Iterator[tuple[int, str]]:
        line, size = 1, 0
        with io.TextIOWrapper(stream, "utf-8-sig", self.errors) as reader:
            while text := reader.read(characters):
                text += (more := reader.readline(MAX_LINE_BYTES + 1))
                cell, longest = self.dialect.open_cell(text), len(text) + MAX_LINE_BYTES
                while cell and more.endswith("\n") and len(text) < longest:
                    text += (more := reader.readline(MAX_LINE_BYTES + 1))
                    cell = self.dialect.open_cell(f'"\n{more}')
                text = text if text.endswith("\n") else text + "\n"
                if len(more) > MAX_LINE_BYTES:
                    line += text.count("\n") - 1
                    raise Error(
                        f"{self}, line {line}: the line is longer than the limit of "
                        f"{MAX_LINE_BYTES:,} characters. Put each entry on a line of its own."
                    )
                may_be_bad = self.errors == "surrogateescape" and not text.isascii()
                if may_be_bad and (bad := re.search("[\udc80-\udcff]", text)):
                    line += text.count("\n", 0, bad.start())
                    raise Error(f"{self}, line {line}: the text is not UTF-8. Save it as UTF-8.")
                yield line, text
                line, size = line + text.count("\n"), size + len(text)
                self._admit(line - 1, size)  # A packed file's size was only an estimate.


class TextTable(LineTable):
    """A typed list whose entries have `least` cells or more.

    If `verbatim`, blank lines are rows, bytes that aren't UTF-8 become escapes, and only commas
    and semicolons make quotes special.
    """

    def __init__(
        self, source: InputFile, least: int, reserve: Reserve | None, verbatim: bool
    ) -> None:
        super().__init__(source, reserve)
        if source.head.strip():
            refuse_unsupported(str(source), as_utf8(source.head), is_list=True)
        self._least, self._verbatim = least, verbatim
        self.errors = "backslashreplace" if verbatim else self.errors
        start = self.first_lines()
        if least == 1 and self.is_csv:  # Spaces are within its cells, even if it has one column.
            marks = "\t" if ".tsv" in source.name.lower() else "\t;,"
            self._split_by(list_separator(start, tuple(marks), least) or marks[-1])
        else:
            self._split_by(list_separator(start, SEPARATORS, least))
        self.hold_if_piped()

    def _split_by(self, separator: str | None) -> None:
        verbatim = self._verbatim and separator in (None, "\t")
        self.dialect = Dialect(separator, self._least if separator else 1, verbatim)
        self.sample = [
            Row(line, list(map(unguarded, cells)) if self._is_guarded else cells)
            for line, cells in self.dialect.rows(self.first_lines(), _SAMPLE_ROWS)
        ]

    @property
    def _is_guarded(self) -> bool:
        """Return whether this may be one of our tables, with apostrophes before formulas."""
        may_be_ours = self.separator in ("\t", ",") and not self._verbatim
        return may_be_ours and not quotes_its_headings(self.first_lines())

    def as_lines(self) -> TextTable:
        """Return the same file as one column of whole lines."""
        lines = copy(self)
        lines._split_by(None)
        return lines

    def split_like_last_lines(self) -> TextTable:
        """Return the same file with the separator of the sample's end, whatever stands above."""
        table, last = copy(self), self.first_lines().strip("\n").split("\n")[-2:]
        table._split_by(list_separator("\n".join([*last, ""]), SEPARATORS, self._least))
        return table

    def columns(self, places: Sequence[int], after: int = 0) -> Iterator[Rows]:
        for line, text in self.blocks():
            rows = Rows.merged(self.dialect.split(text, line), places)
            rows = rows.where((rows.lines > after) & (self._verbatim | (rows.widths > 0)))
            if self._is_guarded and "'" in text:
                cells = (map(unguarded, column.to_pylist()) for column in rows.columns)
                rows = replace(rows, columns=[pa.array(each, pa.string()) for each in cells])
            yield rows


class _NamedTable(TypedTable):
    """A container with named columns. Its rows are numbered from 1, and its nulls stay null."""

    names: list[str]

    def _tables(self, names: list[str]) -> Iterator[pa.Table]:
        raise NotImplementedError

    def _take_sample(self, first: pa.Table) -> None:
        self.names = first.column_names
        if len(first) and not self.names:
            raise Error(f"{self} has no column of words or numbers. Give each entry a row.")
        self.sample = list(self._rows(first[:_SAMPLE_ROWS], 1))

    def _admit_like_sample(self) -> None:
        size = sum(len(str(row)) for row in self.sample) / (len(self.sample) or 1)
        self._admit(self.entries, int(self.entries * size))

    def _rows(self, table: pa.Table, line: int) -> Rows:
        widths = np.full(len(table), len(self.names))
        return Rows(line + np.arange(len(table)), widths, list(map(_as_text, table.columns)))

    def columns(self, places: Sequence[int], after: int = 0) -> Iterator[Rows]:
        if not self.sample:
            return
        line, names = 1, [self.names[place] for place in places]
        for table in self._tables(list(dict.fromkeys(names))):
            yield self._rows(table.select(names), line)
            line += len(table)


class _HeldTable(_NamedTable):
    """A frame or a JSON document, which is in memory already."""

    def __init__(self, table: pa.Table, source: InputFile | None, reserve: Reserve | None) -> None:
        super().__init__(source, reserve)
        self._table, self.entries = _flat(table, table.schema, len(table)), len(table)
        self._take_sample(self._table)
        self._admit_like_sample()

    def _tables(self, names: list[str]) -> Iterator[pa.Table]:
        return map(pa.table, self._table.select(names).to_batches(_BATCH_ROWS))


class _ParquetTable(_NamedTable):
    """A Parquet file, of which only the wanted columns are read."""

    source: InputFile

    def __init__(self, source: InputFile, reserve: Reserve | None) -> None:
        super().__init__(source, reserve)
        self._unpacked = None
        if not source.is_seekable:
            self._unpacked = _read_whole(source, MAX_HELD_BYTES, "Unpack it first")
        self._take_sample(next(self._tables([]), pa.table({})))
        self._admit_like_sample()

    def _tables(self, names: list[str]) -> Iterator[pa.Table]:
        opened = pa.BufferReader(self._unpacked) if self._unpacked else self.source.open()
        with opened as stream, open_parquet(self, stream) as file:
            schema, self.entries = file.schema, file.metadata.num_rows
            read = [f.name for f in schema if pa.types.is_struct(f.type) or _is_scalar(f.type)]
            read, first = [name for name in read if leads_to(name, names)] or read, 0
            for batch in file.batches(_BATCH_ROWS, read):
                yield _flat(pa.table(batch), schema, self.entries, first)
                first += len(batch)


class _JsonLinesTable(LineTable, _NamedTable):
    """A file with one JSON value on each line."""

    def __init__(self, source: InputFile, reserve: Reserve | None) -> None:
        super().__init__(source, reserve)
        self._take_sample(_table_of(self._parse(1, self.first_lines())))
        self.hold_if_piped()

    def _parse(self, first: int, text: str) -> list[Any]:
        records = []
        for number, line in enumerate(text.split("\n"), first):
            try:
                records += [json.loads(line)] if line.strip() else []
            except (ValueError, RecursionError) as error:
                raise Error(f"{self}, line {number} is not JSON ({error}). Repair it.") from None
        return records

    def _tables(self, names: list[str]) -> Iterator[pa.Table]:
        return (_table_of(self._parse(*block), names) for block in self.blocks())


def _read_whole(source: InputFile, limit: int, remedy: str) -> bytes:
    with source.open() as stream:
        if len(content := stream.read(limit + 1)) > limit:
            raise Error(f"{source} is over the limit of {limit:,} bytes. {remedy}.")
    return content


def _json_document(source: InputFile, holds: Holds) -> pa.Table:
    """Read a list, an object between words and their numbers, or else one record."""
    content = _read_whole(source, MAX_JSON_BYTES, "Save it as Parquet")
    try:
        found = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Error(f"{source} is not JSON ({error}). Repair it.") from None
    if not isinstance(found, dict):
        return _table_of(found)
    if holds == "counts":
        return _table_of([{"word": word, "count": count} for word, count in found.items()])
    numbers = list(map(str, range(len(found))))
    by_number = (found, {str(number): word for word, number in found.items()})
    for words in by_number if len(found) > 1 else ():
        if words.keys() == set(numbers):
            return _table_of([words[number] for number in numbers])
        if holds == "rows" and all(map(str.isdigit, words)):
            missing = next(number for number in numbers if number not in words)
            raise Error(
                f"{source} has no word for row {missing}. Number the words from 0, without gaps "
                f'or repeats. If that row is padding, give it a word such as "<pad>".'
            )
    return _table_of([found])


def _table_of(records: list[Any], names: list[str] | None = None) -> pa.Table:
    """Turn JSON values into columns of text. Arrow's own reader would round integers from 2⁶³."""

    def cells(name: str, value: Any) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from cells(f"{name}.{key}" if name else key, inner)
        elif not (value is None or isinstance(value, list)):
            yield name or "word", str(value).encode(errors="backslashreplace").decode()

    rows = [dict(cells("", record)) for record in records]
    names = names or list(dict.fromkeys(name for row in rows for name in row))
    return pa.table(
        {name: pa.array([row.get(name) for row in rows], pa.string()) for name in names}
    )


def _is_scalar(kind: pa.DataType) -> bool:
    return not pa.types.is_nested(getattr(kind, "storage_type", kind))


def _flat(table: pa.Table, schema: pa.Schema, rows: int, first: int = 0) -> pa.Table:
    """Spread structs into columns, drop lists, and add an index that pandas kept as metadata."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    if index := range_index(schema, rows):
        table = table.append_column(index[0], pa.array(index[1][first : first + len(table)]))
    return table.select([n for n, kind in enumerate(table.schema.types) if _is_scalar(kind)])


def _as_text(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_floating(column.type):  # Arrow would print an id of 11 digits with an exponent.
        values = pc.if_else(pc.is_nan(column := column.cast(pa.float64())), None, column)
        return pa.array([v if v is None else repr(v) for v in values.to_pylist()], pa.string())
    return as_words(column)


def count_escaped(words: pa.Array) -> int:
    """Count the words in which bytes that weren't UTF-8 have become escapes."""
    return pc.sum(pc.match_substring_regex(words, r"\\x[89a-f][0-9a-f]"), min_count=0).as_py()


def note_headings(name: object, lines: Sequence[object]) -> None:
    """Tell the user which lines at the top of a file are left out."""
    if lines:
        shown = ", ".join(quote(str(line)) for line in lines)
        listener.get().note(f"{name}: {counted(len(lines), 'line')} of title or heading: {shown}.")


def is_frame(given: object) -> bool:
    """Return whether this is a data frame that Arrow can read."""
    return hasattr(given, "columns") and hasattr(given, "__arrow_c_stream__")


def is_table(given: object) -> bool:
    """Return whether this is a file or a frame, which `open_table` reads."""
    return isinstance(given, str | os.PathLike | InputFile) or is_frame(given)


def is_many(given: object) -> bool:
    """Return whether this is a collection of items, and not one string."""
    return isinstance(given, Iterable) and not isinstance(given, str)


def open_table(
    given: Any,
    least: int = 1,
    reserve: Reserve | None = None,
    *,
    verbatim: bool = False,
    takes: Sequence[str] = ("column",),
    are_counts: bool = False,
) -> TypedTable:
    """Open a frame, or a file of text, Parquet, JSON or JSON Lines, which `takes` some settings."""
    if is_frame(given):
        return _HeldTable(pa.table(given), None, reserve)
    source = given if isinstance(given, InputFile) else open_file(given, takes)
    if is_parquet(source):
        return _ParquetTable(source, reserve)
    start = as_utf8(source.head)
    is_lines = source.name.endswith((".jsonl", ".ndjson"))
    if source.settings.get("column") == "line" or not (is_lines or _JSON.match(start)):
        return TextTable(source, least, reserve, verbatim)
    if is_lines or re.match(rb"\s*\{.*\}\s*[\r\n]\s*\{", start):
        return _JsonLinesTable(source, reserve)
    holds: Holds = "counts" if are_counts else "rows" if verbatim else None
    return _HeldTable(_json_document(source, holds), source, reserve)
