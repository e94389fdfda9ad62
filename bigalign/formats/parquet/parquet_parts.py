"""Parquet files as one table, with the columns that their paths and metadata hold."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.files.input_file import InputFile
from bigalign.files.lines import BLOCK_BYTES
from bigalign.files.transfers import map_together
from bigalign.formats.parquet.folders import partition_columns
from bigalign.formats.shared.arrow_reader import SAMPLE_ROWS
from bigalign.messages.errors import Error
from bigalign.tabular.parquet_file import ParquetStream, open_parquet, range_index
from bigalign.tabular.schemas import UNNAMED_INDEX
from bigalign.tabular.weight_column import without_weights


def _with_index(schema: pa.Schema, name: str) -> pa.Schema:
    """Add a column for pandas's RangeIndex to the schema, as if pandas had stored it."""
    described = schema.pandas_metadata
    column = {"name": None if name == UNNAMED_INDEX else name, "field_name": name}
    column |= {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    described |= {"index_columns": [name], "columns": [*described.get("columns", []), column]}
    metadata = schema.metadata | {b"pandas": json.dumps(described)}
    return schema.append(pa.field(name, pa.int64())).with_metadata(metadata)


class Parts:
    """Parquet files as one table, with the columns that their paths and metadata hold."""

    def __init__(self, file: InputFile) -> None:
        self.file, self.files = file, file.parts or [file.location]
        described = map_together(self._described, range(len(self.files)))
        schemas, self.groups, sizes = map(list, zip(*described, strict=True))
        counts, self.largest_group = list(map(sum, self.groups)), max(sizes)
        if not sum(counts):
            raise Error(f"{file} has no rows. Export it again.")
        self.counts, firsts = counts, np.cumsum([0, *counts]).tolist()
        self._indexes = list(map(range_index, schemas, counts))
        if all(
            index in (None, *((UNNAMED_INDEX, range(n, n + count)) for n in (0, first)))
            and UNNAMED_INDEX not in schema.names
            for index, schema, count, first in zip(
                self._indexes, schemas, counts, firsts, strict=False
            )
        ):
            self._indexes = [None] * len(counts)  # Mere row numbers.
        schemas = [
            _with_index(schema, index[0]) if index else schema
            for schema, index in zip(schemas, self._indexes, strict=True)
        ]
        schema = schemas[0]
        for part, other in zip(self.files, schemas, strict=True):
            if sorted(without_weights(other).names) != sorted(without_weights(schema).names):
                raise Error(f"{part} has other columns than {self.files[0]}. Move one of them out.")
            if not other.equals(schema):
                with suppress(pa.ArrowException):  # What can't be cast is refused when it is read.
                    schema = pa.unify_schemas([schema, other], promote_options="permissive")
        try:
            found = partition_columns([part.label.removeprefix(file.label) for part in file.parts])
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise Error(f"{file}: a folder's name can't be read ({error}). Rename it.") from None
        self.in_paths = list(found)
        self.partitions = {n: values for n, values in found.items() if n not in schema.names}
        for name, values in self.partitions.items():
            schema = schema.append(pa.field(name, values.type))
        self.schema = schema

    def name_of(self, part: int) -> object:
        return self.files[part] if self.file.parts else self.file

    @contextmanager
    def _opened(self, part: int) -> Iterator[ParquetStream]:
        with self.files[part].open() as stream, open_parquet(self.name_of(part), stream) as opened:
            yield opened

    def footer(self, part: int) -> Any:
        if part == 0:
            return self._first_footer
        with self._opened(part) as opened:
            return opened.metadata

    def _described(self, part: int) -> tuple[pa.Schema, list[int], int]:
        """Return a file's schema, the rows of each row group, and the bytes of the largest."""
        with self._opened(part) as file:
            if part == 0:  # Most tables are one file. The footers of thousands would be too large.
                self._first_footer = file.metadata
            groups = list(map(file.metadata.row_group, range(file.metadata.num_row_groups)))
            largest = max((group.total_byte_size for group in groups), default=0)
            return file.schema, [group.num_rows for group in groups], largest

    def completed(self, part: int, batch: pa.RecordBatch, first_row: int) -> pa.Table:
        """Add the columns that a file's path and metadata hold to some of its rows."""
        batch.validate(full=True)
        table, count = pa.table(batch), len(batch)
        if index := self._indexes[part]:
            table = table.append_column(index[0], pa.array(index[1][first_row : first_row + count]))
        for name, values in self.partitions.items():
            table = table.append_column(name, pa.repeat(values[part], count))
        return table

    def sample(self) -> Iterator[pa.Table]:
        """Read the table a few rows at a time, for callers that need only its start."""
        for part in range(len(self.files)):
            yield from self.tables(part, None, SAMPLE_ROWS)

    def tables(self, part: int, wanted: list[str] | None, most_rows: int) -> Iterator[pa.Table]:
        """Read one file, `most_rows` at a time, with the `wanted` columns or else all."""
        with self._opened(part) as file:
            metadata, row, names = file.metadata, 0, file.schema.names
            if wanted is not None:
                names = list(filter(set(wanted).__contains__, names))
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            size = sum(group.total_byte_size for group in groups)
            step = min(most_rows, BLOCK_BYTES * metadata.num_rows // max(1, size))
            for batch in file.batches(max(1, step), names or None):
                yield self.completed(part, batch, row)
                row += len(batch)
