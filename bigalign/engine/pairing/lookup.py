"""Row numbers for a list of words, and words or vectors for a list of row numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.pairing.join import NO_ROW, keys
from bigalign.engine.running import memory
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import in_memory, read_nonzero, read_rows, steps_holding
from bigalign.model.keys import Vocabulary, find_spelled, other_spellings
from bigalign.model.table import Reading, Table, joined

_WORD_BYTES = 100


def find_rows(
    run: Run, table: Table, words: pa.Array, *, ignore_case: bool = False, exact: bool = False
) -> np.ndarray:
    """Return the first row of each word, or NO_ROW. Unless `exact`, a word that isn't there as it
    stands is also sought in its other spellings."""
    find = partial(_find_exactly, run, table, ignore_case=ignore_case)
    return find(words) if exact else find_spelled(words, table.header.key_type, find)[0]


def vocabulary_of(
    run: Run, table: Table, column: str | None = None, *, ignore_case: bool = False
) -> Vocabulary:
    """Return a `Vocabulary` that looks words up in a table, whose key `column` it names."""
    find = partial(_find_exactly, run, table, ignore_case=ignore_case)
    return Vocabulary(table.header.name, table.header.key_type, column, find)


def matcher(wanted: pa.Array) -> Callable[[pa.Array], np.ndarray]:
    """Return a function that flags every word that could be a spelling of a wanted one."""
    forms = [wanted, *other_spellings(wanted, "text"), *other_spellings(wanted, "integer")]
    return partial(_is_among, pa.concat_arrays([pc.utf8_lower(f).unique() for f in forms]).unique())


def _is_among(lowered: pa.Array, words: pa.Array) -> np.ndarray:
    return pc.is_in(pc.utf8_lower(words), lowered).to_numpy(zero_copy_only=False)


def _find_exactly(run: Run, table: Table, words: pa.Array, ignore_case: bool) -> np.ndarray:
    if not (len(words) and len(table)):
        return np.full(len(words), NO_ROW)
    encoded = (pc.utf8_lower(words) if ignore_case else words).dictionary_encode()
    # Words are read so quickly that smaller groups would cost more to schedule than to search.
    groups = run.groups(table, _WORD_BYTES + 3 * table.header.word_bytes, memory.SMALLEST_GROUP)
    work = partial(_find, table, encoded.dictionary, ignore_case)
    codes, rows = run.fold(f"Searching {table.header.name}", work, groups, _earliest)
    first = np.full(len(encoded.dictionary), NO_ROW)
    first[codes] = rows
    return first[encoded.indices.to_numpy()]


Found = tuple[np.ndarray, np.ndarray]


def _find(table: Table, wanted: pa.Array, ignore_case: bool, rows: range) -> Found:
    words = keys(table, rows, ignore_case)
    if len(wanted) > len(words):  # Hash the shorter list.
        found = pc.index_in(wanted, words).fill_null(NO_ROW).to_numpy().astype(np.int64)
        codes = np.flatnonzero(found != NO_ROW)
        return codes, found[codes] + rows.start
    codes = pc.index_in(words, wanted).fill_null(NO_ROW).to_numpy()
    hits = np.flatnonzero(codes != NO_ROW)
    return _first_of_each(codes[hits], hits + rows.start)


def _earliest(before: Found, after: Found) -> Found:
    return _first_of_each(*map(np.concatenate, zip(before, after, strict=True)))


def _first_of_each(codes: np.ndarray, rows: np.ndarray) -> Found:
    distinct, first = np.unique(codes, return_index=True)
    return distinct, rows[first]


def _fetch(
    run: Run,
    table: Table,
    rows: np.ndarray,
    read: Callable[[range], Any],
    reading: Reading = "vectors",
) -> tuple[Any, np.ndarray]:
    """Read each distinct row once, and return the values with each of `rows`' place in them."""
    distinct, inverse = np.unique(rows, return_inverse=True)
    row_bytes = table.header.row_bytes if reading == "vectors" else table.header.word_bytes
    groups = distinct // run.group_rows(
        table, row_bytes, memory.SMALLEST_GROUP * (reading == "words")
    )
    batches = np.split(distinct, np.flatnonzero(np.diff(groups)) + 1)
    work = partial(_read, table, read, reading)
    return joined(run.map("Fetching rows", work, batches, list(map(len, batches)))), inverse


def _read(table: Table, read: Callable[[range], Any], reading: Reading, rows: np.ndarray) -> Any:
    steps_holding(table, rows, reading)
    return read_rows(table, rows, read)


def fetch_word_array(run: Run, table: Table, rows: np.ndarray) -> pa.Array:
    if not len(rows):
        return pa.array([], pa.string())
    words, inverse = _fetch(run, table, rows, table.words, "words")
    return words.take(inverse)


def fetch_words(run: Run, table: Table, rows: np.ndarray) -> list[str]:
    return fetch_word_array(run, table, rows).to_pylist()


def fetch_vectors(run: Run, table: Table, rows: np.ndarray) -> np.ndarray:
    vectors, inverse = _fetch(run, table, rows, table.vectors)
    return vectors[inverse]


def fetch_nonzero(run: Run, table: Table, rows: np.ndarray) -> np.ndarray:
    if not len(rows):
        return np.empty(0, bool)
    found, inverse = _fetch(run, table, rows, partial(read_nonzero, table))
    return found[inverse]


def fetch_table(run: Run, table: Table, rows: np.ndarray) -> Table:
    return in_memory(fetch_vectors(run, table, rows))
