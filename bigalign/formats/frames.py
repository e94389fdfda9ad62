"""A caller's pandas, polars, Arrow, Dask or Hugging Face frame, read like a table in Parquet."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.spill import Spill
from bigalign.engine.tables.arrays import map_partitions
from bigalign.files.faults import with_retries
from bigalign.files.lines import BLOCK_BYTES
from bigalign.formats.shared.arrow_reader import SAMPLE_ROWS, ArrowReader
from bigalign.formats.shared.source import Request, Source
from bigalign.messages.errors import Error
from bigalign.model.keys import KEY_NAME
from bigalign.model.table import Columns, Header, split
from bigalign.tabular.records import header_of
from bigalign.tabular.schemas import UNNAMED_INDEX, find_columns, is_number

_DASK_STRINGS = (
    " Dask turns lists into strings, unless the frame is made under "
    'dask.config.set({"dataframe.convert-string": False}).'
)


class FrameSource(Source):
    format = "frame"

    def __init__(self, name: str, data: Any, settings: dict[str, str], *, is_dask: bool) -> None:
        super().__init__(None, settings)
        self.name, self.data, self.is_dask = name, data, is_dask

    @property
    def is_matrix(self) -> bool:
        """Whether every column is a dimension: all are numbers, and none is named like a key."""
        if self.settings:
            return False
        if _is_pandas(self.data):
            names, numeric = self.data.columns, [kind.kind in "fiu" for kind in self.data.dtypes]
        else:
            names, numeric = self.data.column_names, list(map(is_number, self.data.schema.types))
        return all(numeric) and not any(KEY_NAME.fullmatch(str(name)) for name in names)

    def fingerprint(self) -> None:
        return None

    def open(self, request: Request) -> FrameReader:
        if self.is_dask:  # Only a few rows of each partition reach the client.
            self.copies.append(scratch := request.run.scratch())
            work = partial(_partition, self.name, keep=partial(_spill, scratch))
            partitions = map_partitions(request.run, work, self.data)
        else:
            partitions = [_partition(self.name, self.data, _in_memory)]
        return FrameReader(self, [each for each in partitions if each.rows], request)


def _is_pandas(data: Any) -> bool:
    return hasattr(type(data), "iloc")  # Dask's frames have it too.


def as_frame(given: Any, name: str, settings: dict[str, str]) -> FrameSource | None:
    """Return a source if `given` is a frame, without importing any library of frames."""
    kind = type(given)
    if _is_pandas(given):
        is_dask = hasattr(kind, "npartitions")
        return FrameSource(name, given, settings, is_dask=is_dask) if given.ndim == 2 else None
    if hasattr(kind, "collect_schema"):  # polars, whose own stream has types that Arrow can't take.
        return FrameSource(name, given.lazy().collect().to_arrow(), settings, is_dask=False)
    if hasattr(kind, "with_format"):  # Hugging Face's `datasets`.
        return FrameSource(name, _dataset_rows(given, name), settings, is_dask=False)
    if hasattr(kind, "__arrow_c_stream__") and hasattr(kind, "schema"):
        return FrameSource(name, pa.table(given), settings, is_dask=False)
    return None


def _dataset_rows(dataset: Any, name: str) -> pa.Table:
    """Return a Dataset's rows as it shows them. Its own `data` ignores a filter or a shuffle."""
    if isinstance(dataset, dict):
        raise Error(f"{name} holds several splits. Pass one, as in dataset['train'].")
    if not hasattr(dataset, "__len__"):
        raise Error(f"{name} is a stream. Load it without streaming=True, or save it as Parquet.")
    return dataset.with_format("arrow")[:]


@dataclass(frozen=True)
class Partition:
    """One partition of a frame: its size, its first rows, and a function to fetch each block."""

    rows: int
    sample: pa.Table
    counts_from: int | None  # If its index has no name, and counts up by one.
    blocks: Sequence[Callable[[], pa.Table]]


