"""A source with what applies to all of them alike: a separate word list, and a limit."""

from __future__ import annotations

import os
from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np

from bigalign.arguments.options import ReadOptions
from bigalign.engine.running.run import Run
from bigalign.engine.tables.arrays import materialise
from bigalign.engine.tables.views import Named, View, head
from bigalign.files.input_file import (
    InputFile,
    is_pipe,
    refuse_settings,
    split_settings,
)
from bigalign.files.location import Location
from bigalign.files.survey import Survey, consulting
from bigalign.formats.frames import as_frame
from bigalign.formats.matrix.list_beside import refuse_unused_list, word_list_of
from bigalign.formats.matrix.matrix_reader import LEAST_ROWS
from bigalign.formats.matrix.tokenizer_files import Tokens, read_tokens
from bigalign.formats.matrix.word_list import WordListReader, is_heading
from bigalign.formats.memory_arrays import ArraySource
from bigalign.formats.registry import source_at
from bigalign.formats.shared.copying import stage, stage_all
from bigalign.formats.shared.reader import Reader
from bigalign.formats.shared.source import Request, Source
from bigalign.formats.text import LineReader
from bigalign.formats.zarr.store import Store
from bigalign.geometry.quantised import what_bytes_hold
from bigalign.lists.typed_tables import note_headings
from bigalign.messages.errors import Error, UsageError, counted, quote
from bigalign.model.table import Header, Table
from bigalign.results.embeddings import UNNAMED, Embeddings, Written, table_of
from bigalign.results.mapping import Map
from bigalign.tabular.schemas import LIKELY_KEY

WORD_LIST = "word list"  # The role of an input that need have no vectors.
_JUDGED_ROWS = 256


