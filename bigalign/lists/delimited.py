"""Splitting delimited text into rows and columns of cells, with Arrow's CSV reader."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

MANY_LINES = 0.2  # Fewer lines without the file's separator are slips, and are skipped.
SEPARATORS = ("\t", "|||", ";", ",", " ")  # In the order in which they are tried.
_IN_QUOTES = '(?:[^"]++|"")*+'
_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?")


def as_number(cell: str) -> float | None:
    """Parse a number with a decimal point or comma, or return None for anything else."""
    return float(cell.replace(",", ".").replace("−", "-")) if _NUMBER.fullmatch(cell) else None


class Row(NamedTuple):
    """A row's cells, up to the last that is filled, and the line on which it starts."""

    line: int
    cells: list[str]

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
        if kept.all():
            return self
        return Rows(self.lines[kept], self.widths[kept], [c.filter(kept) for c in self.columns])

    @staticmethod
    def merged(parts: list[Rows], places: Sequence[int]) -> Rows:
        """Return these columns of the parts, in order of lines. Short rows get empty cells."""
        lines = np.concatenate([part.lines for part in parts])
        order = np.argsort(lines)

        def column(place: int) -> pa.Array:
            cells = [
                part.columns[place] if place < len(part.columns) else pa.repeat("", len(part.lines))
                for part in parts
            ]
            return pa.concat_arrays(cells).take(order) if len(cells) > 1 else cells[0]

        widths = np.concatenate([part.widths for part in parts])
        return Rows(lines[order], widths[order], list(map(column, places)))

    def __iter__(self) -> Iterator[Row]:
        cells = zip(*(column.to_pylist() for column in self.columns), strict=True)
        return map(Row, self.lines.tolist(), ([cell or "" for cell in row] for row in cells))


