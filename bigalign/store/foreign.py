"""A Zarr array that another tool wrote, used in place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.errors import Error, choose_one
from bigalign.location import Location
from bigalign.table import Header, KeyType, Table, float_type, require_finite, within

_MARKERS = ("zarr.json", ".zarray", ".zgroup")
_CONCURRENT_CHUNKS = 10  # Zarr's default.


def is_zarr(folder: Location) -> bool:
    return any((folder / name).exists() for name in _MARKERS)


class ForeignArray(Table):
    """A matrix, or a group with a matrix and perhaps an array of keys. As everywhere in Zarr, a
    missing chunk stands for the fill value."""

    def __init__(self, location: Location, settings: dict[str, str]) -> None:
        import zarr

        name = str(location)
        try:
            node = zarr.open(location.url, mode="r")
            arrays = dict(node.arrays()) if isinstance(node, zarr.Group) else {location.name: node}
        except (ValueError, TypeError, KeyError) as error:
            raise Error(f"{name} is not readable as Zarr ({error}). Write it again.") from None
        matrices = sorted(
            k for k, a in arrays.items() if a.ndim == 2 and a.dtype.kind in "fiu" and a.shape[0]
        )
        self._vectors = vectors = arrays[choose_one(name, settings, "vector", "matrix", matrices)]
        keys = sorted(
            k
            for k, a in arrays.items()
            if a.shape == vectors.shape[:1] and a.dtype.kind in "TUSOiu"
        )
        self._keys: Any = None
        key_type: KeyType = "position"
        if (keys and "words" not in settings) or "key" in settings:
            self._keys = arrays[choose_one(name, settings, "key", "array of words", keys)]
            key_type = "integer" if self._keys.dtype.kind in "iu" else "text"
        self.header = Header(
            name, vectors.shape[0], vectors.shape[1], float_type(vectors.dtype), key_type
        )

    @property
    def step(self) -> int:
        theirs, ours = self._vectors.chunks[0], self.header.chunk_rows
        return ours // theirs * theirs or ours

    @property
    def task_bytes(self) -> int:
        """A chunk is decoded whole, however little of it is wanted."""
        chunks = self._vectors.chunks
        at_once = min(math.ceil(self.header.dim / chunks[1]), _CONCURRENT_CHUNKS)
        return 2 * at_once * math.prod(chunks) * self._vectors.dtype.itemsize

    def _read(self, array: Any, rows: range) -> np.ndarray:
        try:
            return np.asarray(array[within(rows)])
        except (ValueError, RuntimeError) as error:
            raise Error(
                f"{self.header.name}, rows {rows.start} to {rows[-1]}: a chunk can't be decoded "
                f"({error}). Write the array again."
            ) from None

    def vectors(self, rows: range) -> np.ndarray:
        vectors = np.ascontiguousarray(self._read(self._vectors, rows), self.header.dtype)
        return require_finite(self.header.name, rows, vectors, self.words)

    def words(self, rows: range) -> pa.Array:
        if self._keys is None:
            return super().words(rows)
        keys = self._read(self._keys, rows).tolist()
        return pa.array(
            [k.decode(errors="backslashreplace") if isinstance(k, bytes) else str(k) for k in keys],
            pa.string(),
        )
