"""Shuffle files: Arrow tables that one task writes, and others read back by segment."""

from __future__ import annotations

import io
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32

from bigalign.engine.running.scratch import Scratch
from bigalign.files.extents import Extent, expect
from bigalign.files.location import Location
from bigalign.files.stripes import Striped, temporary_file
from bigalign.messages.errors import Error

Key = TypeVar("Key")
T = TypeVar("T")


@dataclass(frozen=True)
class Spill:
    """Numbered segments, each an Arrow stream with a checksum, in a file or in memory."""

    content: Location | Striped | bytes
    offsets: np.ndarray
    checksums: np.ndarray

    @classmethod
    def write(cls, scratch: Scratch | None, segments: Iterable[pa.Table | None]) -> Spill:
        buffer = io.BytesIO()
        opened = temporary_file(scratch.new_file()) if scratch else nullcontext((buffer, None))
        with opened as (stream, file):
            written = [_write_segment(stream, segment) for segment in segments]
        offsets = np.cumsum([0, *(segment.size for segment in written)])
        checksums = np.array([segment.checksum for segment in written], np.uint32)
        return cls(file or buffer.getvalue(), offsets, checksums)

    def size(self, segment: int) -> int:
        return int(self.offsets[segment + 1] - self.offsets[segment])

    def extents(self, segment: int, stream: Hashable = "spill") -> list[Extent]:
        """Return where a segment lies, unless it is empty or in memory."""
        if isinstance(self.content, bytes) or not self.size(segment):
            return []
        return [Extent(stream, self.content, int(self.offsets[segment]), self.size(segment))]

    def read(self, segment: int, stream: Hashable = "spill") -> pa.Table:
        place = None
        if isinstance(self.content, bytes):
            start, stop = self.offsets[segment : segment + 2]
            content = np.frombuffer(self.content, np.uint8)[start:stop]
            checksum = crc32(content)
        else:
            (extent,) = self.extents(segment, stream)
            place, (content, checksum) = extent.file, extent.read(crc32)
        if checksum != self.checksums[segment]:
            raise Error(
                f"{place or 'Memory'}: the temporary file was damaged while in use. Run the "
                "command again, with --scratch on another disk if it recurs."
            )
        return pa.ipc.open_stream(pa.py_buffer(content)).read_all()


@dataclass
class _ChecksumWriter:
    """Passes Arrow's own buffers on to a file, so that no serialised copy is ever made."""

    file: IO[bytes]
    size: int = 0
    checksum: int = 0
    closed: bool = False  # Arrow checks it.

    def write(self, content: pa.Buffer | bytes) -> None:
        self.checksum = crc32(content, self.checksum)
        self.size += len(content)
        self.file.write(memoryview(content))


def _write_segment(file: IO[bytes], table: pa.Table | None) -> _ChecksumWriter:
    writer = _ChecksumWriter(file)
    if table is not None:
        with pa.ipc.new_stream(writer, table.schema) as stream:
            stream.write_table(table)
    return writer


def spill_sorted(
    scratch: Scratch | None, table: pa.Table, buckets: np.ndarray, count: int
) -> Spill:
    """Spill a table whose rows are sorted by their `buckets`, one segment to a bucket."""
    bounds = np.searchsorted(buckets, np.arange(count + 1)).tolist()
    return Spill.write(scratch, (table[a:b] if b > a else None for a, b in pairwise(bounds)))


def spill_by(scratch: Scratch | None, table: pa.Table, buckets: np.ndarray, count: int) -> Spill:
    """Spill an unsorted table, one segment to a bucket. Rows keep their order within a bucket."""
    small = buckets.astype(np.min_scalar_type(count))  # Small integers get a radix sort.
    order = np.argsort(small, kind="stable")
    return spill_sorted(scratch, table.take(order), small[order], count)


@dataclass(frozen=True)
class Shuffle:
    """The spills of all of a stage's tasks. Bucket n is segment n of each."""

    spills: Sequence[Spill]
    scratch: Scratch | None  # Kept alive by this reference.

    def size(self, bucket: int) -> int:
        return sum(spill.size(bucket) for spill in self.spills)

    def expect(self, bucket: int) -> None:
        expect(extent for spill in self.spills for extent in spill.extents(bucket))

    def segments(self, bucket: int) -> Iterator[pa.Table]:
        self.expect(bucket)
        return (spill.read(bucket) for spill in self.spills if spill.size(bucket))


def column(table: pa.Table, name: str) -> pa.Array:
    values = table[name]
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def numbers(table: pa.Table, name: str) -> np.ndarray:
    return table[name].to_numpy()


def with_extras(table: pa.Table, extras: pa.Table | None) -> pa.Table:
    """Pack a user's columns into one struct column of a table, so that no names clash."""
    return table if extras is None else table.append_column("extras", extras.to_struct_array())


def unpacked_extras(table: pa.Table) -> pa.Table | None:
    return pa.Table.from_struct_array(table["extras"]) if "extras" in table.column_names else None


class BucketCache(threading.local, Generic[Key, T]):
    """Each thread's most recent bucket. A task asks for the chunks of a bucket one by one."""

    key: Key | None = None
    value: T | None = None

    def get(self, key: Key, load: Callable[[Key], T]) -> T:
        if key != self.key or self.value is None:
            self.value = None  # Free the old one first.
            self.value, self.key = load(key), key
        return self.value

    def __reduce__(self) -> Any:
        return BucketCache, ()
