"""Vectors in a table's other columns: finding, reading and replacing them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.formats.records import vector_lists
from bigalign.formats.schemas import is_text, item_type, leaves_of, numbered_columns, unnested
from bigalign.messages.errors import Error
from bigalign.model.table import Columns, as_lists, non_finite_rows


def vector_columns(schema: pa.Schema) -> Iterator[Columns]:
    """Yield each column, or set of numbered columns, whose type could hold an embedding."""
    for field in leaves_of(schema):
        item = item_type(field.type)
        if is_text(field.type) or (item and (pa.types.is_floating(item) or item.bit_width <= 16)):
            yield Columns(schema, None, field.name)
    for name, group in numbered_columns(
        [f for f in schema if pa.types.is_floating(f.type)]
    ).items():
        yield Columns(schema, None, name, group)


def _lists(column: Columns, table: pa.Table) -> pa.Array | None:
    try:
        return vector_lists("", column, unnested("", table, column.used))
    except (Error, pa.ArrowInvalid):  # Sparse vectors, several entries to a row, or other text.
        return None


def lengths_in(column: Columns, table: pa.Table) -> Counter[int]:
    """Count the lengths of a column's lists."""
    lists = _lists(column, table)
    return Counter(filter(None, pc.list_value_length(lists).to_pylist() if lists else []))


def vectors_in(column: Columns, table: pa.Table, dim: int) -> np.ndarray:
    """Read a column as a matrix, with zeros where a row has no `dim` finite numbers."""
    vectors = np.zeros((len(table), dim))
    if lists := _lists(column, table):
        fits = pc.list_value_length(lists).fill_null(0).to_numpy() == dim
        values = lists.filter(fits).flatten()
        values = values.flatten()[0] if pa.types.is_struct(values.type) else values
        vectors[fits] = values.to_numpy(zero_copy_only=False).reshape(-1, dim)
        vectors[non_finite_rows(vectors)] = 0
    return vectors


def can_replace(column: Columns) -> bool:
    """Return whether the column is a plain one that holds any floats."""
    if column.dimensions or column.vector not in column.schema.names:
        return bool(column.dimensions)
    kind = column.schema.field(column.vector).type
    items = getattr(getattr(kind, "storage_type", kind), "value_type", pa.null())
    return is_text(kind) or pa.types.is_floating(items)


def with_vectors(column: Columns, table: pa.Table, vectors: np.ndarray, at: np.ndarray) -> pa.Table:
    """Return the table with the rows `at` of a column replaced by `vectors`."""
    picks = np.arange(len(table))
    picks[at] = len(table) + np.arange(len(at))
    for place, name in enumerate(column.used):
        field = table.schema.field(name)
        if column.dimensions:
            fresh = pa.array(vectors[:, place])
        elif is_text(field.type):
            fresh = pa.array(map(json.dumps, vectors.tolist()), pa.string())
        else:
            fresh = as_lists(vectors).cast(getattr(field.type, "storage_type", field.type))
        both = pa.chunked_array([*table[name].chunks, fresh.cast(field.type)], field.type)
        table = table.set_column(table.schema.names.index(name), field, both.take(picks))
    return table
