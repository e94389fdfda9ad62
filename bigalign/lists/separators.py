"""Finding what separates the cells of a text file."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from bigalign.lists.delimited import MANY_LINES, Dialect, Row


def find_dialect(
    text: str,
    candidates: Iterable[Dialect],
    are_entries: Callable[[list[Row]], bool],
    most_rows: int | None = None,
) -> Dialect:
    """Return the first candidate that splits the text into entries, or else one of whole lines."""
    present = (each for each in candidates if each.separator and each.separator in text)
    splitting = (each for each in present if are_entries(each.rows(text, most_rows)))
    return next(splitting, Dialect(None))


def list_separator(text: str, candidates: Sequence[str], least: int) -> str | None:
    """Return the separator of a typed list whose entries have `least` cells or more."""
    if " " in candidates and least > 1 and _is_split_by_blanks(text, least):
        return " "
    # In `perro dog 0,9` the comma is a decimal mark.
    if least > 1 and re.search(r"(?m)^[^,\n]+ \S+ +-?\d+,\d+ *$", text):
        candidates = [each for each in candidates if each != ","]
    otherwise = _padding_mark(text)
    if " " in candidates and re.search(r"\S *\t[ \t]*\S", text):  # Spaces may be within phrases.
        candidates, otherwise = candidates[: candidates.index(" ")], "\t"
    found = find_dialect(text, map(Dialect, candidates), partial(_half_have, max(least, 2)))
    return found.separator or otherwise


def _half_have(cells: int, rows: list[Row]) -> bool:
    return 2 * sum(sum(map(bool, row.cells)) >= cells for row in rows) >= len(rows) > 0


def _padding_mark(text: str) -> str | None:
    """Return the separator with which a spreadsheet has padded or quoted a single column."""
    lines = text.strip("\n").split("\n")
    for separator, pattern in ((";", ";.*|.*;"), (",", ",.*|.*,"), (",", '".+"')):
        if len(lines) > 1 and all(re.fullmatch(pattern, line) for line in lines[-3:]):
            return separator
    return None


def _is_split_by_blanks(text: str, cells: int) -> bool:
    """Return whether many lines have tabs and many have none, and blanks split each into `cells`.

    Joining two lists gives such a file. In one with phrases, some line would have more.
    """
    lines = list(filter(str.strip, text.split("\n")))
    tabbed = sum("\t" in line for line in lines)
    entry = re.compile(r"[^ \t,;]+" + r"[ \t]+[^ \t,;]+" * (cells - 1))
    return 0 < tabbed < (1 - MANY_LINES) * len(lines) and all(map(entry.fullmatch, lines))
