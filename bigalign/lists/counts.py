"""Words and their counts, as gensim's `fvocab` writes them."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.lists.roles import COUNT, KEY, Layout, find_layout
from bigalign.lists.typed_tables import TextTable, note_headings, open_table
from bigalign.messages.errors import Error, quote

_NUMBER = r"^\d+(\.0|(\.\d+)?[eE]\+?\d+)?$"  # 12.000 may be twelve thousand.


class Counts:
    """A table of counts, whose columns are settled when it is opened. Any process can read it."""

    def __init__(self, path: str) -> None:
        table = open_table(path, 2, None, are_counts=True)
        self.name = str(table)
        self._layout = layout = find_layout(table, _has_names)
        self._places = _word_and_count(layout)
        self._skipped = layout.top if layout.heading else layout.row_count
        note_headings(table, self._skipped)

    def __iter__(self) -> Iterator[tuple[pa.Array, np.ndarray]]:
        table, after = self._layout.table, self._skipped[-1].line if self._skipped else 0
        source, places = table, self._places
        is_spaced, width = table.separator == " ", self._layout.width
        if isinstance(table, TextTable) and is_spaced and places == [0, 1] and width == 2:
            source, places = table.as_lines(), [0]
        for rows in source.columns(places, after):
            if is_spaced and (is_long := rows.widths > width).any():
                raise Error(
                    f"{table}, line {rows.lines[is_long.argmax()]} has more cells than the others. "
                    "If its word has spaces, put it in quotes."
                )
            words, counts = _split_at_last_space(rows.columns[0]) if places == [0] else rows.columns
            is_number = pc.match_substring_regex(counts, _NUMBER).fill_null(False)
            if (bad := pc.index(is_number, False).as_py()) >= 0:
                raise Error(
                    f"{table}, line {rows.lines[bad]}: {quote(counts[bad].as_py() or '')} is no "
                    "count. Give a word and a whole number, without separators, on each line."
                )
            yield words.fill_null(""), counts.cast(pa.float64()).to_numpy()


def _has_names(cells: list[str]) -> bool:
    """Return whether a row names the counts. Beside a count, `n` is a word or a tag."""
    return any(map(COUNT.fullmatch, cells)) and not any(re.match(_NUMBER, c) for c in cells)


def _split_at_last_space(lines: pa.Array) -> list[pa.Array]:
    """Part lines into a word, which may hold spaces, and a count."""
    return pc.extract_regex(lines, r"^(?P<word>.*?) *(?P<count>[^ ]*)$").flatten()


def _word_and_count(layout: Layout) -> list[int]:
    columns = layout.full_columns
    named = [[each for each in columns if each.is_named(name)] for name in (KEY, COUNT)]
    if chosen := layout.all_named(2):
        columns = chosen
    elif all(len(each) == 1 for each in named):
        columns = [each[0] for each in named]
    elif len(columns) == 2 and not columns[1].is_numeric:
        columns = columns[::-1]
    if len(columns) == 2 and columns[1].is_numeric:
        return [each.place for each in columns]
    numbers = [each for each in layout.full_columns if each.is_numeric]
    if not numbers or len(layout.full_columns) < 2:
        raise Error(
            f"{layout.table} doesn't have two columns, of words and of counts. Give a word and "
            "its count on each line."
        )
    count = min(reversed(numbers), key=lambda each: (each.is_fractional, each.is_row_numbers))
    word = min((c for c in layout.full_columns if c is not count), key=lambda c: c.is_numeric)
    cause = "it has more than two columns, so the word's and the count's are unclear"
    if chosen:
        cause = "the columns named are not one of words and then one of counts"
    raise layout.unnamed(cause, [word, count])
