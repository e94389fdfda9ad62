"""Merging one table's rows into another's, word by word."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.engine.operations.gather import Gathered
from bigalign.engine.shuffling.spill import BucketCache
from bigalign.engine.tables import View
from bigalign.geometry.affine import Affine, nonzero, working_type
from bigalign.geometry.blending import Combine, Rows
from bigalign.table import Table, joined, pieces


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


class Appended(Table):
    """One table's rows, then another's."""

    def __init__(self, base: Table, more: Table) -> None:
        self._tables, self._bounds = (base, more), np.cumsum([0, len(base), len(more)])
        header, rows = base.header, len(base) + len(more)
        key_type = header.key_type if header.key_type == more.header.key_type else "text"
        dtype = working_type(header.dtype)
        header = replace(header, word_bytes=max(header.word_bytes, more.header.word_bytes))
        self.header = replace(header, rows=rows, dtype=dtype, key_type=key_type, weighted=True)

    @property
    def step(self) -> int:
        return min(self._tables[0].step, self.header.chunk_rows)

    def _read(self, rows: range, read: Callable[[Table, range], Any]) -> Any:
        parts = pieces(self._bounds, rows)
        return joined([read(self._tables[n], range(part.start, part.stop)) for n, part in parts])

    def vectors(self, rows: range) -> np.ndarray:
        dtype = self.header.dtype
        return self._read(rows, lambda table, part: table.vectors(part).astype(dtype, copy=False))

    def words(self, rows: range) -> pa.Array:
        return self._read(rows, lambda table, part: table.words(part))

    def weights(self, rows: range) -> np.ndarray:
        return self._read(rows, lambda table, part: table.weights(part))

    def origin(self, rows: range) -> Table:
        return self._tables[0].origin(rows) if rows.stop <= self._bounds[1] else self
