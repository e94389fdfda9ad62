"""Reading word similarity and analogy test sets."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from bigalign.lists.delimited import Row, as_number
from bigalign.lists.roles import MEAN, SCORE, SIDE, SPREAD, Column, Layout, find_layout
from bigalign.lists.typed_tables import (
    Reserve,
    TextTable,
    TypedTable,
    is_many,
    is_table,
    note_headings,
    open_table,
)
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.feedback import listener

_RATING = "two words and a score"
_LABELLED = re.compile(r"[#%/]+( |$)|[^:=]*\w(: | ?= )")  # A comment, or `Name: value`.
_ANALOGY_NAME = re.compile(r"(?i)[a-d]|[ab]\*|(word|w)[ _]?[1-4a-d]")
_SECTION_NAME = re.compile(r"(?i)section|category|type|relation")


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
    table = open_table(given, 3, reserve, takes=("column", "score"))

    def has_names(cells: list[str]) -> bool:
        names = [cell for cell in cells if as_number(cell) is None]
        is_scored = any(
            SCORE.search(name) or name == table.settings.get("score") for name in names[2:]
        )
        numbered = sum(bool(re.fullmatch(r"(?i)(word|term) ?_?[12]", name)) for name in names)
        return is_scored or numbered == 2 or _has_named_columns(table, cells)

    def is_heading(row: Row) -> bool:
        return has_names(row.cells) or all(map(SIDE.fullmatch, row.cells[:2]))

    table, metadata = _without_metadata(table, is_heading)
    layout = find_layout(table, has_names)
    if not layout.body:
        raise Error(f"{table} holds no ratings. Put {_RATING} on each line.")
    places = [each.place for each in _rating_columns(layout)]
    # A rating with a bad score must not pass for a title or a heading.
    for row in layout.top:
        is_title = (
            len(row.cells) == 1 or row.cells[0].startswith("#") or len(row.cells) > layout.width
        )
        if not (is_title or is_heading(row)):
            remedy = "Give it a score, or if it is a title or a heading, start it with #"
            raise _bad_line(table, row, _RATING, remedy)

    ratings = []
    for row, width in _rows(layout, places, [*metadata, *layout.top]):
        first, second, score = *row.cells[:2], as_number(row.cells[2])
        is_shifted = table.separator in (" ", ",") and width > layout.width
        if is_shifted or score is None or not (first and second):
            remedy = _remedy(table, width, layout.width)
            if first and second and row.cells[2] and not is_shifted:
                remedy = f"Put a number in place of {quote(row.cells[2])}, or remove the line"
            raise _bad_line(table, row, _RATING, remedy)
        ratings.append(Rating(first, second, score))
    return ratings


def _has_named_columns(table: TypedTable, cells: list[str]) -> bool:
    """Return whether the cells hold all the headings that `#column=` names."""
    names = [name for name in table.settings.get("column", "").split("+") if not name.isdigit()]
    return any(names) and set(names) <= set(cells)


def _has_score(row: Row) -> bool:
    return any(as_number(cell) is not None for cell in row.cells[2:])


def _without_metadata(
    table: TypedTable, is_heading: Callable[[Row], bool]
) -> tuple[TypedTable, list[Row]]:
    """Take the lines about a test off the top of its sample, and return them too.

    Above the first rating, a line is metadata if it is labelled, is shaped unlike the ratings, or
    stands above a gap, a heading or more metadata.
    """
    if not isinstance(table, TextTable) or not table.sample:
        return table, []
    if not _has_score(table.sample[-1]):  # The metadata may have decided the separator.
        other = table.split_like_last_lines()
        table = other if other.sample and all(map(_has_score, other.sample[-2:])) else table
    rows, lines, separator = table.sample, table.first_lines().split("\n"), table.separator
    widths = Counter(len(row.cells) for row in reversed(rows) if _has_score(row))
    if not (widths and separator):
        return table, []
    width = max(widths, key=widths.__getitem__)

    def is_labelled(row: Row) -> bool:
        # Unless spaces separate the cells, a rating's phrase may look like a label.
        return bool(_LABELLED.match(f"{row} ")) and (separator == " " or not _has_score(row))

    def is_misshapen(row: Row) -> bool:
        if separator == " ":
            return len(row.cells) != width
        return len(row.cells) < 3 and (
            len(row.cells) < 2 or lines[row.line - 1].count(separator) < 2
        )

    def names_columns(row: Row) -> bool:
        is_wide = separator == " " and len(row.cells) > width
        return len(row.cells) >= max(3, width - 1) and not is_wide and is_heading(row)

    count = 0
    for number, (row, below) in enumerate(pairwise(rows), 1):
        is_apart = is_labelled(row) or is_misshapen(row)
        if _has_score(row) and not is_apart:
            break
        is_apart |= below.line > row.line + 1
        if (is_apart and not names_columns(row)) or (
            names_columns(below) and not _has_score(below)
        ):
            count = number
    table = copy(table)
    table.sample = rows[count:]
    return table, rows[:count]


def _rating_columns(layout: Layout) -> list[Column]:
    """Return the columns of the two words and of the score."""
    table, columns = layout.table, layout.full_columns
    texts = [each for each in columns if not each.is_numeric]
    words = texts[:2] if len(texts) > 1 else columns[:2]
    if re.findall(r"\d", "".join(each.name or "" for each in words)) == ["2", "1"]:
        words.reverse()
    named = layout.all_named(3)
    if len(named) == 1 or (len(named) == 3 and "score" in table.settings):
        raise layout.unnamed("the columns named are not those of the two words", words)
    if len(named) == 3:
        return named
    words = named or words
    if not (numbers := [each for each in columns if each.is_numeric and each not in words]):
        remedy = "Give each line all three, with the same separator throughout"
        raise _bad_line(table, layout.body[0], _RATING, remedy)
    return [*words, _score_column(layout, numbers)]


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
        names = list(filter(None, cells))
        numbered = sum(bool(re.fullmatch(r"(?i)word[ _]?[1-4]", name)) for name in names)
        is_named = numbered > 2 or all(map(_ANALOGY_NAME.fullmatch, names))
        return is_named or _has_named_columns(table, cells)

    def is_section(row: Row) -> bool:
        return str(row).startswith(":") and sum(map(bool, row.cells)) != 4

    layout = find_layout(table, has_names)
    top = layout.top[: next((n for n, row in enumerate(layout.top) if is_section(row)), None)]
    places, width = _analogy_places(layout)
    kinds = [c.place for c in layout.columns if c.is_named(_SECTION_NAME) and c.place not in places]
    section, analogies = "", list[Analogy]()
    for row, cells in _rows(layout, [*places, *kinds[:1]], top):
        if is_section(row):
            section = str(row).lstrip(": ")
        elif cells <= width and all(words := tuple(row.cells[:4])):
            analogies.append(Analogy(row.cell(4) or section, words))
        else:
            expected = "four words, or a colon and a section's name"
            raise _bad_line(table, row, expected, _remedy(table, cells, width))
    if not analogies:
        raise Error(f"{table} holds no analogies. Put four words on each line.")
    return analogies


def _analogy_places(layout: Layout) -> tuple[list[int], int]:
    """Return the places of the four words, and how many cells a row may have."""
    table, columns = layout.table, layout.full_columns
    words = [each for each in columns if each.is_named(_ANALOGY_NAME) or each.is_named(SIDE)]
    chosen = layout.all_named(4)
    found = chosen or (words if len(words) == 4 else columns)
    if len(found) == 4:
        places = [each.place for each in found]
        return places, max(layout.width, len(table.names or ()), max(places) + 1)
    if len(columns) >= 4:
        texts = [each for each in columns if not each.is_numeric]
        example = (texts if len(texts) >= 4 else columns)[-4:]
        raise layout.unnamed("it is unclear which four columns hold the words", example)
    if table.names is not None or chosen:
        raise Error(f"{table} has {counted(len(columns), 'column')}. Give four words in each row.")
    return [0, 1, 2, 3], 4


def _rows(layout: Layout, places: list[int], top: list[Row]) -> Iterator[tuple[Row, int]]:
    """Yield these cells of each row below `top`, and the number of cells that it has in all."""
    note_headings(layout.table, top)
    for rows in layout.table.columns(places, top[-1].line if top else 0):
        yield from zip(rows, rows.widths.tolist(), strict=True)


def _remedy(table: TypedTable, cells: int, usual: int) -> str:
    """Return the way out for a bad row of so many cells."""
    if cells > usual and table.separator == " ":
        return "It has more cells than the others. If it has a phrase, use tabs on every line"
    if cells > usual:
        return "It has more cells than the others. Put quotes around a cell with the separator"
    if cells == 1 and table.separator:
        return f"Separate its cells with {quote(table.separator)} like the others, or remove it"
    return "Complete the line, or remove it"


def _bad_line(table: TypedTable, row: Row, expected: str, remedy: str) -> Error:
    return Error(
        f"{table}, line {row.line}: expected {expected}, found {quote(str(row))}. {remedy}."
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
