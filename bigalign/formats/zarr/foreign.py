"""A Zarr array that another tool wrote, used in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.files.location import Location
from bigalign.formats.zarr.coordinates import find_keys
from bigalign.formats.zarr.decoding import Undecodable, arrays_in
from bigalign.messages.errors import Error, choose_one
from bigalign.model.table import Header, KeyType, Table, float_type, integer_type, require_finite

_MARKERS = ("zarr.json", ".zarray", ".zgroup")


def is_zarr(folder: Location) -> bool:
    return any((folder / name).exists() for name in _MARKERS)


class ForeignArray(Table):
    """An embedding in another tool's Zarr: a matrix, or a group with one and perhaps its keys.

    As everywhere in Zarr, a missing chunk stands for the fill value.
    """

    def __init__(self, location: Location, settings: dict[str, str]) -> None:
        name, arrays = str(location), arrays_in(location)
        matrices = sorted(
            k
            for k, a in arrays.items()
            if len(a.shape) == 2 and a.dtype.kind in "fiu" and a.shape[0]
        )
        self._vectors = vectors = arrays[choose_one(name, settings, "vector", "matrix", matrices)]
        vectors.require_unpacked(name)
        # An array named by itself has its coordinates beside it.
        if list(arrays) == [location.name] and any(vectors.dimensions) and is_zarr(location.parent):
            arrays = arrays_in(location.parent)
        key = find_keys(name, settings, vectors, arrays)
        self._keys = None if key is None else arrays[key]
        key_type: KeyType = self._keys.key_type if self._keys else "position"
        self.header = Header(
            name,
            vectors.shape[0],
            vectors.shape[1],
            float_type(vectors.dtype),
            key_type,
            integer_type=integer_type(vectors.dtype),
        )
        self.task_bytes = vectors.task_bytes

    @property
    def step(self) -> int:
        return self._vectors.step(self.header)

    def _read(self, read: Callable[[range], Any], rows: range) -> Any:
        try:
            return read(rows)
        except Undecodable as error:
            raise Error(
                f"{self.header.name}, rows {rows.start} to {rows[-1]}: a chunk can't be decoded "
                f"({error}). Write the array again."
            ) from None

    def vectors(self, rows: range) -> np.ndarray:
        vectors = self._read(self._vectors.numbers, rows)
        return require_finite(self.header.name, rows, vectors, self.words)

    def words(self, rows: range) -> pa.Array:
        return super().words(rows) if self._keys is None else self._read(self._keys.words, rows)
