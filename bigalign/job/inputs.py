"""An input whose header is known, and the reading of its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigalign.arguments.options import ReadOptions
from bigalign.engine.arrays import materialise
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.tables import Named, View
from bigalign.job.origins import Origin
from bigalign.lists.typed_tables import note_headings
from bigalign.messages.errors import Error, UsageError, counted, quote
from bigalign.model.table import Header, Table
from bigalign.sources.base import BlockSource
from bigalign.sources.frames import FrameSource, in_place, partition_of, spill_partitions
from bigalign.sources.key_list import KeyListSource, is_key_list
from bigalign.sources.lance import LanceSource
from bigalign.sources.registry import source_for
from bigalign.sources.staging import ingest, ingest_all
from bigalign.sources.text import LineSource
from bigalign.sources.word_list import WordListSource, is_heading
from bigalign.storage.files import InputFile
from bigalign.store.reading import Store

WORD_LIST = "word list"  # The role of an input that need have no vectors.


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    origin: Origin
    fingerprint: str | None
    format: str
    header: Header  # Until a file has been read, its number of rows is an estimate.
    contents: Table | BlockSource
    options: ReadOptions
    unpacked: list[Scratch | None]  # The reader's copy of a packed file or a Dask frame.

    @property
    def identity(self) -> dict[str, str | None]:
        """How stores and maps record where they came from."""
        return {"name": self.name, "fingerprint": self.fingerprint, "space": self.space["name"]}

    @property
    def space(self) -> dict[str, Any]:
        """The `name` of its space, and for a mapped store those that its rows have `left`."""
        record = self.contents.record if isinstance(self.contents, Store) else {}
        space = record.get("space", {})
        return space | {"name": space.get("name") or record.get("id") or self.fingerprint}

    @property
    def reader(self) -> BlockSource | None:
        """None for what is read in place."""
        return self.contents if isinstance(self.contents, BlockSource) else None

    @property
    def key_column(self) -> str | None:
        """The name of the keys' column, in a table."""
        return self.header.columns.key if self.header.columns else None

    @property
    def other_columns(self) -> list[str]:
        """What a table holds beside its words and vectors."""
        if columns := self.contents.header.columns:
            return columns.others
        return list(self.reader.ignored_columns) if self.reader else []


def open_input(
    run: Run, origin: Origin, fingerprint: str | None, role: str, options: ReadOptions, dtype: str
) -> Input:
    """Look at the first bytes. Text will be parsed into `dtype`."""
    if (limit := origin.settings.get("limit")) is not None:
        if not (limit.isascii() and limit.isdigit() and int(limit)):
            raise UsageError(f"{origin.location}: #limit={limit} is not a number of rows above 0.")
        options = replace(options, limit=int(limit))
    unpacked: list[Scratch | None] = []

    def unpack(source: InputFile) -> InputFile:
        scratch = run.scratch()
        assert scratch is not None
        unpacked.append(scratch)
        return _unpacked(run, source, scratch, origin.settings)

    contents: Table | BlockSource
    if origin.table is not None:
        format, contents = "zarr" if origin.location else "array", origin.table
    elif frame := origin.frame:
        if frame.is_dask:
            unpacked.append(scratch := run.scratch())
            partitions = spill_partitions(run, frame, scratch)
        else:
            partitions = [partition_of(frame.name, frame.data, in_place)]
        format, contents = "frame", FrameSource(frame, partitions, options)
    elif origin.version:
        format, contents = "lance", LanceSource(origin.version, options, np.dtype(dtype))
        contents.has_word_list = bool(origin.word_list)
    else:
        assert origin.location is not None
        label = str(origin.location) if origin.parts else None
        source = InputFile(
            origin.parts[0] if origin.parts else origin.location, origin.settings, label
        )
        source.parts = origin.parts
        source = unpack(source) if source.is_zip and source.is_pipe else source
        if role == WORD_LIST and is_key_list(source):
            format, contents = role, KeyListSource(source)
        else:
            format = (kind := source_for(source)).format
            source = unpack(source) if kind.needs_seek and not source.is_seekable else source
            contents = kind(source, options, np.dtype("float64" if origin.is_float64 else dtype))
            contents.has_word_list = bool(origin.word_list) and not issubclass(kind, LineSource)

    header = contents.header
    name = str(origin.location) if origin.location else header.name
    if origin.word_list and header.key_type == "position":
        header = replace(header, key_type="text", columns=None)
    elif "words" in origin.settings:
        raise Error(f"{name} has words of its own. Drop #words=.")
    header = replace(header, rows=min(header.rows, options.limit or header.rows))
    return Input(name, origin, fingerprint, format, header, contents, options, unpacked)


def _unpacked(run: Run, source: InputFile, scratch: Scratch, settings: dict[str, str]) -> InputFile:
    copy = scratch.new_file()
    run.map(f"Unpacking {source.name}", source.unpack_to, [copy], unit="files", here=source.is_pipe)
    settings = {k: v for k, v in settings.items() if k != "member" or source.is_pipe}
    unpacked = InputFile(copy, settings, str(source))
    unpacked.name = unpacked.member or source.name
    return unpacked


def read_inputs(run: Run, inputs: list[Input]) -> list[Table]:
    """Files go into scratch space."""
    files = iter(ingest_all(run, [each.reader for each in inputs if each.reader]))
    return [
        _keyed_and_limited(
            run,
            each,
            materialise(run, each.contents) if isinstance(each.contents, Table) else next(files),
        )
        for each in inputs
    ]


def _keyed_and_limited(run: Run, given: Input, table: Table) -> Table:
    given.unpacked.clear()
    if given.origin.word_list and table.header.key_type == "position":
        table = _named(run, given, table, given.origin.word_list)
    limit = given.options.limit
    # A reader stops at the limit, so it can't tell whether rows follow.
    is_limited = limit and limit < len(table) + bool(given.reader)
    return View(table, rows=limit, is_limited=True) if is_limited else table


def _named(run: Run, given: Input, matrix: Table, word_list: InputFile) -> Table:
    promised = given.reader.promised_rows if given.reader else len(matrix)
    rows = promised or int(matrix.words(range(len(matrix) - 1, len(matrix)))[0].as_py()) + 1
    is_whole = promised or not given.options.changed(ReadOptions)
    if "order" in given.origin.settings:
        word_list.settings["order"] = given.origin.settings["order"]
    words = ingest(run, reader := WordListSource(word_list, rows if is_whole else None))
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
