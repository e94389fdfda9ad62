"""Converting between Arrow tables and batches of words and vectors."""

from __future__ import annotations

import json
import string
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from bigalign.messages.errors import Error, counted, quote
from bigalign.model.compound_keys import key_parts
from bigalign.model.keys import as_keys, key_type_of, words_of
from bigalign.model.table import (
    MAX_WORD_BYTES,
    Batch,
    BatchMark,
    Columns,
    Header,
    as_lists,
    batch_fields,
    batch_marks,
    positions,
)
from bigalign.tabular.schemas import (
    OUR_COLUMNS,
    PRINTED_LIST,
    is_spark_vector,
    is_text,
    item_type,
    unnested,
)
from bigalign.tabular.weight_column import WEIGHT, weights_in, with_weights

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


def _parsed_lists(texts: pa.Array) -> pa.Array:
    """Parse cells such as "[0.1, 0.2]". Any other cell becomes null."""
    texts = texts.cast(pa.large_string())
    texts = pc.if_else(pc.match_substring_regex(texts, PRINTED_LIST), texts, None)
    cells = pc.split_pattern(pc.ascii_trim(texts, "[](){}" + string.whitespace), ",")
    numbers = pc.ascii_trim_whitespace(cells.values).cast(pa.float64())
    return pa.ListArray.from_arrays(cells.offsets, numbers, mask=cells.is_null())


def vector_lists(name: str, columns: Columns, table: pa.Table) -> pa.Array:
    """Return the table's vectors as one array of lists, however its columns hold them."""
    if columns.dimensions:
        values = [table[n].cast(pa.float64(), safe=False).to_numpy() for n in columns.dimensions]
        return as_lists(np.stack(values, axis=1))
    lists = table[columns.vector].combine_chunks()
    if is_text(lists.type):
        return _parsed_lists(lists)
    if not is_spark_vector(lists.type):
        return getattr(lists, "storage", lists)
    if pc.any(pc.equal(pc.struct_field(lists, "type"), 0)).as_py():
        raise Error(
            f"{name}: {quote(columns.vector)} holds sparse vectors, which bigalign doesn't read. "
            "Make them dense, with Spark's vector_to_array."
        )
    return pc.struct_field(lists, "values")


def batches_in(schema: pa.Schema) -> tuple[BatchMark, ...]:
    """Return the names and digests of the updates that a schema's metadata records."""
    metadata = schema.metadata or {}
    names, digests = (metadata.get(f"bigalign.{name}".encode(), b"{}") for name in batch_fields(()))
    return batch_marks(json.loads(names), json.loads(digests))


