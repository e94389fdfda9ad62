"""Reading small text tables: dictionaries, test sets and lists of query words."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from itertools import islice

from bigalign.errors import Error
from bigalign.formats.cells import cells_of, find_separator
from bigalign.formats.lines import MAX_LINE_BYTES
from bigalign.formats.source import Source, as_utf8
from bigalign.formats.unsupported import refuse_unsupported

MAX_SMALL_BYTES = 256 * 10**6
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_SAMPLE_LINES = 500

Row = tuple[int, list[str]]  # A line's number and its cells.


def as_number(cell: str) -> float | None:
    """A score, with a decimal point or comma."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def read_small_lines(source: Source) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    refuse_unsupported(str(source), as_utf8(source.head), cr_ends_lines=True)
    if (source.size or 0) > MAX_SMALL_BYTES:
        raise Error(
            f"{source} is over the limit of {MAX_SMALL_BYTES // 10**6} MB. Use a part of it."
        )
    with source.open() as stream:
        # A strict decoder fails a buffer ahead of the lines, so its error has no exact line.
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
    """A line's cells, less the empty ones at either end."""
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


def read_small_table(source: Source, columns: int) -> tuple[str | None, list[Row], Iterator[Row]]:
    """The separator, the first rows, and the rest."""
    lines = read_small_lines(source)
    first = list(islice(lines, _SAMPLE_LINES))
    while len(first) > 1 and re.match(r"# ?\w.* |# \w|sep=.$", first[0][1]):
        del first[0]  # A comment, or Excel's note of its separator.
    sample = [line for _, line in first]
    # In `perro dog 0,9` the comma is a decimal mark.
    is_decimal = all(re.fullmatch(r"[^,]+ [-+]?\d+,\d+", line) for line in sample[-3:])
    candidates = "\t; " if is_decimal else "\t;, "
    separator = find_separator(
        sample, candidates, lambda line, mark: len(filled_cells(line, mark)) or None, columns
    )

    def rows(numbered: Iterator[tuple[int, str]]) -> Iterator[Row]:
        return ((n, cells) for n, line in numbered if (cells := filled_cells(line, separator)))

    return separator, list(rows(iter(first))), rows(lines)
