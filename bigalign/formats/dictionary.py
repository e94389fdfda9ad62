"""Dictionaries: pairs of words, or one column of words that each pair with themselves."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa

from bigalign.errors import Error, quote
from bigalign.formats.small_tables import BATCH_ROWS, TOP_ROWS, Reserve, Row, SmallTable, as_number
from bigalign.formats.source import open_source
from bigalign.table import word_bytes

_HEADING = re.compile(
    r"(source|src|target|tgt|trg|from|to|old|new|original|translation|word|term|anchor|lang(uage)?"
    r"|neighbou?r|col(umn)?|[a-z]{2,3}(?=[ _-]word))s?([ _-]?(word|term|lang(uage)?|id|[12ab]))?"
    r"|ar|cs|de|en|es|fi|fr|hi|it|ja|ko|nl|pl|pt|ru|sv|tr|uk|zh|arabic|chinese|dutch|english"
    r"|french|german|italian|japanese|polish|portuguese|russian|spanish|turkish"
    r"|deutsch|español|français|inglés|italiano",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Dictionary:
    name: str
    source: pa.Array
    target: pa.Array

    def __len__(self) -> int:
        return len(self.source)

    @property
    def bytes(self) -> int:
        return self.source.nbytes + self.target.nbytes

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for part in (*word_bytes(self.source), *word_bytes(self.target)):
            digest.update(part.data)
        return digest.hexdigest()


def load_dictionary(given: Any, reserve: Reserve | None = None) -> Dictionary:
    """From a file, a dict (whose values may be lists), a list of pairs or a list of words."""
    if isinstance(given, str | os.PathLike):
        source = open_source(given)
        name, pairs = str(source), _pairs_in(SmallTable(source, 2, reserve))
    else:
        name, pairs = "the dictionary", _pairs_of(given)
    batches = [
        [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]
        for batch in iter(lambda: list(islice(pairs, BATCH_ROWS)), [])
    ]
    if not batches:
        raise Error(f"{name} holds no word pairs. Put a word and its translation on each line.")
    found = Dictionary(name, *map(pa.concat_arrays, zip(*batches, strict=True)))
    if reserve:
        reserve(name, len(found), found.bytes - 8 * len(found))  # Less Arrow's offsets.
    return found


def _pairs_of(given: Any) -> Iterator[tuple[str, str]]:
    def is_many(value: object) -> bool:
        return isinstance(value, Iterable) and not isinstance(value, str)

    if not is_many(given):
        raise Error("The dictionary must be a file, a dict or a list of pairs.")
    for entry in given.items() if isinstance(given, Mapping) else given:
        pair = tuple(entry) if is_many(entry) else (entry, entry)
        if len(pair) != 2:
            raise Error(f"The dictionary entry {quote(str(entry))} is not a pair. Give two words.")
        for translation in pair[1] if is_many(pair[1]) else [pair[1]]:
            yield str(pair[0]), str(translation)


def _pairs_in(table: SmallTable) -> Iterator[tuple[str, str]]:
    heading = table.sample[0][1] if table.sample else []
    is_drift = heading[:2] == ["word", "cosine_distance"]
    if table.separator is None or is_drift or all(len(row[1]) == 1 for row in table.sample):
        table.skip_top(int(is_drift or table.is_parquet))
        for _, cells, _ in table.rows():
            yield cells[0], cells[0 if is_drift or len(cells) == 1 else 1]
        return
    numbered = _starts_with_numbers(table.sample)

    def words(cells: list[str]) -> list[str]:
        return cells[1:] if numbered and len(cells) > 2 else cells

    top = [(number, words(cells), mark) for number, cells, mark in table.sample]
    skip = 1 if table.is_parquet else _preamble_rows(top, table.separator)
    heading = [cell.lower() for cell in top[skip - 1][1][:2]] if skip else []
    is_reversed = heading in (["target", "source"], ["tgt", "src"])
    table.skip_top(skip)
    for row in table.rows():
        cells = words(row[1])
        has_more_words = len(cells) > 2 and any(as_number(c) is None for c in cells[2:] if c)
        if len(cells) < 2 or not (cells[0] and cells[1]) or (has_more_words and row[2] == " "):
            table.count(row, "skipped for not holding two words. Separate phrases with a tab")
            continue
        if has_more_words:
            table.count(
                row,
                "with text past the second column, which is ignored. Give each translation a line",
            )
        yield (cells[1], cells[0]) if is_reversed else (cells[0], cells[1])


def _starts_with_numbers(rows: list[Row]) -> bool:
    """Whether the words come after a column of scores or of row numbers."""
    last = [cells for _, cells, _ in rows[-TOP_ROWS:] if as_number(cells[0]) is not None]
    usual = [len(cells) > 2 and as_number(cells[2]) is None for cells in last]
    return all(usual) and 2 * len(usual) > len(rows[-TOP_ROWS:])


def _preamble_rows(rows: list[Row], separator: str) -> int:
    """How many rows at the top are titles and column headings."""

    def ends_in_word(cells: list[str]) -> bool:
        return len(cells) > 2 and re.search(r"[^\W\d]{3}", cells[-1]) is not None

    def names_columns(cells: list[str]) -> bool:
        has_score = any(as_number(cell) is not None for cell in cells[2:])
        return (
            len(set(cells[:2])) == 2 and all(map(_HEADING.fullmatch, cells[:2])) and not has_score
        )

    scored = all(len(cells) > 2 and as_number(cells[-1]) is not None for _, cells, _ in rows[-3:])
    start = 0
    for index, (number, cells, mark) in enumerate(rows[: min(TOP_ROWS, len(rows) - 1)]):
        below, names, next_mark = rows[index + 1]
        # Two words between spaces are a pair, unless they stand apart above the table.
        is_apart = mark != separator == next_mark and (below > number + 1 or names_columns(names))
        if len(cells) < 2 or is_apart or (ends_in_word(cells) and (scored or mark == " ")):
            start += index == start
            continue
        # Further down, `de en` is a pair, unless a gap sets the row above it apart as a title.
        on_top = index == start or (index == start + 1 and number > rows[start][0] + 1)
        if on_top and names_columns(cells) and not (scored and start):
            return index + 1
    return start
