"""Words and their counts, as gensim's `fvocab` writes them."""

from __future__ import annotations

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
        table = open_table(path, 2, None)
        self.name = str(table)
        self._layout = layout = find_layout(table, lambda cells: any(map(COUNT.fullmatch, cells)))
        self._places = _word_and_count(layout)
        self._skipped = layout.top if layout.is_certain or layout.heading else []
        note_headings(table, self._skipped)

    def __iter__(self) -> Iterator[tuple[pa.Array, np.ndarray]]:
        table, after = self._layout.table, self._skipped[-1].line if self._skipped else 0
        source, places = table, self._places
        if isinstance(table, TextTable) and table.separator == " " and places == [0, 1]:
            source, places = table.as_lines(), [0]
        for rows in source.columns(places, after):
            words, counts = _split_at_last_space(rows.columns[0]) if places == [0] else rows.columns
            is_number = pc.match_substring_regex(counts, _NUMBER).fill_null(False)
            if (bad := pc.index(is_number, False).as_py()) >= 0:
                raise Error(
                    f"{table}, line {rows.lines[bad]}: {quote(counts[bad].as_py() or '')} is no "
                    "count. Give a word and a whole number, without separators, on each line."
                )
            yield words.fill_null(""), counts.cast(pa.float64()).to_numpy()


def _split_at_last_space(lines: pa.Array) -> list[pa.Array]:
    """Part lines into a word, which may hold spaces, and a count."""
    return pc.extract_regex(lines, r"^(?P<word>.*?) *(?P<count>[^ ]*)$").flatten()


def _word_and_count(layout: Layout) -> list[int]:
    columns = layout.full_columns
    named = [[each for each in columns if each.is_named(name)] for name in (KEY, COUNT)]
    if wanted := layout.table.settings.get("column"):
        columns = [layout.named("column", label) for label in wanted.split("+", 1)]
    elif all(len(each) == 1 for each in named):
        columns = [each[0] for each in named]
    elif len(columns) == 2 and not columns[1].is_numeric:
        columns = columns[::-1]
    if len(columns) != 2 or not columns[1].is_numeric:
        remedy = "Name the word's and the count's, as in #column=1+2"
        raise Error(
            f"{layout.table} doesn't have two columns, of words and of counts. "
            f"{remedy if len(columns) > 2 else 'Give a word and its count on each line'}."
        )
    return [each.place for each in columns]
