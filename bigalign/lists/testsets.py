"""Reading word similarity and analogy test sets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bigalign.lists.delimited import Row, as_number
from bigalign.lists.roles import MEAN, SCORE, SIDE, SPREAD, Column, Layout, find_layout
from bigalign.lists.typed_tables import (
    Reserve,
    TypedTable,
    is_many,
    is_table,
    note_headings,
    open_table,
)
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.feedback import listener

_RATING = "two words and a score"


@dataclass(frozen=True)
class Rating:
    """Two words, and how similar people judged them to be."""

    first: str
    second: str
    score: float


@dataclass(frozen=True)
class Analogy:
    """A question of an analogy test: four words, of which a is to b as c is to d."""

    section: str
    words: tuple[str, ...]

    @property
    def is_syntactic(self) -> bool:
        return self.section.lower().startswith(("gram", "syn"))


def load_similarity(given: Any, reserve: Reserve | None = None) -> list[Rating]:
    """Read two words and a score from each row of a file or a frame, or from each item."""
    if not is_table(given):
        items = _items(given, 3, _RATING)
        if bad := next((item for item in items if as_number(item[2]) is None), None):
            raise Error(f"The test's item {quote(str(bad))} has no score. Give a number.")
        return [Rating(first, second, as_number(score) or 0) for first, second, score in items]
    table = open_table(given, 3, reserve)

    def has_names(cells: list[str]) -> bool:
        names = [cell for cell in cells if as_number(cell) is None]
        is_scored = any(
            SCORE.search(name) or name == table.settings.get("score") for name in names[2:]
        )
        return (
            is_scored or sum(bool(re.fullmatch(r"(?i)(word|term) ?_?[12]", n)) for n in names) == 2
        )

    layout = find_layout(table, has_names)
    # A rating with a bad score must not pass for a title or a heading.
    for row in layout.top:
        is_title = (
            len(row.cells) == 1 or row.cells[0].startswith("#") or len(row.cells) > layout.width
        )
        if not (is_title or has_names(row.cells) or all(map(SIDE.fullmatch, row.cells[:2]))):
            raise _bad_line(table, row, f"{_RATING}, or headings such as word1, word2, score")
    columns = layout.full_columns
    texts = [each for each in columns if not each.is_numeric]
    words = texts[:2] if len(texts) > 1 else columns[:2]
    if not (numbers := [each for each in columns if each.is_numeric and each not in words]):
        raise _bad_line(table, next(iter(layout.body), Row(1, [])), _RATING)
    if re.findall(r"\d", "".join(each.name or "" for each in words)) == ["2", "1"]:
        words.reverse()
    places = [each.place for each in (*words, _score_column(layout, numbers))]

    ratings = []
    for row, width in _rows(layout, places, layout.top):
        first, second, score = *row.cells[:2], as_number(row.cells[2])
        is_shifted = table.separator in (" ", ",") and width > layout.width
        if is_shifted or score is None or not (first and second):
            raise _bad_line(table, row, _RATING)
        ratings.append(Rating(first, second, score))
    return ratings


def _score_column(layout: Layout, numbers: list[Column]) -> Column:
    """Return the column that a setting or its heading names, or the only one that could be it."""
    table = layout.table
    if "score" in table.settings:
        return layout.named("score", table.settings["score"])
    is_whole = len(numbers) > 1 and not any(each.is_fractional for each in numbers)
    if is_whole and table.separator == "," and not layout.heading:
        raise Error(
            f"{table}: the scores may have decimal commas. Use decimal points, or add a heading."
        )
    named = [c for c in numbers if c.name and SCORE.search(c.name) and not SPREAD.search(c.name)]
    likely = (
        [each for each in named if MEAN.search(each.label)]
        or named
        or [each for each in numbers if not each.is_row_numbers]
        or numbers
    )
    if len(likely) > 1:
        raise layout.unclear("several columns could hold the score", "score", likely)
    if len(numbers) > 1:
        listener.get().note(f"{table}: the scores are those of column {quote(likely[0].label)}.")
    return likely[0]


def load_analogies(given: Any, reserve: Reserve | None = None) -> list[Analogy]:
    """Read four words from each row of a file or a frame, or from each item."""
    if not is_table(given):
        return [Analogy("", words) for words in _items(given, 4, "four words")]
    table = open_table(given, 4, reserve)

    def has_names(cells: list[str]) -> bool:
        names = filter(None, cells)
        return all(re.fullmatch(r"(?i)[a-d]|[ab]\*|(word|w)[ _]?[1-4a-d]", name) for name in names)

    def is_section(row: Row) -> bool:
        return str(row).startswith(":") and sum(map(bool, row.cells)) != 4

    layout = find_layout(table, has_names)
    top = layout.top[: next((n for n, row in enumerate(layout.top) if is_section(row)), None)]
    places = [each.place for each in layout.full_columns]
    if table.names is not None and len(places) != 4:
        raise Error(f"{table} has {counted(len(places), 'column')}. Give four words, and no more.")
    places = places if len(places) == 4 else [0, 1, 2, 3]
    width = len(table.names) if table.names else places[-1] + 1
    section, analogies = "", list[Analogy]()
    for row, cells in _rows(layout, places, top):
        if is_section(row):
            section = str(row).lstrip(": ")
        elif cells == width and all(row.cells):
            analogies.append(Analogy(section, tuple(row.cells)))
        else:
            raise _bad_line(table, row, "four words, or a colon and a section's name")
    if not analogies:
        raise Error(f"{table} holds no analogies. Put four words on each line.")
    return analogies


def _rows(layout: Layout, places: list[int], top: list[Row]) -> Iterator[tuple[Row, int]]:
    """Yield these cells of each row below `top`, and the number of cells that it has in all."""
    note_headings(layout.table, top)
    for rows in layout.table.columns(places, top[-1].line if top else 0):
        yield from zip(rows, rows.widths.tolist(), strict=True)


def _bad_line(table: TypedTable, row: Row, expected: str) -> Error:
    return Error(
        f"{table}, line {row.line}: expected {expected}, found {quote(str(row))}. "
        "Separate phrases with tabs."
    )


def _items(given: Any, width: int, expected: str) -> list[tuple[str, ...]]:
    """Return Python's entries as tuples of text."""
    if not is_many(given) or isinstance(given, Mapping):
        raise Error(f"Give a file, a data frame or a list, with {expected} in each entry.")
    items = []
    for number, item in enumerate(given):
        cells = list(item) if is_many(item) else [item]
        if len(cells) != width or any(cell is None or cell != cell for cell in cells):
            raise Error(f"Entry {number} is {quote(str(item))}. Give {expected}, and no more.")
        items.append(tuple(map(str, cells)))
    if not items:
        raise Error(f"There are no entries. Give {expected} in each.")
    return items
