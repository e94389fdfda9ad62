"""Small tables as people type them and spreadsheets save them."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from itertools import islice

from bigalign.errors import Error
from bigalign.formats.cells import cells_of
from bigalign.formats.lines import MAX_LINE_BYTES
from bigalign.formats.source import Source
from bigalign.formats.unsupported import refuse_unsupported

MAX_SMALL_BYTES = 256 * 10**6
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_SAMPLE_LINES = 500

Row = tuple[int, list[str]]  # A line's number and its cells.


def as_number(cell: str) -> float | None:
    """A score, with a decimal point or comma."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def read_small_lines(source: Source) -> Iterator[tuple[int, str]]:
    """The numbered lines that hold anything."""
    refuse_unsupported(source, cr_ends_lines=True)
    if (source.size or 0) > MAX_SMALL_BYTES:
        raise Error(
            f"{source} is over the limit of {MAX_SMALL_BYTES // 10**6} MB. Use a part of it."
        )
    with source.open() as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise Error(
                    f"{source}, line {number}: the line is longer than the limit of "
                    f"{MAX_LINE_BYTES:,} characters. Put each entry on a line of its own."
                )
            if not line.isascii() and re.search("[\udc80-\udcff]", line):
                raise Error(f"{source}, line {number}: the text is not UTF-8. Save it as UTF-8.")
            if line.strip(" \t\n\x1a"):
                yield number, line.rstrip("\n")


def filled_cells(line: str, separator: str | None) -> list[str]:
    """The cells from the first to the last that hold anything."""
    if separator is None:
        return [line.strip(" \t")]
    if separator == " ":
        line = re.sub("[ \t]+", " ", line).strip(" ")
    cells = line.split(separator)
    if '"' in line and line != f'"{separator}"':  # That one pairs two quote marks.
        cells = [cell.decode() for cell in cells_of(line.encode(), separator.encode())]
    cells = [cell.strip(" \t\xa0") or cell.strip(" \t") for cell in cells]
    filled = [index for index, cell in enumerate(cells) if cell]
    return cells[filled[0] : filled[-1] + 1] if filled else []


def find_separator(lines: list[str], columns: int) -> str | None:
    """The first of tab, semicolon, comma and space that gives most lines so many columns."""

    def splits(separator: str) -> bool:
        rows = [cells for line in lines if (cells := filled_cells(line, separator))]
        wide = [cells for cells in rows if len(cells) >= columns]
        # In `perro dog 0,9` the comma is a decimal mark.
        decimal = separator == "," and all(
            re.fullmatch(r"[^,]+ [-+]?\d+,\d+", line) for line in lines[-3:]
        )
        return 2 * len(wide) >= len(rows) > 0 and not decimal

    return next(filter(splits, "\t;, "), None)


def read_small_table(source: Source, columns: int) -> tuple[str | None, list[Row], Iterator[Row]]:
    """The separator, the first rows, and the rest."""
    lines = read_small_lines(source)
    first = list(islice(lines, _SAMPLE_LINES))
    while len(first) > 1 and re.match(r"# ?\w.* |# \w|sep=.$", first[0][1]):
        del first[0]  # A comment, or Excel's note of its separator.
    separator = find_separator([line for _, line in first], columns)

    def rows(numbered: Iterator[tuple[int, str]]) -> Iterator[Row]:
        return ((n, cells) for n, line in numbered if (cells := filled_cells(line, separator)))

    return separator, list(rows(iter(first))), rows(lines)
