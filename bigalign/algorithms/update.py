"""An update of a table, as the rows that it adds, changes and removes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.algorithms.merge import new_words
from bigalign.algorithms.pairing import Pairing, join_pairs
from bigalign.embeddings import table_of
from bigalign.engine.operations.anomalies import find_anomalies
from bigalign.engine.operations.arrays import materialise
from bigalign.engine.operations.join import join
from bigalign.engine.operations.merge import Appended, Conformed
from bigalign.engine.operations.revise import Movement, Revised, Revision
from bigalign.engine.operations.select import Selected, matched, unmatched, without_zeros
from bigalign.engine.running.run import Run
from bigalign.engine.tables import View
from bigalign.errors import Error, counted
from bigalign.feedback import warn
from bigalign.formats.records import output_columns
from bigalign.geometry import blending
from bigalign.geometry.affine import Affine
from bigalign.signatures import Update
from bigalign.table import Table

CHANGE = "change"
_COMBINE = {"blend": blending.blend, "replace": blending.replace, "keep": None}


@dataclass(frozen=True)
class Updated:
    table: Table
    added: Table  # These three are in the base's columns, and hold final values.
    changed: Table
    removed: Table
    summary: dict[str, Any]

    def changes(self) -> Table:
        """The three in one table, with a column that says which a row is."""
        header = self.table.header
        columns = header.columns or output_columns(header)
        if CHANGE in columns.schema.names:
            raise Error(f"{header.name} has a column {CHANGE!r}, which --changes needs. Rename it.")
        columns = replace(columns, schema=columns.schema.append(pa.field(CHANGE, pa.string())))
        parts = {name: getattr(self, name) for name in ("changed", "added", "removed")}
        labelled = (Conformed(part, columns, change=name) for name, part in parts.items())
        return View(Appended(*labelled), weighted=False, batches=())


def no_rows(table: Table) -> Table:
    return View(table, rows=0)


def split_off(run: Run, table: Table, keys: pa.Array) -> tuple[Table, Table]:
    """The rows that don't have one of these keys, and those that do."""
    if not (len(keys) and len(table)):
        return table, no_rows(table)
    if table.header.key_type == "position":
        raise Error(f"{table.header.name} has no keys to --remove. Name them with #words=FILE.")
    listed = table_of(keys, np.zeros((len(keys), 1), np.float16), "the keys to remove")
    index = join(run, table, materialise(run, listed))
    if not index.pairs:
        return table, no_rows(table)
    return Selected(run, index, unmatched), Selected(run, index, matched)


def pair_update(run: Run, new: Table, base: Table) -> Pairing:
    """By their keys, with the new rows in the base's columns."""
    columns = base.header.columns
    has_extras = bool(columns and columns.others and new.header.columns)
    pairing = join_pairs(run, Conformed(new, columns), base)
    return replace(pairing, extras=has_extras)


def apply_update(
    base: Table, removed: Table, pairing: Pairing | None, transform: Affine, args: Update
) -> Updated:
    """`base` is without the `removed` rows. `pairing` is None if there are no new ones."""
    table: Table = View(base, weighted=True)
    added = changed = no_rows(table)
    movement, guards = Movement(), {"zeros": 0, "odd_lengths": 0, "identical": 0}
    if pairing:
        run, weight = pairing.run, float(args.new_weight)
        found = find_anomalies(run, pairing.source, transform, base)
        guards = {name: getattr(found, name) for name in guards}
        _report(pairing.source.header.name, base.header.name, **guards)
        if pairing.count:
            revision = Revision(
                transform, weight, _COMBINE[args.existing], args.min_change, args.normalize
            )
            table = revised = Revised(run, base, pairing.gathered, revision)
            changed, movement = revised.changed, revised.movement
        if pairing.index:
            added = new_words(pairing, transform, weight)
            added = without_zeros(run, added) if found.zeros else added
            table = Appended(table, added)
    summary = {
        "shared": pairing.count if pairing else 0,
        "added": len(added),
        "changed": len(changed),
        "removed": len(removed),
        "left": len(base) - len(changed),
        "moved": {"mean": movement.total / max(1, movement.rows), "most": movement.most},
    }
    return Updated(table, added, changed, removed, summary | guards)


def _report(new: str, base: str, zeros: int, odd_lengths: int, identical: int) -> None:
    for count, problem in (
        (zeros, "of zeros, which were skipped"),
        (odd_lengths, f"far longer or shorter than those of {base}, which were used"),
        (identical, "that are identical in bulk, as a failed model's are, which were used"),
    ):
        if count:
            warn(f"{new} has {counted(count, 'row')} {problem}.")
