"""Reading word similarity and analogy test sets."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from itertools import chain

from bigalign.errors import Error, quote
from bigalign.formats.small_tables import Row, as_number, read_small_table
from bigalign.formats.source import Source, open_source

_SCORE_NAME = re.compile(
    r"simlex|score|sim(ilarity)?$|human|rating|gold|mean|relatedness", re.IGNORECASE
)
_HEADING = re.compile(rf"\D+[12]$|{_SCORE_NAME.pattern}|word|pair", re.IGNORECASE)
_TOP_ROWS = 5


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


def load_similarity(name: str | os.PathLike[str]) -> list[Rating]:
    source = open_source(name)
    separator, first, rest = read_small_table(source, columns=3)
    start = next((n for n, (_, cells) in enumerate(first[:_TOP_ROWS]) if _is_rating(cells)), None)
    if start is None:
        raise _bad_line(source, first[0] if first else (1, []), "two words and a score")
    sample = [cells for _, cells in first[start:]]
    width = len(sample[0])
    numeric = [
        n
        for n in range(width)
        if 2 * sum(as_number("".join(c[n : n + 1])) is not None for c in sample) > len(sample)
    ]
    words = [n for n in range(width) if n not in numeric][:2]
    words = words if len(words) == 2 else [0, 1]
    names = first[start - 1][1] if start and len(first[start - 1][1]) == width else []
    named = [n for n in numeric if names and _SCORE_NAME.match(names[n])]
    scores = named or [n for n in numeric if n > words[1]] or numeric[-1:]
    if not scores:
        raise _bad_line(source, first[start], "two words and a score")
    if (
        separator == ","
        and not names
        and width > 3
        and all(cell.isdigit() for cells in sample for cell in cells[2:])
    ):
        raise Error(
            f"{source}: the scores may have decimal commas. Use decimal points, or add a heading."
        )
    for row in first[:start]:  # A rating with a bad score must not pass for a title or a heading.
        is_title = len(row[1]) == 1 or (separator == " " and len(row[1]) != width)
        if not is_title and not any(map(_HEADING.match, row[1])):
            raise _bad_line(
                source, row, "two words and a score, or headings such as word1, word2, score"
            )
    if names and re.findall(r"\d", names[words[0]] + names[words[1]]) == ["2", "1"]:
        words.reverse()

    ratings = []
    for row in chain(first[start:], rest):
        cells = row[1]
        is_whole = len(cells) == width if separator == " " else len(cells) > max(*words, scores[0])
        if not is_whole or not cells[words[1]] or (score := as_number(cells[scores[0]])) is None:
            raise _bad_line(source, row, "two words and a score")
        ratings.append(Rating(cells[words[0]], cells[words[1]], score))
    return ratings


def _is_rating(cells: list[str]) -> bool:
    return len(cells) > 2 and any(as_number(cell) is not None for cell in (cells[0], *cells[2:]))


def load_analogies(name: str | os.PathLike[str]) -> list[Analogy]:
    source = open_source(name)
    _, first, rest = read_small_table(source, columns=4)
    section = ""
    analogies: list[Analogy] = []
    for row in chain(first, rest):
        cells = row[1]
        if cells[0].startswith(":") and len(cells) != 4:
            section = " ".join(cells).lstrip(": ")
        elif len(cells) == 4:
            is_heading = not analogies and all(
                re.fullmatch(r"[a-d]|[ab]\*|(word|w)[ _]?[1-4a-d]", c.lower()) for c in cells
            )
            analogies += [] if is_heading else [Analogy(section, tuple(cells))]
        elif analogies or section or row[0] > _TOP_ROWS:  # Above them stand titles.
            raise _bad_line(source, row, "four words, or a colon and a section's name")
    if not analogies:
        raise Error(f"{source} holds no analogies. Put four words on each line.")
    return analogies
