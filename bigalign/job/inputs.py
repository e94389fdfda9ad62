"""Anything that a user passes as an embedding, on its way to being a table."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bigalign.embeddings import Embeddings, table_of
from bigalign.engine.operations.arrays import materialise
from bigalign.engine.operations.ingest import ingest
from bigalign.engine.operations.join import join
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.tables import Named, View, head
from bigalign.errors import Error, counted
from bigalign.feedback import warn
from bigalign.formats.base import Reader
from bigalign.formats.parquet import parts_of
from bigalign.formats.registry import FORMATS, format_of, is_word_list
from bigalign.formats.source import Source, is_pipe, open_source, require_present, split_settings
from bigalign.formats.wordlist import WordListReader, word_list_beside
from bigalign.location import Location
from bigalign.options import ReadOptions
from bigalign.store.foreign import ForeignArray, is_zarr
from bigalign.store.reading import Store
from bigalign.store.writing import stored_maps
from bigalign.table import Header, Table


class Written(View):
    """A file that a verb wrote. It is read back only if someone asks for its rows."""

    def __init__(self, header: Header, location: Location, read: Callable[[str], Table]) -> None:
        self.header, self.location, self._read = header, location, read

    @cached_property
    def base(self) -> Table:  # type: ignore[override]
        return self._read(self.location.url)


class Input:
    """Opened in steps, each dearer than the last: that it exists, its `header`, its `table`."""

    def __init__(
        self, given: Any, role: str, run: Run, options: ReadOptions, precision: np.dtype
    ) -> None:
        self._run, self._options, self._precision = run, options, precision
        self.format = "array"
        self.expects_repeats = False
        self.keeps_extras = False
        self.may_be_word_list = False
        self.checks: list[Callable[[Table], None]] = []  # Run as soon as the rows are at hand.
        self.location: Location | None = None
        self._settings: dict[str, str] = {}
        self._in_place: Table | None = None  # What needs no reading into scratch space.
        self._parts: list[Location] = []
        self._reads: list[Location] = []  # What a lazy result will read.
        self._word_list: Source | None = None
        self._unpacked: Scratch | None = None
        if isinstance(given, Embeddings):
            table, self._reads = given._table, given._reads
            if table.header.dtype == np.float64:
                self._precision = table.header.dtype
            given = table.location.url if isinstance(table, Store | Written) else table
        if isinstance(given, str | os.PathLike):
            self._locate(os.fspath(given))
        else:
            is_table = isinstance(given, Table)
            self._in_place = given if is_table else table_of(None, given, f"the {role}")
        self.name = str(self.location) if self.location else self.header.name
        self.fingerprint = self.current_fingerprint()

    def _locate(self, name: str) -> None:
        path, self._settings = split_settings(name)
        self.location = location = Location.of(path)
        require_present(location)
        if words := self._settings.get("words"):
            beside = location.parent / words
            is_beside = not Location.of(words).exists() and beside.exists()
            self._word_list = open_source(beside.url if is_beside else words)
        if is_pipe(location):
            return
        with suppress(PermissionError):  # S3's answer for a missing key, to those who can't list.
            if not words and (ours := word_list_beside(location)).exists():
                self._word_list = Source(ours)
        if location.is_folder():
            self.format = "zarr"
            self._in_place = Store.open(location)
            if self._in_place is None and is_zarr(location):
                self._in_place = ForeignArray(location, self._settings)
            self._parts = parts_of(location) if self._in_place is None else []
            if self._in_place is None and not self._parts:
                raise Error(
                    f"{location} is a folder with no Zarr array or Parquet file. Name a file."
                )

    def current_fingerprint(self) -> str | None:
        """None for data that can't be recognised again: arrays and pipes."""
        if self.location is None or is_pipe(self.location):
            return None
        if isinstance(self._in_place, Store):
            store = Store.open(self.location)
            own = store.fingerprint() if store else ""
        else:
            own = self.location.fingerprint()
        settings = [f"{name}={value}" for name, value in self._settings.items() if name != "words"]
        return "#".join([own, *settings, *(place.fingerprint() for place in self.places[1:])])

    @property
    def identity(self) -> dict[str, str | None]:
        """How stores and maps record where they came from."""
        return {"name": self.name, "fingerprint": self.fingerprint}

    def went_through(self, map_content: bytes) -> bool:
        """As far as a store remembers."""
        with suppress(Error):
            return isinstance(self._in_place, Store) and map_content in stored_maps(self._in_place)
        return False

    @property
    def places(self) -> list[Location]:
        """What workers will read, and no output may replace."""
        places = [self.location, self._word_list.location if self._word_list else None]
        return [place for place in places if place and not is_pipe(place)]

    @property
    def read_in_place(self) -> list[Location]:
        """What a lazy result of this input depends on, and no output may replace."""
        return self._reads + (self.places if self._in_place is not None else [])

    @cached_property
    def _reader(self) -> Reader:
        assert self.location is not None
        source = Source(
            self._parts[0] if self._parts else self.location,
            self._settings,
            self.name if self._parts else None,
        )
        source.parts = self._parts
        if source.is_zip and source.is_pipe:
            source = self._unpack(source)
        if self.may_be_word_list and is_word_list(source):
            return WordListReader(source)
        self.format = format_of(source)
        kind = FORMATS[self.format].reader
        if kind.needs_seek and not source.is_seekable:
            source = self._unpack(source)
        reader = kind(source, self._options, self._precision)
        reader.has_word_list = self._word_list is not None and self.format != "csv"
        return reader

    def _unpack(self, source: Source) -> Source:
        self._unpacked = self._unpacked or self._run.scratch()
        assert self._unpacked is not None
        copy = self._unpacked.new_file()
        self._run.map(
            f"Unpacking {source.name}", source.unpack_to, [copy], unit="files", here=source.is_pipe
        )
        settings = {k: v for k, v in self._settings.items() if k != "member" or source.is_pipe}
        unpacked = Source(copy, settings, str(source))
        unpacked.name = unpacked.member or source.name
        return unpacked

    @property
    def _whole_header(self) -> Header:
        return self._reader.header if self._in_place is None else self._in_place.header

    @property
    def header(self) -> Header:
        """Until a file has been read, its number of rows is an estimate."""
        header = self._whole_header
        if self._word_list and header.key_type == "position":
            header = replace(header, key_type="text", columns=None)
        elif "words" in self._settings:
            raise Error(f"{self.name} has words of its own. Drop #words=.")
        return replace(header, rows=min(header.rows, self._options.limit or header.rows))

    @property
    def other_columns(self) -> list[str]:
        """What a table holds beside its words and vectors."""
        if columns := self._whole_header.columns:
            return columns.others
        return list(self._reader.ignored_columns) if self._in_place is None else []

    @property
    def is_compiled(self) -> bool:
        return self._in_place is None and self._reader.is_compiled

    @property
    def task_bytes(self) -> int:
        return getattr(self._reader if self._in_place is None else self._in_place, "task_bytes", 0)

    @property
    def scratch_bytes(self) -> int:
        return self.header.bytes if self._in_place is None else 0

    @cached_property
    def table(self) -> Table:
        run = self._run
        if self._in_place is None:
            self._reader.keeps_extras = self.keeps_extras
            table = ingest(run, self._reader)
            self._unpacked = None
        else:
            table = materialise(run, self._in_place)
        if self._word_list and table.header.key_type == "position":
            table = self._named(table, self._word_list)
        table = head(table, self._options.limit)
        for check in self.checks:
            check(table)
        has_new_words = self._in_place is None and table.header.key_type != "position"
        if (
            has_new_words
            and not self.expects_repeats
            and (repeats := join(run, table, table).repeated)
        ):
            warn(
                f"{table.header.name}: {counted(repeats, 'row')} with a repeated word, kept. "
                "Look-ups and pairing use a word's first row."
            )
        return table

    def _named(self, matrix: Table, source: Source) -> Table:
        words = ingest(self._run, WordListReader(source))
        rows = int(matrix.words(range(len(matrix) - 1, len(matrix)))[0].as_py()) + 1
        is_whole = not (
            self._options.limit or self._options.allow_truncated or self._options.skip_bad_rows
        )
        promised = self._reader.promised_rows if self._in_place is None else len(matrix)
        rows = promised or rows
        surplus = range(rows, len(words)) if promised or is_whole else range(0)
        if len(words) < rows or any(
            any(words.words(part).to_pylist()) for part in words.steps(surplus)
        ):
            raise Error(
                f"{source} has {counted(len(words), 'line')} and {self.name} has "
                f"{counted(rows, 'row')}. Give one word to a line for each row, with no heading."
            )
        return Named(matrix, words)
