"""Lazy tables that read an embedding out of another column, or map it where it is."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from bigalign.engine.tables import View
from bigalign.formats.other_vectors import vectors_in, with_vectors
from bigalign.geometry.affine import Affine, nonzero
from bigalign.model.table import Columns, Table


class OtherVectors(View):
    """A table's keys, with the vectors of one of its other columns."""

    def __init__(self, base: Table, column: Columns, dim: int) -> None:
        name = f"{base.header.name}#vector={column.vector}"
        super().__init__(base, name=name, dim=dim, dtype=np.dtype("float64"), integer_type=None)
        self.column = column

    def vectors(self, rows: range) -> np.ndarray:
        return vectors_in(self.column, self.extras(rows), self.header.dim)


class MappedColumn(View):
    """A table with the vectors of one of its other columns through a transform."""

    def __init__(self, base: Table, column: Columns, dim: int, transform: Affine) -> None:
        super().__init__(base)
        self._column, self._dim, self._transform = column, dim, transform

    def extras(self, rows: range) -> pa.Table:
        extras = self.base.extras(rows)
        vectors = vectors_in(self._column, extras, self._dim)
        live = np.flatnonzero(nonzero(vectors))
        return with_vectors(self._column, extras, self._transform(vectors[live]), live)