class Input:
    """One of a job's embeddings. It has a header once the job has called `open`."""

    name: str
    header: Header  # Until a file has been read, its number of rows is an estimate.
    contents: Table | Reader
    options: ReadOptions
    tokens: Tokens | None  # If its word list is a language model's vocabulary.

    def __init__(self, given: Any, role: str, columns: dict[str, str]) -> None:
        self._survey = _survey_of(given)
        with consulting([self._survey]):
            self.role, self.source = role, source_of(given, role, columns)
            self.word_list = word_list_of(self.source.location, self.source.settings)
            self._result = given if isinstance(given, Embeddings) else None
            self.fingerprint = self._current_fingerprint()

    def has_changed(self) -> bool:
        """Return whether the input is no longer what it was when the job began."""
        location = self.source.location
        with consulting([location.survey(self._survey)] if location else []):
            return self.fingerprint != self._current_fingerprint()

    @property
    def places(self) -> list[Location]:
        """The files and folders that workers will read."""
        places = [self.source.location, self.word_list.location if self.word_list else None]
        return [place for place in places if place and not is_pipe(place)]

    @property
    def behind_result(self) -> list[Location]:
        """The files that this input reads, if it is an earlier verb's lazy result."""
        return [] if self._result is None else self._result.reads

    @property
    def read_in_place(self) -> list[Location]:
        """The files that a lazy result made from this input will keep reading."""
        return self.behind_result + ([] if self.reader else self.places)

    @property
    def identity(self) -> dict[str, str | None]:
        """The name, fingerprint and space by which stores and maps record this input."""
        return {"name": self.name, "fingerprint": self.fingerprint, "space": self.space["name"]}

    @property
    def space(self) -> dict[str, Any]:
        """The `name` of its vector space, and for a mapped store the spaces that it `left`."""
        record = self.contents.record if isinstance(self.contents, Store) else {}
        space = record.get("space", {})
        return space | {"name": space.get("name") or record.get("id") or self.fingerprint}

    def maps(self) -> list[Map]:
        """Load the maps that its rows went through, if its format keeps them."""
        return list(map(Map, self.source.maps()))

    @property
    def reader(self) -> Reader | None:
        """The reader that copies it to scratch space, or None if it is read in place."""
        return self.contents if isinstance(self.contents, Reader) else None

    @property
    def is_whole_file(self) -> bool:
        """Whether all its rows are wanted, from the file as it lies and not an unpacked copy."""
        return not (self.source.copies or self.options.changed(ReadOptions))

    @property
    def key_column(self) -> str | None:
        """The name of the column that holds the keys, if the input has columns."""
        return self.header.columns.key if self.header.columns else None

    @property
    def other_columns(self) -> list[str]:
        """The names of the columns that are neither key nor vector."""
        if columns := self.contents.header.columns:
            return columns.others
        return list(self.reader.ignored_columns) if self.reader else []

    def _current_fingerprint(self) -> str | None:
        """Fingerprint the source, its settings and its word list as they are now."""
        if (own := self.source.fingerprint()) is None:
            return None
        settings = [f"{k}={v}" for k, v in self.source.settings.items() if k != "words"]
        if self.word_list and "member" in self.word_list.settings:
            settings.append(self.word_list.settings["member"])
        return "#".join([own, *settings, *(place.fingerprint() for place in self.places[1:])])

    def open(self, run: Run, options: ReadOptions, dtype: str, likely_key: str | None) -> None:
        """Read the header. `likely_key` names the column to prefer among several possible keys."""
        source, settings = self.source, self.source.settings
        self.options = replace(options, limit=self._limit(options))
        is_float64 = self._result is not None and self._result.dtype == "float64"
        self.tokens = read_tokens(self.word_list) if self.word_list else None
        hints = {LIKELY_KEY: likely_key} if likely_key else {}
        hints |= {LEAST_ROWS: str(self.tokens.least_rows)} if self.tokens else {}
        request = Request(
            run=run,
            options=self.options,
            settings=settings | hints,
            precision=np.dtype("float64" if is_float64 else dtype),
            keys_only=self.role == WORD_LIST,
        )
        of_list = set() if self.word_list else settings.keys() & {"column", "order"}
        if self.role != WORD_LIST:  # Before it is opened, which may fail for want of #key=.
            refuse_settings(source.location, of_list)
        with consulting([self._survey]):
            self.contents = source.open(request)
        header = self.contents.header
        self.name = str(source.location) if source.location else header.name
        self.name += f"#version={settings['version']}" if "version" in settings else ""
        self._require_used(header, of_list)
        if self.word_list and self.reader and not isinstance(self.reader, LineReader):
            self.reader.has_word_list = True
        if self.word_list and header.key_type == "position":
            header = replace(header, key_type="text", columns=None)
        elif "words" in settings:
            raise Error(f"{self.name} has words of its own. Drop #words=.")
        elif header.key_type == "position" and not isinstance(self.contents, Store):
            refuse_unused_list(source.location, settings)
        self.header = replace(header, rows=min(header.rows, self.options.limit or header.rows))

    def _require_used(self, header: Header, of_list: set[str]) -> None:
        """Refuse the settings that had no effect on how the source was opened."""
        settings = self.source.settings
        unused = ((settings.keys() & {"key", "vector"}) | of_list) - set(self.source.takes)
        if "bytes" in settings and header.integer_type not in ("int8", "uint8"):
            unused.add("bytes")
        refuse_settings(self.name, unused)
        if settings.get("key") and header.key_type == "position":
            raise UsageError(f"{self.name} has no column of keys. Drop #key=.")
        if settings.get("key") == "" and header.key_type != "position":
            raise UsageError(f"{self.name} has words of its own, which pair it. Drop #key=.")

    def require_numbers(self, table: Table) -> None:
        """Refuse rows of bytes that look like packed bits or float16, unless #bytes= vouches."""
        kind, meaning = self.header.integer_type, self.source.settings.get("bytes")
        if meaning not in (None, "numbers"):
            raise UsageError(f"{self.name}: #bytes= can only be numbers.")
        if meaning or kind not in ("int8", "uint8") or not len(table):
            return
        first = table.vectors(range(min(len(table), table.step, _JUDGED_ROWS)))
        if found := what_bytes_hold(first.astype(kind)):
            call = "numpy.unpackbits" if found == "packed bits" else ".view('float16')"
            vouch = "add #bytes=numbers to the path" if self.source.location else "make them floats"
            raise Error(
                f"{self.name}: its {kind} values look like {found}, not numbers. Decode them with "
                f"{call}, or if each byte is a number, {vouch}."
            )

    def _limit(self, options: ReadOptions) -> int | None:
        if (limit := self.source.settings.get("limit")) is None:
            return None if self.role == WORD_LIST else options.limit
        if not (limit.isascii() and limit.isdigit() and int(limit)):
            raise UsageError(
                f"{self.source.location}: #limit={limit} is not a number of rows above 0."
            )
        return int(limit)


