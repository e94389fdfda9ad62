"""The public `Embeddings`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.key_index import KeyIndex
from bigalign.engine.tables.arrays import as_dask_array, is_dask_array
from bigalign.engine.tables.views import InMemory, View, take
from bigalign.files.location import Location
from bigalign.messages.errors import Error, UnknownWord, quote
from bigalign.model.compound_keys import as_word
from bigalign.model.keys import KEY_NAME, as_words, key_type_of
from bigalign.model.table import Header, KeyType, Table, float_type, integer_type, within
from bigalign.report.rendering import render
from bigalign.results.mapping import Map
from bigalign.tabular.records import encode, output_columns


class Written(View):
    """A file that a verb wrote. It is read back only if someone asks for its rows."""

    def __init__(self, header: Header, path: str, read: Callable[[], Table]) -> None:
        self.header, self.path, self._read = header, path, read

    @cached_property
    def base(self) -> Table:  # type: ignore[override]
        return self._read()


UNNAMED = "the array"  # A job calls such an input by its role.


class Words(Sequence[str]):
    """A vocabulary that is read a chunk at a time."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._last: tuple[range, pa.Array] = (range(0), pa.array([], pa.string()))
        self._index = KeyIndex(table)

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[str]:
        for rows in self._table.steps():
            yield from self._table.words(rows).to_pylist()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        row, (rows, words) = range(len(self))[operator.index(index)], self._last
        if row not in rows:
            rows = next(self._table.steps(range(row - row % self._table.step, len(self))))
            self._last = rows, words = rows, self._table.words(rows)
        return words[row - rows.start].as_py()

    def __contains__(self, word: object) -> bool:
        return next(self._index.rows_of(str(word)), None) is not None

    def first_rows(self, words: list[str]) -> np.ndarray:
        """Return each word's first row, or -1 if it has none."""
        return self._index.first_rows(words)

    def index(self, word: object, start: int = 0, stop: int | None = None) -> int:
        among = range(len(self))[start:stop]
        if (
            row := next((row for row in self._index.rows_of(str(word)) if row in among), None)
        ) is None:
            raise ValueError(f"{quote(str(word))} is not in {self._table.header.name}")
        return row

    def __repr__(self) -> str:
        return (
            f"<{len(self):,} words: {', '.join(map(quote, self[:5]))}{', ...' * (len(self) > 5)}>"
        )


class Embeddings:
    """Words and their vectors, read on demand. Get one from `open`, `from_arrays` or a verb."""

    def __init__(
        self,
        table: Table,
        maps: Sequence[Map] = (),
        summary: dict[str, Any] | None = None,
        reads: Sequence[Location] = (),
    ) -> None:
        self.reads = list(reads)  # The files that a lazy result still needs.
        self.table, self.maps, self._summary = table, list(maps), summary or {}

    @property
    def map(self) -> Map | None:
        """The map that these rows went through, if there was one."""
        return self.maps[0] if self.maps else None

    @property
    def summary(self) -> dict[str, Any]:
        """What the verb found, such as the rows that an update added, changed and removed."""
        return dict(self._summary)

    @cached_property
    def vectors(self) -> Any:
        """A `dask.array.Array` with one row to a word."""
        return as_dask_array(self.table)

    @cached_property
    def words(self) -> Words:
        return Words(self.table)

    @property
    def dim(self) -> int:
        return self.table.header.dim

    @property
    def dtype(self) -> np.dtype:
        return self.table.header.dtype

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return word in self.words

    def __getitem__(self, words: Any) -> np.ndarray:
        """Return the vector in a word's first row, or for a list of words a matrix in the order
        asked.
        """
        is_one = isinstance(words, str) or not isinstance(words, Iterable)
        asked = list(map(as_word, [words] if is_one else words))
        rows = self.words.first_rows(asked)
        if len(unknown := np.flatnonzero(rows == NO_ROW)):
            more = f", nor are {len(unknown) - 1:,} more" * (len(unknown) > 1)
            raise UnknownWord(
                f"{quote(asked[unknown[0]])} is not in {self.table.header.name}{more}."
            )
        return take(self.table, rows)[0 if is_one else slice(None)]

    def to_numpy(self) -> np.ndarray:
        """Load all the vectors into memory."""
        vectors = np.empty((len(self), self.dim), self.dtype)
        for rows in self.table.steps():
            vectors[within(rows)] = self.table.vectors(rows)
        return vectors

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("The vectors are read on demand, so an array of them is a copy.")
        return np.asarray(self.to_numpy(), dtype)

    def to_pandas(self) -> Any:
        """Return a `pandas.DataFrame` in memory, with the columns of a Parquet output."""
        table = self.table.base if isinstance(self.table, Written) else self.table
        name, columns = table.header.name, output_columns(table.header)
        whole = pa.concat_tables(encode(name, columns, table.batch(rows)) for rows in table.steps())
        try:
            return whole.to_pandas()
        except ImportError:
            raise Error("to_pandas() needs pandas. Install it with `pip install pandas`.") from None

    def to_gensim(self) -> Any:
        """Return a `gensim.models.KeyedVectors`, in memory. A repeated word keeps its first row."""
        try:
            from gensim.models import KeyedVectors
        except ImportError:
            raise Error("to_gensim() needs gensim. Install it with `pip install gensim`.") from None

        is_text = self.table.header.key_type == "text"
        first_rows: dict[str | int, int] = {}
        for row, word in enumerate(self.words):
            first_rows.setdefault(word if is_text else int(word), row)
        vectors = self.to_numpy()
        result = KeyedVectors(self.dim, dtype=self.dtype.type)
        result.add_vectors(list(first_rows), vectors[list(first_rows.values())])
        return result

    def _repr_html_(self) -> str:
        rows = range(min(len(self), 5))
        words, vectors = self.table.words(rows).to_pylist(), self.table.vectors(rows)
        return render("results/embeddings.html", embeddings=self, words=words, vectors=vectors)

    def __repr__(self) -> str:
        return f"<bigalign.Embeddings: {len(self):,} words, {self.dim} dimensions, {self.dtype}>"


