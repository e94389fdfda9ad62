"""Splitting one line of a table into cells."""

import re
from collections.abc import Iterator
from functools import cache


@cache
def _cell(separator: bytes) -> re.Pattern[bytes]:
    """Quotes count as quoting only where they enclose the whole cell: `"` is also a word."""
    return re.compile(rb' *"((?:[^"]|"")*+)" *(?:%s|\Z)|([^%s]*)%s?' % ((separator,) * 3))


def leading_cells(line: bytes, separator: bytes) -> Iterator[tuple[bytes, int]]:
    """Each cell, and where the next one starts."""
    for found in _cell(separator).finditer(line):
        quoted, plain = found.groups()
        yield plain.strip(b" \t") if quoted is None else quoted.replace(b'""', b'"'), found.end()


def cells_of(line: bytes, separator: bytes) -> list[bytes]:
    """Without the empty ones at the end, which spreadsheets add."""
    cells = [cell for cell, _ in leading_cells(line, separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells
