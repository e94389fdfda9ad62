"""Places that a job writes to. Each is claimed first, built aside, and published last."""

from __future__ import annotations

import os
from typing import Any

from bigalign.engine.running.run import Run
from bigalign.job.lease import draft_of
from bigalign.messages.errors import Error
from bigalign.messages.feedback import listener
from bigalign.model.table import Table
from bigalign.sinks.writing import write_store
from bigalign.storage.location import Location
from bigalign.store import writing
from bigalign.store.reading import Store, record_of


def exists_error(location: Location) -> Error:
    return Error(f"{location} exists. Pass --overwrite to replace it, or choose another name.")


class FileDestination:
    how_to_resume: str | None = None

    def __init__(self, location: Location, run: Run) -> None:
        self.location, self.draft = location, draft_of(location, run.token)
        self.is_current = False
        self.companion: FileDestination | None = None  # A matrix's word list.

    def claim(self, overwrite: bool) -> None:
        location = self.location
        if self.is_current or not location.exists():
            return
        if location.is_folder() or (location.is_local and not os.path.isfile(location.url)):
            raise Error(f"{location} exists and is not a plain file. Choose another name.")
        if not overwrite:
            raise exists_error(location)

    def write(self, content: bytes) -> None:
        if not self.is_current:
            self.draft.write(content)

    def publish(self) -> None:
        if not self.draft.exists():
            return
        self.draft.flush()
        if self.companion and self.companion.location.exists():
            # Two files can't be renamed at once, and a matrix must never meet the wrong words.
            self.location.remove()
            self.companion.location.remove()
        if self.companion:
            self.companion.publish()
        self.draft.move_to(self.location)

    def abandon(self) -> None:
        self.draft.remove()


class StoreDestination:
    """A new store is built in place, and a replacement in `OUT.partial`."""

    def __init__(self, location: Location, run: Run) -> None:
        self.location, self._run = location, run
        self._partial = location.plus(".partial")
        self._draft = location
        self.store: Store | None = None  # After `claim`: what the same command left, if anything.
        self.is_current = False
        self._recipe: str | None = None
        self._overwrite = False

    @property
    def how_to_resume(self) -> str | None:
        """None unless a later run would keep what this one has written."""
        if not (self.store and self._recipe) or self.is_current:
            return None
        how = "without --overwrite" if self._overwrite else "again"
        return f"Run the same command {how} to go on."

    def claim(self, overwrite: bool, recipe: str | None) -> None:
        """Two runs have the same `recipe` exactly when they would write the same."""
        self._recipe, self._overwrite = recipe, overwrite
        for place in (self.location, self._partial):
            if place.exists() and not (
                place.is_folder() and (record_of(place) or place.is_empty())
            ):
                raise Error(
                    f"{place} exists and is not a bigalign store, so it is never replaced. "
                    "Move it, or choose another name."
                )
        if (record_of(self._partial) or {}).get("complete"):
            self._replace()  # A run was killed while it published.
        writing.discard(self._partial.plus(".old"))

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

    def write(
        self, table: Table, provenance: dict[str, Any], maps: list[bytes], link: bool
    ) -> None:
        if self.is_current:
            return
        resume, provenance = self.store is not None, provenance | {"recipe": self._recipe}
        if self.store is None:
            writing.discard(self._draft)
            self.store = writing.create(self._draft, table.header, provenance, maps)
        if kept := write_store(self._run, table, self.store, resume=resume, link=link):
            listener.get().note(f"Resumed {self.location}: {kept:,} rows were already written.")

    def publish(self) -> None:
        if self.store and not self.is_current:
            writing.finish(self.store)
            if self._draft == self._partial:
                self._replace()
            else:
                writing.discard(self._partial)

    def _replace(self) -> None:
        def for_each(work: Any, names: Any) -> None:
            self._run.map(f"Publishing {self.location.name}", work, names, unit="files")

        writing.replace(self._partial, self.location, for_each)

    def abandon(self) -> None:
        """An unfinished store stays, so that the same command can resume it."""