def _partition(
    name: str, data: Any, keep: Callable[[list[pa.Table]], Sequence[Callable[[], pa.Table]]]
) -> Partition:
    """Cut a frame into Arrow blocks, and hand them to `keep` to be stored."""
    try:
        table = pa.Table.from_pandas(data, preserve_index=True) if _is_pandas(data) else data
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise Error(
            f"{name} is not a table ({'; '.join(map(str, error.args))}). Give each column one "
            "type and a name of its own, or drop it."
        ) from None
    count, first = len(table), None
    if count and _is_pandas(data) and data.index.name is None and data.index.dtype.kind in "iu":
        first = int(data.index[0])
        first = first if np.array_equal(data.index, np.arange(first, first + count)) else None
    step = max(1, BLOCK_BYTES * count // max(1, table.nbytes))
    blocks = [table[rows.start : rows.stop] for rows in split(range(count), step)]
    # A slice would hold on to all of the partition's memory.
    sample = pa.ipc.open_stream(_serialised(table[:SAMPLE_ROWS])).read_all()
    return Partition(count, sample, first, keep(blocks))


def _serialised(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue()


def _in_memory(blocks: list[pa.Table]) -> list[Callable[[], pa.Table]]:
    return [block.slice for block in blocks]


def _without_index(schema: pa.Schema) -> pa.Schema:
    described = schema.pandas_metadata
    columns = [each for each in described["columns"] if each["field_name"] != UNNAMED_INDEX]
    metadata = {b"pandas": json.dumps(described | {"index_columns": [], "columns": columns})}
    return schema.remove(schema.get_field_index(UNNAMED_INDEX)).with_metadata(metadata)


class FrameReader(ArrowReader):
    def __init__(self, frame: FrameSource, partitions: list[Partition], request: Request) -> None:
        name, self._partitions = frame.name, partitions
        if not partitions:
            raise Error(f"{name} has no rows. Give a frame with a row for each key.")
        counts = [each.rows for each in partitions]
        try:
            schemas = [each.sample.schema for each in partitions]
            schema = schemas[0]
            if not all(map(schema.equals, schemas)):
                schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise Error(f"{name}: its partitions differ ({error}). Give all one type.") from None
        starts = zip(partitions, np.cumsum([0, *counts]), strict=False)
        if all(each.counts_from in (0, first) for each, first in starts):  # Mere row numbers.
            schema = _without_index(schema)
        if frame.is_matrix:
            columns = _matrix_columns(name, schema)
        else:
            columns = _columns(
                name, request.settings, partitions[0].sample, schema, is_dask=frame.is_dask
            )
        super().__init__(name, request.options, columns, counts)
        self.is_client_only = not frame.is_dask
        if frame.is_matrix:
            self.header = replace(self.header, columns=None)

    def tables(self, part: int, names: list[str] | None, most_rows: int) -> Iterator[pa.Table]:
        return (fetch() for fetch in self._partitions[part].blocks)

    def describe(self, columns: Columns, rows: int) -> Header:
        return header_of(self.label, rows, columns, (each.sample for each in self._partitions))


def _matrix_columns(name: str, schema: pa.Schema) -> Columns:
    index = schema.pandas_metadata["index_columns"]
    keys = pa.schema([*(schema.field(each) for each in index), ("", pa.list_(pa.float32()))])
    key = _columns(name, {}, keys.empty_table(), keys, is_dask=False).key
    return Columns(schema, key, "*", tuple(each for each in schema.names if each not in index))


def _columns(
    name: str, settings: dict[str, str], sample: pa.Table, schema: pa.Schema, *, is_dask: bool
) -> Columns:
    """Find the key and vector columns, with errors reworded for a frame, which has no path."""
    try:
        return find_columns(name, settings, schema, sample=[sample])
    except Error as error:
        message = re.sub(
            r"(?:Add|Name it with) [#,](\w+)=NAME(?: to the path)?",
            r"Pass bigalign.open(frame, \1=NAME)",
            str(error),
        ).replace("An empty #key=", 'key=""')
        lacks_lists = is_dask and "has no column of number lists" in message
        raise Error(message + _DASK_STRINGS * lacks_lists) from None


def _spill(scratch: Scratch | None, blocks: list[pa.Table]) -> list[Callable[[], pa.Table]]:
    spill = with_retries(partial(Spill.write, scratch, blocks))
    return [partial(spill.read, number) for number in range(len(blocks))]
