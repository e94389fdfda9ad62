"""Merging one table's rows into another's, word by word."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from bigalign.engine.pairing.gather import Gathered
from bigalign.engine.shuffling.spill import BucketCache
from bigalign.engine.tables import View
from bigalign.geometry.affine import Affine, nonzero, working_type
from bigalign.geometry.blending import Combine, Rows
from bigalign.messages.errors import Error, quote
from bigalign.model.table import Columns, Table


class Weighted(View):
    """Every row with the same weight."""

    def __init__(self, base: Table, weight: float) -> None:
        super().__init__(base, weighted=True)
        self._weight = weight

    def weights(self, rows: range) -> np.ndarray:
        return np.full(len(rows), float(self._weight))


class Merged(View):
    """The base, with each gathered row mapped and combined into its target row. A row of
    zeros, on either side, has no weight."""

    def __init__(
        self, base: Table, gathered: Gathered, transform: Affine, weight: float, combine: Combine
    ) -> None:
        super().__init__(base, dtype=working_type(base.header.dtype), weighted=True)
        self._gathered, self._weight, self._combine = gathered, weight, combine
        self._transform = transform.astype(working_type(gathered.source.header.dtype))
        self._last = BucketCache[range, Rows]()  # A writer asks for vectors, and then for weights.

    def _merged(self, rows: range) -> Rows:
        vectors = self.base.vectors(rows).astype(self.header.dtype)
        weights = self.base.weights(rows).copy()
        for source in self._gathered.source_rows_for(rows):
            source = source if (live := nonzero(source.vectors)).all() else source[live]
            at, new = source.target_rows - rows.start, self._transform(source.vectors)
            old = vectors[at]
            vectors[at], weights[at] = self._combine(
                old, weights[at] * nonzero(old), new, self._weight
            )
        return vectors, weights

    def vectors(self, rows: range) -> np.ndarray:
        return self._last.get(rows, self._merged)[0]

    def weights(self, rows: range) -> np.ndarray:
        return self._last.get(rows, self._merged)[1]

    def origin(self, rows: range) -> Table:
        return self if self._gathered.touches(rows) else self.base.origin(rows)


class Conformed(View):
    """A table under another's columns. Those that it lacks are null."""

    def __init__(self, base: Table, columns: Columns | None, **constants: str) -> None:
        super().__init__(base, columns=columns)
        self._constants = constants

    def extras(self, rows: range) -> pa.Table | None:
        if not (columns := self.header.columns) or not columns.others:
            return None
        own = self.base.extras(rows) if self.base.header.columns else None
        values = {name: pa.repeat(value, len(rows)) for name, value in self._constants.items()}
        values = (
            {} if own is None else dict(zip(own.column_names, own.columns, strict=True))
        ) | values
        fields = [columns.schema.field(name) for name in columns.others]
        return pa.table(
            [self._cast(values.get(f.name), f, len(rows)) for f in fields], pa.schema(fields)
        )

    def _cast(self, values: pa.Array | None, field: pa.Field, count: int) -> pa.Array:
        try:
            return pa.nulls(count, field.type) if values is None else values.cast(field.type)
        except pa.ArrowException as error:
            raise Error(
                f"{self.header.name}: the column {quote(field.name)} can't be stored as "
                f"{field.type}, as in the table that it joins ({error}). Export it with that type."
            ) from None
