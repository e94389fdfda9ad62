"""Tables made from arrays and from other tables. None computes anything until it is read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.geometry.affine import Affine, nonzero, working_type
from bigalign.geometry.quantised import rounded
from bigalign.messages.errors import Error, quote
from bigalign.model.table import (
    CHUNK_BYTES,
    Header,
    Reading,
    Table,
    densest,
    joined,
    non_finite_rows,
    pieces,
    require_finite,
    split,
    within,
    word_bytes,
)

_CACHED_BYTES = 2**18  # Rows on their way from one array to another stay in the processor's cache.


class InMemory(Table):
    """The caller's NumPy or Dask array."""

    def __init__(self, header: Header, words: pa.Array | None, vectors: Any) -> None:
        if words is not None:
            bounds = word_bytes(words)[1]
            header = replace(header, word_bytes=densest(np.arange(len(bounds)), bounds))
        self.header, self._words, self.array = header, words, vectors

    def vectors(self, rows: range) -> np.ndarray:
        block = np.ascontiguousarray(self.array[within(rows)], self.header.dtype)
        return require_finite(self.header.name, rows, block, self.words)

    def with_vectors(self, vectors: np.ndarray) -> InMemory:
        return InMemory(
            replace(self.header, dim=vectors.shape[1], dtype=vectors.dtype), self._words, vectors
        )

    def words(self, rows: range) -> pa.Array:
        return super().words(rows) if self._words is None else self._words[within(rows)]


def in_memory(vectors: np.ndarray) -> Table:
    """Wrap query vectors that the client holds as a table."""
    header = Header("the queries", len(vectors), vectors.shape[1], vectors.dtype, "position")
    return InMemory(header, None, vectors)


class View(Table):
    """Another table under a new header. Subclasses override what they change."""

    def __init__(self, base: Table, **changes: object) -> None:
        self.base, self.header = base, replace(base.header, **changes)  # type: ignore[arg-type]

    @property
    def step(self) -> int:
        return min(self.base.step, self.header.chunk_rows)

    @property
    def extra_bytes(self) -> int:  # type: ignore[override]
        return self.base.extra_bytes if self.header.columns else 0

    def vectors(self, rows: range) -> np.ndarray:
        return self.base.vectors(rows)

    def words(self, rows: range) -> pa.Array:
        return self.base.words(rows)

    def weights(self, rows: range) -> np.ndarray:
        return self.base.weights(rows)

    def extras(self, rows: range) -> pa.Table | None:
        return self.base.extras(rows) if self.header.columns else None

    def expect(self, rows: range, reading: Reading = "vectors") -> None:
        self.base.expect(rows, reading)

    def origin(self, rows: range) -> Table:
        return self.base.origin(rows) if type(self) is View else self

    def origin_of_words(self, rows: range) -> Table:
        return self.base.origin_of_words(rows) if type(self).words is View.words else self


def head(table: Table, rows: int | None) -> Table:
    return table if rows is None or rows >= len(table) else View(table, rows=rows)


class Mapped(View):
    """Step 5 of the data path: every row through a transform."""

    def __init__(self, base: Table, transform: Affine) -> None:
        dtype = working_type(base.header.dtype)
        super().__init__(base, dim=transform.output_dim(base.header.dim), dtype=dtype)
        self._transform = transform.astype(dtype)

    def vectors(self, rows: range) -> np.ndarray:
        return joined(
            [self._transform.of_words(self.base.vectors(part)) for part in self.base.steps(rows)]
        )


def mapped(table: Table, transform: Affine) -> Table:
    return table if transform.is_identity else Mapped(table, transform)


class Cast(View):
    def __init__(self, base: Table, dtype: np.dtype) -> None:
        super().__init__(base, dtype=dtype, integer_type=None)

    def vectors(self, rows: range) -> np.ndarray:
        wide = self.base.vectors(rows)
        with np.errstate(over="ignore"):
            vectors = wide.astype(self.header.dtype, copy=False)
        bad, problem = non_finite_rows(vectors), "a value is too large"
        if not len(bad) and vectors.itemsize < wide.itemsize:
            bad = np.flatnonzero(nonzero(wide) & ~nonzero(vectors))
            problem = "the row would become zeros, since its values are too small"
        if len(bad):
            word = self.words(rows)[int(bad[0])].as_py()
            raise Error(
                f"{self.header.name}, row {rows[bad[0]]} (word {quote(word)}): {problem} for "
                f"{self.header.dtype}. Pass a wider --dtype, or --normalize."
            )
        return vectors

    def origin(self, rows: range) -> Table:
        origin = self.base.origin(rows)
        return origin if np.can_cast(origin.header.dtype, self.header.dtype) else self


class Quantised(View):
    """A table with its values rounded to a type of integers, which formats with types then use."""

    def __init__(self, base: Table, integer_type: str) -> None:
        super().__init__(base, integer_type=integer_type)
        self._type = integer_type

    def vectors(self, rows: range) -> np.ndarray:
        vectors, is_spoilt = rounded(self.base.vectors(rows), self._type)
        if is_spoilt.any():
            word = self.words(rows)[int(is_spoilt.argmax())].as_py()
            raise Error(
                f"{self.header.name}: the new row of {quote(word)} doesn't fit {self._type}, as it "
                "is too long or too short. Scale it like the others, or write floats with -o OUT "
                "--dtype float32."
            )
        return vectors


class WordsOnly(View):
    def vectors(self, rows: range) -> np.ndarray:
        return np.empty((len(rows), 0))

    def expect(self, rows: range, reading: Reading = "vectors") -> None:
        if reading == "words":
            self.base.expect(rows, reading)


