"""Parquet, in one file or a folder of parts."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from bigalign.errors import Error
from bigalign.formats import base, records
from bigalign.formats.base import Block, Decoded, Reader, Writer
from bigalign.formats.folders import partition_columns
from bigalign.formats.schemas import UNNAMED_INDEX, find_columns, leads_to
from bigalign.formats.source import Source
from bigalign.location import Location
from bigalign.options import OutputOptions, ReadOptions
from bigalign.table import Batch, Header


def is_parquet(source: Source) -> bool:
    return source.head.startswith(b"PAR1\x15") or (
        source.head[:4] == b"PAR1" and (source.name.endswith(".parquet") or bool(source.parts))
    )


def range_index(schema: pa.Schema, rows: int) -> tuple[str, range] | None:
    """pandas keeps evenly spaced ids in the metadata alone."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        (index,) = schema.pandas_metadata["index_columns"]
        ids = range(index["start"], index["stop"], index["step"])
        name = UNNAMED_INDEX if index["name"] is None else str(index["name"])
        if len(ids) == rows and name not in schema.names:
            return name, ids
    return None


def _with_index(schema: pa.Schema, name: str) -> pa.Schema:
    """As if pandas had stored its RangeIndex in a column."""
    described = schema.pandas_metadata
    column = {"name": None if name == UNNAMED_INDEX else name, "field_name": name}
    column |= {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    described |= {"index_columns": [name], "columns": [*described.get("columns", []), column]}
    metadata = schema.metadata | {b"pandas": json.dumps(described)}
    return schema.append(pa.field(name, pa.int64())).with_metadata(metadata)


class Parts:
    """Parquet files as one table, with the columns that their paths and metadata hold."""

    def __init__(self, source: Source) -> None:
        self.source, self.files = source, source.parts or [source.location]
        counts, schemas = [], []
        for part in self.files:
            with self._opened(part) as file:
                counts.append(file.metadata.num_rows)
                schemas.append(file.schema_arrow)
        if not sum(counts):
            raise Error(f"{source} has no rows. Export it again.")
        self.firsts = np.cumsum([0, *counts]).tolist()
        self._indexes = list(map(range_index, schemas, counts))
        if all(
            index in (None, *((UNNAMED_INDEX, range(n, n + count)) for n in (0, first)))
            and UNNAMED_INDEX not in schema.names
            for index, schema, count, first in zip(
                self._indexes, schemas, counts, self.firsts, strict=False
            )
        ):
            self._indexes = [None] * len(counts)  # Mere row numbers.
        schemas = [
            _with_index(schema, index[0]) if index else schema
            for schema, index in zip(schemas, self._indexes, strict=True)
        ]
        schema = schemas[0]
        for part, other in zip(self.files, schemas, strict=True):
            if sorted(other.names) != sorted(schema.names):
                raise Error(f"{part} has other columns than {self.files[0]}. Move one of them out.")
            if not other.equals(schema):
                with suppress(pa.ArrowException):  # What can't be cast is refused when it is read.
                    schema = pa.unify_schemas([schema, other], promote_options="permissive")
        found = partition_columns([part.label.removeprefix(source.label) for part in source.parts])
        self.in_paths = list(found)
        self.partitions = {n: values for n, values in found.items() if n not in schema.names}
        for name, values in self.partitions.items():
            schema = schema.append(pa.field(name, values.type))
        self.schema = schema

    @contextmanager
    def _opened(self, part: Location) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with part.open() as stream:
            try:
                # Unbuffered, a row group is read whole, and one may hold the entire table.
                yield pq.ParquetFile(
                    stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
                )
            except (pa.ArrowException, OSError, UnicodeError) as error:
                if getattr(error, "errno", None):  # The storage's fault, not the file's.
                    raise
                name = part if self.source.parts else self.source
                cause = str(error).strip().rstrip(".")
                raise Error(
                    f"{name} is cut or corrupt Parquet ({cause}). Download or export it again."
                ) from None

    def tables(self, part: int, paths: list[str] | None, most_rows: int) -> Iterator[pa.Table]:
        """One file's rows, with the columns that lead to `paths`, or else all."""
        with self._opened(self.files[part]) as file:
            metadata, row, names = file.metadata, 0, file.schema_arrow.names
            if paths is not None:
                wanted = set(paths)
                names = [n for n in names if n in wanted or leads_to(n, paths)]
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            size = sum(group.total_byte_size for group in groups)
            step = min(most_rows, base.BLOCK_BYTES * metadata.num_rows // max(1, size))
            for batch in file.iter_batches(max(1, step), columns=names or None, use_threads=False):
                batch.validate(full=True)
                table, count = pa.table(batch), len(batch)
                if index := self._indexes[part]:
                    table = table.append_column(index[0], pa.array(index[1][row : row + count]))
                for name, values in self.partitions.items():
                    table = table.append_column(name, pa.repeat(values[part], count))
                yield table
                row += count


class ParquetReader(Reader):
    needs_seek = True
    most_bytes = None  # Keys and other columns can be any multiple of their encoded size.

    def __init__(self, source: Source, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(source, options, precision)
        self._parts = parts = Parts(source)
        columns = find_columns(str(source), source.settings, parts.schema, parts.in_paths)
        folders = tuple(name for name in parts.in_paths if name in columns.others)
        unstored = tuple(name for name in folders if name in parts.partitions)
        columns = replace(columns, partitions=folders, only_in_paths=unstored)
        self._used, count = columns.used, len(parts.files)
        sample = (table for n in range(count) for table in parts.tables(n, self._used, 64))
        self.header = records.header_of(str(source), parts.firsts[-1], columns, sample)
        self.segments = 1 if options.limit else count

    def blocks(self, segment: int) -> Iterator[Block]:
        parts, paths = self._parts, None if self.keeps_extras else self._used
        for part in range(len(parts.files)) if self.segments == 1 else [segment]:
            row = parts.firsts[part]
            for table in parts.tables(part, paths, base.BLOCK_BYTES // self.header.row_bytes):
                yield partial(self._decode, table, row)
                row += len(table)

    def _decode(self, table: pa.Table, first_row: int) -> Decoded:
        decoded, cause = records.decode(self.header, table, first_row, extras=self.keeps_extras)
        return self.finite_only(decoded, first_row, cause)


class ParquetWriter(Writer):
    keeps_columns = holds_batches = True
    is_stream = False

    def __init__(self, header: Header, options: OutputOptions) -> None:
        super().__init__(header, options)
        self._columns = records.output_columns(header)

    def encode(self, batch: Batch) -> pa.Table:
        return records.encode(self.header.name, self._columns, batch)

    def write(self, file: IO[bytes], pieces: Iterable[pa.Table]) -> None:
        import pyarrow.parquet as pq

        # Floats gain nothing from a dictionary or from statistics, which cost most of the time.
        others = [name for name in (self._columns.key, *self._columns.others) if name is not None]
        try:
            writer = pq.ParquetWriter(
                file,
                self._columns.schema,
                use_dictionary=others,
                write_statistics=others,
                write_page_checksum=True,
            )
        except pa.ArrowNotImplementedError as error:
            raise Error(f"{self.header.name}: {error} Drop that column, or write .jsonl.") from None
        with writer:
            for piece in pieces:
                writer.write_table(piece)