def _survey_of(given: Any) -> Survey | None:
    is_path = isinstance(given, str | os.PathLike)
    return Location.of(split_settings(os.fspath(given))[0]).survey() if is_path else None


def read_inputs(run: Run, inputs: list[Input], in_place: Container[Input]) -> list[Table]:
    """Return each input as a table, after copying those that need it to scratch space.

    Those in `in_place` are left where they lie, if their format allows that.
    """
    tables: dict[Input, Table] = {}
    for each in inputs:
        if isinstance(each.contents, Table):
            tables[each] = materialise(run, each.contents)
        elif each in in_place and each.is_whole_file and (table := each.contents.in_place(run)):
            tables[each] = table
    copied = {each: each.reader for each in inputs if each.reader and each not in tables}
    tables |= zip(copied, stage_all(run, list(copied.values())), strict=True)
    return [_keyed_and_limited(run, each, tables[each]) for each in inputs]


def _keyed_and_limited(run: Run, given: Input, table: Table) -> Table:
    given.source.copies.clear()
    given.require_numbers(table)
    if given.word_list and table.header.key_type == "position":
        table = _named(run, given, table, given.word_list)
    limit = given.options.limit
    # A reader stops at the limit, so it can't tell whether rows follow.
    is_limited = limit and limit < len(table) + bool(given.reader)
    return View(table, rows=limit, is_limited=True) if is_limited else table


def _named(run: Run, given: Input, matrix: Table, word_list: InputFile) -> Table:
    promised = given.reader.promised_rows if given.reader else len(matrix)
    rows = promised or int(matrix.words(range(len(matrix) - 1, len(matrix)))[0].as_py()) + 1
    is_whole = promised or not given.options.changed(ReadOptions)
    if given.tokens:
        words = stage(run, given.tokens.for_matrix(given.name, rows if is_whole else None))
        return Named(_without_padding(matrix, rows, len(words)), words)
    words = stage(run, reader := WordListReader(word_list, rows if is_whole else None))
    first = words.words(range(min(2, len(words)))).to_pylist()
    may_be_headed = reader.may_be_headed and is_heading(first, rows if is_whole else len(words) - 1)
    if may_be_headed and not is_whole and first != ["0", "1"]:
        raise Error(
            f"{word_list} starts with {quote(first[0])}, which may be a heading or a word when "
            f"only part of {given.name} is read. Remove a heading, or add ,column=1 for a word."
        )
    # Above a single column, only the count of lines tells a heading from a word.
    has_more = is_whole and rows < len(words) and words.words(range(rows, rows + 1))[0].as_py()
    skip = int(bool(may_be_headed and has_more))
    surplus = words.steps(range(rows + skip, len(words))) if is_whole else []
    if len(words) < rows or any(any(words.words(part).to_pylist()) for part in surplus):
        raise Error(
            f"{word_list} has {counted(len(words), 'line')} and {given.name} has "
            f"{counted(rows, 'row')}. Give one word to a line for each row, with no "
            "titles, totals or blank lines."
        )
    note_headings(word_list, first[:skip])
    return Named(matrix, words, skip)


def _without_padding(matrix: Table, rows: int, tokens: int) -> Table:
    """Keep the rows numbered below `tokens`. Of the file's `rows`, bad ones may be gone already."""
    last = matrix.steps(range(max(0, len(matrix) - max(0, rows - tokens)), len(matrix)))
    padding = sum(int(row) >= tokens for part in last for row in matrix.words(part).to_pylist())
    return head(matrix, len(matrix) - padding)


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
    if isinstance(table := given.table, Written):
        return source_at(table.path)
    if isinstance(table, Store):
        return source_at(table.location.url)
    return ArraySource(View(table, name=f"the {role}") if table.header.name == UNNAMED else table)
