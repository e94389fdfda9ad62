"""A verb's vectors on their way out: to a store, a file, standard output, or a lazy result."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import Any

import numpy as np

from bigalign.arguments.options import OutputOptions, PathName
from bigalign.engine.running.run import Run
from bigalign.engine.tables import Cast, Unspaced, WordsOnly, mapped
from bigalign.geometry.affine import Affine
from bigalign.job.commits import LanceDestination
from bigalign.job.destinations import FileDestination, StoreDestination
from bigalign.job.parts import PartsDestination
from bigalign.messages.errors import UsageError, counted
from bigalign.messages.feedback import listener, warn
from bigalign.model.table import Header, Table
from bigalign.sinks.csv import count_formulas
from bigalign.sinks.encoder import Encoder
from bigalign.sinks.matrix import WordListEncoder
from bigalign.sinks.registry import ENCODERS, format_for
from bigalign.sinks.writing import refuse_words, write_file
from bigalign.storage.compression import by_name
from bigalign.storage.files import word_list_beside
from bigalign.storage.location import Location

_COMPRESSED_SHARE = 0.35


class Output:
    """With no place to go, the result stays lazy and keeps its own precision."""

    location: Location | None = None
    destinations: tuple[FileDestination | StoreDestination, ...] = ()
    is_text = False
    keeps_columns = True
    holds_weights = holds_batches = True
    dtypes = Encoder.dtypes
    default_dtype: str | None = None

    def __init__(self, run: Run, options: OutputOptions) -> None:
        self._run, self._options = run, options

    def dtype_for(self, header: Header, preferred: np.dtype | None = None) -> np.dtype:
        kept = preferred.name if preferred and preferred.name in self.dtypes else None
        return np.dtype(self._options.dtype or kept or self.default_dtype or header.dtype)

    def finished(self, table: Table, dtype: np.dtype) -> Table:
        """The table after the output options."""
        table = mapped(table, Affine(normalize_output=self._options.normalize))
        if self._options.replace_spaces is not None:
            table = Unspaced(table, self._options.replace_spaces)
        return Cast(table, dtype)

    def needs_weights(self, purpose: str) -> None:
        if not self.holds_weights:
            warn(f"Only a store keeps the weights, which {purpose}.")

    def check_words(self, table: Table) -> None:
        """Refuse words that the output can't hold."""

    def expected_bytes(self, header: Header) -> int:
        return 0

    def write(
        self, table: Table, provenance: dict[str, Any], maps: list[bytes], link: bool
    ) -> None:
        """Files keep no `provenance` or `maps`. Only a store can `link` to another's chunks."""


class StoreOutput(Output):
    keeps_columns = False
    default_dtype = "float32"

    def __init__(self, run: Run, options: OutputOptions, location: Location) -> None:
        super().__init__(run, options)
        if options.digits:
            raise UsageError(f"--digits is for text, and {location} is a store. Use --dtype.")
        if location.label == "-":
            raise UsageError("A store is a folder, and can't go to standard output. Name a path.")
        self.location, self.destination = location, StoreDestination(location, run)
        self.destinations = (self.destination,)

    def expected_bytes(self, header: Header) -> int:
        return 0 if self.destination.store else header.bytes

    def write(
        self, table: Table, provenance: dict[str, Any], maps: list[bytes], link: bool
    ) -> None:
        self.destination.write(table, provenance, maps, link)


class LanceOutput(Output):
    holds_weights = False
    default_dtype = "float32"

    def __init__(self, run: Run, options: OutputOptions, location: Location) -> None:
        super().__init__(run, options)
        if options.digits:
            raise UsageError(f"--digits is for text, and {location} is binary. Use --dtype.")
        if location.label == "-" or by_name(location.name)[1]:
            raise UsageError(f"{location}: a Lance table is a folder. End its name in .lance.")
        self.location, self.destination = location, LanceDestination(location, run)
        self.destinations = (self.destination,)

    def expected_bytes(self, header: Header) -> int:
        return header.bytes

    def write(
        self, table: Table, provenance: dict[str, Any], maps: list[bytes], link: bool
    ) -> None:
        self.destination.write_table(table, provenance, maps)


