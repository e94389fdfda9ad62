"""A Zarr store, which an interrupted run resumes chunk by chunk."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from bigalign.arguments.options import OutputOptions
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance
from bigalign.files.location import Location
from bigalign.files.survey import consulting
from bigalign.files.transfers import together
from bigalign.formats.shared.sink import Sink, exists_error, foreign_error
from bigalign.formats.zarr import store_writing
from bigalign.formats.zarr.store import Store, record_of
from bigalign.messages.errors import Error, UsageError
from bigalign.messages.feedback import listener
from bigalign.model.table import WHOLE_ROWS, Header, Table, split, split_evenly

_REMOTE_CHUNKS = 24


class StoreSink(Sink):
    """Builds a new store in place, and a replacement in `OUT.partial`. `abort` keeps both."""

    location: Location
    keeps_columns = False
    default_dtype = "float32"

    def __init__(self, run: Run, options: OutputOptions, location: Location) -> None:
        super().__init__(run, options, location)
        self.refuse_digits(location)
        if location.label == "-":
            raise UsageError("A store is a folder, and can't go to standard output. Name a path.")
        self._draft, self._partial = location, location.plus(".partial")
        self.store: Store | None = None  # After `claim`: what the same command left, if anything.
        self._recipe: str | None = None
        self._overwrite = False
        self._has_leftovers = True  # Of another command, where the draft goes.

    def expected_bytes(self, header: Header) -> int:
        return 0 if self.store else header.bytes

    def claim(self, overwrite: bool, recipe: str | None) -> None:
        self._recipe, self._overwrite = recipe, overwrite
        for place in (self.location, self._partial):
            if place.exists() and not (
                place.is_folder() and (record_of(place) or place.is_empty())
            ):
                raise foreign_error(place, "a bigalign store")
        if (record_of(self._partial) or {}).get("complete"):
            self._replace()  # A run was killed while it published.
        store_writing.discard(self._partial.plus(".old"))

        def is_same(place: Location) -> bool:
            return (
                not overwrite
                and recipe is not None
                and (record_of(place) or {}).get("recipe") == recipe
            )

        if (record_of(self.location) or {}).get("complete"):
            self.is_current = is_same(self.location) and not is_same(self._partial)
            if not (overwrite or self.is_current or is_same(self._partial)):
                raise exists_error(self.location)
            self._draft = self.location if self.is_current else self._partial
        self._has_leftovers = record_of(self._draft) is not None
        if is_same(self._draft):
            self.store = Store(self._draft, record_of(self._draft) or {})
            if not self.store.is_as_written:
                raise exists_error(self._draft)
        if self.store and self.is_current:
            if missing := self.store.missing_chunks():
                raise Error(f"{missing[0]}. Pass --overwrite to write the store again.")
            if self.store.chunk_digest() != self.store.record.get("chunk_digest"):
                raise Error(
                    f"{self.location} was edited or copied after it was written, so it may not be "
                    "up to date. Pass --overwrite to replace it, or choose another name."
                )
            listener.get().note(f"{self.location} is up to date.")

    def has_all_rows(self) -> bool:
        """Return whether the same command has written every chunk, by checking each."""
        store = self.store
        if store is None or self.is_current or store.missing_chunks():
            return self.is_current
        checked = self.run.map(f"Checking {store.location.name}", store.faults, list(store.steps()))
        return not any(checked)

    def write(self, table: Table, record: dict[str, Any], maps: list[bytes], link: bool) -> None:
        if self.is_current:
            return
        resume = self.store is not None
        if self.store is None:
            if self._has_leftovers:
                store_writing.discard(self._draft)
            record = record | {"recipe": self._recipe}
            self.store = store_writing.create(self._draft, table.header, record, maps)
        if self._recipe:
            how = "without --overwrite" if self._overwrite else "again"
            self.how_to_resume = f"Run the same command {how} to go on."
        store, run = self.store, self.run
        chunks = max(1, run.group_rows(table, table.header.row_bytes) // store.step)
        groups = list(split(range(len(table)), chunks * store.step))
        if not store.location.is_local:  # A task ends by waiting for its writes, so few are best.
            numbers = range(math.ceil(len(table) / store.step))
            runs = split_evenly(numbers, max(chunks, _REMOTE_CHUNKS), run.slots)
            groups = [range(len(table))[n.start * store.step : n.stop * store.step] for n in runs]
        work = partial(_write_chunks, table, store, resume, link)
        window = None if store.location.is_local else run.plan.writing_window
        if kept := sum(run.map(f"Writing {store.location.name}", work, groups, window=window)):
            listener.get().note(f"Resumed {self.location}: {kept:,} rows were already written.")

    def commit(self) -> None:
        if not self.store or self.is_current:
            return
        finish = partial(store_writing.finish, self.store)
        if self._draft == self.location:
            together([finish, partial(store_writing.discard, self._partial)])
            return
        finish()
        self._replace()
        with consulting([self.location.survey()]):
            self.store = Store.open(self.location)

    def _replace(self) -> None:
        def for_each(work: Any, batches: Any) -> None:
            self.run.map(
                f"Publishing {self.location.name}",
                work,
                batches,
                list(map(len, batches)),
                unit="files",
            )

        store_writing.replace(self._partial, self.location, for_each)


def _write_chunks(table: Table, store: Store, resume: bool, link: bool, group: range) -> int:
    """Write a group's chunks, and count the rows that an interrupted run had left whole."""
    chunks = list(store.scan(group, *WHOLE_ROWS) if resume else store.steps(group))
    lacking = [rows for rows in chunks if not resume or store.faults(rows)]
    advance(kept := len(group) - sum(map(len, lacking)))
    store_writing.write_chunks(store, table, lacking, link=link)
    return kept
