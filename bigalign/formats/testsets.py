"""Reading word similarity and analogy test sets."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from itertools import takewhile

from bigalign.errors import Error, quote
from bigalign.feedback import warn
from bigalign.formats.base import choose
from bigalign.formats.small_tables import TOP_ROWS, Reserve, Row, SmallTable, as_number
from bigalign.formats.source import Source, open_source

_MEAN_NAME = re.compile(r"mean|average|avg|gold", re.IGNORECASE)
_SCORE_NAME = re.compile(
    rf"simlex|score|sim(ilarity)?$|human|rating|relatedness|{_MEAN_NAME.pattern}", re.IGNORECASE
)
_SPREAD_NAME = re.compile(
    r"(?<![a-z])(sd|std|stdev|dev|var|n|num|count)(?![a-z])|deviation|variance", re.IGNORECASE
)
_HEADING = re.compile(rf"\D+[12]$|{_SCORE_NAME.pattern}|word|pair", re.IGNORECASE)


@dataclass(frozen=True)
class Rating:
    first: str
    second: str
    score: float


@dataclass(frozen=True)
class Analogy:
    """`a` is to `b` as `c` is to `d`."""

    section: str
    words: tuple[str, ...]

    @property
    def is_syntactic(self) -> bool:
        return self.section.lower().startswith(("gram", "syn"))


def _bad_line(source: Source, row: Row, expected: str) -> Error:
    found = quote(" ".join(row[1]))
    return Error(
        f"{source}, line {row[0]}: expected {expected}, found {found}. Separate phrases with tabs."
    )


def load_similarity(name: str | os.PathLike[str], reserve: Reserve | None = None) -> list[Rating]:
    source = open_source(name)
    table = SmallTable(source, 3, reserve)
    first = table.sample
    start = next((n for n, row in enumerate(first[:TOP_ROWS]) if _is_rating(row[1])), None)
    if start is None:
        raise _bad_line(source, first[0] if first else (1, [], None), "two words and a score")
    if start + 1 < len(first) and _numbers_raters(first[start][1], first[start + 1][1]):
        start += 1
    start = 1 if table.is_parquet else start
    sample = [cells for _, cells, _ in first[start:]]
    width = len(sample[0])
    numeric = [
        n
        for n in range(width)
        if 2 * sum(as_number("".join(c[n : n + 1])) is not None for c in sample) > len(sample)
    ]
    words = [n for n in range(width) if n not in numeric and sample[0][n]][:2]
    words = words if len(words) == 2 else [0, 1]
    names = first[start - 1][1] if start and len(first[start - 1][1]) == width else []
    if not (numeric := [n for n in numeric if n not in words]):
        raise _bad_line(source, first[start], "two words and a score")
    if (
        table.separator == ","
        and not names
        and width > 3
        and "score" not in source.settings
        and all(cell.isdigit() for cells in sample for cell in cells[2:])
    ):
        raise Error(
            f"{source}: the scores may have decimal commas. Use decimal points, or add a heading."
        )
    for row in first[:start]:  # A rating with a bad score must not pass for a title or a heading.
        is_title = len(row[1]) == 1 or (row[2] == " " and len(row[1]) != width)
        is_named = table.is_parquet or source.settings.get("score") in row[1]
        if not (is_title or is_named or any(map(_HEADING.match, row[1]))):
            raise _bad_line(
                source, row, "two words and a score, or headings such as word1, word2, score"
            )
    if names and re.findall(r"\d", names[words[0]] + names[words[1]]) == ["2", "1"]:
        words.reverse()
    column = _score_column(source, names, numeric, max(words))
    table.skip_top(start)
    if names and len(numeric) > 1:
        table.note(f"the scores are those under {quote(names[column])}")

    ratings = []
    for row in table.rows():
        cells = row[1]
        is_whole = len(cells) == width if row[2] == " " else len(cells) > max(*words, column)
        if (
            not (is_whole and cells[words[0]] and cells[words[1]])
            or (score := as_number(cells[column])) is None
        ):
            raise _bad_line(source, row, "two words and a score")
        ratings.append(Rating(cells[words[0]], cells[words[1]], score))
    return ratings


def _is_rating(cells: list[str]) -> bool:
    return len(cells) > 2 and any(as_number(cell) is not None for cell in (cells[0], *cells[2:]))


def _numbers_raters(cells: list[str], below: list[str]) -> bool:
    """Whether a row with numbers is a heading, which has 1, 2, ... above each rater's scores."""
    numbers = [cell for cell in cells if as_number(cell) is not None]
    is_count = len(numbers) > 1 and numbers == [str(n + 1) for n in range(len(numbers))]
    names_scores = len(numbers) < sum(as_number(cell) is not None for cell in below)
    return (is_count and bool(_HEADING.match(cells[0]))) or (
        names_scores and any(map(_SCORE_NAME.search, cells[2:]))
    )


def _score_column(source: Source, names: list[str], numeric: list[int], last_word: int) -> int:
    """Without a heading, columns are named by their numbers, from 1."""
    labels = [names[n] if names else str(n + 1) for n in numeric]
    if "score" not in source.settings:
        named = [x for x in labels if _SCORE_NAME.search(x) and not _SPREAD_NAME.search(x)]
        after = [x for x, n in zip(labels, numeric, strict=True) if n > last_word]
        likely = list(filter(_MEAN_NAME.search, named)) or named or after or labels
        if len(likely) > 1 and not names:
            warn(
                f"{source} has several columns of numbers and no heading. Column {likely[0]} is "
                "taken as the score. Add #score=N to the path to choose one."
            )
        if len(likely) == 1 or not names:
            return numeric[labels.index(likely[0])]
    return numeric[labels.index(choose(source, "score", "column of scores", labels))]


def load_analogies(name: str | os.PathLike[str], reserve: Reserve | None = None) -> list[Analogy]:
    source = open_source(name)
    table = SmallTable(source, 4, reserve)

    def is_section(cells: list[str]) -> bool:
        return cells[0].startswith(":") and len(cells) != 4

    def is_heading(cells: list[str]) -> bool:
        return all(re.fullmatch(r"[a-d]|[ab]\*|(word|w)[ _]?[1-4a-d]", c.lower()) for c in cells)

    def is_title(row: Row) -> bool:
        return not is_section(row[1]) and (len(row[1]) != 4 or is_heading(row[1]))

    titles = len(list(takewhile(is_title, table.sample[:TOP_ROWS])))
    table.skip_top(1 if table.is_parquet else titles)
    section = ""
    analogies: list[Analogy] = []
    for row in table.rows():
        cells = row[1]
        if is_section(cells):
            section = " ".join(cells).lstrip(": ")
        elif len(cells) == 4 and all(cells):
            analogies.append(Analogy(section, tuple(cells)))
        else:
            raise _bad_line(source, row, "four words, or a colon and a section's name")
    if not analogies:
        raise Error(f"{source} holds no analogies. Put four words on each line.")
    return analogies
