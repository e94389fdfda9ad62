"""Lists of words that choose rows, as `--only` and `--words` do. Their order names no row."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.errors import Error
from bigalign.formats.base import Block, Decoded, Reader, choose
from bigalign.formats.lines import head_lines
from bigalign.formats.registry import format_of
from bigalign.formats.small_tables import (
    BATCH_ROWS,
    TOP_ROWS,
    Reserve,
    SmallTable,
    as_number,
    is_frame,
)
from bigalign.formats.source import Source, open_source
from bigalign.keys import as_words
from bigalign.options import ReadOptions
from bigalign.table import Batch, Header

_KEY_NAME = re.compile(r"(word|term|token|key|id|query|source|name)s?", re.IGNORECASE)
_VECTOR = re.compile(rb"""([\s,;\["]+[-+]?[\d.]+([eE][-+]?\d+)?){2}[\s,;\]"]*$|^\{""")


def load_words(given: Any, reserve: Reserve | None = None, key: str | None = None) -> pa.Array:
    """The words of a file, or of a Python iterable, whose items are taken as they are. Of a table,
    they are the column named `key`, if it has one."""
    words: Iterator[str]
    given = open_source(given) if isinstance(given, str | os.PathLike) else given
    if isinstance(given, Source):
        words = _words_in(*_layout(given, reserve, key))
    elif is_frame(given):
        table = pa.table(given)
        if key not in table.column_names and len(given.columns) > 1:
            raise Error("The frame of words has several columns. Pass the one with the words.")
        column = key if key in table.column_names else 0
        words = iter(as_words(table[column]).drop_null().to_pylist())
    else:
        words = map(str, given if isinstance(given, Iterable) else [given])
    batches = list(_batches(words))
    listed = pa.concat_arrays([pa.array([], pa.string()), *batches])
    if reserve and not isinstance(given, Source):
        reserve("The list of words", len(listed), listed.nbytes)
    return listed


def is_word_list(source: Source) -> bool:
    """Whether rows hold words, perhaps beside counts or our own results, rather than vectors."""
    format = format_of(source)
    if format == "parquet" and source.is_seekable and not source.parts:
        import pyarrow.parquet as pq

        with source.open() as stream:
            schema = pq.read_schema(stream)
        if any(map(pa.types.is_nested, schema.types)):
            return False
        return "cosine_distance" in schema.names or sum(map(pa.types.is_floating, schema.types)) < 3
    if format not in ("vec", "csv"):
        return False
    lines = [line for line in head_lines(source)[:50] if line.strip()]
    if re.match(rb"word.cosine_distance", lines[0]):
        return True
    has_vectors = [bool(_VECTOR.search(line[:1] + line[1:][-100:])) for line in lines]
    return not re.fullmatch(rb"\s*\d+ +\d+\s*", lines[0]) and 2 * sum(has_vectors) < len(lines)


class SelectionReader(Reader):
    """Streams a list of any length as an embedding of one dimension, all zeros."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, ReadOptions(), np.dtype(np.float16))
        self._table, self._column = _layout(source)
        self.header = Header(str(source), self._table.entries, 1, self.precision)

    def blocks(self, segment: int) -> Iterator[Block]:
        for words in _batches(_words_in(self._table, self._column)):
            batch = Batch(words, np.zeros((len(words), 1), self.precision))
            yield partial(Decoded, batch, Counter())


def _batches(words: Iterator[str]) -> Iterator[pa.Array]:
    while batch := list(islice(words, BATCH_ROWS // 8)):
        yield pa.array(batch, pa.string())


def _words_in(table: SmallTable, column: int) -> Iterator[str]:
    """A row that lacks the cell gives the empty word, which is then counted as not found."""
    return (cells[column] if column < len(cells) else "" for _, cells, _ in table.rows())


def _layout(
    source: Source, reserve: Reserve | None = None, key: str | None = None
) -> tuple[SmallTable, int]:
    """The table past its heading, and the column of its words."""
    table = SmallTable(source, 1, reserve)
    rows = [cells for _, cells, _ in table.sample]
    has_columns = 2 * sum(len(cells) > 1 for cells in rows) > len(rows)
    top = next((n for n, cells in enumerate(rows[:TOP_ROWS]) if len(cells) > has_columns), 0)
    counts = (n for n, cells in enumerate(rows[:TOP_ROWS]) if as_number(cells[-1]) is not None)
    top = max(top, next(counts, 0) - 1) if has_columns else top  # Headings may take two rows.
    names = rows[top] if rows else []
    keys = [key] if key in names else [name for name in names if _KEY_NAME.fullmatch(name)]
    # In plain text `word` is a word, unless it stands above numbers or beside other headings.
    is_clear = table.is_csv or has_columns
    has_heading = keys and is_clear and all(as_number(name) is None for name in names)
    if not (has_heading or table.is_parquet or "column" in source.settings):
        if table.separator == " ":
            table.note("the number after each word is taken as a count, and ignored")
        table.skip_top(0)
        return table, 0
    candidates = names if "column" in source.settings else keys or names
    column = names.index(choose(source, "column", "column of words", candidates))
    table.skip_top(top + 1)
    return table, column