def header_of(
    name: str,
    rows: int,
    columns: Columns,
    sample: Iterable[pa.Table],
    precision: DTypeLike = np.float32,
) -> Header:
    """Describe a table of `rows` rows from its columns and a sample. Text is read in `precision`.

    The dimension is the commonest length in the first table of `sample` that has vectors.
    """
    schema, printed = columns.schema, pa.from_numpy_dtype(precision)
    items = [schema.field(n).type for n in columns.dimensions]
    items = items or [item_type(schema.field(columns.vector).type) or printed]
    size = max(item.bit_width // 8 if pa.types.is_floating(item) else 4 for item in items)
    kinds = [key_type_of(schema.field(each).type) for each in columns.keys]
    key_type = "text" if len(kinds) > 1 else next(iter(kinds), None)
    for table in sample:
        lists = vector_lists(name, columns, unnested(name, table, columns.used))
        if lengths := Counter(filter(None, pc.list_value_length(lists).to_pylist())):
            dim, dtype = lengths.most_common(1)[0][0], np.dtype(f"f{size}")
            header = Header(name, rows, dim, dtype, key_type or "position", columns=columns)
            header = replace(header, weighted=columns.has_weights)
            is_quantised = len(set(items)) == 1 and pa.types.is_integer(items[0])
            integers = str(items[0]) if is_quantised and items[0].bit_width <= 16 else None
            return replace(header, batches=batches_in(schema), integer_type=integers)
    raise Error(
        f"{name}: the column {quote(columns.vector)} is empty, or has no lists of numbers such as "
        "[0.1, 0.2]. Export it again."
    )


def decode(
    header: Header, table: pa.Table, first_row: int, *, extras: bool, vectors: bool = True
) -> tuple[Decoded, Callable[[int], str | None]]:
    """Convert a table to a batch, with NaN in each unusable row.

    Also return a function that says why a row is unusable. Without `vectors`, zeros stand in.
    """
    columns, dim, count = header.columns, header.dim, len(table)
    assert columns is not None
    table = unnested(header.name, table, columns.used) if vectors else table
    rows = range(first_row, first_row + count)
    words = positions(rows) if columns.key is None else words_of(table, columns.keys)
    lists = (
        vector_lists(header.name, columns, table) if vectors else as_lists(np.zeros((count, dim)))
    )
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    word_lengths = pc.binary_length(words).fill_null(-1).to_numpy()
    usable = (lengths == dim) & (word_lengths >= 0) & (word_lengths <= MAX_WORD_BYTES)
    values = (lists if usable.all() else lists.filter(usable)).flatten()
    values = values.flatten()[0] if pa.types.is_struct(values.type) else values
    with np.errstate(over="ignore"):
        matrix = values.to_numpy(zero_copy_only=False).astype(header.dtype, copy=False)
    matrix = matrix.reshape(-1, dim)
    if not usable.all():
        found, matrix = matrix, np.full((count, dim), np.nan, header.dtype)
        matrix[usable] = found

    def cause(row: int) -> str | None:
        if word_lengths[row] < 0:
            return "the key is null"
        if word_lengths[row] > MAX_WORD_BYTES:
            return f"the key is longer than {MAX_WORD_BYTES:,} bytes"
        if not lengths[row] and is_text(table[columns.vector].type):
            return f"{quote(columns.vector)} is not a list of numbers, such as [0.1, 0.2]"
        if not usable[row]:
            return f"found {counted(int(lengths[row]), 'value')}, expected {dim}"
        return None

    others = None
    if extras and columns.others:
        schema = columns.carried
        try:
            others = pa.table([table[name] for name in schema.names], schema=schema)
        except (pa.ArrowException, ValueError) as error:
            raise Error(
                f"{header.name}: a column has other types from row {first_row} on ({error}). "
                "Export all the rows alike."
            ) from None
    anomalies = Counter({EMPTY_WORD: int((word_lengths == 0).sum())})
    weights = weights_in(table) if columns.has_weights else None
    return Decoded(Batch(words, matrix, others, weights), anomalies), cause


def _holding_objects(described: dict[str, Any], name: str) -> str:
    """Return pandas's metadata, changed so that it won't turn this column's lists into strings."""
    for column in described.get("columns", []):
        if column.get("field_name") == name:
            column |= {"pandas_type": "object", "numpy_type": "object", "metadata": None}
    return json.dumps(described)


def output_columns(header: Header, *, as_list: bool = False) -> Columns:
    """Return an output table's columns: the input's, with this header's vector type and size."""
    item = pa.from_numpy_dtype(np.dtype(header.integer_type or header.dtype))
    kind = pa.list_(item, header.dim)
    key = pa.int64() if header.key_type == "integer" else pa.string()
    keys = [] if header.key_type == "position" else [("word", key)]
    plain = Columns(pa.schema([*keys, ("vector", kind)]), "word" if keys else None, "vector")
    columns = header.columns or plain
    vector, dimensions, fields = columns.vector, set(columns.dimensions), list(columns.schema)
    # Other tools' metadata may state the old dimension; pandas's only names the index.
    metadata = columns.schema.metadata or {}
    kept = [b"pandas"]
    if len(dimensions) == header.dim and not as_list:
        fields = [f.with_type(item) if f.name in dimensions else f for f in fields]
    elif dimensions:
        fields, vector = [f for f in fields if f.name not in dimensions], "vector"
        while any(field.name == vector for field in fields):
            vector += "_"
        fields, dimensions = [*fields, pa.field(vector, kind)], set()
    else:
        old = columns.schema.field(vector).type
        if is_text(old) and b"pandas" in metadata:
            metadata[b"pandas"] = _holding_objects(columns.schema.pandas_metadata, vector)
        elif is_spark_vector(old) and not as_list:
            kind = old
            kept += [] if b"num_attrs" in metadata.get(_SPARK_SCHEMA, b"") else [_SPARK_SCHEMA]
        elif pa.types.is_fixed_size_list(old):
            kind = pa.list_(old.value_field.with_type(item), header.dim)
        elif pa.types.is_list(old) or pa.types.is_large_list(old):
            listed = pa.list_ if pa.types.is_list(old) else pa.large_list
            kind = listed(old.value_field.with_type(item))
        fields = [f.with_type(kind) if f.name == vector else f for f in fields]
    metadata = {k: v for k, v in metadata.items() if k in kept}
    metadata |= {
        f"bigalign.{name}".encode(): json.dumps(value)
        for name, value in batch_fields(header.batches).items()
        if value
    }
    schema = pa.schema(fields, metadata | {OUR_COLUMNS: json.dumps([columns.key, vector])})
    names = columns.dimensions if dimensions else ()
    return replace(columns, schema=schema, vector=vector, dimensions=names)


def stored_columns(header: Header) -> Columns:
    """Return the columns of a Parquet or Lance output, which has one for weights if it has any."""
    columns = output_columns(header)
    schema = with_weights(header.name, columns.schema) if header.weighted else columns.schema
    return replace(columns, schema=schema)


def encode(name: str, columns: Columns, batch: Batch) -> pa.Table:
    """Convert a batch to a table with the columns of `output_columns` or `stored_columns`."""
    schema, count = columns.schema, len(batch)
    values = {} if batch.weights is None else {WEIGHT.name: batch.weights}
    if batch.extras is not None:
        values |= zip(batch.extras.column_names, batch.extras.columns, strict=True)
    if columns.dimensions:
        values |= zip(columns.dimensions, np.ascontiguousarray(batch.vectors.T), strict=True)
    elif is_spark_vector(kind := schema.field(columns.vector).type):
        dense = [pa.repeat(1, count), pa.nulls(count), pa.nulls(count), as_lists(batch.vectors)]
        children = [child.cast(field.type) for child, field in zip(dense, kind, strict=True)]
        values[columns.vector] = pa.StructArray.from_arrays(children, fields=list(kind))
    else:
        values[columns.vector] = as_lists(batch.vectors).cast(kind)
    try:
        parts = key_parts(batch.words, columns.keys).items()
        values |= {key: as_keys(words, schema.field(key).type) for key, words in parts}
    except ValueError as error:
        raise Error(f"{name}: {error}. Write a format whose keys are text.") from None
    return pa.table([values[name] for name in schema.names], schema=schema)


EMPTY_WORD = "empty words, kept"


@dataclass
class Decoded:
    """A batch that was read from a file, with counts of the oddities that were tolerated in it."""

    batch: Batch
    anomalies: Counter[str] = field(default_factory=Counter)
