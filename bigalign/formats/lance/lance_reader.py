"""One version of a Lance table, read a fragment to a task."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import ReadOptions
from bigalign.files.location import Location
from bigalign.formats.lance.versions import (
    BUFFER_BYTES,
    LIBRARY_MEGABYTES,
    Version,
    is_lance,
    lance_errors,
)
from bigalign.formats.shared.arrow_reader import ArrowReader
from bigalign.formats.shared.source import Request, Source
from bigalign.maps import mapfile
from bigalign.messages.errors import Error
from bigalign.model.table import Columns, Header, non_finite_rows, split
from bigalign.tabular.records import Decoded
from bigalign.tabular.schemas import find_columns
from bigalign.tabular.weight_column import WEIGHT

_SCAN_BYTES = 4 * 2**20
_IDS_PER_QUERY = 2**12
_UNEVEN_ROWS = 256  # In a batch with cells of any size, where the large ones may lie together.
_SIZES_BATCHES = 2, 1  # The first file format in which Lance heeds `batch_size_bytes`.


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
    task_bytes = 2 * BUFFER_BYTES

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
        return _scan(self._version, names, self._used, most_rows, fragments=[fragment])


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
        return _scan(self._version, names, self._used, most_rows, filter=wanted)

    def finite_only(
        self, decoded: Decoded, first_row: int, cause: Callable[[int], str | None] = lambda _: None
    ) -> Decoded:
        if len(bad := non_finite_rows(vectors := decoded.batch.vectors)):
            vectors = vectors.copy()
            vectors[bad] = 0
        return Decoded(replace(decoded.batch, vectors=vectors), decoded.anomalies)


def _scan(
    version: Version, names: list[str] | None, used: list[str], most_rows: int, **which: Any
) -> Iterator[pa.Table]:
    """Yield tables of at most `most_rows` rows, and of a few megabytes.

    `used` names the columns of the key and the vector.
    """
    with lance_errors(version.location):
        fragments = which.get("fragments") or version.dataset.get_fragments()
        old = [each.metadata for each in fragments if _has_old_files(each.metadata)]
        rows = min(most_rows, _rows_per_batch(old))
        others = [f for f in version.schema if f.name in (names or [f.name]) and f.name not in used]
        if not all(_is_fixed(each.type) for each in others):  # Lance, too, goes by a mean size.
            rows = min(rows, _UNEVEN_ROWS)
        scanner = version.dataset.scanner(
            names,
            batch_size=rows,
            batch_size_bytes=None if old else _SCAN_BYTES,
            batch_readahead=2,
            io_buffer_size=BUFFER_BYTES,
            blob_handling="all_binary",
            **which,
        )
        tables = map(pa.table, scanner.to_batches())
        yield from _joined(tables, most_rows - rows) if rows < most_rows else tables


def _has_old_files(fragment: Any) -> bool:
    return any(
        (file.file_major_version, file.file_minor_version) < _SIZES_BATCHES
        for file in fragment.files
    )


def _rows_per_batch(fragments: list[Any]) -> int:
    """Return how many rows of these fragments make a batch, judging by the sizes of their files."""
    widths = [
        sum(file.file_size_bytes or 0 for file in each.files) // max(1, each.physical_rows or 0)
        for each in fragments
    ]
    return max(1, _SCAN_BYTES // max([1, *widths]))


def _is_fixed(kind: pa.DataType) -> bool:
    if pa.types.is_fixed_size_list(kind):
        return _is_fixed(kind.value_type)
    return pa.types.is_primitive(kind)


def _joined(tables: Iterable[pa.Table], enough_rows: int) -> Iterator[pa.Table]:
    """Join small tables until they pass `enough_rows` or fill a batch, since each costs time."""
    held, rows, size = [], 0, 0
    for table in tables:
        held.append(table)
        rows, size = rows + len(table), size + table.nbytes
        if rows > enough_rows or 2 * size > _SCAN_BYTES:
            yield pa.concat_tables(held).combine_chunks()
            held, rows, size = [], 0, 0
    if held:
        yield pa.concat_tables(held).combine_chunks()