class FileOutput(Output):
    holds_weights = False
    default_dtype = "float32"

    def __init__(
        self, run: Run, options: OutputOptions, location: Location, format: str, as_parts: bool
    ) -> None:
        super().__init__(run, options)
        writer = ENCODERS[format]
        assert writer is not None
        self._writer, self._name = writer, str(location)
        self._compression = by_name(location.name)[1]
        self.is_text, self.keeps_columns = writer.is_text, writer.keeps_columns
        self.dtypes, self.holds_batches = writer.dtypes, writer.holds_batches
        self._check_usage(format, as_parts)
        self._file: FileDestination | None = None
        if location.label != "-":
            self.location = location
            self._file = (PartsDestination if as_parts else FileDestination)(location, run)
            self.destinations = (self._file,)
            if not writer.holds_words:
                self._file.companion = FileDestination(word_list_beside(location), run)
                self.destinations += (self._file.companion,)

    def _check_usage(self, format: str, as_parts: bool) -> None:
        writer, options, name = self._writer, self._options, self._name
        if options.digits and not writer.is_text:
            raise UsageError(f"--digits is for text, and {name} is binary. Use --dtype.")
        if (options.dtype or "float32") not in writer.dtypes:
            raise UsageError(f"{name} can hold only {', '.join(writer.dtypes)}. Drop --dtype.")
        if writer.forbidden_in_words and re.search(
            writer.forbidden_in_words, options.replace_spaces or ""
        ):
            raise UsageError(f"{name} can't hold the text of --replace-spaces. Give one such as _.")
        if self._compression and not writer.is_stream:
            raise UsageError(f"{name}: Parquet compresses itself. Drop the last suffix.")
        if as_parts and format != "parquet":
            raise UsageError(f"{name}/ names a folder of parts, which are Parquet. Drop the slash.")

    def check_words(self, table: Table) -> None:
        if (pattern := self._writer.forbidden_in_words) and self._options.replace_spaces is None:
            refuse_words(self._run, table, pattern, self._name)

    def expected_bytes(self, header: Header) -> int:
        size = self._writer(header, self._options).expected_bytes()
        return int(size * _COMPRESSED_SHARE) if self._compression else size

    def write(
        self, table: Table, provenance: dict[str, Any], maps: list[bytes], link: bool
    ) -> None:
        run, file = self._run, self._file
        writer = self._writer(table.header, self._options)
        if not writer.holds_words and table.header.key_type != "position":
            if file and file.companion:
                words = WordListEncoder(table.header, self._options)
                write_file(
                    run, WordsOnly(table), words, None, file.companion.draft, "the word list"
                )
            else:
                warn("A matrix on standard output leaves out the words.")
        if writer.escapes_formulas:
            self._note_formulas(table)
        if isinstance(file, PartsDestination):
            file.write_parts(table, writer)
        else:
            draft, name = (file.draft, file.location.name) if file else (None, "standard output")
            write_file(run, table, writer, self._compression, draft, name)

    def _note_formulas(self, table: Table) -> None:
        work = partial(count_formulas, table)
        if count := sum(self._run.map("Checking cells", work, self._run.groups(table))):
            listener.get().note(
                f"{self._name}: {counted(count, 'cell')} that a spreadsheet would run got an "
                "apostrophe in front, which bigalign takes off again when it reads the file."
            )


def output_for(run: Run, options: OutputOptions, name: PathName | None) -> Output:
    if name is None:
        return Output(run, options)
    location = Location.of(name)
    if location.name.lower().endswith(".zip"):
        raise UsageError(f"{location}: zip is read, but not written. Use .gz, .zst, .xz or .bz2.")
    is_folder = os.fspath(name).endswith("/")
    format = options.format or format_for(location, is_folder)
    if format == "zarr":
        return StoreOutput(run, options, location)
    if format == "lance":
        return LanceOutput(run, options, location)
    return FileOutput(run, options, location, format, is_folder)
