"""Splitting typed text into rows of cells."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SEPARATORS = ("\t", "|||", ";", ",", " ")  # In the order in which they are tried.
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")


def as_number(cell: str) -> float | None:
    """Parse a number with a decimal point or comma. None if the cell holds anything else."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


class Row(NamedTuple):
    line: int
    cells: list[str]  # Up to the last one that is filled.

    def __str__(self) -> str:
        return " ".join(self.cells).strip()

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


@dataclass(frozen=True)
class Rows:
    """Some columns of consecutive rows, as text."""

    lines: np.ndarray
    widths: np.ndarray  # How many cells each row has, up to its last filled one.
    columns: list[pa.Array]

    def where(self, kept: np.ndarray) -> Rows:
        return Rows(self.lines[kept], self.widths[kept], [c.filter(kept) for c in self.columns])

    def __iter__(self) -> Iterator[Row]:
        cells = zip(*(column.fill_null("").to_pylist() for column in self.columns), strict=True)
        return map(Row, self.lines.tolist(), map(list, cells))


@dataclass(frozen=True)
class Dialect:
    """How a file's lines are split. Without a separator, each line is one cell."""

    separator: str | None
    least: int = 1  # The cells that an entry needs. A line with fewer may have another separator.
    verbatim: bool = False  # Blanks and quotes belong to the cells.

    def split(self, text: str, line: int = 1) -> Iterator[Row]:
        """Yield the rows of text that ends in a newline, however irregular they are."""
        if self.separator is None or self.verbatim:
            for number, content in enumerate(text.split("\n")[:-1], line):
                cells = content.split(self.separator or "\n")
                yield Row(number, _unpadded(cells if self.verbatim else [_trimmed(content)]))
            return
        cells, breaks = [], 0
        for quoted, bare, end in self._cell.findall(text):
            cells.append(quoted[1:-1].replace('""', '"') if quoted else _trimmed(bare))
            breaks += quoted.count("\n")
            if end == "\n":
                yield Row(line, self._split_otherwise(_unpadded(cells)))
                line, cells, breaks = line + breaks + 1, [], 0

    def columns(self, text: str, line: int, places: Sequence[int]) -> Rows:
        """Read these columns of the text: with Arrow if it is regular CSV, or else row by row."""
        if self._is_regular(text):
            with suppress(pa.ArrowInvalid):  # Rows of unequal length.
                found = self._read_with_arrow(text, line, places)
                if self.least == 1 or 1 not in found.widths:
                    return found
        rows = list(self.split(text, line))
        return Rows(
            np.array([row.line for row in rows], int),
            np.array([len(row.cells) for row in rows], int),
            [pa.array([row.cell(place) for row in rows], pa.string()) for place in places],
        )

    @cached_property
    def _quoted(self) -> str:
        # `"` is also a word, so between blanks a quote that stands alone opens no cell.
        alone = f"(?![{self.separator}\n])" if self.separator in ("\t", " ") else ""
        return f'"{alone}(?:[^"]|"")*+"'

    @cached_property
    def _cell(self) -> re.Pattern[str]:
        end = re.escape(self.separator or "\n") + "|\n"
        blanks = "[ \xa0]*" if self.separator == "\t" else "[ \t\xa0]*"
        return re.compile(f"[ ]*+(?:({self._quoted}){blanks}?|(.*?))({end})")

    def _split_otherwise(self, cells: list[str]) -> list[str]:
        """Split a line that lacks the file's separator by another, if that gives one entry."""
        if len(cells) == 1 < self.least and "\n" not in cells[0]:
            for separator in SEPARATORS:
                found = next(Dialect(separator).split(f"{cells[0]}\n")).cells
                if len(found) >= self.least and None not in map(as_number, found[self.least :]):
                    return found
        return cells

    def _is_regular(self, text: str) -> bool:
        """Whether no cell has blanks around it or a stray quote."""
        # Arrow would drop a leading U+FEFF, and whole lines are read with \x1f as the delimiter.
        if self.separator == "|||" or text[0] == "\ufeff" or "\x1f" in text or "\x1a" in text:
            return False
        if self.verbatim or self.separator is None:
            return self.verbatim or not re.search("(?m)^[ \t\xa0]|[ \t\xa0]$", text)
        end = f"{self.separator}\n"
        bare = f'(?:[^ \t\xa0"{end}][^{end}]*+(?<![ \t\xa0]))'
        bare += "|(?=\n)" if self.separator == " " else "?"  # Spaces leave no cell empty.
        return bool(re.fullmatch(f"(?:(?:{self._quoted}|{bare})[{end}])*+", text))

    def _read_with_arrow(self, text: str, line: int, places: Sequence[int]) -> Rows:
        from pyarrow import csv

        content = text.encode()
        width = max(self.least, len(next(self.split(text[: text.index("\n") + 1])).cells))
        names = list(map(str, range(width)))
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            csv.ParseOptions(
                delimiter=self.separator or "\x1f",
                quote_char='"' if self.separator and not self.verbatim else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        columns = [column.combine_chunks() for column in table.columns]
        spans, widths = np.ones(len(table), int), np.zeros(len(table), int)
        for place, column in enumerate(columns):
            spans += pc.count_substring(column, "\n").to_numpy()
            widths[pc.binary_length(column).to_numpy() > 0] = place + 1
        wanted = [columns[n] if n < width else pa.repeat("", len(table)) for n in places]
        return Rows(line + np.cumsum(spans) - spans, widths, wanted)


def _trimmed(cell: str) -> str:
    return cell.strip(" \t\xa0\x1a") or cell.strip(" \t\x1a")  # A no-break space can be a word.


def _unpadded(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_separator(text: str, candidates: Sequence[str], least: int) -> str | None:
    """Return the first candidate that splits at least half of the rows into `least` cells."""
    has_tab = re.search(r"\S *\t[ \t]*\S", text)
    for separator in candidates:
        if separator == " " and has_tab:  # Then the spaces may be within phrases.
            return "\t"
        # In `perro dog 0,9` the comma is a decimal mark.
        if separator == "," and least > 1 and re.search(r"(?m)^[^,\n]+ \S+ +-?\d+,\d+ *$", text):
            continue
        rows = [sum(map(bool, row.cells)) for row in Dialect(separator).split(text) if row.cells]
        if 2 * sum(cells >= max(least, 2) for cells in rows) >= len(rows) > 0:
            return separator
    # A spreadsheet may pad or quote a single column.
    lines = text.strip("\n").split("\n")
    for separator, pattern in ((";", ";.*|.*;"), (",", ",.*|.*,"), (",", '".+"')):
        if len(lines) > 1 and all(re.fullmatch(pattern, line) for line in lines[-3:]):
            return separator
    return None
