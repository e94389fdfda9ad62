"""A caller's pandas, polars, Arrow or Dask frame, read as the same table in Parquet would be."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import ReadOptions
from bigalign.engine.arrays import map_partitions
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.spill import Spill
from bigalign.formats import records
from bigalign.formats.lines import BLOCK_BYTES
from bigalign.formats.records import Decoded
from bigalign.formats.schemas import UNNAMED_INDEX, find_columns, is_number
from bigalign.messages.errors import Error
from bigalign.model.keys import KEY_NAME
from bigalign.model.table import Columns, split
from bigalign.sources.base import Block, BlockSource
from bigalign.storage.faults import with_retries
from bigalign.storage.files import InputFile

_SAMPLE_ROWS = 64
_DASK_STRINGS = (
    " Dask turns lists into strings, unless the frame is made under "
    'dask.config.set({"dataframe.convert-string": False}).'
)


@dataclass(frozen=True)
class Frame:
    """It stands where a reader has a `InputFile`."""

    name: str
    data: Any
    settings: dict[str, str]
    is_dask: bool

    @property
    def is_pipe(self) -> bool:
        """Like a pipe, a frame in memory can be read only by this process."""
        return not self.is_dask

    @property
    def is_matrix(self) -> bool:
        """Numbers alone, with no column named like a key: every column is a dimension."""
        if self.settings:
            return False
        if _is_pandas(self.data):
            names, numeric = self.data.columns, [kind.kind in "fiu" for kind in self.data.dtypes]
        else:
            names, numeric = self.data.column_names, list(map(is_number, self.data.schema.types))
        return all(numeric) and not any(KEY_NAME.fullmatch(str(name)) for name in names)

    def __str__(self) -> str:
        return self.name


def _is_pandas(data: Any) -> bool:
    return hasattr(type(data), "iloc")  # Dask's frames have it too.


def as_frame(given: Any, name: str, settings: dict[str, str]) -> Frame | None:
    """None for anything else. No library of frames is imported to find out."""
    kind = type(given)
    if _is_pandas(given):
        is_dask = hasattr(kind, "npartitions")
        return Frame(name, given, settings, is_dask) if given.ndim == 2 else None
    if hasattr(kind, "collect_schema"):  # polars, whose own stream has types that Arrow can't take.
        return Frame(name, given.lazy().collect().to_arrow(), settings, False)
    if hasattr(kind, "__arrow_c_stream__") and hasattr(kind, "schema"):
        return Frame(name, pa.table(given), settings, False)
    return None


@dataclass(frozen=True)
class Partition:
    """What is known of some of a frame's rows, and how any task gets them."""

    rows: int
    sample: pa.Table
    counts_from: int | None  # If its index has no name, and counts up by one.
    blocks: Sequence[Callable[[], pa.Table]]


def partition_of(
    name: str, data: Any, keep: Callable[[list[pa.Table]], Sequence[Callable[[], pa.Table]]]
) -> Partition:
    """`keep` puts blocks of rows somewhere, and returns a function that reads each."""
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
    sample = pa.ipc.open_stream(_serialised(table[:_SAMPLE_ROWS])).read_all()
    return Partition(count, sample, first, keep(blocks))


def _serialised(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue()


def in_place(blocks: list[pa.Table]) -> list[Callable[[], pa.Table]]:
    return [block.slice for block in blocks]


def _without_index(schema: pa.Schema) -> pa.Schema:
    described = schema.pandas_metadata
    columns = [each for each in described["columns"] if each["field_name"] != UNNAMED_INDEX]
    metadata = {b"pandas": json.dumps(described | {"index_columns": [], "columns": columns})}
    return schema.remove(schema.get_field_index(UNNAMED_INDEX)).with_metadata(metadata)


class FrameSource(BlockSource):
    most_bytes = None

    def __init__(self, frame: Frame, partitions: list[Partition], options: ReadOptions) -> None:
        # Tasks get the reader, and must not get the caller's frame with it.
        super().__init__(cast(InputFile, replace(frame, data=None)), options, np.dtype("float32"))
        name, partitions = frame.name, [each for each in partitions if each.rows]
        if not partitions:
            raise Error(f"{name} has no rows. Give a frame with a row for each key.")
        self._blocks = [each.blocks for each in partitions]
        self._firsts = np.cumsum([0, *(each.rows for each in partitions)]).tolist()
        try:
            schemas = [each.sample.schema for each in partitions]
            schema = schemas[0]
            if not all(map(schema.equals, schemas)):
                schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise Error(f"{name}: its partitions differ ({error}). Give all one type.") from None
        starts = zip(partitions, self._firsts, strict=False)
        if all(each.counts_from in (0, first) for each, first in starts):  # Mere row numbers.
            schema = _without_index(schema)
        columns = _matrix_columns(name, schema) if frame.is_matrix else _columns(frame, schema)
        sample = (each.sample for each in partitions)
        self._header = records.header_of(name, self._firsts[-1], columns, sample)
        self.header = replace(self._header, columns=None) if frame.is_matrix else self._header
        self.segments = 1 if options.limit else len(partitions)

    def blocks(self, segment: int) -> Iterator[Block]:
        for part in range(len(self._blocks)) if self.segments == 1 else [segment]:
            row = self._firsts[part]
            for read in self._blocks[part]:
                yield partial(self._decode, table := read(), row)
                row += len(table)

    def _decode(self, table: pa.Table, first_row: int) -> Decoded:
        decoded, cause = records.decode(self._header, table, first_row, extras=self.keeps_extras)
        return self.finite_only(decoded, first_row, cause)


def _matrix_columns(name: str, schema: pa.Schema) -> Columns:
    index = schema.pandas_metadata["index_columns"]
    keys = pa.schema([*(schema.field(each) for each in index), ("", pa.list_(pa.float32()))])
    key = _columns(Frame(name, None, {}, False), keys).key
    return Columns(schema, key, "*", tuple(each for each in schema.names if each not in index))


def _columns(frame: Frame, schema: pa.Schema) -> Columns:
    """A frame has no path to add settings to, so the way out of an error is another."""
    try:
        return find_columns(frame.name, frame.settings, schema)
    except Error as error:
        message = re.sub(
            r"(?:Add|Name it with) [#,](\w+)=NAME(?: to the path)?",
            r"Pass bigalign.open(frame, \1=NAME)",
            str(error),
        ).replace("An empty #key=", 'key=""')
        lacks_lists = frame.is_dask and "has no column of number lists" in message
        raise Error(message + _DASK_STRINGS * lacks_lists) from None


def spill_partitions(run: Run, frame: Frame, scratch: Scratch | None) -> list[Partition]:
    """Only a few rows of each partition reach the client."""
    work = partial(partition_of, frame.name, keep=partial(_spill, scratch))
    return map_partitions(run, work, frame.data)


def _spill(scratch: Scratch | None, blocks: list[pa.Table]) -> list[Callable[[], pa.Table]]:
    spill = with_retries(partial(Spill.write, scratch, blocks))
    return [partial(spill.read, number) for number in range(len(blocks))]
