"""A verb's vectors on their way out: to a store, a file, standard output, or nowhere yet."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bigalign import mapfile
from bigalign.embeddings import Embeddings
from bigalign.engine.tables import Cast, Unspaced, mapped
from bigalign.engine.write import refuse_words, write_file
from bigalign.errors import UsageError
from bigalign.formats.compression import by_name
from bigalign.formats.registry import FORMATS, format_for
from bigalign.geometry.affine import Affine
from bigalign.jobs.destinations import FileDestination, StoreDestination
from bigalign.jobs.inputs import Input, Written
from bigalign.location import Location
from bigalign.store.reading import Store
from bigalign.table import Header, Table

if TYPE_CHECKING:
    from bigalign.jobs.job import Job

_COMPRESSED_SHARE = 0.35


class Output:
    """With no place to go, the result stays lazy and keeps its own precision."""

    location: Location | None = None
    is_text = False
    is_current = False

    def __init__(self, job: Job) -> None:
        self._job, self._options = job, job.writing
        self.default_dtype: np.dtype | None = None
        self.expected_bytes = 0
        self._table: Table | None = None

    def expect(self, rows_from: Input, **changes: Any) -> None:
        """Say whose words will come, and how their header will differ, so that what can't be
        written fails before the long part."""
        header = replace(rows_from.header, **changes)
        self.expected_bytes += self._size(replace(header, dtype=self._dtype(header)))

    def write(self, make_table: Callable[[], Table]) -> None:
        if self.is_current:
            return
        table = mapped(make_table(), Affine(normalize_output=self._options.normalize))
        if self._options.replace_spaces is not None:
            table = Unspaced(table, self._options.replace_spaces)
        self._table = Cast(table, self._dtype(table.header))
        self._write(self._table)

    def result(self) -> Embeddings:
        return Embeddings(self._read_back(), self._job.maps, self._job.summary)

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
        maps = [mapfile.dump(found._contents) for found in self._job.maps]
        self._destination.write(table, self._job.provenance(self._destination), maps)

    def _read_back(self) -> Table:
        store = Store.open(self.location)
        assert store is not None
        return store


class FileOutput(Output):
    def __init__(self, job: Job, location: Location, format: str) -> None:
        super().__init__(job)
        writer = FORMATS[format].writer
        assert writer is not None
        self._writer, self._name = writer, str(location)
        self._compression = by_name(location.name)[1]
        self.default_dtype = np.dtype(np.float32)
        self.is_text = writer.is_text
        if job.writing.digits and not writer.is_text:
            raise UsageError(f"--digits is for text, and {location} is binary. Use --dtype.")
        if (job.writing.dtype or "float32") not in writer.dtypes:
            raise UsageError(f"{location} can hold only {', '.join(writer.dtypes)}. Drop --dtype.")
        if set(job.writing.replace_spaces or "") & set(" \t\r\n") and writer.forbidden_in_words:
            raise UsageError("--replace-spaces has a space in it. Give a replacement such as _.")
        self.location = None if location.label == "-" else location
        self._draft = job.add(FileDestination(location, job.run)).draft if self.location else None

    def expect(self, rows_from: Input, **changes: Any) -> None:
        super().expect(rows_from, **changes)
        if (pattern := self._writer.forbidden_in_words) and self._options.replace_spaces is None:
            rows_from.checks.append(partial(refuse_words, self._job.run, pattern, self._name))

    def _size(self, header: Header) -> int:
        size = self._writer(header, self._options).expected_bytes()
        return int(size * _COMPRESSED_SHARE) if self._compression else size

    def _write(self, table: Table) -> None:
        writer = self._writer(table.header, self._options)
        name = self.location.name if self.location else "standard output"
        write_file(self._job.run, table, writer, self._compression, self._draft, name)
        self._job.keeps_scratch |= self.location is None

    def _read_back(self) -> Table:
        table = super()._read_back()
        if self.location is None:
            return table
        header = replace(table.header, name=self._name)
        return Written(header, self.location.url, _read_file)


def _read_file(path: str) -> Table:
    from bigalign.jobs.convert import open

    return open(path)._table


def output_for(job: Job, name: str | os.PathLike[str] | None) -> Output:
    if name is None:
        return Output(job)
    location = Location.of(name)
    format = job.writing.format or format_for(location)
    return StoreOutput(job, location) if format == "zarr" else FileOutput(job, location, format)
