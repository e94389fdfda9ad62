"""Checking a night, and computing the rows that it adds, changes and removes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.arguments.signatures import UpdateArgs
from bigalign.checks.broken_rows import Night, broken_rows, conflicting_rows, inspect_night
from bigalign.checks.refusal import refuse
from bigalign.checks.spaces import DROP_NO_ALIGN, two_spaces
from bigalign.engine.pairing.join import join
from bigalign.engine.pairing.merge import Conformed, Merge
from bigalign.engine.pairing.select import Selected, matched, unmatched, without_zeros
from bigalign.engine.running.run import Run
from bigalign.engine.tables.arrays import materialise
from bigalign.engine.tables.views import Appended, View, mapped
from bigalign.fitting.pair_rules import Pairing, join_pairs
from bigalign.fitting.reduce import mean_cosine
from bigalign.geometry import blending
from bigalign.geometry.affine import IDENTITY
from bigalign.messages.errors import Error, counted
from bigalign.messages.feedback import warn
from bigalign.model.changes import Changes
from bigalign.model.table import Table
from bigalign.results.embeddings import table_of
from bigalign.results.mapping import Map
from bigalign.updating.folding import new_words
from bigalign.updating.revise import Movement, Revised, Revision


@dataclass(frozen=True)
class Update(Changes):
    """An update's changes, with what was measured of them."""

    summary: dict[str, Any]
    movement: Movement


def no_rows(table: Table) -> Table:
    return View(table, rows=0)


def split_off(run: Run, table: Table, keys: pa.Array) -> tuple[Table, Table]:
    """Split a table into the rows without one of these keys, and the rows with one."""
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
    """Pair new rows with the base's by key, after giving them the base's columns."""
    columns = base.header.columns
    has_extras = bool(columns and columns.others and new.header.columns)
    pairing = join_pairs(run, Conformed(new, columns), base)
    return replace(pairing, extras=has_extras)


def no_shared_keys(pairing: Pairing) -> Error:
    """Return the error for a night that has nothing to fit a map on."""
    return Error(
        f"{pairing.nothing_shared} If the new rows are in the same space as the old, add "
        "--no-align. If they come from a new training, export some of the old keys with them."
    )


def apply_update(
    base: Table,
    removed: Table,
    args: UpdateArgs,
    pairing: Pairing | None = None,
    revising: Pairing | None = None,
    mapping: Map | None = None,
) -> Update:
    """Compute an update's changes. `base` lacks the `removed` rows, and `pairing` has the new.

    `revising` has the pairs whose old rows may change.
    """
    table: Table = View(base, weighted=True)
    added = changed = reweighted = no_rows(table)
    movement, night = Movement(), None
    if pairing:
        run, weight = pairing.run, float(args.new_weight)
        transform = mapping.solution.source if mapping else IDENTITY
        night = _check_night(pairing, mapping, args)
        if revising and revising.count:
            combine = blending.blend if args.existing == "blend" else blending.replace
            merge = Merge(transform, weight, combine)
            revision = Revision(merge, args.existing == "keep", args.min_change, args.normalize)
            table = revised = Revised(run, base, revising.gathered, revision)
            changed, reweighted, movement = revised.changed, revised.reweighted, revised.movement
        if pairing.index:
            added = new_words(pairing, transform, weight)
            added = without_zeros(run, added) if night.zeros else added
            table = Appended(table, added)
    summary = {
        "shared": pairing.count if pairing else 0,
        "added": len(added),
        "changed": len(changed),
        "removed": len(removed),
        "left": len(base) - len(changed),
        "moved": {"mean": movement.total / max(1, movement.rows), "most": movement.most},
        "zeros": night.zeros if night else 0,
        "odd_lengths": len(night.exploded) + len(night.collapsed) if night else 0,
        "identical": len(night.fillers) if night else 0,
    }
    return Update(table, added, changed, removed, reweighted, summary, movement)


def _check_night(pairing: Pairing, mapping: Map | None, args: UpdateArgs) -> Night:
    """Refuse new rows that come from a broken export, or from another space under --no-align."""
    run, new, base, index = pairing.run, pairing.source, pairing.target, pairing.index
    if args.no_align:
        refuse([two_spaces(run, new, base, DROP_NO_ALIGN)], args)
    transform = mapping.solution.source if mapping else IDENTITY
    night = inspect_night(run, new, transform, base, pairing.gathered if pairing.count else None)
    conflict = conflicting_rows(run, new) if index and index.repeated else None
    refuse([*broken_rows(run, night, new, base.header.name), conflict], args, mapping)
    if night.zeros:
        warn(f"{new.header.name} has {counted(night.zeros, 'row')} of zeros, which were skipped.")
    return night


def anchor_cosine(anchored: Pairing, base: Table, mapping: Map, args: UpdateArgs) -> float:
    """Return the mean cosine of mapped new rows to the anchor's, which must be in BASE's space."""
    run, transform = anchored.run, mapping.solution.source
    # The anchor may share no key with BASE, so the new rows stand in for it.
    in_anchor_space = View(mapped(anchored.source, transform), name=anchored.target.header.name)
    way_out = "As the anchor, name an earlier version or copy of BASE."
    refuse([two_spaces(run, in_anchor_space, base, way_out)], args, mapping)
    return mean_cosine(run, anchored.gathered, transform)
