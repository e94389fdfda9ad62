"""The folder that `unify` writes, read as one embedding with keys such as `es:perro`."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.tables.views import Appended, View
from bigalign.files.location import Location
from bigalign.files.transfers import map_together
from bigalign.formats.shared.source import Request, Source
from bigalign.formats.zarr.store import Store, record_of
from bigalign.messages.errors import Error
from bigalign.model.table import Table


def members_of(folder: Location) -> dict[str, dict[str, Any]]:
    """Return the record of each finished store that `unify` has written here, the hub's first."""
    names = [name.removesuffix(".zarr") for name in folder.children() if name.endswith(".zarr")]
    records = map_together(record_of, [folder / f"{name}.zarr" for name in names])
    members = [
        (name, record)
        for name, record in zip(names, records, strict=True)
        if record and record.get("complete") and "hub" in record.get("summary", {})
    ]
    return dict(sorted(members, key=lambda member: member[1]["summary"]["hub"] != member[0]))


def is_hub(folder: Location) -> bool:
    return not folder.is_read_only and folder.is_folder() and bool(members_of(folder))


class _Prefixed(View):
    def __init__(self, base: Table, name: str) -> None:
        word_bytes = base.header.word_bytes + len(name.encode()) + 1
        super().__init__(base, key_type="text", word_bytes=word_bytes)
        self._name = name

    def words(self, rows: range) -> pa.Array:
        return pc.binary_join_element_wise(self._name, self.base.words(rows), ":")


class HubSource(Source):
    format = "hub"
    takes = ()
    location: Location
    recognises = staticmethod(is_hub)

    def __init__(self, location: Location, settings: dict[str, str]) -> None:
        super().__init__(location, settings)
        self._stores = self._members()
        spaces = {store.record.get("space", {}).get("name") for store in self._stores.values()}
        if len(spaces) > 1:
            raise Error(
                f"{location} holds stores of several runs of unify, in different spaces. Move "
                "those of the other runs out, or name one store."
            )

    def _members(self) -> dict[str, Store]:
        records = members_of(self.location).items()
        return {name: Store(self.location / f"{name}.zarr", record) for name, record in records}

    def fingerprint(self) -> str:
        return " ".join(f"{name} {each.fingerprint()}" for name, each in self._members().items())

    def open(self, request: Request) -> Table:
        whole = Appended(*(_Prefixed(store, name) for name, store in self._stores.items()))
        return View(whole, name=str(self.location), weighted=False, batches=())

    def verify(self) -> list[str]:
        stores = self._stores.values()
        return [fault for each in stores for rows in each.steps() for fault in each.faults(rows)]

    def details(self) -> dict[str, Any]:
        summary = next(iter(self._stores.values())).record["summary"]
        members = {name: len(store) for name, store in self._stores.items()}
        return {"hub": summary["hub"], "method": summary["method"], "members": members}
