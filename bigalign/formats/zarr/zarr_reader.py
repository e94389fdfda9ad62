"""Zarr arrays, which are read in place: bigalign's own stores, and those of other tools."""

from __future__ import annotations

from contextlib import suppress

from bigalign.files.location import Location
from bigalign.formats.shared.source import Request, Source
from bigalign.formats.zarr.foreign import ForeignArray, is_zarr
from bigalign.formats.zarr.store import Store, record_of
from bigalign.formats.zarr.store_writing import stored_maps
from bigalign.maps import mapfile
from bigalign.messages.errors import Error
from bigalign.model.table import Table


class ZarrSource(Source):
    format = "zarr"
    location: Location

    def __init__(self, location: Location, settings: dict[str, str]) -> None:
        super().__init__(location, settings)
        self._store = Store.open(location, settings)
        self._table = ForeignArray(location, settings) if self._store is None else self._store
        if self._store is not None:
            self.takes = ("key",)

    @staticmethod
    def recognises(folder: Location) -> bool:
        return bool(record_of(folder)) or is_zarr(folder)

    def fingerprint(self) -> str:
        if self._store is None:
            return self.location.fingerprint()
        current = Store.open(self.location, self.settings)
        return "" if current is None else current.fingerprint()

    def open(self, request: Request) -> Table:
        return self._table

    def maps(self) -> list[mapfile.Contents]:
        with suppress(Error):  # Another tool may have saved the store again without them.
            stored = [] if self._store is None else stored_maps(self._store)
            return [mapfile.parse(each, self.location) for each in stored]
        return []
