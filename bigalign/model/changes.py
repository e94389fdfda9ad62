"""An update of a table, in the form in which outputs take it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields

from bigalign.model.table import Table


@dataclass(frozen=True)
class Changes:
    """The rows that an update adds, changes and removes, and the table that results."""

    table: Table
    added: Table  # These four are in the base's columns, and hold final values.
    changed: Table
    removed: Table
    reweighted: Table  # Rows of which only the weight changes.

    def through(self, finish: Callable[[Table], Table]) -> Changes:
        """Return the same changes with each of the tables passed through `finish`."""
        return Changes(*(finish(getattr(self, each.name)) for each in fields(Changes)))
