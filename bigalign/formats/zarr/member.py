"""One Zarr array of a store, read and written a chunk at a time.

Chunks in the layout that we write (raw little-endian values, then a crc32c) go straight to and
from storage. That halves the cost of a read and lets a missing chunk be an error, where Zarr
would return the fill value.
"""

from __future__ import annotations

import json
import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from fastcrc import crc32

from bigalign.files.downloads import Downloads
from bigalign.files.extents import Extent, expect
from bigalign.files.location import Location, Sync
from bigalign.formats.zarr.decoding import PACKING
from bigalign.messages.errors import Error
from bigalign.model.table import byte_slices, joined, split, within

METADATA = "zarr.json"
_CHECKSUM_BYTES = 4
_RESIDUE = 0x48674BC7  # The crc32c of any bytes that end in their own crc32c.
_MOST_CHUNK_VALUES = 2**23  # Of vectors. We write fewer, and the memory plan counts on it.
_WORDS_BYTES = 16  # A usual word with its length.
_KEYS = {"name": "default", "configuration": {"separator": "/"}}
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
# Our serializers by data type. Zarr omits the byte order of single bytes; older stores state it.
_SERIALIZERS: dict[str, list[Any]] = {
    "string": [{"name": "vlen-utf8", "configuration": {}}],
    "uint8": [{"name": "bytes"}, _LITTLE_ENDIAN],
    **{f"float{bits}": [_LITTLE_ENDIAN] for bits in (16, 32, 64)},
}
_CRC32C = {"name": "crc32c"}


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


def has_metadata(node: Location) -> bool:
    with suppress(PermissionError):  # A bucket's answer for a missing key, if it can't be listed.
        return (node / METADATA).exists()
    return False


def write_metadata(
    node: Location, *, is_group: bool, sync: Sync = "later", **arguments: Any
) -> None:
    """Zarr builds the document in memory, and `Location` writes it atomically, with retries."""
    import zarr

    files: dict[str, Any] = {}
    create = zarr.create_group if is_group else zarr.create_array
    create(store=zarr.storage.MemoryStore(files), zarr_format=3, **arguments)
    node.make_folder()
    (node / METADATA).write(files[METADATA].to_bytes(), sync=sync)


def _checksum(content: np.ndarray) -> bytes:
    """crc32c. The library that Zarr uses for it would hold the GIL."""
    return crc32.iscsi(content.data).to_bytes(_CHECKSUM_BYTES, "little")


def _decode_words(content: np.ndarray) -> pa.Array:
    """Decode a chunk of Zarr strings into an Arrow array.

    vlen-utf8: a count, then each word after its length in four bytes. Where all words are short,
    the lengths' three zeros show where they are, and no Python string need be made.
    """
    body = content[4:]
    starts = np.flatnonzero(body == 0)[::3] - 1
    sizes = np.diff(starts, append=len(body)) - 4
    if len(starts) and starts[0] == 0 and sizes.min() > 0:
        zeros = body[starts + 2] | body[starts + 3]
        if np.array_equal(body[starts], sizes) and not zeros.any():
            return byte_slices(body, starts + 4, starts + 4 + sizes).cast(pa.string())
    from numcodecs.vlen import VLenUTF8

    return pa.array(VLenUTF8().decode(content), pa.string())