def from_arrays(words: Any, vectors: Any) -> Embeddings:
    """Embeddings over a NumPy or Dask array, which is not copied.

    `words` holds a string or an integer for each row. With None, rows pair by position.
    """
    return Embeddings(table_of(words, vectors, UNNAMED))


def table_of(words: Any, vectors: Any, name: str) -> Table:
    keyed = getattr(vectors, "wv", vectors)
    if words is None and hasattr(keyed, "index_to_key"):  # gensim's, without importing gensim
        words = keyed.index_to_key
        words = words if all(isinstance(key, int) for key in words) else list(map(str, words))
        vectors = keyed.vectors
    if words is None:
        words = _labels(vectors, name)
    vectors = vectors.data if hasattr(vectors, "coords") and hasattr(vectors, "dims") else vectors
    try:
        vectors = vectors if is_dask_array(vectors) else np.asarray(vectors)
    except (TypeError, ValueError) as error:
        raise Error(f"{name} is not a matrix ({error}). Give rows of equal length.") from None
    if vectors.ndim != 2 or vectors.dtype.kind not in "fiu" or not vectors.shape[0] > 0:
        raise Error(
            f"{name} has shape {vectors.shape} and type {vectors.dtype}. Give a path, or a matrix "
            "of numbers with a known number of rows, one to a word."
        )
    keys, key_type = (None, "position") if words is None else _keys(words)
    if keys is not None and len(keys) != len(vectors):
        raise Error(
            f"There are {len(keys):,} words for {len(vectors):,} rows. Give one word to a row."
        )
    header = Header(name, len(vectors), vectors.shape[1], float_type(vectors.dtype), key_type)  # type: ignore[arg-type]
    return InMemory(replace(header, integer_type=integer_type(vectors.dtype)), keys, vectors)


def _labels(matrix: Any, name: str) -> Any:
    """Return the keys that a pandas frame or an xarray array brings with it, if any."""
    remedy = "Pass the keys and the matrix to from_arrays."
    for column in map(str, getattr(matrix, "column_names", getattr(matrix, "columns", ()))):
        if KEY_NAME.fullmatch(column):
            raise Error(f"{name} has a column {quote(column)}, which may be the key. {remedy}")
    if hasattr(matrix, "coords") and len(getattr(matrix, "dims", ())) == 2:
        down = matrix.dims[0]
        found = {k: c for k, c in matrix.coords.items() if c.dims == (down,)}
        others = [str(k) for k, c in matrix.coords.items() if c.ndim and k not in found]
        unclear = list(map(str, found)) if len(found) > 1 and down not in found else []
        if not KEY_NAME.fullmatch(str(down)):
            unclear += [k for k in others if not found or KEY_NAME.fullmatch(k)]
        if unclear:
            raise Error(f"{name}: the key may be any of {', '.join(map(quote, unclear))}. {remedy}")
        return found.get(down, next(iter(found.values()))).values if found else None
    index = getattr(matrix, "index", None)
    if index is None or not hasattr(index, "name"):
        return None
    is_default = index.name is None and np.array_equal(index, np.arange(len(index)))
    return None if is_default else np.asarray(index)


def _keys(words: Any) -> tuple[pa.Array, KeyType]:
    remedy = "Give a string or an integer for each row."
    try:
        if not isinstance(words, pa.Array | pa.ChunkedArray):
            is_numbers = isinstance(words, np.ndarray) and words.dtype.kind in "iu"
            words = pa.array(
                words if is_numbers else [str(w) if isinstance(w, UUID) else w for w in words]
            )
        if pa.types.is_floating(words.type) or words.null_count:
            raise Error(f"Some words are missing, or are floats. {remedy}")
        return as_words(words), key_type_of(words.type) or "text"
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise Error(f"The words can't be read as text ({error}). {remedy}") from None
