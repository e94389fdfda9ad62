"""A caller's NumPy or Dask array, or an earlier verb's lazy result."""

from bigalign.formats.shared.source import Request, Source
from bigalign.model.table import Table


class ArraySource(Source):
    format = "array"

    def __init__(self, table: Table) -> None:
        super().__init__(None, {})
        self._table = table

    def fingerprint(self) -> None:
        return None

    def open(self, request: Request) -> Table:
        return self._table
