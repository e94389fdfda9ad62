"""Reading arrays through Zarr, for layouts that other tools wrote."""

from __future__ import annotations

import math
from collections.abc import Callable
from gzip import BadGzipFile
from itertools import product
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from bigalign.errors import Error
from bigalign.faults import is_storage_error, with_retries
from bigalign.location import Location
from bigalign.table import Header, float_type, within

T = TypeVar("T")
_CONCURRENT_CHUNKS = 10  # Zarr's default.
PACKING = {"scale_factor", "add_offset"}  # The attributes with which xarray packs numbers.


class Undecodable(Exception):
    """Zarr or a codec rejected what is stored. The caller adds the path and rows."""


def _decoded(work: Callable[[], T]) -> T:
    def attempt() -> T:
        try:
            return work()
        except Exception as error:  # Each codec has errors of its own, and gzip's are OSErrors.
            is_codec = isinstance(error, BadGzipFile | ValueError)
            if isinstance(error, MemoryError) or (is_storage_error(error) and not is_codec):
                raise
            raise Undecodable(str(error) or type(error).__name__) from None

    return with_retries(attempt)


def arrays_in(location: Location) -> dict[str, ZarrArray]:
    """A group's arrays by name, or the one array at this place."""
    import zarr

    def find() -> dict[str, Any]:
        node = zarr.open(
            # Zarr would take a local path with "::" for a chain of URLs.
            zarr.storage.LocalStore(location.url, read_only=True)
            if location.is_local
            else location.path_and_query[0],
            mode="r",
            storage_options=location.storage_options or None,
            # Consolidated metadata may be stale, but HTTP has no other way to list a group.
            use_consolidated=None if location.is_http else False,
        )
        return dict(node.arrays()) if isinstance(node, zarr.Group) else {location.name: node}

    try:
        return {name: ZarrArray(array) for name, array in _decoded(find).items()}
    except Undecodable as error:
        raise Error(
            f"{location} is not readable as Zarr ({error}). Write it again with Zarr's default "
            "codecs and a regular grid of chunks."
        ) from None


class ZarrArray:
    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype = array.dtype

    def require_unpacked(self, name: str) -> None:
        if packing := PACKING.intersection(self._array.attrs):
            raise Error(
                f"{name} holds numbers packed with {' and '.join(sorted(packing))}. Write it "
                "again as floats: in xarray, with drop_encoding()."
            )

    def step(self, header: Header) -> int:
        theirs, ours = self._array.chunks[0], header.chunk_rows
        return ours // theirs * theirs or ours

    @property
    def task_bytes(self) -> int:
        """Memory that one read needs. Zarr decodes whole chunks, even for a few rows."""
        chunks = self._array.chunks
        at_once = min(math.ceil(self.shape[1] / chunks[1]), _CONCURRENT_CHUNKS)
        return 2 * at_once * math.prod(chunks) * self.dtype.itemsize

    def keys(self, rows: range) -> list[str]:
        """The names of the files that hold these rows."""
        height, *widths = self._array.shards or self._array.chunks
        down = range(rows.start // height, rows[-1] // height + 1)
        across = (range(math.ceil(n / w)) for n, w in zip(self.shape[1:], widths, strict=True))
        return list(map(self._array.metadata.encode_chunk_key, product(down, *across)))

    def _read(self, rows: range) -> np.ndarray:
        return _decoded(lambda: np.asarray(self._array[within(rows)]))

    def numbers(self, rows: range) -> np.ndarray:
        return np.ascontiguousarray(self._read(rows), float_type(self.dtype))

    def words(self, rows: range) -> pa.Array:
        keys = self._read(rows).tolist()
        return pa.array(
            [k.decode(errors="backslashreplace") if isinstance(k, bytes) else str(k) for k in keys],
            pa.string(),
        )