class Unspaced(View):
    def __init__(self, base: Table, replacement: str) -> None:
        super().__init__(base)
        self._replacement = replacement

    def words(self, rows: range) -> pa.Array:
        literal = self._replacement.replace("\\", "\\\\")
        return pc.replace_substring_regex(self.base.words(rows), r"[ \t\n\r]", literal)


def steps_holding(table: Table, rows: np.ndarray, reading: Reading) -> list[range]:
    """Return the steps that hold some rows, and `expect` them."""
    starts = (np.unique(rows // table.step) * table.step).tolist()
    steps = [range(start, min(start + table.step, len(table))) for start in starts]
    for step in steps:
        table.expect(step, reading)
    return steps


def read_rows(table: Table, rows: np.ndarray, read: Callable[[range], Any]) -> Any:
    """Call `read` on only the chunks that hold some ascending rows, and return those rows."""
    parts = []
    for picks in np.split(rows, np.flatnonzero(np.diff(rows // table.step)) + 1):
        values = read(range(int(picks[0]), int(picks[-1]) + 1))
        if values is None:
            return None
        picks = picks - picks[0]
        parts.append(values[picks] if isinstance(values, np.ndarray) else values.take(picks))
    return joined(parts)


def read_vectors(
    table: Table, rows: range, prepare: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """Many chunks in one array, each through `prepare`, without a second copy of the whole."""
    found = None
    for part in table.scan(rows, "vectors"):
        vectors = prepare(table.vectors(part))
        if len(part) == len(rows):
            return vectors
        found = np.empty((len(rows), vectors.shape[1]), vectors.dtype) if found is None else found
        found[within(part, rows.start)] = vectors
    assert found is not None
    return found


def read_nonzero(table: Table, rows: range) -> np.ndarray:
    return joined([nonzero(table.vectors(part)) for part in table.scan(rows, "vectors")])


def take(
    table: Table, rows: np.ndarray, read: Callable[[range], np.ndarray] | None = None
) -> np.ndarray:
    """Return the vectors of some rows, in the order given. Only chunks that hold one are `read`."""
    vectors = np.empty((len(rows), table.header.dim), table.header.dtype)
    order = np.argsort(rows, kind="stable")
    ascending = rows[order]
    piece_rows = max(1, _CACHED_BYTES // table.header.row_bytes)
    for part in steps_holding(table, ascending, "vectors"):
        start, stop = np.searchsorted(ascending, (part.start, part.stop))
        chunk = (read or table.vectors)(part)
        for piece in map(within, split(range(start, stop), piece_rows)):
            vectors[order[piece]] = chunk.take(ascending[piece] - part.start, axis=0)
    return vectors


class Named(View):
    """A matrix whose rows get their words from a separate list.

    The matrix's keys are its row numbers in the file, so words still match after bad rows are
    skipped.
    """

    def __init__(self, matrix: Table, word_list: Table, skip: int = 0) -> None:
        super().__init__(
            matrix, key_type="text", columns=None, word_bytes=word_list.header.word_bytes
        )
        self._word_list, self._skip = word_list, skip

    def words(self, rows: range) -> pa.Array:
        numbers = self.base.words(rows).cast(pa.int64()).to_numpy() + self._skip
        return self._word_list.words(range(numbers[0], numbers[-1] + 1)).take(numbers - numbers[0])


class Appended(Table):
    """Tables with the same columns, one after another. The header is the first one's."""

    def __init__(self, *tables: Table) -> None:
        self._tables, self._bounds = tables, np.cumsum([0, *map(len, tables)])
        header, key_types = tables[0].header, {t.header.key_type for t in tables if len(t)}
        self.extra_bytes = max(table.extra_bytes for table in tables)
        self.header = replace(
            header,
            rows=int(self._bounds[-1]),
            dtype=working_type(header.dtype),
            key_type=header.key_type if key_types <= {header.key_type} else "text",
            weighted=True,
            word_bytes=max(table.header.word_bytes for table in tables),
        )

    @property
    def step(self) -> int:
        return min(
            self._tables[0].step,
            self.header.chunk_rows,
            CHUNK_BYTES // (self.extra_bytes or 1) or 1,
        )

    def _read(self, rows: range, read: Callable[[Table, range], Any]) -> Any:
        parts = pieces(self._bounds, rows)
        return joined([read(self._tables[n], range(part.start, part.stop)) for n, part in parts])

    def vectors(self, rows: range) -> np.ndarray:
        dtype = self.header.dtype
        return self._read(rows, lambda table, part: table.vectors(part).astype(dtype, copy=False))

    def words(self, rows: range) -> pa.Array:
        return self._read(rows, lambda table, part: table.words(part))

    def weights(self, rows: range) -> np.ndarray:
        return self._read(rows, lambda table, part: table.weights(part))

    def extras(self, rows: range) -> pa.Table | None:
        has_extras = self.header.columns and self.header.columns.others
        return self._read(rows, lambda table, part: table.extras(part)) if has_extras else None

    def expect(self, rows: range, reading: Reading = "vectors") -> None:
        for n, part in pieces(self._bounds, rows):
            self._tables[n].expect(range(part.start, part.stop), reading)

    def origin(self, rows: range) -> Table:
        return self._tables[0].origin(rows) if rows.stop <= self._bounds[1] else self

    def origin_of_words(self, rows: range) -> Table:
        return self._tables[0].origin_of_words(rows) if rows.stop <= self._bounds[1] else self
