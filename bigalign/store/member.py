"""One Zarr array of a store, read and written a chunk at a time.

Chunks in the layout that we write (raw little-endian values, then a crc32c) go straight to and
from storage. That halves the cost of a read and lets a missing chunk be an error, where Zarr
would return the fill value.
"""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from fastcrc import crc32

from bigalign.errors import Error
from bigalign.location import Location
from bigalign.store.decoding import PACKING
from bigalign.table import joined, split, within

METADATA = "zarr.json"
_CHECKSUM_BYTES = 4
_MOST_CHUNK_VALUES = 2**23  # Of vectors. We write fewer, and the memory plan counts on it.
_NUMBER_TYPES = ("float16", "float32", "float64", "uint8")
_KEYS = {"name": "default", "configuration": {"separator": "/"}}
_NUMBER_CODECS = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
_STRING_CODECS = [{"name": "vlen-utf8", "configuration": {}}, {"name": "crc32c"}]


class DamagedChunk(Error):
    def __init__(self, chunk: str, fault: str) -> None:
        super().__init__(chunk, fault)
        self.chunk, self.fault = chunk, fault

    @property
    def message(self) -> str:
        return f"{self.chunk} {self.fault}. Restore the store from a copy, or write it again."


def read_metadata(node: Location) -> dict[str, Any] | None:
    try:
        metadata = json.loads((node / METADATA).read())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        metadata = None
    if not isinstance(metadata, dict):
        raise DamagedChunk(str(node / METADATA), "is not Zarr metadata")
    return metadata


def write_metadata(node: Location, node_type: str, **metadata: Any) -> None:
    node.make_folder()
    document = {"zarr_format": 3, "node_type": node_type, **metadata}
    (node / METADATA).write(json.dumps(document, indent=2).encode())


def _codecs(data_type: str) -> list:
    return _STRING_CODECS if data_type == "string" else _NUMBER_CODECS


def _checksum(content: np.ndarray) -> bytes:
    """crc32c. The library that Zarr uses for it would hold the GIL."""
    return crc32.iscsi(content.data).to_bytes(_CHECKSUM_BYTES, "little")


@dataclass(frozen=True)
class Member:
    location: Location
    shape: tuple[int, ...]
    chunk_rows: int
    data_type: str

    @classmethod
    def open(cls, location: Location) -> Member | None:
        """None if the array is in any layout but ours."""
        if (metadata := read_metadata(location)) is None:
            raise DamagedChunk(str(location / METADATA), "is missing")
        try:
            shape, data_type = tuple(map(int, metadata["shape"])), metadata["data_type"]
            chunk_rows, *chunk_rest = metadata["chunk_grid"]["configuration"].get(
                "chunk_shape", [0]
            )
            is_ours = (
                data_type in ("string", *_NUMBER_TYPES)
                and metadata["codecs"] == _codecs(data_type)
                and metadata["chunk_key_encoding"] == _KEYS
                and chunk_rows > 0
                and tuple(chunk_rest) == shape[1:]
                and not (chunk_rest and chunk_rows * chunk_rest[0] > _MOST_CHUNK_VALUES)
                and not metadata.get("storage_transformers")
                and PACKING.isdisjoint(metadata.get("attributes") or {})
            )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise DamagedChunk(str(location / METADATA), "does not describe an array") from None
        return cls(location, shape, chunk_rows, data_type) if is_ours else None

    def create(self, *dimension_names: str) -> Member:
        fill_value = {"string": "", "uint8": 0}.get(self.data_type, "NaN")
        chunk_shape = [self.chunk_rows, *self.shape[1:]]
        write_metadata(
            self.location,
            "array",
            shape=self.shape,
            data_type=self.data_type,
            chunk_grid={"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
            chunk_key_encoding=_KEYS,
            fill_value=fill_value,
            codecs=_codecs(self.data_type),
            dimension_names=dimension_names,
            attributes={},
        )
        return self

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.data_type).newbyteorder("<")

    def chunk(self, index: int) -> Location:
        return self.location / f"c/{index}{'/0' * (len(self.shape) - 1)}"

    def chunks(self) -> list[Location]:
        return list(map(self.chunk, range(math.ceil(self.shape[0] / self.chunk_rows))))

    def read(self, rows: range) -> Any:
        """A NumPy array of numbers, or an Arrow array of strings."""
        parts = []
        for part in split(rows, self.chunk_rows):
            index, _ = divmod(part.start, self.chunk_rows)
            parts.append(self.read_chunk(index)[within(part, index * self.chunk_rows)])
        return joined(parts)

    @property
    def _chunk_bytes(self) -> int:
        return self.chunk_rows * math.prod(self.shape[1:]) * self.dtype.itemsize

    def _verified(self, index: int) -> np.ndarray:
        try:
            stored = self.chunk(index).read_array()
        except FileNotFoundError:
            raise self._damaged(index, "is missing") from None
        content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
        if not len(content) or _checksum(content) != checksum.tobytes():
            raise self._damaged(index, "is cut or corrupt: its checksum is wrong")
        return content

    def read_chunk(self, index: int) -> Any:
        content = self._verified(index)
        self.chunk(index + 1).prefetch()
        if self.data_type == "string":
            from numcodecs.vlen import VLenUTF8

            values = pa.array(VLenUTF8().decode(content), pa.string())
            if len(values) == self.chunk_rows:
                return values
        elif len(content) == self._chunk_bytes:
            return content.view(self.dtype).reshape(self.chunk_rows, *self.shape[1:])
        raise self._damaged(index, "has the wrong size for its array")

    def write_chunk(self, index: int, values: Any) -> None:
        padding = self.chunk_rows - len(values)  # Zarr stores the last chunk at full size too.
        if self.data_type == "string":
            from numcodecs.vlen import VLenUTF8

            words = np.concatenate([values.to_numpy(zero_copy_only=False), [""] * padding])
            content = np.frombuffer(VLenUTF8().encode(words), np.uint8)
        else:
            if padding:
                values = np.pad(values, [(0, padding)] + [(0, 0)] * (values.ndim - 1))
            content = np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8)
        self._store(index, content)

    def _store(self, index: int, content: np.ndarray) -> None:
        self.chunk(index).parent.make_folder()
        self.chunk(index).write(content.data, _checksum(content))

    def copy_chunk(self, index: int, other: Member) -> None:
        """Take over a chunk of an array with the same layout, without decoding it."""
        if self.data_type != "string" and (
            other.chunk(index).size() == self._chunk_bytes + _CHECKSUM_BYTES
        ):
            self.chunk(index).parent.make_folder()
            other.chunk(index).copy_to(self.chunk(index))
        else:  # Only its checksum tells whether it is whole.
            self._store(index, other._verified(index))

    def shares_layout(self, other: Member) -> bool:
        mine = (self.shape[1:], self.chunk_rows, self.data_type)
        return mine == (other.shape[1:], other.chunk_rows, other.data_type)

    def _damaged(self, index: int, fault: str) -> DamagedChunk:
        first = index * self.chunk_rows
        last = min(first + self.chunk_rows, self.shape[0]) - 1
        return DamagedChunk(f"{self.chunk(index)} (rows {first} to {last})", fault)
