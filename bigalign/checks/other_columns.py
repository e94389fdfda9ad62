"""The check `unaligned-column`: whether an update would copy an embedding from another space."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bigalign.checks.limits import COSINE_OF_OTHER_LISTS
from bigalign.checks.spaces import two_spaces
from bigalign.engine.running.run import Run
from bigalign.engine.tables.second_embedding import OtherVectors
from bigalign.messages.finding import Finding
from bigalign.model.table import MAX_DIM, Columns, Table
from bigalign.tabular.other_vectors import lengths_in, vector_columns


def other_columns_apart(run: Run, new: Table, base: Table) -> Iterator[Finding]:
    """Find each column of `new` that would be copied into `base` from another space."""
    assert base.header.columns is not None
    columns = list(vector_columns(base.header.columns.carried))
    if not columns:
        return
    dims = run.map("Looking at other columns", partial(_dimensions, columns), [new, base])
    for column, dim, old_dim in zip(columns, *dims, strict=True):
        if dim == old_dim and 1 < dim <= MAX_DIM:
            way_out = (
                "An update maps one column and copies the others. Drop this one from NEW, or first "
                f"`bigalign align` it, with #vector={column.vector} after both paths."
            )
            ours, theirs = (OtherVectors(each, column, dim) for each in (new, base))
            finding = two_spaces(run, ours, theirs, way_out)
            if finding and (finding.measured or 0) < COSINE_OF_OTHER_LISTS:
                yield replace(finding, check="unaligned-column")


def _dimensions(columns: list[Columns], table: Table) -> list[int]:
    """Return the commonest length among each column's first lists, or 0 if it has none."""
    found = [0] * len(columns)
    for rows in table.steps():
        extras = table.extras(rows)
        assert extras is not None
        for place, column in enumerate(columns):
            if not found[place] and (lengths := lengths_in(column, extras)):
                found[place] = lengths.most_common(1)[0][0]
        if all(found):
            break
    return found
