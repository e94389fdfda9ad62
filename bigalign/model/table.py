"""Rows of words and vectors: the one shape in which every layer sees an embedding."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from bigalign.messages.errors import Error, quote
from bigalign.model.compound_keys import key_columns

MAX_DIM = 4096
CHUNK_BYTES = 16 * 2**20
MAX_CHUNK_ROWS = 2**17  # In few dimensions, the words outweigh the vectors.
WORD_CHUNK_BYTES = 4 * 2**20  # Long keys, such as URLs or sentences, make chunks shorter still.

Reading = Literal["vectors", "words", "weights"]
WHOLE_ROWS: tuple[Reading, ...] = ("vectors", "words", "weights")  # What `Table.batch` reads.
KeyType = Literal["text", "integer", "position"]


@dataclass(frozen=True)
class Columns:
    """The columns of an input table, which an output table keeps."""

    schema: pa.Schema
    key: str | None  # As `#key=` names it.
    vector: str
    dimensions: tuple[str, ...] = ()  # If each has a column; `vector` is then the group's name.
    headings: tuple[str, ...] = ()  # Of a CSV's dimensions, which other formats hold as one column.
    partitions: tuple[str, ...] = ()  # Other columns that name folders, as in `year=2024/`.
    only_in_paths: tuple[str, ...] = ()  # The partitions that the files themselves lack.
    stored: tuple[str, ...] = ()  # The columns, before unnesting, that hold the key and the vector.
    has_weights: bool = False  # The input has a column of weights too, which `schema` leaves out.

    @cached_property
    def keys(self) -> list[str]:
        """The columns that make up the key."""
        return key_columns(self.key, self.schema.names)

    @property
    def used(self) -> list[str]:
        return [*self.keys, *(self.dimensions or [self.vector])]

    @property
    def others(self) -> list[str]:
        used = set(self.used)
        return [name for name in self.schema.names if name not in used]

    @property
    def carried(self) -> pa.Schema:
        """The other columns' types in transit, without the views that Arrow can't `take` from."""
        return pa.schema([_without_views(self.schema.field(name)) for name in self.others])


def _without_views(column: pa.Field) -> pa.Field:
    kind = column.type
    if pa.types.is_struct(kind):
        return column.with_type(pa.struct(map(_without_views, kind)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        listed = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return column.with_type(listed(_without_views(kind.value_field)))
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return column.with_type(next((new for old, new in plain.items() if kind == old), kind))


class BatchMark(NamedTuple):
    """An update's --batch name, and a digest of its data, which release 0.1 didn't record."""

    name: str
    digest: str | None


def batch_marks(names: Iterable[str], digests: Mapping[str, str]) -> tuple[BatchMark, ...]:
    """Read batches as every format stores them: a list of names, and the digests by name."""
    return tuple(BatchMark(name, digests.get(name)) for name in names)


def batch_fields(marks: Sequence[BatchMark]) -> dict[str, Any]:
    return {
        "batches": [mark.name for mark in marks],
        "batch_digests": {mark.name: mark.digest for mark in marks if mark.digest},
    }


@dataclass(frozen=True)
class Header:
    """What is known of an embedding without reading its rows."""

    name: str
    rows: int
    dim: int
    dtype: np.dtype
    key_type: KeyType = "text"
    weighted: bool = False
    columns: Columns | None = None
    batches: tuple[BatchMark, ...] = ()  # The updates that it holds.
    word_bytes: int = 16  # The mean length of a word, where words are longest.
    is_limited: bool = False  # A limit left out the input's later rows.
    integer_type: str | None = None  # As in a quantised table. Rows are still read as floats.
    is_computed: bool = False  # Every row is fresh from a map, so text can skip digits of noise.

    def __post_init__(self) -> None:
        check_dim(self.name, self.dim)

    @property
    def row_bytes(self) -> int:
        return self.dim * self.dtype.itemsize

    @property
    def bytes(self) -> int:
        return self.rows * self.row_bytes

    @property
    def chunk_rows(self) -> int:
        by_words = WORD_CHUNK_BYTES // self.word_bytes
        return max(1, min(CHUNK_BYTES // self.row_bytes, by_words, MAX_CHUNK_ROWS))


@dataclass(frozen=True)
class Batch:
    """Consecutive rows in memory."""

    words: pa.Array
    vectors: np.ndarray
    extras: pa.Table | None = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: np.ndarray) -> Batch:
        extras = None if self.extras is None else self.extras.take(rows)
        weights = None if self.weights is None else self.weights[rows]
        return Batch(self.words.take(rows), self.vectors[rows], extras, weights)


class Table(ABC):
    """An embedding that any process can read by row range.

    Callers never write to what they read, and ask for about `step` rows at a time.
    """

    header: Header
    task_bytes = 0  # What a task holds to read it, beyond the rows themselves.
    extra_bytes = 0  # The mean size of a row's other columns.
    repeats: int | None = None  # Rows whose word came before, once a join has counted them.

    def __len__(self) -> int:
        return self.header.rows

    @property
    def step(self) -> int:
        """Ranges between multiples of this are the cheapest to read."""
        return self.header.chunk_rows

    @abstractmethod
    def vectors(self, rows: range) -> np.ndarray: ...

    def words(self, rows: range) -> pa.Array:
        return positions(rows)

    def weights(self, rows: range) -> np.ndarray:
        return np.ones(len(rows))

    def extras(self, rows: range) -> pa.Table | None:
        """Return the input's other columns."""
        return None

    def batch(self, rows: range) -> Batch:
        vectors, weights = self.vectors(rows), self.weights(rows) if self.header.weighted else None
        return Batch(self.words(rows), vectors, self.extras(rows), weights)

    @property
    def has_random_access(self) -> bool:
        """Whether `peek` costs only as much as the rows that are then used."""
        return False

    def peek(self, rows: range) -> np.ndarray:
        """Read one step's vectors again, without the checks that `vectors` has made already."""
        return self.vectors(rows)

    def origin(self, rows: range) -> Table:
        """Return the table from which these rows come unchanged and under the same numbers."""
        return self

    def origin_of_words(self, rows: range) -> Table:
        """Return the table from which these rows' words come unchanged."""
        return self.origin(rows)

    def expect(self, rows: range, reading: Reading = "vectors") -> None:  # noqa: B027
        """Say that the running task will read these rows in order, so that they can come early."""

    def scan(self, rows: range | None, *readings: Reading) -> Iterator[range]:
        """Cut a range into `steps`, and `expect` what will be read of each."""
        for reading in readings:
            self.expect(range(len(self)) if rows is None else rows, reading)
        return self.steps(rows)

    def steps(self, rows: range | None = None) -> Iterator[range]:
        return split(range(len(self)) if rows is None else rows, self.step)


