"""The signs of a broken export in an update: `exploded-rows`, `filler-rows`, `conflicting-rows`."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigalign.checks import limits
from bigalign.checks.lengths import collapsed_below, exploded_beyond
from bigalign.engine.pairing.gather import Gathered, usable_pairs
from bigalign.engine.pairing.join import JoinIndex, join
from bigalign.engine.pairing.lookup import fetch_words
from bigalign.engine.pairing.row_hashes import hash_rows
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance
from bigalign.engine.sketching import rows_from_all_over
from bigalign.engine.tables.views import take
from bigalign.geometry.affine import Affine, lengths, nonzero, unit, widened
from bigalign.geometry.validation import ROUNDING, STRANGERS
from bigalign.messages.errors import counted, quote
from bigalign.messages.finding import SHOWN_KEYS, Finding, listed
from bigalign.model.table import Table

_COMMONEST = 1000  # Of a task's repeated rows, so many are counted on.
_NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Night:
    """What is wrong with an update's new rows. Each array holds their row numbers."""

    zeros: int
    exploded: np.ndarray
    collapsed: np.ndarray  # Only those that would replace a live row.
    fillers: np.ndarray


@dataclass(frozen=True)
class _Usual:
    """What the base's rows are like."""

    shortest: float
    longest: float
    centre: np.ndarray
    strangers: np.ndarray  # Centred unit rows.

    @classmethod
    def of(cls, rows: np.ndarray) -> _Usual:
        rows = widened(rows)
        centre, found = rows.sum(axis=0) / max(1, len(rows)), lengths(rows)
        strangers = unit(rows[:: len(rows) // STRANGERS + 1] - centre)
        if len(rows) < limits.LEAST_SHARED_KEYS:
            return cls(0, np.inf, centre, strangers)
        shortest = collapsed_below(found) * (rows.shape[1] >= limits.LEAST_DIM_FOR_COLLAPSE)
        return cls(shortest, exploded_beyond(found), centre, strangers)


@dataclass(frozen=True)
class _Suspects:
    """What the new rows show by themselves."""

    zeros: int
    long: np.ndarray
    has_short: bool
    repeats: Counter[int]  # By hash, the rows that occur several times.

    def __add__(self, other: _Suspects) -> _Suspects:
        return _Suspects(
            self.zeros + other.zeros,
            np.concatenate([self.long, other.long]),
            self.has_short or other.has_short,
            Counter(dict((self.repeats + other.repeats).most_common(_COMMONEST))),
        )


# What its old row says of a suspect.
_SUSPECT = np.dtype(
    [
        ("row", np.int64),
        ("was_long", bool),
        ("collapsed", bool),
        ("hash", np.uint64),
        ("old_hash", np.uint64),
        ("rank", np.float32),  # Of the old row, among strangers.
    ]
)


def inspect_night(
    run: Run, new: Table, transform: Affine, base: Table, pairs: Gathered | None
) -> Night:
    """Judge `new`, after `transform`, by a few chunks of `base`, and suspects by their old rows."""
    usual = _Usual.of(rows_from_all_over(run, base))
    work = partial(_suspects, new, transform, usual)
    found = run.fold(f"Checking {new.header.name}", work, run.groups(new), operator.add)
    repeated = [each for each, count in found.repeats.items() if count >= limits.LEAST_IDENTICAL]
    shared = np.empty(0, _SUSPECT)
    if pairs and (len(found.long) or found.has_short or repeated):
        compare = partial(_beside_old_rows, pairs, transform, usual, np.array(repeated, np.uint64))
        shared = np.concatenate(run.map("Checking shared rows", compare, pairs.groups))
    runs = (shared[shared["hash"] == each] for each in np.array(repeated, np.uint64))
    return Night(
        found.zeros,
        np.setdiff1d(found.long, shared["row"][shared["was_long"]]),
        np.sort(shared["row"][shared["collapsed"]]),
        np.sort(np.concatenate([_NO_ROWS, *(each["row"] for each in runs if _is_filler(each))])),
    )


def _is_filler(identical: np.ndarray) -> bool:
    """Tell a filler from true twins, whose old rows were alike too, and lie near the new one."""
    distinct = identical[np.unique(identical["old_hash"], return_index=True)[1]]
    return len(distinct) >= limits.LEAST_IDENTICAL and bool(
        np.median(distinct["rank"]) > limits.RANK_OF_FILLER
    )


def _suspects(new: Table, transform: Affine, usual: _Usual, group: range) -> _Suspects:
    zeros, long, has_short, hashes = 0, [], False, []
    for rows in new.scan(group, "vectors"):
        vectors = new.vectors(rows)
        live = np.flatnonzero(nonzero(vectors))
        vectors = vectors if len(live) == len(rows) else vectors[live]
        found = lengths(transform(vectors))
        zeros += len(rows) - len(live)
        long.append(rows.start + live[found > usual.longest])
        has_short |= bool((found < usual.shortest).any())
        hashes.append(hash_rows(vectors))
        advance(len(rows))
    values, counts = np.unique(np.concatenate(hashes), return_counts=True)
    repeats = dict(zip(values[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True))
    return _Suspects(zeros, np.concatenate(long), has_short, Counter(repeats))


def _beside_old_rows(
    pairs: Gathered, transform: Affine, usual: _Usual, repeated: np.ndarray, group: range
) -> np.ndarray:
    parts = [np.empty(0, _SUSPECT)]
    for source, old in usable_pairs(pairs, [group]):
        moved, hashes = transform(source.vectors), hash_rows(source.vectors)
        now = lengths(moved)
        chosen = (now > usual.longest) | (now < usual.shortest) | np.isin(hashes, repeated)
        old, now, directions = old[chosen], now[chosen], unit(moved[chosen] - usual.centre)
        own = np.einsum("ij,ij->i", directions, unit(old - usual.centre))
        found = np.empty(len(old), _SUSPECT)
        found["row"], found["hash"] = source.source_rows[chosen], hashes[chosen]
        found["was_long"] = now <= limits.EXPLODED * lengths(old)
        found["collapsed"] = now < np.minimum(usual.shortest, lengths(old) / limits.COLLAPSED)
        found["old_hash"] = hash_rows(old)
        found["rank"] = (directions @ usual.strangers.T > own[:, None] + ROUNDING).mean(axis=1)
        parts.append(found)
    return np.concatenate(parts)


def broken_rows(run: Run, night: Night, new: Table, base: str) -> Iterator[Finding]:
    """Report the exploded, collapsed and filler rows of a night."""
    name, way_out = new.header.name, "Repair or drop them."
    for rows, how, limit in (
        (night.exploded, "long", limits.EXPLODED),
        (night.collapsed, "short", limits.COLLAPSED),
    ):
        if len(rows):
            keys = tuple(fetch_words(run, new, rows[:SHOWN_KEYS]))
            cause = (
                f"{name} has {counted(len(rows), 'row')} over {limit} times as {how} as those of "
                f"{base}, as when training diverges: {listed(keys, len(rows))}."
            )
            yield Finding("exploded-rows", (name,), cause, way_out, len(rows), 0, keys)
    if count := len(night.fillers):
        keys = tuple(fetch_words(run, new, night.fillers[:SHOWN_KEYS]))
        cause = (
            f"{name} gives {count:,} keys an identical vector, as a failed model does, and {base} "
            f"gave them unrelated ones: {listed(keys, count)}."
        )
        yield Finding("filler-rows", (name,), cause, way_out, count, 0, keys)


def conflicting_rows(run: Run, new: Table) -> Finding | None:
    """Find a key that has two different vectors."""
    index = join(run, new, new)
    found = run.map("Comparing repeated keys", partial(_conflicts, index), index.groups)
    if not len(rows := np.unique(np.concatenate(found))):
        return None
    name, keys = new.header.name, tuple(fetch_words(run, new, rows[:SHOWN_KEYS]))
    cause = f"{name} has two different vectors for the key {quote(keys[0])}."
    way_out = "Keep one, or merge them with `bigalign pool`."
    return Finding("conflicting-rows", (name,), cause, way_out, len(rows), 0, keys)


def _conflicts(index: JoinIndex, group: range) -> np.ndarray:
    """Return the first row of each key in a group that comes again with another vector."""
    repeats = (matches := index.load(group))[~matches.first]
    differ = (take(index.source, repeats.rows) != take(index.source, repeats.partners)).any(axis=1)
    return repeats.partners[differ]
