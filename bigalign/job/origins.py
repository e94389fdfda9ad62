"""Where an input lies. This is all that is known of it before the outputs are claimed."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from bigalign.formats.folders import parts_of
from bigalign.formats.lance import Version, is_lance
from bigalign.formats.schemas import LIKELY_KEY
from bigalign.messages.errors import Error, UsageError
from bigalign.model.table import Table
from bigalign.results.embeddings import Embeddings, Written, table_of
from bigalign.sources.frames import Frame, as_frame
from bigalign.storage.files import (
    InputFile,
    is_pipe,
    open_file,
    require_present,
    split_settings,
    word_list_beside,
)
from bigalign.storage.location import Location
from bigalign.store.foreign import ForeignArray, is_zarr
from bigalign.store.reading import Store


@dataclass(frozen=True)
class Origin:
    location: Location | None = None  # None for an array or a lazy result.
    settings: dict[str, str] = field(default_factory=dict)  # What follows `#` in its name.
    table: Table | None = None  # For what is read in place, with no copy in scratch space.
    frame: Frame | None = None
    parts: list[Location] = field(default_factory=list)
    word_list: InputFile | None = None
    version: Version | None = None  # Of a Lance table.
    depends_on: list[Location] = field(default_factory=list)  # What a lazy result reads.
    is_float64: bool = False  # A result in float64 is read back as such.

    def with_likely_key(self, column: str) -> Origin:
        hint = {LIKELY_KEY: column}
        frame = self.frame and replace(self.frame, settings=self.frame.settings | hint)
        return replace(self, settings=self.settings | hint, frame=frame)

    @property
    def places(self) -> list[Location]:
        """What workers will read."""
        places = [self.location, self.word_list.location if self.word_list else None]
        return [place for place in places if place and not is_pipe(place)]

    @property
    def read_in_place(self) -> list[Location]:
        """What a lazy result of this input will depend on."""
        return self.depends_on + (self.places if self.table is not None else [])

    def fingerprint(self) -> str | None:
        """As of now. None for data that can't be recognised again: arrays and pipes."""
        if self.location is None or is_pipe(self.location):
            return None
        if isinstance(self.table, Store):
            store = Store.open(self.location, self.settings)
            own = store.fingerprint() if store else ""
        elif self.version:
            own = self.version.fingerprint
        else:
            own = self.location.fingerprint()
        settings = [f"{name}={value}" for name, value in self.settings.items() if name != "words"]
        return "#".join([own, *settings, *(place.fingerprint() for place in self.places[1:])])


def locate(given: Any, role: str, columns: dict[str, str] | None = None) -> Origin:
    """`given` is anything that a user passes as an embedding. `columns` are a frame's settings."""
    if isinstance(given, Origin):
        return given
    frame = as_frame(given, f"the {role}", columns or {})
    if frame and (frame.is_dask or not frame.is_matrix):
        return Origin(frame=frame)
    if columns:
        raise UsageError("key= and vector= are for frames. To a path, add #key=NAME,vector=NAME.")
    if isinstance(given, str | os.PathLike):
        return _at_path(os.fspath(given))
    if not isinstance(given, Embeddings):
        return Origin(table=table_of(None, frame.data if frame else given, f"the {role}"))
    table = given._table
    if isinstance(table, Store | Written):
        origin = _at_path(table.path if isinstance(table, Written) else table.location.url)
    else:
        origin = Origin(table=table)
    return replace(origin, depends_on=given._reads, is_float64=given.dtype == "float64")


def _at_path(name: str) -> Origin:
    path, settings = split_settings(name)
    location = Location.of(path)
    require_present(location)
    origin = Origin(location, settings, word_list=_word_list(location, settings.get("words")))
    if origin.word_list and "column" in settings:
        origin.word_list.settings["column"] = settings["column"]
    is_folder = not is_pipe(location) and location.is_folder()
    if is_folder and is_lance(location):
        return replace(origin, version=Version(location, settings))
    if "version" in settings:
        raise UsageError(f"{location} is not a Lance table, so it has no versions. Drop #version=.")
    if not is_folder:
        return origin
    if (store := Store.open(location, settings)) is not None:
        return replace(origin, table=store)
    if is_zarr(location):
        return replace(origin, table=ForeignArray(location, settings))
    if parts := parts_of(location):
        return replace(origin, parts=parts)
    raise Error(f"{location} is a folder with no Zarr array or Parquet file. Name a file.")


def _word_list(location: Location, named: str | None) -> InputFile | None:
    if named:
        beside = location.parent / named
        is_beside = not Location.of(named).exists() and beside.exists()
        return open_file(beside.url if is_beside else named)
    with suppress(PermissionError):  # S3's answer for a missing key, to those who can't list.
        if not is_pipe(location) and (ours := word_list_beside(location)).exists():
            return InputFile(ours)
    return None
