"""Lists of keys that choose rows, for `--only`, `--remove` and `--words`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.errors import Error, quote
from bigalign.formats.base import Block, Decoded, Reader
from bigalign.formats.lines import head_lines
from bigalign.formats.registry import format_of
from bigalign.formats.roles import Column, Layout, key_column, list_layout, refuse_split_keys
from bigalign.formats.source import Source
from bigalign.formats.text import COUNTS, trailing_numbers
from bigalign.formats.typed_tables import (
    Reserve,
    TextTable,
    is_many,
    is_table,
    note_headings,
    open_table,
)
from bigalign.keys import Vocabulary
from bigalign.options import ReadOptions
from bigalign.table import Batch, Header


class KeyList:
    """A file, a frame or a Python iterable of keys. Its memory is reserved when it is opened, and
    it is read once the vocabulary is known."""

    def __init__(self, given: Any, reserve: Reserve | None = None) -> None:
        self.name = "the list of words"
        if is_table(given):
            self.table = table = open_table(given, 1, reserve)
            self.name, self.entries, self._items = str(table), table.entries, None
        else:
            self._items = pa.array(map(str, given if is_many(given) else [given]), pa.string())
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
        if isinstance(table, TextTable) and self._is_by_line(table, layout, vocabulary):
            return partial(_keys, list_layout(table.as_lines()), 0, 0)
        place = key_column(layout, vocabulary).place if layout.columns else 0
        if not (layout.heading and _is_heading(layout, place, vocabulary)):
            return partial(_keys, layout, place, 0)
        note_headings(table, layout.top)
        return partial(_keys, layout, place, layout.heading.line)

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


def _keys(layout: Layout, place: int, after: int) -> Iterator[pa.Array]:
    for rows in layout.table.columns([place], after):
        refuse_split_keys(layout, rows, "#")
        yield rows.columns[0].filter(pc.not_equal(rows.columns[0], ""))


def is_key_list(source: Source) -> bool:
    """Return whether the file lists keys, perhaps beside counts or scores, rather than vectors."""
    if "column" in source.settings or re.match(rb'\s*\[\s*("|\d+\s*[],])', source.head):
        return True
    format = format_of(source)
    if format == "parquet" and source.is_seekable and not source.parts:
        import pyarrow.parquet as pq

        with source.open() as stream:
            schema = pq.read_schema(stream)
        if any(map(pa.types.is_nested, schema.types)):
            return False
        return "cosine_distance" in schema.names or sum(map(pa.types.is_floating, schema.types)) < 3
    if format not in ("vec", "csv", "jsonl"):
        return False
    lines = [line for line in head_lines(source)[:50] if line.strip()]
    if format == "jsonl":
        return not re.search(rb"\[\s*-?\d", lines[0])
    if re.match(rb"word.cosine_distance", lines[0]):
        return True
    ends = [trailing_numbers(re.sub(rb'[,;\[\]"]', b" ", line)) for line in lines]
    if (counts := COUNTS.fullmatch(lines[0])) and len(ends[-1]) == int(counts[2]) > 1:
        return False
    # A key may end in a few whole numbers, and a score may follow it.
    has_vector = [len(end) > 4 or sum(b"." in value for value in end) > 1 for end in ends]
    return 2 * sum(has_vector) < len(lines)


class KeyListReader(Reader):
    """Streams a list of any length as an embedding of one dimension, all zeros."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, ReadOptions(), np.dtype(np.float16))
        self._list = KeyList(source)
        self.header = Header(str(source), self._list.entries, 1, self.precision)

    @property
    def most_bytes(self) -> int | None:
        return super().most_bytes if isinstance(self._list.table, TextTable) else None

    def settle(self, vocabulary: Vocabulary) -> None:
        """Decide which column holds the keys. This comes before the reading."""
        self._keys = self._list.stream(vocabulary)

    def blocks(self, segment: int) -> Iterator[Block]:
        for words in filter(len, self._keys()):
            batch = Batch(words, np.zeros((len(words), 1), self.precision))
            yield partial(Decoded, batch, Counter())
