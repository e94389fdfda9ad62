"""Bare matrices: NumPy's .npy and .safetensors. Their words, if any, are in a list of their own."""

from __future__ import annotations

import io
import json
import operator
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from bigalign.arguments.options import ReadOptions
from bigalign.formats.lines import BLOCK_BYTES
from bigalign.formats.records import Decoded
from bigalign.messages.errors import Error, quote
from bigalign.model.table import Batch, Header, check_dim, float_type, positions, split
from bigalign.sources.base import Block, BlockSource, choose
from bigalign.storage.files import HEAD_BYTES, InputFile

_TENSOR_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "BF16": "<u2"}


@dataclass(frozen=True)
class _Layout:
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    by_columns: bool = False
    bfloat16: bool = False


class _MatrixSource(BlockSource):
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
        self.header = Header(str(file), rows, dim, float_type(layout.dtype), "position")

    def _read_layout(self) -> _Layout:
        raise NotImplementedError

    def blocks(self, segment: int) -> Iterator[Block]:
        layout, dim = self._layout, self.header.dim
        size = layout.dtype.itemsize

        def read(stream: IO[bytes], first: int, count: int) -> np.ndarray:
            stream.seek(layout.offset + first * size)
            return np.frombuffer(stream.read(count * size), layout.dtype, count)

        with self.file.open() as stream:
            for rows in split(range(self.header.rows), max(1, BLOCK_BYTES // (dim * size))):
                if layout.by_columns:
                    starts = range(rows.start, dim * self.header.rows, self.header.rows)
                    values = np.stack([read(stream, start, len(rows)) for start in starts], axis=1)
                else:
                    values = read(stream, rows.start * dim, len(rows) * dim).reshape(-1, dim)
                yield partial(self._decode, rows, values)

    def _decode(self, rows: range, values: np.ndarray) -> Decoded:
        if self._layout.bfloat16:  # The upper half of a float32.
            values = (values.astype(np.uint32) << 16).view(np.float32)
        batch = Batch(positions(rows), values.astype(self.header.dtype, copy=False))
        return self.finite_only(Decoded(batch), rows.start)


class NpySource(_MatrixSource):
    format = "npy"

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


class SafetensorsSource(_MatrixSource):
    format = "safetensors"

    @staticmethod
    def recognises(file: InputFile) -> bool:
        return file.head[4:9] == b"\0\0\0\0{"

    def _read_layout(self) -> _Layout:
        file = self.file
        end = 8 + struct.unpack_from("<Q", file.head)[0]
        try:
            tensors = json.loads(file.head[8:end])
            matrices = [
                name
                for name, t in tensors.items()
                if name != "__metadata__" and len(t["shape"]) == 2
            ]
            tensor = tensors[choose(file, "vector", "matrix", matrices)]
            kind, shape = str(tensor["dtype"]), tuple(map(operator.index, tensor["shape"]))
            start, stop = map(operator.index, tensor["data_offsets"])
            if kind not in _TENSOR_TYPES:
                raise Error(
                    f"{file} holds {quote(kind)} values. Save them as floats of 16 bits or more."
                )
            dtype = np.dtype(_TENSOR_TYPES[kind])
            if start < 0 or stop - start != shape[0] * shape[1] * dtype.itemsize:
                raise ValueError
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise Error(
                f"{file} has a safetensors header that is cut, corrupt, or longer than "
                f"{HEAD_BYTES:,} bytes. Save the matrix again, by itself."
            ) from None
        return _Layout(end + start, shape, dtype, bfloat16=kind == "BF16")
