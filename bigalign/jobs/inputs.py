"""Anything that a user passes as an embedding, on its way to being a table."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bigalign.embeddings import Embeddings, table_of
from bigalign.engine.arrays import materialise
from bigalign.engine.ingest import ingest
from bigalign.engine.join import join
from bigalign.engine.run import Run
from bigalign.engine.tables import View, head
from bigalign.errors import Error, counted
from bigalign.feedback import warn
from bigalign.formats.base import Reader
from bigalign.formats.registry import FORMATS, format_of
from bigalign.formats.source import Source, is_pipe, require_present, split_settings
from bigalign.location import Location
from bigalign.options import ReadOptions
from bigalign.store.reading import Store
from bigalign.table import Header, Table


class Written(View):
    """A file that a verb wrote. It is read back only if someone asks for its rows."""

    def __init__(self, header: Header, path: str, read: Callable[[str], Table]) -> None:
        self.header, self.path, self._read = header, path, read

    @cached_property
    def base(self) -> Table:  # type: ignore[override]
        return self._read(self.path)

    def vectors(self, rows: range) -> np.ndarray:
        return self.base.vectors(rows).astype(self.header.dtype, copy=False)


class Input:
    """Opened in steps, each dearer than the last: that it exists, its `header`, its `table`."""

    def __init__(
        self, given: Any, role: str, run: Run, options: ReadOptions, precision: np.dtype
    ) -> None:
        self._run, self._options, self._precision = run, options, precision
        self.format = "array"
        self.expects_repeats = False
        self.checks: list[Callable[[Table], None]] = []  # Run as soon as the rows are at hand.
        self.location: Location | None = None
        self._settings: dict[str, str] = {}
        self._ready: Table | None = None
        if isinstance(given, Embeddings):
            table = given._table
            is_stored = isinstance(table, Store)
            given = table.location.url if is_stored else getattr(table, "path", table)  # type: ignore[attr-defined]
        if isinstance(given, str | os.PathLike):
            path, self._settings = split_settings(os.fspath(given))
            self.location = Location.of(path)
            require_present(self.location)
            if not is_pipe(self.location) and self.location.is_folder():
                self._ready = self._open_folder(self.location)
        else:
            self._ready = (
                given if isinstance(given, Table) else table_of(None, given, f"the {role}")
            )
        self.name = str(self.location) if self.location else self.header.name
        self.fingerprint = self.current_fingerprint()

    def _open_folder(self, location: Location) -> Table | None:
        if store := Store.open(location):
            return store
        raise Error(f"{location} is a folder, but not a store. Name a vector file or a store.")

    def current_fingerprint(self) -> str | None:
        """None for data that can't be recognised again: arrays and pipes."""
        if self.location is None or is_pipe(self.location):
            return None
        if isinstance(self._ready, Store):
            store = Store.open(self.location)
            return store.record["id"] if store else None
        return self.location.fingerprint() + "".join(f"#{k}={v}" for k, v in self._settings.items())

    @property
    def identity(self) -> dict[str, str | None]:
        """How stores and maps record where they came from."""
        return {"name": self.name, "fingerprint": self.fingerprint}

    @property
    def places(self) -> list[Location]:
        """What workers will read, and no output may replace."""
        return [] if self.location is None or is_pipe(self.location) else [self.location]

    @cached_property
    def _reader(self) -> Reader:
        assert self.location is not None
        source = Source(self.location, self._settings)
        self.format = format_of(source)
        return FORMATS[self.format].reader(source, self._options, self._precision)

    @property
    def header(self) -> Header:
        """Until a file has been read, its number of rows is an estimate."""
        header = self._reader.header if self._ready is None else self._ready.header
        return replace(header, rows=min(header.rows, self._options.limit or header.rows))

    @property
    def is_text(self) -> bool:
        return self._ready is None and self._reader.is_text

    @property
    def scratch_bytes(self) -> int:
        return self.header.bytes if self._ready is None else 0

    @cached_property
    def table(self) -> Table:
        run = self._run
        table = ingest(run, self._reader) if self._ready is None else materialise(run, self._ready)
        table = head(table, self._options.limit)
        for check in self.checks:
            check(table)
        is_news = self._ready is None and not self.expects_repeats
        if (
            is_news
            and table.header.key_type != "position"
            and (repeats := join(run, table, table).repeated)
        ):
            warn(
                f"{table.header.name}: {counted(repeats, 'row')} with a repeated word, kept. "
                "Look-ups and pairing use a word's first row."
            )
        return table
