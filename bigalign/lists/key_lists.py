"""Lists of keys that choose rows, for `--only`, `--remove` and `--words`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bigalign.lists.roles import Column, Layout, key_column, list_layout, refuse_split_keys
from bigalign.lists.typed_tables import (
    Reserve,
    TextTable,
    is_many,
    is_table,
    note_headings,
    open_table,
)
from bigalign.messages.errors import Error, quote
from bigalign.model.compound_keys import JOINT, as_word, joined_key, key_columns
from bigalign.model.keys import Vocabulary


class KeyList:
    """A list of keys from a file, a frame or a Python iterable.

    Its memory is reserved when it is opened, and it is read once the vocabulary is known.
    """

    def __init__(self, given: Any, reserve: Reserve | None = None) -> None:
        self.name = "the list of words"
        if is_table(given):
            self.table = table = open_table(given, 1, reserve)
            self.name, self.entries, self._items = str(table), table.entries, None
        else:
            self._items = pa.array(map(as_word, given if is_many(given) else [given]), pa.string())
            self.entries = len(self._items)
            if reserve:
                reserve(self.name, self.entries, self._items.nbytes)

    def read(self, vocabulary: Vocabulary) -> pa.Array:
        if self._items is not None:
            return self._items
        batches = self.stream(vocabulary)()
        return pa.concat_arrays([pa.array([], pa.string()), *batches])

    def stream(self, vocabulary: Vocabulary) -> partial[Iterator[pa.Array]]:
        """Settle how the table is read, and return a function that yields its keys in batches."""
        layout = list_layout(table := self.table, vocabulary.column)
        if places := _places_of_parts(layout, vocabulary):
            return partial(_keys, layout, places, layout.heading.line if layout.heading else 0)
        if isinstance(table, TextTable) and self._is_by_line(table, layout, vocabulary):
            return partial(_keys, list_layout(table.as_lines()), [0], 0)
        place = key_column(layout, vocabulary).place if layout.columns else 0
        if not (layout.heading and _is_heading(layout, place, vocabulary)):
            return partial(_keys, layout, [place], 0)
        note_headings(table, layout.top)
        return partial(_keys, layout, [place], layout.heading.line)

    def _is_by_line(self, table: TextTable, layout: Layout, vocabulary: Vocabulary) -> bool:
        """Return whether each line is a key. In a plain file it is, unless no line is one."""
        if "column" in table.settings or table.separator is None:
            return table.settings.get("column", "line") == "line"
        lines = [row.cells[0] for row in table.as_lines().sample]
        if table.is_csv or table.separator == "\t":
            split = [line for line in lines if table.separator in line]
            if len(layout.columns) < 2 or not vocabulary.has_any(split):
                return False
            doubtful = layout.columns
        elif vocabulary.has_any(lines):
            return True
        elif len(layout.columns) == 1 or layout.is_certain:
            return False
        elif not (doubtful := [c for c in layout.columns if vocabulary.has_any(c.cells)]):
            return True
        cause = "each line may be one key, or hold a key beside something else"
        raise layout.unclear(cause, "column", [Column(0, "line", lines), *doubtful])


def _is_heading(layout: Layout, place: int, vocabulary: Vocabulary) -> bool:
    """Return whether what looks like a heading is one. In doubt, it mustn't be a key as well."""
    assert layout.heading
    name, wanted = layout.heading.cell(place), layout.table.settings.get("column")
    if layout.is_certain or wanted == name:
        return True
    if wanted is None and vocabulary.has_any([name]):
        raise Error(
            f"{layout.table}, line {layout.heading.line}: {quote(name)} may be a heading or a key. "
            f"Add to the path #column={name} for a heading, or #column={place + 1} for a key."
        )
    return wanted is None


def _places_of_parts(layout: Layout, vocabulary: Vocabulary) -> list[int]:
    """Return the places of a key's columns, if the list spreads each key over several."""
    table, names = layout.table, [each.name for each in layout.columns if each.name]
    parts = key_columns(table.settings.get("column", vocabulary.column), names)
    if len(parts) < 2:
        return []
    if "column" in table.settings or set(parts) <= set(names):
        return [layout.named("column", part).place for part in parts]
    if len(layout.columns) < 2 or any(JOINT in cell for c in layout.columns for cell in c.cells):
        return []
    example = JOINT.join(each.label for each in layout.columns[: len(parts)])
    raise Error(
        f"{table} doesn't say which of its columns hold {' and '.join(parts)}. Give them those "
        f"headings, or name them in that order, as in #column={example}."
    )


def _keys(layout: Layout, places: list[int], after: int) -> Iterator[pa.Array]:
    for rows in layout.table.columns(places, after):
        refuse_split_keys(layout, rows, "#")
        words = joined_key(rows.columns)
        yield words.filter(pc.not_equal(words, JOINT * (len(places) - 1)))
