"""The column in which Parquet and Lance tables keep the evidence behind each row."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from bigalign.messages.errors import Error

WEIGHT = pa.field("bigalign_weight", pa.float64())


def has_weights(schema: pa.Schema) -> bool:
    kinds = [column.type for column in schema if column.name == WEIGHT.name]
    return any(pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in kinds)


def without_weights(schema: pa.Schema) -> pa.Schema:
    return schema.remove(schema.names.index(WEIGHT.name)) if has_weights(schema) else schema


def with_weights(name: str, schema: pa.Schema) -> pa.Schema:
    if WEIGHT.name in schema.names:
        raise Error(
            f"{name} has a column {WEIGHT.name!r} that holds no numbers, and the rows' weights "
            "need that name. Rename it, or make it floats."
        )
    return schema.append(WEIGHT)


def weights_in(table: pa.Table) -> np.ndarray:
    """Read the weights. Rows that another tool added have a null, NaN or 0, and count as 1."""
    if WEIGHT.name not in table.column_names:  # Or it wrote a whole part without the column.
        return np.ones(len(table))
    weights = table[WEIGHT.name].cast(WEIGHT.type, safe=False).to_numpy()
    return np.where(np.isfinite(weights) & (weights > 0), weights, 1.0)
