"""Merging one table's rows into another's, word by word."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.pairing.gather import Gathered
from bigalign.engine.shuffling.spill import BucketCache
from bigalign.engine.tables.views import View
from bigalign.geometry.affine import Affine, nonzero, working_type
from bigalign.geometry.blending import Combine, Rows
from bigalign.messages.errors import Error, quote
from bigalign.model.table import Columns, Table
from bigalign.tabular.schemas import is_list


class Weighted(View):
    """Every row with the same weight."""

    def __init__(self, base: Table, weight: float) -> None:
        super().__init__(base, weighted=True)
        self._weight = weight

    def weights(self, rows: range) -> np.ndarray:
        return np.full(len(rows), float(self._weight))


@dataclass(frozen=True)
class Merge:
    """How a row of one table is mapped, weighted and combined into its partner in another."""

    transform: Affine
    weight: float
    combine: Combine

    def __call__(self, old: np.ndarray, old_weights: np.ndarray, new: np.ndarray) -> Rows:
        """Return the combined rows and weights. An old row of zeros has no weight."""
        return self.combine(old, old_weights * nonzero(old), self.transform(new), self.weight)


class Merged(View):
    """The base table, with each gathered row merged into its partner whenever that is read."""

    def __init__(self, base: Table, gathered: Gathered, merge: Merge) -> None:
        super().__init__(base, dtype=working_type(base.header.dtype), weighted=True)
        transform = merge.transform.astype(working_type(gathered.source.header.dtype))
        self._gathered, self._merge = gathered, replace(merge, transform=transform)
        self._last = BucketCache[range, Rows]()  # A writer asks for vectors, and then for weights.

    def _merged(self, rows: range) -> Rows:
        vectors = self.base.vectors(rows).astype(self.header.dtype)
        weights = self.base.weights(rows).copy()
        for source in self._gathered.source_rows_for(rows):
            source = source if (live := nonzero(source.vectors)).all() else source[live]
            at = source.target_rows - rows.start
            vectors[at], weights[at] = self._merge(vectors[at], weights[at], source.vectors)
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
        fields = list(columns.carried)
        return pa.table(
            [self._cast(values.get(f.name), f, len(rows)) for f in fields], pa.schema(fields)
        )

    def _cast(self, values: pa.Array | None, field: pa.Field, count: int) -> pa.Array:
        try:
            if values is None:
                return pa.nulls(count, field.type)
            cast = values.cast(field.type)
            if values.type != field.type and _infinities(cast) > _infinities(values):
                raise pa.ArrowInvalid("a value is too large")
            return cast
        except pa.ArrowException as error:
            raise Error(
                f"{self.header.name}: the column {quote(field.name)} can't be stored as "
                f"{field.type}, as in the table that it joins ({error}). Export it with that type."
            ) from None


def _infinities(values: pa.Array) -> int:
    """Count the infinite floats in a column, which a cast to a narrower float makes silently."""
    if pa.types.is_struct(values.type):
        return sum(map(_infinities, values.flatten()))
    if is_list(values.type):
        return _infinities(pc.list_flatten(values))
    is_float = pa.types.is_floating(values.type)
    return pc.sum(pc.is_inf(values.cast(pa.float64())), min_count=0).as_py() if is_float else 0
