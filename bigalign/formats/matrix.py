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

from bigalign.errors import Error, quote
from bigalign.formats import base
from bigalign.formats.base import Block, Decoded, Reader, Writer, choose
from bigalign.formats.source import HEAD_BYTES, Source
from bigalign.formats.wordlist import WordListWriter
from bigalign.options import ReadOptions
from bigalign.table import Batch, Header, check_dim, float_type, positions, split

_TENSOR_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "BF16": "<u2"}


@dataclass(frozen=True)
class _Layout:
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    by_columns: bool = False
    bfloat16: bool = False


class _MatrixReader(Reader):
    needs_seek = True

    def __init__(self, source: Source, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(source, options, precision)
        self._layout = layout = self._read_layout()
        if len(layout.shape) != 2 or layout.dtype.kind not in "fiu" or min(layout.shape) < 0:
            raise Error(
                f"{source} holds an array of shape {layout.shape} and type {layout.dtype}. Save a "
                "matrix of numbers, with one row to a word."
            )
        self.promised_rows, dim = layout.shape
        check_dim(str(source), dim)
        present = max(0, (source.size or 0) - layout.offset) // (dim * layout.dtype.itemsize)
        if layout.by_columns and present < self.promised_rows:
            raise Error(f"{source} is cut short, so its last columns are gone. Download it again.")
        rows = min(present, self.promised_rows)
        self.header = Header(str(source), rows, dim, float_type(layout.dtype), "position")

    def _read_layout(self) -> _Layout:
        raise NotImplementedError

    def blocks(self, segment: int) -> Iterator[Block]:
        layout, dim = self._layout, self.header.dim
        size = layout.dtype.itemsize

        def read(stream: IO[bytes], first: int, count: int) -> np.ndarray:
            stream.seek(layout.offset + first * size)
            return np.frombuffer(stream.read(count * size), layout.dtype, count)

        with self.source.open() as stream:
            for rows in split(range(self.header.rows), max(1, base.BLOCK_BYTES // (dim * size))):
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


def is_npy(source: Source) -> bool:
    return source.head.startswith(npy.MAGIC_PREFIX)


class NpyReader(_MatrixReader):
    def _read_layout(self) -> _Layout:
        stream = io.BytesIO(self.source.head)
        try:
            major, _ = npy.read_magic(stream)
            read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
            with warnings.catch_warnings(action="ignore"):
                shape, by_columns, dtype = read_header(stream)
        except (ValueError, TypeError, SyntaxError, TokenError):
            raise Error(f"{self.source} has a cut or corrupt .npy header. Save it again.") from None
        if dtype.hasobject:
            raise Error(
                f"{self.source} holds pickled Python objects, which can run code, so bigalign "
                "never opens them. If you trust it, export it with "
                "`numpy.save('out.npy', numpy.stack(numpy.load(PATH, allow_pickle=True)))`."
            )
        return _Layout(stream.tell(), shape, dtype, by_columns)


def is_safetensors(source: Source) -> bool:
    return source.head[4:9] == b"\0\0\0\0{"


class SafetensorsReader(_MatrixReader):
    def _read_layout(self) -> _Layout:
        source = self.source
        end = 8 + struct.unpack_from("<Q", source.head)[0]
        try:
            tensors = json.loads(source.head[8:end])
            matrices = [
                name
                for name, t in tensors.items()
                if name != "__metadata__" and len(t["shape"]) == 2
            ]
            tensor = tensors[choose(source, "vector", "matrix", matrices)]
            kind, shape = str(tensor["dtype"]), tuple(map(operator.index, tensor["shape"]))
            start, stop = map(operator.index, tensor["data_offsets"])
            if kind not in _TENSOR_TYPES:
                raise Error(
                    f"{source} holds {quote(kind)} values. Save them as floats of 16 bits or more."
                )
            dtype = np.dtype(_TENSOR_TYPES[kind])
            if start < 0 or stop - start != shape[0] * shape[1] * dtype.itemsize:
                raise ValueError
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise Error(
                f"{source} has a safetensors header that is cut, corrupt, or longer than "
                f"{HEAD_BYTES:,} bytes. Save the matrix again, by itself."
            ) from None
        return _Layout(end + start, shape, dtype, bfloat16=kind == "BF16")


class _MatrixWriter(Writer):
    forbidden_in_words = WordListWriter.forbidden_in_words
    holds_words = False

    def encode(self, batch: Batch) -> memoryview:
        return np.ascontiguousarray(batch.vectors, self.header.dtype.newbyteorder("<")).data.cast(
            "B"
        )


class NpyWriter(_MatrixWriter):
    def preamble(self) -> bytes:
        header, stream = self.header, io.BytesIO()
        description = header.dtype.newbyteorder("<").str
        npy.write_array_header_1_0(
            stream,
            {"descr": description, "fortran_order": False, "shape": (header.rows, header.dim)},
        )
        return stream.getvalue()


class SafetensorsWriter(_MatrixWriter):
    def preamble(self) -> bytes:
        header = self.header
        tensor = {
            "dtype": f"F{8 * header.dtype.itemsize}",
            "shape": [header.rows, header.dim],
            "data_offsets": [0, header.bytes],
        }
        text = json.dumps({"vectors": tensor}).encode()
        text += b" " * (-len(text) % 8)
        return struct.pack("<Q", len(text)) + text
