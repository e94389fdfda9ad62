"""The one reader of small tables: dictionaries, test sets and lists of words."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import islice, takewhile
from typing import IO

import pyarrow as pa

from bigalign.errors import Error, counted, quote
from bigalign.feedback import listener, warn
from bigalign.formats.cells import find_separator, typed_cells
from bigalign.formats.lines import MAX_LINE_BYTES
from bigalign.formats.parquet import is_parquet
from bigalign.formats.result_tables import unguarded
from bigalign.formats.source import Source, as_utf8
from bigalign.formats.unsupported import refuse_unsupported

MAX_SMALL_BYTES = 256 * 10**6
TOP_ROWS = 5  # Titles and headings are sought among so many.
BATCH_ROWS = 2**16
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_COMMENT = re.compile(r"(# ?\w.* |# \w|sep=.$)(?!.*[\t,][-.\d]+$)")  # `sep=` is Excel's.
_SAMPLE_LINES = 500
_MARKS = "\t;, "

Row = tuple[int, list[str], str | None]  # A line's number, its cells, and what separated them.
# Told a table's name, entries and bytes before it is held in memory. It raises if they don't fit.
Reserve = Callable[[str, int, int], None]


def as_number(cell: str) -> float | None:
    """A score, with a decimal point or comma."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


