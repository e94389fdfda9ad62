"""Zarr arrays, which are read in place: bigalign's own stores, and those of other tools."""

from __future__ import annotations

from contextlib import suppress

from bigalign.messages.errors import Error
from bigalign.model.table import Table
from bigalign.results.mapping import Map, maps_of
from bigalign.sources.source import Request, Source
from bigalign.storage.location import Location
from bigalign.store.foreign import ForeignArray, is_zarr
from bigalign.store.reading import Store, record_of


class ZarrSource(Source):
    format = "zarr"
    location: Location

    def __init__(self, location: Location, settings: dict[str, str]) -> None:
        super().__init__(location, settings)
        self._store = Store.open(location, settings)
        self._table = ForeignArray(location, settings) if self._store is None else self._store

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

    def maps(self) -> list[Map]:
        with suppress(Error):  # Another tool may have saved the store again without them.
            return [] if self._store is None else maps_of(self._store)
        return []