@dataclass(frozen=True)
class Dialect:
    """How to split text that ends in a newline. Without a separator, each line is one cell."""

    separator: str | None
    least: int = 1  # The cells that an entry needs.
    verbatim: bool = False  # Blanks and quotes belong to the cells.
    blanks: str = " \t\xa0\x1a"  # Dropped around a cell. The last ends a file from DOS.

    def split(self, text: str, line: int) -> list[Rows]:
        """Split text that starts on `line`, into one part for each length that its rows have."""
        if self.separator is None:
            cells = text.split("\n")[:-1]
            column = pa.array(cells if self.verbatim else map(self._trimmed, cells), pa.string())
            return [_rows(line + np.arange(len(cells)), [column])]
        mark = "\t" if self.separator == " " else self.separator  # A tab is as blank as a space.
        text = self._tidied(text.replace(mark, self._delimiter))
        # Arrow reads rows of one length at a time, and hands the others back.
        others: dict[int, dict[int, str]] = defaultdict(dict)

        def set_aside(row: csv.InvalidRow) -> str:
            others[row.actual_columns][row.number - 1] = row.text
            return "skip"

        width = re.sub('"[^"]*"', "", text[: text.index("\n")]).count(self._delimiter) + 1
        breaks = text.count("\n")
        width = min(width, len(text) // breaks)  # Arrow gives a blank line this many cells.
        groups = [self._read(text, width, set_aside)]
        groups += [self._read("\n".join([*rows.values(), ""]), n) for n, rows in others.items()]
        # Each group's row numbers, and from them its lines, since a row may span several.
        numbers = [np.fromiter(rows, int) for rows in others.values()]
        spans = np.ones(len(groups[0][0]) + sum(map(len, numbers)), int)
        numbers.insert(0, np.delete(np.arange(len(spans)), [n for each in numbers for n in each]))
        if len(spans) < breaks:
            for rows, columns in zip(numbers, groups, strict=True):
                spans[rows] += sum(pc.count_substring(c, "\n").to_numpy() for c in columns)
        lines = line + np.cumsum(spans) - spans
        return [_rows(lines[rows], columns) for rows, columns in zip(numbers, groups, strict=True)]

    def rows(self, text: str, most: int | None = None) -> list[Row]:
        """Return every cell of the first rows that aren't blank."""
        parts = [part.where(part.widths > 0) for part in self.split(text, 1)] if text else []
        lines = sorted(line for part in parts for line in part.lines)[:most]
        found = (row for part in parts for row in part.where(np.isin(part.lines, lines)))
        return sorted(Row(line, _unpadded(cells)) for line, cells in found)

    def open_cell(self, text: str) -> str:
        """Return the quoted cell within which the text ends, or "" if it ends between rows."""
        if self.separator is None or self.verbatim or '"' not in text:
            return ""
        edge = f"{self.separator[0]}\n{self.blanks}"
        cells = re.finditer(rf'"(?<![^{edge}]"){_IN_QUOTES}(?:"(?=[{edge}])|(\Z))', text)
        return next((cell[0] for cell in cells if cell[1] is not None), "")

    def has_stray_quotes(self, text: str) -> bool:
        """Return whether a cell goes on after its closing quote, as in `"cat"@en`."""
        cells = (found[0] for found in self._untidy.finditer(text) if found["bare"])
        return not self._is_strict(text) and any(re.match(r' *"[^"]*"[^" ]', c) for c in cells)

    @property
    def _delimiter(self) -> str:
        return "\t" if self.separator == "|||" else str(self.separator)

    @property
    def _has_lone_quotes(self) -> bool:
        """Whether a quote that stands alone is the word `"`, and opens no cell."""
        return self._delimiter == " " or (self._delimiter == "\t" and self.least > 1)

    def _read(self, text: str, width: int, on_other_width: object = None) -> list[pa.Array]:
        # Arrow drops one leading U+FEFF, which here belongs to a word.
        content = ("\ufeff" + text if text[0] == "\ufeff" else text).encode()
        names = list(map(str, range(width)))
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            csv.ParseOptions(
                delimiter=self._delimiter,
                quote_char=False if self.verbatim else '"',
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    @cached_property
    def _untidy(self) -> re.Pattern[str]:
        """Match a cell that starts with a blank or a quote, or else the blanks that end a cell."""
        end, blanks = f"{self._delimiter}\n", self.blanks.replace(self._delimiter, "")
        opening = f'(?:(?<=")|[{blanks}]*+")' + f"(?![{end}])" * self._has_lone_quotes
        quoted = f'{opening}(?P<quoted>{_IN_QUOTES})"[{blanks}]*+(?=[{end}])'
        cell = f"(?<![^{end}].)(?:{quoted}|(?P<bare>[^{end}]*+))"
        extra_space = "| (?<![^ \n] )" * (self._delimiter == " ")
        return re.compile(f'["{blanks}](?:{cell}|(?<!")[{blanks}]*+(?=[{end}])){extra_space}')

    def _tidied(self, text: str) -> str:
        """Return typed text as strict CSV: no blanks around cells, and stray quotes quoted."""

        def tidy(found: re.Match[str]) -> str:
            if found["quoted"] is not None:
                return f'"{found["quoted"]}"'
            bare = "" if found["bare"] is None else self._trimmed(found[0])
            return '"{}"'.format(bare.replace('"', '""')) if bare else ""

        return text if self.verbatim or self._is_strict(text) else self._untidy.sub(tidy, text)

    def _trimmed(self, cell: str) -> str:
        """Drop the blanks around a cell, unless it is a no-break space, which can be a word."""
        return cell.strip(self.blanks) or cell.strip(self.blanks.replace("\xa0", ""))

    def _is_strict(self, text: str) -> bool:
        """Return whether the text needs no tidying. Arrow's regular expressions tell far sooner."""
        end = f"{self._delimiter}\n"
        first = f'(?:[^"{end}]|"")' * self._has_lone_quotes
        bare = f'[^"{self.blanks}{end}](?:[^{end}]*[^{self.blanks}{end}])?'
        empty = "\n" if self._delimiter == " " else f"[{end}]"
        strict = f'^(?:(?:"{first}(?:[^"]|"")*"|{bare})[{end}]|{empty})*$'
        return pc.match_substring_regex(text, strict).as_py()


def _rows(lines: np.ndarray, columns: list[pa.Array]) -> Rows:
    widths = np.zeros(len(lines), int)
    for width in range(len(columns), 0, -1):
        if widths.all():
            break
        widths[(widths == 0) & (pc.binary_length(columns[width - 1]).to_numpy() > 0)] = width
    return Rows(lines, widths, columns)


def _unpadded(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells
