"""Finding a table's separator, and splitting its lines into cells."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import AnyStr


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
    """A line's cells, less the empty ones that spreadsheets add at the end."""
    cells = [cell for cell, _ in leading_cells(line, separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_separator(
    lines: list[AnyStr],
    candidates: Iterable[AnyStr],
    count: Callable[[AnyStr, AnyStr], int | None],
    least: int,
) -> AnyStr | None:
    """The first candidate for which `count(line, candidate)` is `least` or more in at least half
    of the lines. Lines whose count is None are left out."""
    for separator in candidates:
        counts = [n for line in lines if (n := count(line, separator)) is not None]
        if 2 * sum(n >= least for n in counts) >= len(counts) > 0:
            return separator
    return None
