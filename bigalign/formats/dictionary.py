"""Dictionaries: pairs of words, or one column of words that each pair with themselves."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from bigalign.errors import Error, counted, quote
from bigalign.feedback import warn
from bigalign.formats.small_tables import Row, as_number, filled_cells, read_small_table
from bigalign.formats.source import Source, open_source
from bigalign.table import word_bytes

_HEADING = re.compile(
    r"(source|src|target|tgt|trg|from|to|old|new|original|translation|word|term|anchor|lang(uage)?"
    r"|col(umn)?|[a-z]{2,3}(?=[ _-]word))s?([ _-]?(word|term|lang(uage)?|id|[12ab]))?"
    r"|ar|cs|de|en|es|fi|fr|hi|it|ja|ko|nl|pl|pt|ru|sv|tr|uk|zh|arabic|chinese|dutch|english"
    r"|french|german|italian|japanese|polish|portuguese|russian|spanish|turkish"
    r"|deutsch|español|français|inglés|italiano",
    re.IGNORECASE,
)
_TOP_ROWS = 5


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


def load_dictionary(given: Any) -> Dictionary:
    """From a file, a dict (whose values may be lists), a list of pairs or a list of words."""
    if isinstance(given, str | os.PathLike):
        source = open_source(given)
        name, pairs = str(source), _pairs_in(source)
    else:
        name, pairs = "the dictionary", _pairs_of(given)
    batches = [
        [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]
        for batch in iter(lambda: list(islice(pairs, 2**16)), [])
    ]
    if not batches:
        raise Error(f"{name} holds no word pairs. Put a word and its translation on each line.")
    return Dictionary(name, *map(pa.concat_arrays, zip(*batches, strict=True)))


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


def _pairs_in(source: Source) -> Iterator[tuple[str, str]]:
    separator, first, rest = read_small_table(source, columns=2)
    if separator is None:
        yield from ((cells[0], cells[0]) for _, cells in chain(first, rest))
        return
    rows: Iterator[Row] = rest
    if _starts_with_numbers(first):
        first = [(number, cells[len(cells) > 2 :]) for number, cells in first]
        rows = ((number, cells[len(cells) > 2 :]) for number, cells in rest)
    skip = _preamble_rows(first, separator)
    heading = [cell.lower() for cell in first[skip - 1][1][:2]] if skip else []
    is_reversed = heading in (["target", "source"], ["tgt", "src"])
    unclear: list[Row] = []
    wide: list[Row] = []
    for number, cells in chain(first[skip:], rows):
        # A line typed with a space in a file of tabs is still clear when it has two words.
        spaced = separator == " " or len(cells) == 1
        cells = filled_cells(cells[0], " ") if len(cells) == 1 else cells
        has_more_words = any(as_number(cell) is None for cell in cells[2:] if cell)
        if len(cells) < 2 or not cells[1] or (spaced and has_more_words):
            unclear.append((number, cells) if not unclear else unclear[0])
            continue
        if has_more_words:
            wide.append((number, cells) if not wide else wide[0])
        yield (cells[1], cells[0]) if is_reversed else (cells[0], cells[1])
    for lines, problem in (
        (unclear, "skipped for not holding two words. Separate phrases with a tab"),
        (wide, "with text past the second column, which is ignored. Give each translation a line"),
    ):
        if lines:
            example = f"line {lines[0][0]}: {quote(' '.join(lines[0][1]))}"
            warn(f"{source}: {counted(len(lines), 'line')} {problem} (first at {example}).")


def _starts_with_numbers(rows: list[Row]) -> bool:
    """Whether the words come after a column of scores or of row numbers."""
    last = [cells for _, cells in rows[-_TOP_ROWS:] if as_number(cells[0]) is not None]
    usual = [len(cells) > 2 and as_number(cells[2]) is None for cells in last]
    return all(usual) and 2 * len(usual) > len(rows[-_TOP_ROWS:])


def _preamble_rows(rows: list[Row], separator: str) -> int:
    """How many rows at the top are titles and column headings."""

    def ends_in_word(cells: list[str]) -> bool:
        return len(cells) > 2 and re.search(r"[^\W\d]{3}", cells[-1]) is not None

    def names_columns(cells: list[str]) -> bool:
        return len(set(cells[:2])) == 2 and all(map(_HEADING.fullmatch, cells[:2]))

    scored = all(len(cells) > 2 and as_number(cells[-1]) is not None for _, cells in rows[-3:])
    start = 0
    for index, (number, cells) in enumerate(rows[: min(_TOP_ROWS, len(rows) - 1)]):
        if len(cells) < 2 or (ends_in_word(cells) and (scored or separator == " ")):
            start += index == start
            continue
        # Further down, `de en` is a pair, unless a gap sets the row above it apart as a title.
        on_top = index == start or (index == start + 1 and number > rows[start][0] + 1)
        if on_top and names_columns(cells) and not (scored and start):
            return index + 1
    return start
