"""One version of a Delta Lake table, read a data file to a task.

`deltalake` replays the log on the client, and Arrow streams the Parquet files that it lists.
The library's own readers don't fit: its dataset refuses deletion vectors and column mapping, and
its scan keeps no order of rows and can't be split by file.
"""

from __future__ import annotations

import hashlib
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.files.faults import redact
from bigalign.files.location import Location
from bigalign.formats.shared.arrow_reader import SAMPLE_ROWS, ArrowReader
from bigalign.formats.shared.source import Request, Source
from bigalign.messages.errors import Error, UsageError, quote
from bigalign.messages.extras import optional_library
from bigalign.tabular.parquet_file import ParquetStream
from bigalign.tabular.schemas import find_columns

_TASK_BYTES = 32 * 2**20  # Parquet's pages, and a block of a remote file.
_STORED_NAME = b"delta.columnMapping.physicalName"
# Any other feature might change what the files mean.
_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_EXPORT = "Export its rows to Parquet with the tool that wrote it"
# The cause and the remedy of failures that deltalake tells apart only by a pattern in their text.
_KNOWN_FAILURES = {
    "Forked process detected": (
        "deltalake doesn't work in a fork of a process that has used it",
        "Start this process with multiprocessing's 'spawn' method",
    ),
    "Unsupported Delta table type: 'udt'|DataType udt is not supported": (
        "deltalake can't parse a column of a user-defined type, such as a Spark ML vector",
        _EXPORT,
    ),
}


class DeltaSource(Source):
    """A Delta table, pinned to the version that was named, or else to the latest."""

    format = "delta"
    has_versions = True

    def __init__(self, location: Location, settings: dict[str, str]) -> None:
        super().__init__(location, settings)
        self._root, self._table = location, _load(location, settings.get("version"))
        self._label = f"{location} (version {self._table.version()})"

    @staticmethod
    def recognises(folder: Location) -> bool:
        return not folder.is_read_only and bool((folder / "_delta_log").children())

    def fingerprint(self) -> str:
        with _errors(self._label):
            # A table that was rolled back by hand has the same id, and repeats version numbers.
            files = hashlib.sha256(repr(sorted(self._table.file_uris())).encode()).hexdigest()
            return f"{self._table.metadata().id}:{self._table.version()}:{files}"

    def open(self, request: Request) -> DeltaReader:
        with _errors(self._label):
            metadata = self._table.metadata()
            mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
            self._require_supported(mapping)
            schema = pa.schema(self._table.schema().to_arrow())
            files = self._files()
        return DeltaReader(
            self._label, request, schema, mapping == "name", metadata.partition_columns, files
        )

    def details(self) -> dict[str, Any]:
        return {"version": self._table.version()}

    def _require_supported(self, mapping: str) -> None:
        unknown = sorted(set(self._table.protocol().reader_features or ()) - _KNOWN_FEATURES)
        if mapping not in ("none", "name"):
            unknown.append(f"column mapping by {mapping}")
        if unknown:
            raise Error(
                f"{self._label}: this Delta table uses {', '.join(unknown)}, which bigalign "
                f"doesn't read. {_EXPORT}."
            )

    def _files(self) -> list[_DataFile]:
        """List the data files that have rows left, oldest first."""
        actions = pa.table(self._table.get_add_actions())
        if not len(actions):
            return []
        actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
        wanted = ("path", "num_records", "partition", "deletion_vector")
        actions = actions.select([name for name in wanted if name in actions.column_names])
        files = {}
        for action in actions.to_pylist():
            name = unquote(action["path"])
            if re.match(r"/|\w+:/", name) or ".." in name.split("/"):
                raise Error(
                    f"{self._label}: this Delta table names files outside its folder, as a "
                    "shallow clone does. Read the original table, or make a deep clone."
                )
            location, rows = self._root / name, action.get("num_records")
            if rows is None:  # Statistics are optional.
                with _parquet(self._label, location) as parquet:
                    rows = parquet.metadata.num_rows
            deleted = (action.get("deletion_vector") or {}).get("cardinality", 0)
            files[name] = _DataFile(location, rows, deleted, action.get("partition") or {})
        if any(file.deleted for file in files.values()):
            self._add_masks(files)
        return [file for file in files.values() if file.rows > file.deleted]

    def _add_masks(self, files: dict[str, _DataFile]) -> None:
        """Give each file its deletion vector, and refuse any that disagrees with the log."""
        for batch in map(pa.record_batch, self._table.deletion_vectors()):
            for uri, mask in zip(batch["filepath"], batch["selection_vector"], strict=True):
                steps = unquote(uri.as_py()).split("/")
                tails = ("/".join(steps[start:]) for start in range(len(steps)))
                if name := next((tail for tail in tails if tail in files), None):
                    gone = ~mask.values.to_numpy(zero_copy_only=False)[: files[name].rows]
                    if np.count_nonzero(gone) == files[name].deleted:
                        packed = zlib.compress(np.packbits(gone).tobytes())
                        files[name] = replace(files[name], mask=packed)
        for name, file in files.items():
            if file.deleted and not file.mask:
                raise Error(
                    f"{self._label}: the deletion vector of {quote(name)} doesn't match the Delta "
                    "log. Restore the table, or name another version with #version=N."
                )


