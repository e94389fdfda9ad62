"""One version of a Lance table, read a fragment to a task."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import ReadOptions
from bigalign.files.location import Location
from bigalign.formats.lance.versions import LIBRARY_MEGABYTES, Version, is_lance, lance_errors
from bigalign.formats.shared.arrow_reader import ArrowReader
from bigalign.formats.shared.source import Request, Source
from bigalign.maps import mapfile
from bigalign.messages.errors import Error
from bigalign.model.table import Columns, Header, non_finite_rows, split
from bigalign.tabular.records import Decoded
from bigalign.tabular.schemas import find_columns
from bigalign.tabular.weight_column import WEIGHT

_BUFFER_BYTES = 16 * 2**20
_SCAN_BYTES = 4 * 2**20
_IDS_PER_QUERY = 2**12


class LanceSource(Source):
    format = "lance"
    has_versions = True
    library_megabytes = LIBRARY_MEGABYTES
    recognises = staticmethod(is_lance)

    def __init__(self, location: Location, settings: dict[str, str]) -> None:
        super().__init__(location, settings)
        self.version = Version(location, settings.get("version"))

    def fingerprint(self) -> str:
        return self.version.fingerprint

    def open(self, request: Request) -> LanceReader:
        return LanceReader(self.version, request.settings, request.options)

    def maps(self) -> list[mapfile.Contents]:
        with suppress(Error):  # `Map.load` gives the cause, to those who need the map.
            return [mapfile.parse(each, self.version.location) for each in self.version.maps()]
        return []

    def verify(self) -> list[str]:
        return self.version.faults()

    def details(self) -> dict[str, Any]:
        version = self.version
        verdict = version.record.verdict or ""
        return {"version": version.number, "versions": version.history(), "verdict": verdict}


class LanceReader(ArrowReader):
    task_bytes = 2 * _BUFFER_BYTES

    def __init__(self, version: Version, settings: dict[str, str], options: ReadOptions) -> None:
        self._version, label = version, str(version)
        with lance_errors(version.location):
            counts = {f.fragment_id: f.count_rows() for f in version.dataset.get_fragments()}
        if not sum(counts.values()):
            raise Error(f"{label} has no rows. Name another version with #version=N.")
        self._fragments = list(counts)
        columns = find_columns(label, settings, version.schema)
        super().__init__(label, options, columns, list(counts.values()))
        self.header = replace(self.header, batches=version.record.marks)

    def tables(self, part: int, names: list[str] | None, most_rows: int) -> Iterator[pa.Table]:
        fragment = self._version.dataset.get_fragment(self._fragments[part])
        return _scan(self._version, names, most_rows, fragments=[fragment])


class LanceRowsReader(ArrowReader):
    """Reads the rows with some ids. A row that has no usable vector yet is read as zeros."""

    keeps_extras = True
    task_bytes = LanceReader.task_bytes

    def __init__(self, version: Version, whole: Header, others: list[str], ids: np.ndarray) -> None:
        assert whole.columns is not None
        fields = [f for f in whole.columns.schema if f.name in (*whole.columns.used, *others)]
        columns = replace(whole.columns, schema=pa.schema(fields, whole.columns.schema.metadata))
        self._version, self._header = version, replace(whole, rows=len(ids), columns=columns)
        self._ids = [ids[part.start : part.stop] for part in split(range(len(ids)), _IDS_PER_QUERY)]
        super().__init__(str(version), ReadOptions(), columns, list(map(len, self._ids)))

    def describe(self, columns: Columns, rows: int) -> Header:
        return self._header

    def tables(self, part: int, names: list[str] | None, most_rows: int) -> Iterator[pa.Table]:
        assert self._header.columns is not None
        wanted = f"_rowid IN ({','.join(map(str, self._ids[part].tolist()))})"
        names = self._header.columns.schema.names + [WEIGHT.name] * self._header.weighted
        return _scan(self._version, names, most_rows, filter=wanted)

    def finite_only(
        self, decoded: Decoded, first_row: int, cause: Callable[[int], str | None] = lambda _: None
    ) -> Decoded:
        if len(bad := non_finite_rows(vectors := decoded.batch.vectors)):
            vectors = vectors.copy()
            vectors[bad] = 0
        return Decoded(replace(decoded.batch, vectors=vectors), decoded.anomalies)


def _scan(
    version: Version, names: list[str] | None, most_rows: int, **which: Any
) -> Iterator[pa.Table]:
    with lance_errors(version.location):
        scanner = version.dataset.scanner(
            names,
            batch_size=most_rows,
            batch_size_bytes=_SCAN_BYTES,
            batch_readahead=2,
            io_buffer_size=_BUFFER_BYTES,
            blob_handling="all_binary",
            **which,
        )
        yield from map(pa.table, scanner.to_batches())
