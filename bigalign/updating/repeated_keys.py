"""Which rows an update may change, where BASE holds a key more than once."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from bigalign.engine.pairing.join import JoinIndex, Matches, join
from bigalign.engine.pairing.select import matched
from bigalign.engine.tables.views import read_nonzero, read_rows, take
from bigalign.fitting.pair_rules import Pairing, pair_rows
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.feedback import warn
from bigalign.model.compound_keys import JOINT, joined_key
from bigalign.model.keys import as_words, key_type_of
from bigalign.model.table import Table, split
from bigalign.tabular.schemas import UNNAMED_INDEX
from bigalign.updating.revise import differ


def pairs_to_revise(pairing: Pairing, *, only_fills: bool, may_copy: bool) -> Pairing:
    """Pair each new row with every row that it stands for, and refuse a key that names several.

    With `may_copy`, rows that are alike in every column count as one, and all of them change.
    With `only_fills`, an unclear key is left as it is.
    """
    run, new, base = pairing.run, pairing.source, pairing.target
    if not (pairing.index and pairing.count) or base.repeats == 0:
        return pairing
    index = join(run, base, new)
    found = run.map("Finding repeated keys", partial(_repeats, index), index.groups)
    if not any(map(len, found)):
        return pairing

    named = run.map("Finding their first rows", partial(_named, index), index.groups)
    old_rows, new_rows = np.hstack([[each.rows, each.partners] for each in named])
    _, firsts, places = np.unique(new_rows, return_index=True, return_inverse=True)
    copies = np.stack([old_rows, old_rows[firsts][places]])
    is_copy = copies[0] != copies[1]
    copies, unclear = copies[:, is_copy], new_rows[is_copy]
    if may_copy:
        parts = split(range(len(unclear)), base.step)
        pieces = [copies[:, part.start : part.stop] for part in parts]
        differs = run.map("Comparing repeated keys", partial(_differ_from_first, base), pieces)
        unclear = unclear[np.concatenate(differs)]

    is_unclear = np.isin(new_rows, unclear)
    # A new row of zeros changes nothing.
    at_stake = old_rows[is_unclear][_are_live(pairing, new, new_rows[is_unclear])]
    if len(at_stake) and not only_fills:
        raise _unclear_key(base, new, at_stake, may_copy)
    if empty := int(np.sum(~_are_live(pairing, base, at_stake))):
        warn(f"{base.header.name}: {counted(empty, 'row')} with a repeated key got no vector.")
    if is_unclear.all():
        return replace(pairing, index=replace(pairing.index, pairs=0))
    clear = np.stack([new_rows, old_rows])[:, ~is_unclear]
    return replace(pair_rows(run, new, base, clear), extras=pairing.extras)


def _named(index: JoinIndex, group: range) -> Matches:
    matches = index.load(group)
    return matches[matched(matches)]


def _repeats(index: JoinIndex, group: range) -> Matches:
    """Return the first of a group's rows that repeats a key which the other side has too."""
    matches = _named(index, group)
    return matches[~matches.first][:1]


def _differ_from_first(base: Table, rows: np.ndarray) -> np.ndarray:
    """Return whether each row of `rows[0]` differs, in any column, from the one below it."""
    differs = (take(base, rows[0]) != take(base, rows[1])).any(axis=1)
    columns = base.header.columns
    # A frame's row numbers are no part of its data.
    if names := [name for name in columns.others if name != UNNAMED_INDEX] if columns else []:
        ascending = (np.unique(side, return_inverse=True) for side in rows)
        sides = (read_rows(base, each, base.extras).take(slots) for each, slots in ascending)
        differs |= differ(*(side.select(names) for side in sides))
    return differs


def _are_live(pairing: Pairing, table: Table, rows: np.ndarray) -> np.ndarray:
    if not len(rows):
        return np.empty(0, bool)
    run = pairing.run
    live = run.map("Finding zeros", partial(read_nonzero, table), run.groups(table))
    return np.concatenate(live)[rows]


def _unclear_key(base: Table, new: Table, rows: np.ndarray, may_copy: bool) -> Error:
    key, names = quote(base.words(range(rows[0], rows[0] + 1))[0].as_py()), _wider_key(base, rows)
    advice = "Name columns that tell the rows apart with #key=NAME or #key=A+B"
    if names:
        advice = f"One more column tells them apart, so give both inputs #key={names}"
    return Error(
        f"{base.header.name} has several rows with the key {key}{', which differ' * may_copy}, "
        f"and {new.header.name} doesn't say which one it means. "
        f"{advice}. Or --remove the key in an update of its own first, or merge its rows with "
        "`bigalign pool`."
    )


def _wider_key(base: Table, rows: np.ndarray) -> str | None:
    """Return the key with one more column, if that tells these rows apart.

    Of several such columns, the one with the fewest values is a group, such as a tenant.
    """
    if not ((columns := base.header.columns) and columns.others):
        return None
    rows = np.unique(rows)
    words, found = read_rows(base, rows, base.words), []
    for name in (
        f.name for f in columns.carried if key_type_of(f.type) and f.name != UNNAMED_INDEX
    ):
        part = as_words(read_rows(base, rows, base.extras)[name])
        if len(joined_key([part, words]).drop_null().unique()) == len(rows):
            found.append((len(part.unique()), name))
    return JOINT.join([min(found)[1], *columns.keys]) if found else None