@dataclass(frozen=True)
class _DataFile:
    """A Parquet file of the table, with what the log says of it."""

    location: Location
    rows: int  # With the deleted ones.
    deleted: int
    partition: dict[str, Any]
    mask: bytes = b""  # A bit for each row, set if it is deleted. Compressed, as workers get all.


class DeltaReader(ArrowReader):
    """Streams the rows that are left in each data file, in the table's schema."""

    task_bytes = _TASK_BYTES

    def __init__(
        self,
        label: str,
        request: Request,
        schema: pa.Schema,
        is_mapped: bool,
        partitions: list[str],
        files: list[_DataFile],
    ) -> None:
        if not files:
            raise Error(f"{label} has no rows. Name another version with #version=N.")
        self.label, self._files, self._partitions = label, files, partitions
        self._schema = pa.schema([_plain(field, False) for field in schema])
        self._stored = {field.name: _plain(field, is_mapped) for field in schema}
        sample = self.tables(0, None, SAMPLE_ROWS)
        columns = find_columns(label, request.settings, self._schema, partitions, sample)
        super().__init__(label, request.options, columns, [f.rows - f.deleted for f in files])

    def tables(self, part: int, names: list[str] | None, most_rows: int) -> Iterator[pa.Table]:
        file, names = self._files[part], self._schema.names if names is None else names
        schema = pa.schema([self._schema.field(name) for name in names])
        stored = [self._stored[name].name for name in names if name not in self._partitions]
        bits = np.frombuffer(zlib.decompress(file.mask), np.uint8) if file.mask else None
        with _parquet(self.label, file.location) as parquet:
            if parquet.metadata.num_rows != file.rows:
                raise ValueError(f"it has {parquet.metadata.num_rows} rows, the log {file.rows}")
            present, stop = set(parquet.schema.names), 0
            stored = [name for name in stored if name in present]
            for batch in parquet.batches(most_rows, stored):
                start, stop = stop, stop + len(batch)
                table = pa.table([self._column(file, batch, f) for f in schema], schema=schema)
                if bits is not None:
                    gone = np.unpackbits(bits[start // 8 :], count=start % 8 + len(batch))
                    table = table.filter(gone[start % 8 :] == 0)
                if len(table):
                    yield table

    def _column(self, file: _DataFile, batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        """Return a column from the file or its partition, or nulls if it is newer than the file."""
        if field.name in self._partitions:
            return pa.repeat(pa.scalar(file.partition[field.name], field.type), len(batch))
        stored = self._stored[field.name]
        if stored.name not in batch.schema.names:
            return pa.nulls(len(batch), field.type)
        # Delta's timestamps are in microseconds, though some writers store finer ones.
        cast = pc.CastOptions(stored.type, allow_time_truncate=True)
        column = batch[stored.name].cast(options=cast)
        return column if stored.type == field.type else column.view(field.type)


def _plain(field: pa.Field, as_stored: bool) -> pa.Field:
    """Return a nullable field without Delta's metadata, named as in the files or the table."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct([_plain(child, as_stored) for child in kind])
    elif pa.types.is_map(kind):
        kind = pa.map_(*(_plain(f, as_stored).type for f in (kind.key_field, kind.item_field)))
    elif pa.types.is_list(kind):
        kind = pa.list_(_plain(kind.value_field, as_stored).type)
    stored = (field.metadata or {}).get(_STORED_NAME) if as_stored else None
    return pa.field(stored.decode() if stored else field.name, kind)


def _load(location: Location, version: str | None) -> Any:
    """Replay a table's log up to a version, or to its end."""
    deltalake = optional_library("deltalake", "delta", f"The Delta table {location}")
    if unquote(location.url) != location.url:  # It would open "a b" in place of "a%20b".
        raise Error(
            f"{location}: deltalake takes % and two hex digits in a Delta table's path for an "
            "escape, and would open another folder. Move the table to a path without them."
        )
    if version is not None and not re.fullmatch(r"[0-9]{1,18}", version):
        raise UsageError(
            f"{location}: {quote(version)} is no version. Give a number, as in #version=1."
        )
    number = None if version is None else int(version)
    remedy = "Check the table and its storage"
    if version is not None:
        remedy = f"Check that it has version {number}, or drop #version= to read the latest"
    with _errors(str(location), remedy=remedy):
        return deltalake.DeltaTable(location.url, number, location.object_store_options() or None)


@contextmanager
def _parquet(label: str, location: Location) -> Iterator[ParquetStream]:
    remedy = "Restore the file or, if a vacuum removed it, read a later version"
    with _errors(label, f"the Delta table's file {location}", remedy), location.open() as file:
        yield ParquetStream(file, coerce_int96_timestamp_unit="us")


@contextmanager
def _errors(
    label: str, what: str = "the Delta table", remedy: str = "Check the table and its storage"
) -> Iterator[None]:
    """Turn the libraries' exceptions into errors that name the table."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except BaseException as error:
        # deltalake raises some as a bare Exception, and a panic as a class that can't be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        text = getattr(error, "strerror", None) or re.sub(r"\x1b\[[\d;]*m|↳", "", str(error))
        cause = " ".join(text.split()).rstrip(".")
        known = (advice for sign, advice in _KNOWN_FAILURES.items() if re.search(sign, cause))
        cause, remedy = next(known, (cause, remedy))
        raise Error(redact(f"{label}: can't read {what}: {cause}. {remedy}.")) from None
