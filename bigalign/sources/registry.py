"""Which `Source` reads what a user named. A new kind of folder is a module, and a line here."""

from __future__ import annotations

import os
from typing import Any

from bigalign.engine.tables import View
from bigalign.messages.errors import UsageError
from bigalign.results.embeddings import UNNAMED, Embeddings, Written, table_of
from bigalign.sources import delta, lance, zarr
from bigalign.sources.arrays import ArraySource
from bigalign.sources.files import FileSource, PartsSource
from bigalign.sources.frames import as_frame
from bigalign.sources.source import Source
from bigalign.storage.files import SERIES_SETTINGS, is_pipe, require_present, split_settings
from bigalign.storage.location import Location
from bigalign.store.reading import Store

# Tried in this order. A folder that none recognises is read as Parquet parts.
FOLDERS: list[type[Source]] = [
    delta.DeltaSource,
    lance.LanceSource,
    zarr.ZarrSource,
]


def source_of(given: Any, role: str, columns: dict[str, str]) -> Source:
    """Return the source for a path, frame, array or result. `columns` are a frame's settings."""
    frame = as_frame(given, f"the {role}", columns)
    if frame and (frame.is_dask or not frame.is_matrix):
        return frame
    if columns:
        raise UsageError("key= and vector= are for frames. To a path, add #key=NAME,vector=NAME.")
    if isinstance(given, str | os.PathLike):
        return source_at(os.fspath(given))
    if not isinstance(given, Embeddings):
        return ArraySource(table_of(None, frame.data if frame else given, f"the {role}"))
    if isinstance(table := given._table, Written):
        return source_at(table.path)
    if isinstance(table, Store):
        return source_at(table.location.url)
    return ArraySource(View(table, name=f"the {role}") if table.header.name == UNNAMED else table)


def source_at(name: str) -> Source:
    """Return the source for a path or URL, which may end in #settings."""
    path, settings = split_settings(name)
    require_present(location := Location.of(path))
    if unused := settings.keys() & SERIES_SETTINGS:
        raise UsageError(f"{location}: #{min(unused)}= has no meaning here. Drop it.")
    kind: type[Source] = FileSource
    if not is_pipe(location) and location.is_folder():
        kind = next((each for each in FOLDERS if each.recognises(location)), PartsSource)
    if "version" in settings and not kind.has_versions:
        raise UsageError(f"{location} is not a table with versions. Drop #version=.")
    return kind(location, settings)
