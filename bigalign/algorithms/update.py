"""An update of a table, as the rows that it adds, changes and removes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.algorithms.merge import new_words
from bigalign.algorithms.pairing import Pairing, join_pairs
from bigalign.arguments.checks import refuse
from bigalign.arguments.signatures import UpdateArgs
from bigalign.engine.arrays import materialise
from bigalign.engine.fitting.reduce import mean_cosines
from bigalign.engine.merging.anomalies import (
    LONGER,
    SHORTER,
    Anomalies,
    find_anomalies,
    first_conflict,
)
from bigalign.engine.merging.merge import Conformed, Merge
from bigalign.engine.merging.revise import Movement, Revised, Revision
from bigalign.engine.pairing.join import join
from bigalign.engine.pairing.select import Selected, matched, unmatched, without_zeros
from bigalign.engine.running.run import Run
from bigalign.engine.tables import Appended, View
from bigalign.formats.records import output_columns
from bigalign.geometry import blending
from bigalign.geometry.affine import IDENTITY
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.feedback import warn
from bigalign.model.table import Table
from bigalign.results.embeddings import table_of
from bigalign.results.mapping import Map

CHANGE = "change"
_MOST_ARBITRARY = 0.05  # Of a row's squared length. It would be off by a third of its length.
_LEAST_TO_COMPARE = 20  # Rows.


@dataclass(frozen=True)
class Changes:
    """The rows that an update adds, changes and removes, and the table that results."""

    table: Table
    added: Table  # These four are in the base's columns, and hold final values.
    changed: Table
    removed: Table
    reweighted: Table  # Rows of which only the weight changes.
    summary: dict[str, Any]
    movement: Movement

    def through(self, finish: Callable[[Table], Table]) -> Changes:
        """Return the same changes with each of the tables passed through `finish`."""
        table, added, changed, removed, reweighted = map(
            finish, (self.table, self.added, self.changed, self.removed, self.reweighted)
        )
        return Changes(table, added, changed, removed, reweighted, self.summary, self.movement)

    def feed(self) -> Table:
        """Return the three kinds of row as one table, with a column that names each row's kind."""
        header = self.table.header
        columns = header.columns or output_columns(header)
        if CHANGE in columns.schema.names:
            raise Error(f"{header.name} has a column {CHANGE!r}, which --changes needs. Rename it.")
        columns = replace(columns, schema=columns.schema.append(pa.field(CHANGE, pa.string())))
        parts = {"changed": self.changed, "added": self.added, "removed": self.removed}
        labelled = (Conformed(part, columns, change=name) for name, part in parts.items())
        return View(Appended(*labelled), weighted=False, batches=())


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


def apply_update(
    base: Table,
    removed: Table,
    args: UpdateArgs,
    pairing: Pairing | None = None,
    revising: Pairing | None = None,
    mapping: Map | None = None,
) -> Changes:
    """Compute an update's changes. `base` lacks the `removed` rows, and `pairing` has the new.

    `revising` has the pairs whose old rows may change.
    """
    table: Table = View(base, weighted=True)
    added = changed = reweighted = no_rows(table)
    movement, found = Movement(), Anomalies()
    if pairing:
        run, weight, new = pairing.run, float(args.new_weight), pairing.source
        transform = mapping._solution.source if mapping else IDENTITY
        found = find_anomalies(
            run, new, transform, base, pairing.gathered if pairing.count else None
        )
        refuse(_faults(pairing, found, mapping), args, mapping)
        if found.zeros:
            warn(
                f"{new.header.name} has {counted(found.zeros, 'row')} of zeros, which were skipped."
            )
        if revising and revising.count:
            combine = blending.blend if args.existing == "blend" else blending.replace
            merge = Merge(transform, weight, combine)
            revision = Revision(merge, args.existing == "keep", args.min_change, args.normalize)
            table = revised = Revised(run, base, revising.gathered, revision)
            changed, reweighted, movement = revised.changed, revised.reweighted, revised.movement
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
    return Changes(table, added, changed, removed, reweighted, summary | asdict(found), movement)


def _faults(pairing: Pairing, found: Anomalies, mapping: Map | None) -> Iterator[str]:
    """Yield what shows that the new rows come from a broken export, or can't be placed."""
    run, table, index = pairing.run, pairing.source, pairing.index
    new, base = table.header.name, pairing.target.header.name
    if found.odd_lengths:
        yield (
            f"{new} has {counted(found.odd_lengths, 'row')} over {LONGER} times as long or "
            f"{SHORTER} times as short as those of {base}, as when training diverges. Repair or "
            "drop them."
        )
    if found.identical:
        yield (
            f"{new} has {found.identical:,} identical rows that are not so in {base}, as a failed "
            "model writes them. Repair or drop them."
        )
    if index and index.repeated and (rows := first_conflict(run, join(run, table, table))):
        key = quote(table.words(range(rows[0], rows[0] + 1))[0].as_py())
        yield (
            f"{new} has two different vectors for the key {key}. Keep one, or merge them with "
            "`bigalign pool`."
        )
    arbitrary = mapping._contents.statistics.arbitrary_share if mapping else None
    if (
        mapping
        and (arbitrary or 0) > _MOST_ARBITRARY
        and index
        and index.pairs + index.repeated < len(table)
    ):
        yield (
            f"{counted(mapping.pairs, 'shared row')} can't fix a map in {table.header.dim:,} "
            f"dimensions: {arbitrary:.0%} of an added row's squared length would land anywhere. "
            f"Put more of {base}'s keys into {new}, at least as many as dimensions."
        )


def anchor_cosine(anchored: Pairing, with_base: Pairing, mapping: Map, args: UpdateArgs) -> float:
    """Return the mean cosine of mapped new rows to the anchor's, which must be in BASE's space."""
    run, transform = anchored.run, mapping._solution.source
    plain, centred = mean_cosines(run, anchored.gathered, transform)
    if with_base.count >= _LEAST_TO_COMPARE:
        # Centred, since rows in a narrow cone have high cosines in any space.
        to_base = mean_cosines(run, with_base.gathered, transform)[1]
        if to_base < centred / 2:
            anchor, base = anchored.target.header.name, with_base.target.header.name
            fault = (
                f"The anchor {anchor} is not in the space of {base}: mapped rows have a centred "
                f"cosine of {centred:.2f} to it, and of {to_base:.2f} to {base}. Name an earlier "
                "version or copy of BASE."
            )
            refuse([fault], args, mapping)
    return plain
