"""A verb's vectors on their way out: to a store, a file, standard output, or nowhere yet."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import bigalign
from bigalign.embeddings import Embeddings
from bigalign.engine.operations.write import refuse_words, write_file
from bigalign.engine.tables import Cast, Unspaced, WordsOnly, mapped
from bigalign.errors import UsageError, quote
from bigalign.feedback import warn
from bigalign.formats.base import Writer
from bigalign.formats.compression import by_name
from bigalign.formats.registry import FORMATS, format_for
from bigalign.formats.wordlist import WordListWriter, word_list_beside
from bigalign.geometry.affine import Affine
from bigalign.job.destinations import FileDestination, StoreDestination
from bigalign.job.inputs import Input, Written
from bigalign.job.parts import PartsDestination
from bigalign.location import Location
from bigalign.store.reading import Store
from bigalign.table import Header, Table

if TYPE_CHECKING:
    from bigalign.job.job import Job

_COMPRESSED_SHARE = 0.35


class Output:
    """With no place to go, the result stays lazy and keeps its own precision."""

    location: Location | None = None
    is_text = False
    keeps_columns = True
    holds_weights = True
    dtypes = Writer.dtypes
    is_current = False

    def __init__(self, job: Job) -> None:
        self._job, self._options = job, job.writing
        self.default_dtype: np.dtype | None = None
        self.expected_bytes = 0
        self._links_chunks = False
        self._table: Table | None = None

    def expect(self, rows_from: Input, *, whole: bool = True, **changes: Any) -> None:
        """Say whose words will come, and how their header will differ, so that what can't be
        written fails before the long part. Unless all of them will, `vet` the result instead."""
        header = replace(rows_from.header, **changes)
        if whole:
            self.expected_bytes += self._size(replace(header, dtype=self._dtype(header)))
            rows_from.checks.append(self.vet)
        if self.keeps_columns and header.columns:
            rows_from.keeps_extras = True
        elif others := rows_from.other_columns:
            names = ", ".join(map(quote, others))
            warn(f"The output leaves out these columns of {rows_from.name}: {names}.")

    def builds_on(self, base: Input, *, copies: bool) -> None:
        """Like `expect`, for rows that must stay bit for bit. Unless the job `copies` most of
        them, a store shares its base's chunks and takes little space."""
        self._links_chunks = True
        if base.header.dtype.name in self.dtypes:
            self.default_dtype = base.header.dtype
        shares = base.format == "zarr" and self.holds_weights and not copies
        self.expect(base, whole=not shares, columns=None)

    def needs_weights(self, purpose: str) -> None:
        if not self.holds_weights:
            warn(f"Only a store keeps the weights, which {purpose}.")

    def vet(self, table: Table) -> None:
        """Refuse words that the output can't hold."""

    def write(self, make_table: Callable[[], Table]) -> None:
        if self.is_current:
            return
        table = mapped(make_table(), Affine(normalize_output=self._options.normalize))
        if self._options.replace_spaces is not None:
            table = Unspaced(table, self._options.replace_spaces)
        self._table = Cast(table, self._dtype(table.header))
        self._write(self._table)

    def result(self) -> Embeddings:
        reads = [] if self.location else self._job.read_in_place
        return Embeddings(self._read_back(), self._job.maps, self._job.summary, reads)

    def _dtype(self, header: Header) -> np.dtype:
        return np.dtype(self._options.dtype or self.default_dtype or header.dtype)

    def _size(self, header: Header) -> int:
        return 0

    def _write(self, table: Table) -> None:
        self._job.keeps_scratch = True

    def _read_back(self) -> Table:
        assert self._table is not None
        return self._table


class StoreOutput(Output):
    location: Location
    keeps_columns = False

    def __init__(self, job: Job, location: Location) -> None:
        super().__init__(job)
        if job.writing.digits:
            raise UsageError(f"--digits is for text, and {location} is a store. Use --dtype.")
        if location.label == "-":
            raise UsageError("A store is a folder, and can't go to standard output. Name a path.")
        self.location, self.default_dtype = location, np.dtype(np.float32)
        self._destination = job.add(StoreDestination(location, job.run))

    @property
    def is_current(self) -> bool:  # type: ignore[override]
        return self._destination.is_current

    def _size(self, header: Header) -> int:
        return 0 if self._destination.store else header.bytes

    def _write(self, table: Table) -> None:
        maps = [found._dump() for found in self._job.maps]
        self._destination.write(
            table, self._job.provenance(self._destination), maps, self._links_chunks
        )

    def _read_back(self) -> Table:
        store = Store.open(self.location)
        assert store is not None
        return store


class FileOutput(Output):
    def __init__(self, job: Job, location: Location, format: str, as_parts: bool) -> None:
        super().__init__(job)
        writer = FORMATS[format].writer
        assert writer is not None
        self._writer, self._name = writer, str(location)
        self._compression = by_name(location.name)[1]
        self.default_dtype = np.dtype(np.float32)
        self.is_text, self.keeps_columns = writer.is_text, writer.keeps_columns
        self.dtypes, self.holds_weights = writer.dtypes, False
        self._check_usage(format, as_parts)
        self.location = None if location.label == "-" else location
        self._destination = self._word_list = None
        if self.location:
            self._destination = job.add(
                (PartsDestination if as_parts else FileDestination)(location, job.run)
            )
            if not writer.holds_words:
                self._word_list = job.add(FileDestination(word_list_beside(location), job.run))
                self._destination.companion = self._word_list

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

    def vet(self, table: Table) -> None:
        if (pattern := self._writer.forbidden_in_words) and self._options.replace_spaces is None:
            refuse_words(self._job.run, table, pattern, self._name)

    def _size(self, header: Header) -> int:
        size = self._writer(header, self._options).expected_bytes()
        return int(size * _COMPRESSED_SHARE) if self._compression else size

    def _write(self, table: Table) -> None:
        run, destination = self._job.run, self._destination
        writer = self._writer(table.header, self._options)
        if not writer.holds_words and table.header.key_type != "position":
            if self._word_list:
                words = WordListWriter(table.header, self._options)
                write_file(
                    run, WordsOnly(table), words, None, self._word_list.draft, "the word list"
                )
            else:
                warn("A matrix on standard output leaves out the words.")
        if isinstance(destination, PartsDestination):
            destination.write_parts(table, writer)
        elif destination:
            write_file(
                run, table, writer, self._compression, destination.draft, destination.location.name
            )
        else:
            write_file(run, table, writer, self._compression, None, "standard output")
            self._job.keeps_scratch = True

    def _read_back(self) -> Table:
        table = super()._read_back()
        if self.location is None:
            return table
        header = replace(table.header, name=self._name)
        return Written(header, self.location, partial(_read_file, header.dtype.name))


def _read_file(dtype: str, path: str) -> Table:
    return bigalign.convert(path, dtype=dtype)._table


def output_for(job: Job, name: str | os.PathLike[str] | None) -> Output:
    if name is None:
        return Output(job)
    location = Location.of(name)
    if location.name.lower().endswith(".zip"):
        raise UsageError(f"{location}: zip is read, but not written. Use .gz, .zst, .xz or .bz2.")
    is_folder = os.fspath(name).endswith("/")
    format = job.writing.format or format_for(location, is_folder)
    if format == "zarr":
        return StoreOutput(job, location)
    return FileOutput(job, location, format, is_folder)
