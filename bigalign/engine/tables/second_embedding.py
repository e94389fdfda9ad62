"""A lazy table that reads an embedding out of one of a table's other columns."""

from __future__ import annotations

import numpy as np

from bigalign.engine.tables.views import View
from bigalign.model.table import Columns, Table
from bigalign.tabular.other_vectors import vectors_in


class OtherVectors(View):
    """A table's keys, with the vectors of one of its other columns."""

    def __init__(self, base: Table, column: Columns, dim: int) -> None:
        name = f"{base.header.name}#vector={column.vector}"
        super().__init__(base, name=name, dim=dim, dtype=np.dtype("float64"), integer_type=None)
        self.column = column

    def vectors(self, rows: range) -> np.ndarray:
        return vectors_in(self.column, self.extras(rows), self.header.dim)
