"""The rows in which the latest version of a table differs from the one that is restored."""

from __future__ import annotations

from functools import partial

import numpy as np

from bigalign.engine.pairing.gather import Gathered
from bigalign.engine.pairing.join import join
from bigalign.engine.pairing.merge import Conformed
from bigalign.engine.pairing.select import Selected, Taken, unmatched
from bigalign.engine.running.run import Run
from bigalign.fitting.pair_rules import Pairing
from bigalign.messages.errors import Error
from bigalign.model.changes import Changes
from bigalign.model.table import WHOLE_ROWS, Table
from bigalign.updating.folding import with_nullable_columns
from bigalign.updating.night import no_rows
from bigalign.updating.revise import differ


def changes_back(run: Run, latest: Table, restored: Table) -> Changes:
    """Compare two versions key by key. Rows that are to come back have the restored values."""
    keys = [each.header.columns and each.header.columns.key for each in (latest, restored)]
    if keys[0] != keys[1] or not keys[0]:
        raise Error(
            f"{restored.header.name} and the latest version have no key in common, which "
            "--changes needs. Name one with #key=NAME, or load the copy afresh."
        )
    restored = with_nullable_columns(restored)
    latest = Conformed(latest, columns := restored.header.columns)
    onward, back = join(run, latest, restored), join(run, restored, latest)
    if onward.repeated or back.repeated:
        raise Error(
            f"{restored.header.name} or the latest version has several rows with one key, so "
            "--changes can't say which it means. Name columns that tell them apart, as in #key=A+B."
        )
    if latest.header.dim != restored.header.dim:
        raise Error(
            f"{restored.header.name} has {restored.header.dim} dimensions, and the latest version "
            f"has {latest.header.dim}. Drop --changes, and load the copy afresh."
        )
    changed = no_rows(restored)
    if onward.pairs:
        has_extras = bool(columns and columns.others)
        gathered = Pairing(run, latest, restored, onward, extras=has_extras).gathered
        rows = run.map(
            "Comparing versions", partial(_differing, restored, gathered), gathered.groups
        )
        changed = Taken(restored, np.sort(np.concatenate(rows)))
    added, removed = Selected(run, back, unmatched), Selected(run, onward, unmatched)
    return Changes(restored, added, changed, removed, no_rows(restored))


def _differing(restored: Table, latest: Gathered, group: range) -> np.ndarray:
    found = [np.empty(0, np.int64)]
    for rows in restored.scan(group, *WHOLE_ROWS):
        batch = restored.batch(rows)
        for own in latest.source_rows_for(rows):
            old = batch.take(own.target_rows - rows.start)
            differs = (old.vectors != own.vectors).any(axis=1) | differ(old.extras, own.extras)
            found.append(own.target_rows[differs])
    return np.concatenate(found)
