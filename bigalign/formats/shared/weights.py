"""Whether a table's weights are worth a column in the output."""

from __future__ import annotations

from functools import partial

from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import View
from bigalign.model.table import Table


def weighted_if_needed(run: Run, table: Table) -> Table:
    """Return the table as unweighted if every weight is 1, unless its input had the column."""
    header = table.header
    if not header.weighted or (header.columns and header.columns.has_weights):
        return table
    found = run.map("Checking weights", partial(_has_other_weights, table), run.groups(table))
    return View(table, weighted=any(found))


def _has_other_weights(table: Table, group: range) -> bool:
    return any((table.weights(rows) != 1).any() for rows in table.scan(group, "weights"))
