"""Reading arrays through Zarr, for layouts that other tools wrote."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable
from contextlib import suppress
from gzip import BadGzipFile
from itertools import product
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from bigalign.files.faults import is_storage_error, with_retries
from bigalign.files.location import Location
from bigalign.messages.errors import Error
from bigalign.model.keys import as_words
from bigalign.model.table import Header, KeyType, float_type, within

T = TypeVar("T")
_CONCURRENT_CHUNKS = 10  # Zarr's default.
PACKING = {"scale_factor", "add_offset"}  # The attributes with which xarray packs numbers.


class Undecodable(Exception):
    """Raised when Zarr or a codec rejects what is stored. The caller adds the path and rows."""


def _decoded(work: Callable[[], T]) -> T:
    """Call Zarr with retries, and raise Undecodable for any failure that isn't the storage's."""

    def attempt() -> T:
        try:
            return work()
        except Exception as error:  # Each codec has errors of its own, and gzip's are OSErrors.
            is_codec = isinstance(error, BadGzipFile | ValueError)
            if isinstance(error, MemoryError | Error) or (is_storage_error(error) and not is_codec):
                raise
            raise Undecodable(str(error) or type(error).__name__) from None

    return with_retries(attempt)


def _store_at(location: Location) -> Any:
    from zarr.storage import FsspecStore, LocalStore

    from bigalign.formats.zarr.over_http import WebStore

    if location.is_local:  # Zarr would take a local path with "::" for a chain of URLs.
        return LocalStore(location.url, read_only=True)
    if location.is_http:
        return WebStore(location)
    return FsspecStore.from_url(location.url, location.storage_options, read_only=True)


def arrays_in(location: Location) -> dict[str, ZarrArray]:
    """Open a Zarr group's arrays by name, or the one array at this place."""
    import zarr

    def find() -> dict[str, Any]:
        node = zarr.open(
            _store_at(location),
            mode="r",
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
    """An array that is read through Zarr, with xarray's dimension names and missing values."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype = array.dtype
        names = getattr(array.metadata, "dimension_names", None)
        names = names or array.attrs.get("_ARRAY_DIMENSIONS")
        is_named = isinstance(names, list | tuple) and len(names) == len(self.shape)
        self.dimensions: list[str | None] = list(names) if is_named else [None] * len(self.shape)
        self.key_type: KeyType = "integer" if self.dtype.kind in "iu" else "text"

    @property
    def can_hold_keys(self) -> bool:
        """Whether the array holds strings, or integers that aren't times.

        xarray stores times as integers, counted from a time that differs between files.
        """
        is_time = " since " in str(self._array.attrs.get("units"))
        return self.dtype.kind in "TUSOiu" and not is_time

    def _missing(self, values: np.ndarray) -> np.ndarray | None:
        """Return which values are xarray's mark for a missing one, or None if there is no mark."""
        attrs = self._array.attrs
        marks = [attrs.get("_FillValue"), attrs.get("missing_value")]
        if "_ARRAY_DIMENSIONS" in attrs:  # In Zarr 2 it is the fill value, whose default is 0.
            marks.append(self._array.metadata.fill_value or None)
        if isinstance(marks[0], str):  # In Zarr 3, a double in base64.
            with suppress(ValueError):
                (marks[0],) = np.frombuffer(base64.b64decode(marks[0]), "<f8")
        marks = [mark for mark in marks if isinstance(mark, int | float | np.number)]
        marks = [mark for mark in marks if not math.isnan(mark)]
        if not marks or values.dtype.kind not in "fiu":
            return None
        return np.isin(values, np.array(marks).astype(values.dtype))

    def require_unpacked(self, name: str) -> None:
        if packing := PACKING.intersection(self._array.attrs):
            raise Error(
                f"{name} holds numbers packed with {' and '.join(sorted(packing))}. Write it "
                "again as floats: in xarray, with drop_encoding()."
            )

    def step(self, header: Header) -> int:
        """Return how many rows to read at once: whole chunks, if they are small enough."""
        theirs, ours = self._array.chunks[0], header.chunk_rows
        return ours // theirs * theirs or ours

    @property
    def task_bytes(self) -> int:
        """Memory that one read needs. Zarr decodes whole chunks, even for a few rows."""
        chunks = self._array.chunks
        at_once = min(math.ceil(self.shape[1] / chunks[1]), _CONCURRENT_CHUNKS)
        return 2 * at_once * math.prod(chunks) * self.dtype.itemsize

    def keys(self, rows: range) -> list[str]:
        """Return the names of the chunk files that hold these rows."""
        height, *widths = self._array.shards or self._array.chunks
        down = range(rows.start // height, rows[-1] // height + 1)
        across = (range(math.ceil(n / w)) for n, w in zip(self.shape[1:], widths, strict=True))
        return list(map(self._array.metadata.encode_chunk_key, product(down, *across)))

    def _read(self, rows: range) -> np.ndarray:
        return _decoded(lambda: np.asarray(self._array[within(rows)]))

    def numbers(self, rows: range) -> np.ndarray:
        values = self._read(rows)
        if (missing := self._missing(values)) is not None:
            values = np.where(missing, np.nan, values)
        return np.ascontiguousarray(values, float_type(self.dtype))

    def words(self, rows: range) -> pa.Array:
        values = self._read(rows)
        if (missing := self._missing(values)) is not None and missing.any():
            raise Error(
                f"The Zarr array {self._array.basename!r}, row {rows[missing.argmax()]}: the key "
                "is missing, as it equals _FillValue. Give every row a key."
            )
        keys = [key if isinstance(key, bytes) else str(key) for key in values.tolist()]
        return as_words(pa.array(keys))
