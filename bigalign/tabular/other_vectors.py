"""Finding and reading the vectors in a table's other columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.messages.errors import Error
from bigalign.model.table import Columns, non_finite_rows
from bigalign.tabular.records import vector_lists
from bigalign.tabular.schemas import is_text, item_type, leaves_of, numbered_columns, unnested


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
