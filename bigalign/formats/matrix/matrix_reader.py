"""Bare matrices: NumPy's .npy and .safetensors. Their words, if any, are in a list of their own."""

from __future__ import annotations

import io
import json
import math
import operator
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from bigalign.arguments.options import ReadOptions
from bigalign.engine.running.run import Run
from bigalign.files.extents import Extent, expect
from bigalign.files.input_file import HEAD_BYTES, InputFile
from bigalign.files.lines import BLOCK_BYTES
from bigalign.formats.shared.reader import Block, FileReader, choose
from bigalign.messages.errors import Error, TryLater, quote
from bigalign.model.table import (
    Batch,
    Header,
    Reading,
    Table,
    check_dim,
    float_type,
    integer_type,
    non_finite_rows,
    positions,
    split,
)
from bigalign.tabular.records import Decoded

LEAST_ROWS = "least rows"  # A setting that no path can have: the size of the model's vocabulary.
_TENSOR_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "BF16": "<u2"}
_INDEX_TYPES = {f"{kind}{8 * n}": f"<{kind.lower()}{n}" for kind in "IU" for n in (1, 2, 4, 8)}


@dataclass(frozen=True)
class _Layout:
    """Where an array lies in its file, and how its values are stored."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    by_columns: bool = False
    bfloat16: bool = False

    def read(self, stream: IO[bytes], rows: range) -> np.ndarray:
        """Read some consecutive rows of the array."""
        size, width = self.dtype.itemsize, math.prod(self.shape[1:])

        def values_from(first: int, count: int) -> np.ndarray:
            stream.seek(self.offset + first * size)
            return np.frombuffer(stream.read(count * size), self.dtype, count)

        if self.by_columns:
            starts = range(rows.start, math.prod(self.shape), self.shape[0])
            return np.stack([values_from(start, len(rows)) for start in starts], axis=1)
        return self.rows_of(values_from(rows.start * width, len(rows) * width))

    def rows_of(self, values: np.ndarray) -> np.ndarray:
        values = values.reshape(-1, *self.shape[1:])
        # A bfloat16 is the upper half of a float32.
        return (values.astype(np.uint32) << 16).view(np.float32) if self.bfloat16 else values


class _MatrixReader(FileReader):
    """Reads a matrix of numbers that lies unpacked in a file, after a header."""

    needs_seek = True

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(file, options, precision)
        self._layout = layout = self._read_layout()
        if len(layout.shape) != 2 or layout.dtype.kind not in "fiu" or min(layout.shape) < 0:
            raise Error(
                f"{file} holds an array of shape {layout.shape} and type {layout.dtype}. Save a "
                "matrix of numbers, with one row to a word."
            )
        self.promised_rows, dim = layout.shape
        check_dim(str(file), dim)
        present = max(0, (file.size or 0) - layout.offset) // (dim * layout.dtype.itemsize)
        if layout.by_columns and present < self.promised_rows:
            raise Error(f"{file} is cut short, so its last columns are gone. Download it again.")
        rows = min(present, self.promised_rows)
        integers = None if layout.bfloat16 else integer_type(layout.dtype)
        self.header = Header(
            str(file), rows, dim, float_type(layout.dtype), "position", integer_type=integers
        )

    def _read_layout(self) -> _Layout:
        raise NotImplementedError

    @property
    def _block_rows(self) -> int:
        return max(1, BLOCK_BYTES // (self.header.dim * self._layout.dtype.itemsize))

    def _read(self, stream: IO[bytes], rows: range) -> np.ndarray:
        return self._layout.read(stream, rows)

    def blocks(self, segment: int) -> Iterator[Block]:
        with self.file.open() as stream:
            for rows in split(range(self.header.rows), self._block_rows):
                yield partial(self._decode, rows, self._read(stream, rows))

    def _decode(self, rows: range, values: np.ndarray) -> Decoded:
        batch = Batch(positions(rows), values.astype(self.header.dtype, copy=False))
        return self.finite_only(Decoded(batch), rows.start)

    def in_place(self, run: Run) -> Table | None:
        is_whole = self.header.rows == self.promised_rows != 0
        return _InPlace(self, self._layout) if is_whole and not self._layout.by_columns else None


class _InPlace(Table):
    """A matrix whose rows are read from its file by range."""

    def __init__(self, reader: FileReader, layout: _Layout) -> None:
        self.header, self._reader, self._layout = reader.header, reader, layout

    def _extent(self, rows: range) -> Extent:
        file, size = self._reader.file.location, self.header.dim * self._layout.dtype.itemsize
        return Extent(file, file, self._layout.offset + rows.start * size, len(rows) * size)

    def expect(self, rows: range, reading: Reading = "vectors") -> None:
        if reading == "vectors":
            expect(map(self._extent, self.steps(rows)))

    def vectors(self, rows: range) -> np.ndarray:
        content = (extent := self._extent(rows)).read()[0]
        if len(content) < extent.size:
            raise TryLater(f"{self.header.name} changed while it was read. Run the command again.")
        values = self._layout.rows_of(content.view(self._layout.dtype))
        vectors = values.astype(self.header.dtype, copy=False)
        if len(non_finite_rows(vectors)):
            self._reader.finite_only(Decoded(Batch(positions(rows), vectors)), rows.start)
        return vectors


class NpyReader(_MatrixReader):
    format = "npy"
    takes = ("key",)

    @staticmethod
    def recognises(file: InputFile) -> bool:
        return file.head.startswith(npy.MAGIC_PREFIX)

    def _read_layout(self) -> _Layout:
        stream = io.BytesIO(self.file.head)
        try:
            major, _ = npy.read_magic(stream)
            read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
            with warnings.catch_warnings(action="ignore"):
                shape, by_columns, dtype = read_header(stream)
        except (ValueError, TypeError, SyntaxError, TokenError):
            raise Error(f"{self.file} has a cut or corrupt .npy header. Save it again.") from None
        if dtype.hasobject:
            raise Error(
                f"{self.file} holds pickled Python objects, which can run code, so bigalign "
                "never opens them. If you trust it, export it with "
                "`numpy.save('out.npy', numpy.stack(numpy.load(PATH, allow_pickle=True)))`."
            )
        return _Layout(stream.tell(), shape, dtype, by_columns)


class SafetensorsReader(_MatrixReader):
    """Reads one matrix of a .safetensors file.

    Beside model2vec's `embeddings` may stand `mapping` and `weights`, with a value for each token.
    A token's vector is then the row that `mapping` names, times its weight.
    """

    format = "safetensors"

    @staticmethod
    def recognises(file: InputFile) -> bool:
        return file.head[4:9] == b"\0\0\0\0{"

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        self._per_token: dict[str, _Layout] = {}
        super().__init__(file, options, precision)
        tokens = self._per_token.get("mapping", self._layout).shape[0]
        for name, layout in self._per_token.items():
            if layout.shape != (tokens,):
                raise Error(
                    f"{file}: {quote(name)} has the shape {layout.shape}, and there are {tokens:,} "
                    "tokens. Save the model again, or save its matrix by itself."
                )
            ends = (
                each.offset + math.prod(each.shape) * each.dtype.itemsize
                for each in (layout, self._layout)
            )
            if max(ends) > (file.size or 0):
                raise Error(f"{file} is cut short, so not all tokens have rows. Download it again.")
            self.header, self.promised_rows = replace(self.header, rows=tokens), tokens

    @property
    def most_bytes(self) -> int | None:
        return None if self._per_token else super().most_bytes

    def in_place(self, run: Run) -> Table | None:
        return None if self._per_token else super().in_place(run)

    def _read_layout(self) -> _Layout:
        file = self.file
        end = 8 + struct.unpack_from("<Q", file.head)[0]
        try:
            tensors = json.loads(file.head[8:end])
            tensors.pop("__metadata__", None)
            matrices = {name: t["shape"][0] for name, t in tensors.items() if len(t["shape"]) == 2}
            chosen = self._choose(matrices)
            for name, types in (("mapping", _INDEX_TYPES), ("weights", _TENSOR_TYPES)):
                if chosen == "embeddings" and name in tensors and name not in matrices:
                    self._per_token[name] = self._layout_of(name, tensors[name], end, types)
            return self._layout_of(chosen, tensors[chosen], end, _TENSOR_TYPES)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise Error(
                f"{file} has a safetensors header that is cut, corrupt, or longer than "
                f"{HEAD_BYTES:,} bytes. Save the matrix again, by itself."
            ) from None

    def _choose(self, rows: dict[str, int]) -> str:
        """Return the matrix that is named, or else the only one with a row for every token."""
        settings = self.file.settings
        least = 0 if "vector" in settings else int(settings.get(LEAST_ROWS, 0))
        longest_first = sorted(rows, key=lambda name: -rows[name])  # An error lists only some.
        fitting = [name for name in longest_first if rows[name] >= least]
        return choose(self.file, "vector", "matrix", fitting or longest_first[:1])

    def _layout_of(self, name: str, tensor: Any, origin: int, types: dict[str, str]) -> _Layout:
        """Return the layout that a tensor's entry in the header describes, or raise ValueError."""
        kind, shape = str(tensor["dtype"]), tuple(map(operator.index, tensor["shape"]))
        start, stop = map(operator.index, tensor["data_offsets"])
        if kind not in types:
            raise Error(
                f"{self.file}: {quote(name)} holds {quote(kind)} values. Save them as one of "
                f"{', '.join(types)}."
            )
        dtype = np.dtype(types[kind])
        if not shape or start < 0 or stop - start != math.prod(shape) * dtype.itemsize:
            raise ValueError
        return _Layout(origin + start, shape, dtype, bfloat16=kind == "BF16")

    def _read(self, stream: IO[bytes], rows: range) -> np.ndarray:
        mapping, weights = map(self._per_token.get, ("mapping", "weights"))
        if mapping:
            vectors = self._gather(stream, mapping.read(stream, rows).astype(np.int64))
        else:
            vectors = self._layout.read(stream, rows)
        return vectors * weights.read(stream, rows)[:, None] if weights else vectors

    def _gather(self, stream: IO[bytes], picks: np.ndarray) -> np.ndarray:
        """Read the matrix's rows of these numbers, holding only one block of it at a time."""
        count = self._layout.shape[0]
        if len(outside := picks[(picks < 0) | (picks >= count)]):
            raise Error(
                f"{self.file}: 'mapping' names row {outside[0]}, and the matrix has {count:,} "
                "rows. Download or save the model again."
            )
        vectors = np.empty((len(picks), self.header.dim), self.header.dtype)
        for block in split(range(count), self._block_rows):
            if (inside := (picks >= block.start) & (picks < block.stop)).any():
                vectors[inside] = self._layout.read(stream, block)[picks[inside] - block.start]
        return vectors
