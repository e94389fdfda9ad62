"""The rows of a table that an update changes: computed once, and then laid over the table."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from bigalign.engine.pairing.gather import Gathered, SourceRows
from bigalign.engine.pairing.merge import Merge
from bigalign.engine.pairing.select import Taken
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.running.task import advance
from bigalign.engine.shuffling.staging import Part, Staged, stage_batches
from bigalign.engine.tables.views import View
from bigalign.geometry.affine import lengths, nonzero, unit, working_type
from bigalign.model.table import WHOLE_ROWS, Batch, Reading, Table, joined


@dataclass(frozen=True)
class Revision:
    """How a new row changes the one that has its word."""

    merge: Merge
    only_fills: bool  # Only rows of zeros change.
    min_change: float | None
    normalize: bool


@dataclass(frozen=True)
class Movement:
    """Of the changed rows, as shares of their old lengths."""

    rows: int = 0
    total: float = 0.0
    most: float = 0.0
    edited: int = 0  # Rows with another value in some other column.

    def __add__(self, other: Movement) -> Movement:
        return Movement(
            self.rows + other.rows,
            self.total + other.total,
            max(self.most, other.most),
            self.edited + other.edited,
        )


class Revised(View):
    """The base with some rows replaced. Chunks without one stay the base's own."""

    def __init__(self, run: Run, base: Table, gathered: Gathered, revision: Revision) -> None:
        super().__init__(base, dtype=working_type(base.header.dtype), weighted=True)
        size = gathered.count * (
            self.header.row_bytes + base.header.word_bytes + base.extra_bytes + 40
        )
        scratch = run.scratch(size)
        found = run.map(
            "Revising rows", partial(_revise, base, gathered, revision, scratch), gathered.groups
        )
        self.movement = reduce(operator.add, (each.movement for each in found), Movement())
        self._rows = np.concatenate([np.empty(0, np.uint32), *(each.rows for each in found)])
        self._patches = Staged(self.header, [each.part for each in found], scratch, has_gaps=True)
        flags = np.hstack([np.empty((2, 0), bool), *(each.flags for each in found)])
        self.changed, self.reweighted = (
            Taken(self._patches, np.flatnonzero(each).astype(self._rows.dtype)) for each in flags
        )

    def _patched(self, rows: range) -> tuple[range, np.ndarray]:
        """Return the range of replacement rows that fall in `rows`, and their positions there."""
        start, stop = np.searchsorted(
            self._rows, np.array([rows.start, rows.stop], self._rows.dtype)
        )
        return range(start, stop), self._rows[start:stop].astype(np.int64) - rows.start

    def expect(self, rows: range, reading: Reading = "vectors") -> None:
        self.base.expect(rows, reading)
        if reading != "words" and (patches := self._patched(rows)[0]):
            self._patches.expect(patches, reading)

    def vectors(self, rows: range) -> np.ndarray:
        vectors, (patches, at) = (
            self.base.vectors(rows).astype(self.header.dtype),
            self._patched(rows),
        )
        if patches:
            vectors[at] = self._patches.vectors(patches)
        return vectors

    def weights(self, rows: range) -> np.ndarray:
        weights, (patches, at) = self.base.weights(rows).copy(), self._patched(rows)
        if patches:
            weights[at] = self._patches.weights(patches)
        return weights

    def extras(self, rows: range) -> pa.Table | None:
        extras, (patches, at) = super().extras(rows), self._patched(rows)
        if extras is None or not patches:
            return extras
        picks = np.arange(len(rows))
        picks[at] = len(rows) + np.arange(len(at))
        fresh: pa.Table = self._patches.extras(patches)
        return pa.concat_tables([extras, fresh.cast(extras.schema)]).take(picks)

    def origin(self, rows: range) -> Table:
        return self if self._patched(rows)[0] else self.base.origin(rows)


@dataclass(frozen=True)
class _Revised:
    part: Part
    rows: np.ndarray
    flags: np.ndarray  # Which rows are changed, above which have only another weight.
    movement: Movement


def _revise(
    base: Table, gathered: Gathered, revision: Revision, scratch: Scratch | None, group: range
) -> _Revised:
    found, flags, movement = [np.empty(0, np.int64)], [np.empty((2, 0), bool)], Movement()

    def batches() -> Iterator[Batch]:
        nonlocal movement
        touched = list(filter(gathered.touches, base.steps(group)))
        for rows in touched:
            for reading in WHOLE_ROWS:
                base.expect(rows, reading)
        for rows in touched:
            for source in _in_one(gathered.source_rows_for(rows)):
                old = base.batch(rows).take(source.target_rows - rows.start)
                new, moves, kept = _combined(revision, old, source)
                is_edited = differ(old.extras, new.extras)
                is_changed = (moves > 0) | is_edited
                found.append(source.target_rows[kept])
                is_reweighted = new.weights != (1 if old.weights is None else old.weights)
                flags.append(np.stack([is_changed, is_reweighted & ~is_changed])[:, kept])
                moves = moves[kept & is_changed]
                total, most = float(moves.sum()), float(moves.max(initial=0))
                movement += Movement(len(moves), total, most, int(np.sum(kept & is_edited)))
                yield new.take(np.flatnonzero(kept))
            advance(0)

    part = stage_batches(scratch, batches())
    rows = joined(found).astype(np.promote_types(np.uint32, np.min_scalar_type(len(base))))
    return _Revised(part, rows, np.hstack(flags), movement)


def _in_one(parts: list[SourceRows]) -> Iterator[SourceRows]:
    """Join the parts into one batch sorted by target row, without rows of zeros."""
    if parts:
        extras = None if parts[0].extras is None else joined([part.extras for part in parts])
        source = replace(SourceRows.concatenate(parts), extras=extras)
        live = np.flatnonzero(nonzero(source.vectors))
        if len(live):
            yield source[live[np.argsort(source.target_rows[live])]]


def _combined(
    revision: Revision, old: Batch, source: SourceRows
) -> tuple[Batch, np.ndarray, np.ndarray]:
    """Merge new rows into old, and return the result, each row's move, and which to apply."""
    vectors, is_live = old.vectors.astype(working_type(old.vectors.dtype)), nonzero(old.vectors)
    before = np.ones(len(old)) if old.weights is None else old.weights
    new, weights = revision.merge(vectors, before, source.vectors)
    new = (unit(new) if revision.normalize else new).astype(vectors.dtype, copy=False)
    moves = lengths(new - vectors) / np.where(is_live, lengths(vectors), lengths(new))
    kept = ~is_live | (not revision.only_fills)
    if revision.min_change is not None:
        kept &= ~is_live | (moves > revision.min_change)
    return Batch(old.words, new, _coalesced(source.extras, old.extras), weights), moves, kept


def _coalesced(new: pa.Table | None, old: pa.Table | None) -> pa.Table | None:
    """Take each cell from `new` unless it is null there. Arrow's `coalesce` lacks nested types."""
    if new is None or old is None:
        return old
    picks = [
        np.arange(len(old)) + len(old) * np.asarray(column.is_valid()) for column in new.columns
    ]
    both = pa.concat_tables([old, new.cast(old.schema)])
    return pa.table(list(map(pa.ChunkedArray.take, both.columns, picks)), old.schema)


def differ(old: pa.Table | None, new: pa.Table | None) -> np.ndarray | bool:
    """Return which rows have another value in some column."""
    if old is None or new is None or old.equals(new):
        return False
    return np.array(list(map(operator.ne, map(repr, old.to_pylist()), map(repr, new.to_pylist()))))