class SmallTable:
    """Text or Parquet whose entries have `columns` cells or more. The layout is judged from the
    `sample` of first rows, and then `rows` streams them all, in any process."""

    def __init__(self, source: Source, columns: int, reserve: Reserve | None = None) -> None:
        self.source, self._columns, self._reserve = source, columns, reserve
        self.is_parquet = is_parquet(source)  # If so, its names are the first row.
        self.separator: str | None = None
        self._width = 0
        self._odd_lines: dict[str, tuple[int, Row]] = {}
        size = source.size or 0
        if self.is_parquet:
            self._unpacked = None
            if not source.is_seekable:
                with source.open() as stream:
                    self._unpacked = stream.read(MAX_SMALL_BYTES + 1)
                self._check_limit(len(self._unpacked))
            self.separator, self.entries = "\t", 0
            self.sample = list(islice(self._parquet_rows(), _SAMPLE_LINES))
            size = self.entries * sum(len(" ".join(row[1])) for row in self.sample)
            size //= len(self.sample)
        else:
            head = as_utf8(source.head)
            refuse_unsupported(str(source), head, cr_ends_lines=True)
            if len(source.head) != size:  # Its last line may be cut.
                head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
            ends = max(head.count(b"\n"), head.count(b"\r"), 1)
            self.entries = size * ends // len(source.head)  # An estimate.
            self._read_sample(list(islice(self._lines(io.BytesIO(head)), _SAMPLE_LINES)))
        self._admit(self.entries, size)

    def _read_sample(self, lines: list[tuple[int, str]]) -> None:
        self._comments = list(takewhile(lambda line: _COMMENT.match(line[1]), lines[:-1]))
        lines = lines[len(self._comments) :]
        self.separator = self._find_separator([line for _, line in lines])
        widths = Counter(len(row[1]) for row in self._split(iter(lines)))
        self._width = max(widths, key=widths.__getitem__, default=0)
        self.sample = list(self._split(iter(lines)))

    def _find_separator(self, lines: list[str]) -> str | None:
        def count(line: str, mark: str) -> int | None:
            return sum(map(bool, typed_cells(line, mark))) or None

        # In `perro dog 0,9` the comma is a decimal mark.
        is_decimal = all(re.fullmatch(r"[^,]+ [-+]?\d+,\d+", line) for line in lines[-3:])
        found = find_separator(
            lines, "\t; " if is_decimal else _MARKS, count, max(self._columns, 2)
        )
        if found and self._columns == 1 and found != "\t":
            # A list's entries may be phrases. Only a name, or numbers beside them, makes columns.
            rows = [cells for line in lines[1:][-3:] if (cells := typed_cells(line, found))]
            is_counted = len({cells[0] for cells in rows}) > (found == " ") and all(
                len(cells) > 1 and as_number(cells[-1]) is not None for cells in rows
            )
            if found == " ":
                is_counted = is_counted and all(len(cells) == 2 for cells in rows)
            found = found if is_counted or (found != " " and self.is_csv) else None
        # A spreadsheet pads a single column with empty ones.
        padding = (m for m in ";," if all(m in line[:1] + line[-1:] for line in lines[-3:]))
        is_quoted = all(re.fullmatch('".+"', line) for line in lines[-3:])
        return found or (next(padding, "\t" if is_quoted else None) if len(lines) > 1 else None)

    @property
    def is_csv(self) -> bool:
        return ".csv" in self.source.name.lower()

    def _check_limit(self, size: int) -> None:
        if size > MAX_SMALL_BYTES:
            raise Error(
                f"{self.source} is over the limit of {MAX_SMALL_BYTES // 10**6} MB. "
                "Use a part of it."
            )

    def _admit(self, entries: int, size: int) -> None:
        if self._reserve:
            self._check_limit(size)
            self._reserve(str(self.source), entries, size)

    def _lines(self, stream: IO[bytes]) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, with their numbers."""
        # A strict decoder fails a buffer ahead of the lines, so its error has no exact line.
        text, size = io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape"), 0
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise Error(
                    f"{self.source}, line {number}: the line is longer than the limit of "
                    f"{MAX_LINE_BYTES:,} characters. Put each entry on a line of its own."
                )
            if not line.isascii() and re.search("[\udc80-\udcff]", line):
                raise Error(
                    f"{self.source}, line {number}: the text is not UTF-8. Save it as UTF-8."
                )
            size += len(line)
            if not number % 1024:  # A pipe has no size, and a packed file's is an estimate.
                self._admit(number, size)
            if line.strip(" \t\n\x1a"):
                yield number, line.rstrip("\n")

    def _split(self, lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
        usual, columns = self.separator, self._columns
        word = rf"""[^\s"'{usual or ""}]++"""
        is_plain = re.compile(rf"{word}(?:{usual}{word})*" if usual else word).fullmatch
        for number, line in lines:
            if is_plain(line) and len(cells := line.split(usual)) >= columns:
                yield number, cells, usual
                continue
            mark, cells = usual, self._cells(line, usual)
            # A line may be typed with another separator than the rest. A tab always is one.
            others = _MARKS if usual and 0 < len(cells) < columns else "\t" * ("\t" in line)
            if len(cells) < columns or usual in (" ", None):
                for other in others:
                    if len(again := self._cells(line, other)) >= columns:
                        mark, cells = other, again
                        break
            if cells:
                yield number, cells, mark

    def _cells(self, line: str, mark: str | None) -> list[str]:
        cells = list(map(unguarded, typed_cells(line, mark)))
        # Empty cells in front are a margin, unless the row needs them to fill its columns.
        while cells and not cells[0] and len(cells) != self._width:
            del cells[0]
        return cells

    def _parquet_rows(self) -> Iterator[Row]:
        import pyarrow.parquet as pq

        unpacked = self._unpacked
        with nullcontext(pa.BufferReader(unpacked)) if unpacked else self.source.open() as stream:
            try:
                file = pq.ParquetFile(stream)
                self.entries, number = file.metadata.num_rows, 1
                yield number, file.schema_arrow.names, "\t"
                for batch in file.iter_batches(BATCH_ROWS // 8):
                    for cells in zip(*(column.to_pylist() for column in batch), strict=True):
                        number += 1
                        yield number, ["" if cell is None else str(cell) for cell in cells], "\t"
            except pa.ArrowException as error:
                raise Error(f"{self.source}: {error}. Export the Parquet file again.") from None

    def skip_top(self, count: int) -> None:
        """Leave out the sample's first rows, as titles and headings, and say so."""
        top = [(number, " ".join(cells)) for number, cells, _ in self.sample[:count]]
        self.sample = self.sample[count:]
        for number, text in top:
            if text.startswith('"') and text.count('"') == 1:
                raise Error(
                    f"{self.source}, line {number}: a quoted cell goes on past its line. "
                    "Remove the line break."
                )
        if not self.is_parquet and (top := self._comments + top):
            shown = ", ".join(quote(text) for _, text in top[-TOP_ROWS:])
            self.note(f"{counted(len(top), 'line')} taken as a title or heading: {shown}")

    def note(self, guess: str) -> None:
        listener.get().note(f"{self.source}: {guess}.")

    def rows(self) -> Iterator[Row]:
        """From the sample's first row to the end of the file."""
        if not self.sample:
            return
        first = self.sample[0][0]
        if self.is_parquet:
            yield from islice(self._parquet_rows(), first - 1, None)
        else:
            with self.source.open() as stream:
                yield from self._split(line for line in self._lines(stream) if line[0] >= first)
        for problem, (count, (number, cells, _)) in self._odd_lines.items():
            example = f"line {number}: {quote(' '.join(cells))}"
            warn(f"{self.source}: {counted(count, 'line')} {problem} (first at {example}).")

    def count(self, row: Row, problem: str) -> None:
        """Rows that aren't used whole are reported when the file ends, once for each problem."""
        count, first = self._odd_lines.get(problem, (0, row))
        self._odd_lines[problem] = count + 1, first