def split(rows: range, step: int) -> Iterator[range]:
    """Cut a range at the multiples of `step`."""
    if rows:
        for start in range(rows.start - rows.start % step, rows.stop, step):
            yield range(max(start, rows.start), min(start + step, rows.stop))


def split_evenly(rows: range, most: int, multiple: int = 1) -> list[range]:
    """Cut a range into a `multiple` of blocks, alike in size and of up to `most` rows."""
    count = multiple * math.ceil(len(rows) / (multiple * most))
    blocks = (rows[len(rows) * n // count : len(rows) * (n + 1) // count] for n in range(count))
    return list(filter(None, blocks))


def within(rows: range, start: int = 0) -> slice:
    """Return the slice that takes `rows` from an array whose first row is `start`."""
    return slice(rows.start - start, rows.stop - start)


def pieces(bounds: np.ndarray, rows: range) -> Iterator[tuple[int, slice]]:
    """Yield the index and slice of each stored piece that holds some of `rows`."""
    first, last = np.searchsorted(bounds, (rows.start, rows.stop - 1), side="right") - 1
    for index in range(first, last + 1):
        start, stop = int(bounds[index]), int(bounds[index + 1])
        if stop > start:
            yield index, within(range(max(start, rows.start), min(stop, rows.stop)), start)


def joined(parts: Sequence) -> np.ndarray | pa.Array | pa.Table:
    """Consecutive parts as one, without a copy when there is only one."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pa.concat_tables(parts) if isinstance(parts[0], pa.Table) else pa.concat_arrays(parts)


def positions(rows: range) -> pa.Array:
    return pa.array(np.arange(rows.start, rows.stop)).cast(pa.string())


def word_bytes(words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the words' UTF-8 bytes end to end, and the offsets between them, from zero."""
    _, offsets, data = words.buffers()
    bounds = np.frombuffer(offsets, np.int32)[words.offset : words.offset + len(words) + 1]
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def byte_slices(content: Any, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """Return a buffer's bytes from each start to its end. They must ascend, and not overlap."""
    edges = np.column_stack([starts, ends]).astype(np.int32).ravel()
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers)[::2]


def densest(rows: np.ndarray, sizes: np.ndarray) -> int:
    """Estimate the mean word length where words are longest, from cumulative sizes."""
    stride = max(1, len(rows) // 2**14)
    starts, window = sizes[::stride], min(WORD_CHUNK_BYTES, sizes[-1])
    starts = starts[starts + window <= sizes[-1]]
    spans = np.interp(starts + window, sizes, rows) - rows[::stride][: len(starts)]
    return max(1, math.ceil(window / max(1, spans.min())))


def as_lists(vectors: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(vectors.reshape(-1)), vectors.shape[1])


def as_matrix(lists: pa.Array) -> np.ndarray:
    return lists.flatten().to_numpy().reshape(-1, lists.type.list_size)


def float_type(dtype: np.dtype) -> np.dtype:
    """Return the native float type that numbers of this type are held in."""
    return np.dtype(f"f{min(dtype.itemsize, 8)}" if dtype.kind == "f" else np.float32)


def integer_type(dtype: np.dtype) -> str | None:
    """Return the name of a type of 8- or 16-bit integers, and None for any other type."""
    return dtype.name if dtype.kind in "iu" and dtype.itemsize <= 2 else None


def check_dim(name: str, dim: int) -> None:
    if not 1 <= dim <= MAX_DIM:
        raise Error(
            f"{name}: the vectors have {dim:,} dimensions, and bigalign takes 1 to {MAX_DIM:,}. "
            "Check that rows are words and columns are dimensions."
        )


def non_finite_rows(vectors: np.ndarray) -> np.ndarray:
    flat = vectors.reshape(-1)
    with np.errstate(over="ignore", invalid="ignore"):
        # One BLAS pass clears nearly every chunk. There is none for float16, and `@` holds the GIL.
        if vectors.itemsize > 2 and np.isfinite(np.dot(flat, flat)):
            return np.empty(0, np.int64)
    return np.flatnonzero(~np.isfinite(vectors).all(axis=1))


def require_finite(
    name: str, rows: range, vectors: np.ndarray, words: Callable[[range], pa.Array]
) -> np.ndarray:
    if len(bad := non_finite_rows(vectors)):
        row = rows[bad[0]]
        word = words(range(row, row + 1))[0].as_py()
        raise Error(
            f"{name}, row {row} (word {quote(word)}): the vector holds NaN or "
            "infinity. Repair or drop that row."
        )
    return vectors


MAX_WORD_BYTES = 65_536