@dataclass(frozen=True)
class Member:
    location: Location
    shape: tuple[int, ...]
    chunk_rows: int
    data_type: str
    local_copies: Location | None = None  # A folder that keeps each remote chunk once it is read.
    downloads: Downloads | None = None  # Which bring chunks there, or without one into memory.

    @classmethod
    def open(cls, location: Location) -> Member | None:
        """Return the array at `location`, or None if its layout is not the one that bigalign
        writes.
        """
        if (metadata := read_metadata(location)) is None:
            raise DamagedChunk(str(location / METADATA), "is missing")
        try:
            shape, data_type = tuple(map(int, metadata["shape"])), metadata["data_type"]
            chunk_rows, *chunk_rest = metadata["chunk_grid"]["configuration"].get(
                "chunk_shape", [0]
            )
            is_ours = (
                metadata["codecs"] in ([s, _CRC32C] for s in _SERIALIZERS.get(str(data_type), []))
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
        write_metadata(
            self.location,
            is_group=False,
            shape=self.shape,
            dtype=self.data_type,
            chunks=(self.chunk_rows, *self.shape[1:]),
            chunk_key_encoding=_KEYS,
            fill_value={"string": "", "uint8": 0}.get(self.data_type, math.nan),
            serializer=_SERIALIZERS[self.data_type][0],
            compressors=[_CRC32C],
            dimension_names=dimension_names,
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
        """Return a NumPy array of numbers, or an Arrow array of strings."""
        parts = []
        for part in split(rows, self.chunk_rows):
            index, _ = divmod(part.start, self.chunk_rows)
            parts.append(self.read_chunk(index)[within(part, index * self.chunk_rows)])
        return joined(parts)

    @property
    def _chunk_bytes(self) -> int:
        return self.chunk_rows * math.prod(self.shape[1:]) * self.dtype.itemsize

    def _copy_of(self, index: int) -> Location | None:
        return self.local_copies / str(index) if self.local_copies else None

    def _file_of(self, index: int) -> Location:
        if (copy := self._copy_of(index)) and self.downloads:
            self.downloads.wait_for(copy)
        return copy if copy and os.path.exists(copy.url) else self.chunk(index)

    def _extent(self, index: int) -> Extent:
        size = _WORDS_BYTES * self.chunk_rows if self.data_type == "string" else self._chunk_bytes
        file = self._file_of(index)
        return Extent(self.location, file, 0, size, to_end=True, downloads=self.downloads)

    def _numbers(self, rows: range) -> list[int]:
        return [part.start // self.chunk_rows for part in split(rows, self.chunk_rows)]

    def expect(self, rows: range) -> None:
        """Have the chunks that hold these rows fetched ahead, if they are remote."""
        if not (self.location.is_local or (self.downloads and self.local_copies)):
            expect(map(self._extent, self._numbers(rows)))

    def downloading(self, downloads: Downloads, rows: range) -> Member:
        """Start to fetch the chunks that hold these rows, and return a member that waits."""
        for index in self._numbers(rows):
            if copy := self._copy_of(index):
                downloads.add(copy, partial(self.chunk(index).download_to, copy))
            else:
                downloads.add(self.chunk(index), self._extent(index).fetch)
        return replace(self, downloads=downloads)

    def _verified(self, index: int) -> np.ndarray:
        extent = self._extent(index)
        try:
            stored, checksum = extent.read(crc32.iscsi)
        except FileNotFoundError:
            raise self._damaged(index, "is missing") from None
        if not len(content := stored[:-_CHECKSUM_BYTES]) or checksum != _RESIDUE:
            raise self._damaged(index, "is cut or corrupt: its checksum is wrong")
        if not extent.file.is_local and (copy := self._copy_of(index)):
            with suppress(OSError):  # Without a copy, it is only fetched again.
                copy.write(stored.data, sync="never")
        return content

    def read_chunk(self, index: int) -> Any:
        content = self._verified(index)
        self.chunk(index + 1).prefetch()
        if self.data_type == "string":
            values = _decode_words(content)
            if len(values) == self.chunk_rows:
                return values
        elif len(content) == self._chunk_bytes:
            return content.view(self.dtype).reshape(self.chunk_rows, *self.shape[1:])
        raise self._damaged(index, "has the wrong size for its array")

    def map_chunk(self, index: int) -> np.ndarray:
        """Return a chunk unverified, and without reading it if it is on this machine."""
        if not (file := self._file_of(index)).is_local:
            return self.read_chunk(index)
        content = file.map_array()[:-_CHECKSUM_BYTES]
        return content.view(self.dtype).reshape(self.chunk_rows, *self.shape[1:])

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
        """Copy a chunk from an array with the same layout, without decoding it."""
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
