"""The check `slipped-keys`: whether rows stand under the keys of other rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bigalign.checks import limits
from bigalign.checks.sample import PairSample
from bigalign.engine.pairing.join import join
from bigalign.engine.pairing.lookup import fetch_vectors
from bigalign.engine.pairing.select import Selected, Sliced, matched
from bigalign.engine.tables.views import View, mapped
from bigalign.geometry.affine import Affine, centred_cosine, unit
from bigalign.geometry.validation import Validation, angles
from bigalign.messages.errors import counted
from bigalign.messages.finding import Finding, listed
from bigalign.model.table import Table

SLIPS = np.arange(-limits.LARGEST_SLIP, limits.LARGEST_SLIP + 1)
_WINDOW = 32  # Pairs. Among fewer, some slip agrees by chance.
_MOST_SUSPECTS = 3  # Of each kind, on each side. Each costs a read.
_ALIKE_ROWS = 4  # Rows so near each other may be alike, as in alphabetical order.
_SETTLED = 0.8  # A window with this mean cosine, about its own centre, has not slipped.
_MOSTLY = 0.85  # Of the steps between rows in one order, those that go up in another like it.
_CLOSE = 0.02  # In cosine. Where pairs are nearly exact, a ratio of their distances says nothing.
_SEARCHED_ROWS = 32
_COORDINATES = 320  # Of the rows around a window. More say no more of their angles.
_WAY_OUT = "Export it again, with keys and vectors from the same rows."


class _Narrowed(View):
    def __init__(self, base: Table) -> None:
        super().__init__(base, dim=min(base.header.dim, _COORDINATES))

    def vectors(self, rows: range) -> np.ndarray:
        return self.base.vectors(rows)[:, :_COORDINATES]


def slipped_keys(sample: PairSample, *, everywhere: bool) -> Finding | None:
    """Find rows that agree better with the keys a few rows away, on either side.

    It compares the angles within a window of pairs, so it needs no map, and works when all rows
    have slipped. With `everywhere`, a slip doesn't count if the pairs that agree best lack it.
    """
    found = [finding for side in (0, 1) if (finding := _slip_on(sample, side, everywhere))]
    return max(found, key=lambda each: each.measured or 0, default=None)


def _slip_on(sample: PairSample, side: int, everywhere: bool) -> Finding | None:
    validation, order = sample.validation, np.unique(sample.rows[side], return_index=True)[1]
    if len(order) < 2 * _WINDOW:
        return None
    starts = np.union1d(np.arange(0, len(order) - _WINDOW, _WINDOW // 2), len(order) - _WINDOW)
    windows = order[starts[:, None] + np.arange(_WINDOW)]
    agreement = np.array([_agreement(validation, each) for each in windows])
    # A noisy tail agrees as badly as slipped rows do, but its rows are short.
    residuals = np.median(validation.residuals[windows], axis=1) * (agreement < _SETTLED)
    suspects = np.union1d(*(each.argsort()[:_MOST_SUSPECTS] for each in (agreement, -residuals)))

    def gains_in(number: int) -> np.ndarray:
        return _gains_by_slip(sample, side, windows[number])

    for suspect in suspects[agreement[suspects] < _SETTLED]:
        gains = gains_in(suspect)
        if (best := _favourite(gains, limits.LEAD_OF_SLIP)) is None:
            continue
        # Among so many slips and windows, chance has its favourites. Fresh pairs must bear it out.
        beside = (n for n in (suspect - 2, suspect + 2) if 0 <= n < len(windows))
        if not any(_bears_out(gains, gains_in(n)) for n in beside):
            continue
        if everywhere and gains_in(int(agreement.argmax()))[best] < -limits.GAIN_FROM_SLIP:
            return None
        slip, window = int(SLIPS[best]), windows[suspect]
        rows, keys = sample.rows[side][window], sample.keys(window, side)
        cause = (
            f"{sample.names[side]}: keys have slipped against their vectors. In rows "
            f"{rows[0] + 1:,} to {rows[-1] + 1:,} at least, each key's vector stands "
            f"{counted(abs(slip), 'row')} {'below' if slip > 0 else 'above'} it: "
            f"{listed(keys, len(window))}."
        )
        return _finding(
            sample, side, window, cause, float(gains[best]), limits.GAIN_FROM_SLIP, keys
        )
    return None


def _gains_by_slip(sample: PairSample, side: int, window: np.ndarray) -> np.ndarray:
    """Return how much better the two sides' angles within a window correlate after each slip."""
    table, wanted = sample.tables[side], sample.rows[side][window] + SLIPS[:, None]
    vectors = fetch_vectors(sample.run, _Narrowed(table), wanted.clip(0, len(table) - 1).ravel())
    slipped = vectors.reshape(*wanted.shape, -1)
    slipped[(wanted < 0) | (wanted >= len(table))] = 0
    partners = unit(angles(sample.vectors[1 - side][window]).ravel())
    correlations = np.array([unit(angles(each).ravel()) @ partners for each in slipped])
    return correlations - correlations[limits.LARGEST_SLIP]


def _favourite(gains: np.ndarray, lead: float = 0) -> int | None:
    """Return the place of the slip that gains most, if it gains enough and has this `lead`.

    Each slip is measured against those around it, because where rows drift, all of those gain.
    """
    around = sliding_window_view(np.pad(gains, _ALIKE_ROWS, "reflect"), 2 * _ALIKE_ROWS + 1)
    best, peaks = int(gains.argmax()), gains - np.median(around, axis=1)
    runner_up = peaks[abs(SLIPS - SLIPS[best]) > _ALIKE_ROWS].max()
    return (
        best if peaks[best] >= lead * runner_up and gains[best] >= limits.GAIN_FROM_SLIP else None
    )


def _bears_out(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether a second window has the first one's favourite, and both far beyond chance."""
    together = _favourite(first + second, limits.LEAD_IN_BOTH_WINDOWS)
    return first.argmax() == _favourite(second) == together


def reordered_keys(sample: PairSample) -> Finding | None:
    """Find a stretch of rows that have lost their partners, and that fit each other's instead."""
    is_lost = sample.validation.ranks > limits.RANK_OF_LOST_PAIR
    for side in (0, 1):
        order = np.argsort(sample.rows[side])
        for part in _stretches(is_lost[order]):
            width = max(_WINDOW, (part.stop - part.start) // 4)
            before, after = order[: part.start][-width:], order[part.stop :][:width]
            sides = [each for each in (before, after) if len(each) >= _WINDOW // 2]
            beside = max(sides, key=partial(_agreement, sample.validation), default=None)
            if beside is not None and (
                finding := _reordering_of(sample, side, order[part], beside)
            ):
                return finding
    return None


def _reordering_of(
    sample: PairSample, side: int, stretch: np.ndarray, beside: np.ndarray
) -> Finding | None:
    """Judge a stretch of lost pairs by the pairs `beside` it.

    A noisy tail fades, and keeps the size of its residuals. Rows of noise, and rows that really
    changed, fit no partner of the stretch as well as their neighbours fit their own.
    """
    validation = sample.validation
    within, around = (_agreement(validation, each) for each in (stretch, beside))
    if within > around - limits.DROP_AT_STRETCH or within > around / 2:
        return None
    residual, usual = (np.median(validation.residuals[each]) for each in (stretch, beside))
    if residual < limits.RESIDUALS_OF_STRETCH * usual:
        return None
    searched = stretch[:: math.ceil(len(stretch) / _SEARCHED_ROWS)]
    own = float(np.median(validation.cosines[searched]))
    best = float(np.median(_nearest_cosines(sample, searched, side, stretch)))
    theirs = float(np.median(validation.cosines[beside]))
    limit = max(
        limits.FIT_OF_OTHER_KEYS * theirs, 1 - limits.DISTANCE_RATIO**2 * (1 - theirs) - _CLOSE
    )
    if best < limit or best - own < limits.DROP_AT_STRETCH:
        return None
    rows, keys = sample.rows[side][stretch], sample.keys(stretch, side)
    cause = (
        f"{sample.names[side]}: the keys of rows {rows[0] + 1:,} to {rows[-1] + 1:,} have slipped "
        f"or were reordered: {listed(keys, len(stretch))}. Those rows have a cosine of {own:.2f} "
        f"to their own partners, and of {best:.2f} to each other's."
    )
    return _finding(sample, side, stretch, cause, best, limit, keys)


def _agreement(validation: Validation, places: np.ndarray) -> float:
    """Return some pairs' mean cosine about their own centre, since a category's rows are alike."""
    return centred_cosine(validation.moved[places], validation.fixed[places])


def _stretches(is_lost: np.ndarray) -> Iterator[slice]:
    """Yield the stretches in which lost pairs lie far closer together than chance puts them."""
    share, within = is_lost.mean(), 1 - 2 * limits.RANK_OF_LOST_PAIR
    if not 0 < share < within:
        return
    log_odds = np.where(is_lost, math.log(within / share), math.log((1 - within) / (1 - share)))
    least = math.log(len(is_lost) * limits.ODDS_OF_STRETCH)
    for _ in range(_MOST_SUSPECTS):
        totals = np.concatenate([[0], np.cumsum(log_odds)])
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        start = int(totals[: stop + 1].argmin())
        if totals[stop] - totals[start] < least:
            return
        yield slice(start, stop)
        log_odds[start:stop] = -least


def _nearest_cosines(
    sample: PairSample, places: np.ndarray, side: int, stretch: np.ndarray
) -> np.ndarray:
    """Return the cosine of some moved rows to the nearest partner of any row in a stretch."""
    validation, rows = sample.validation, sample.rows[side][stretch]
    partners: Table = Sliced(sample.tables[side], range(rows[0], rows[-1] + 1))
    if side == 0:
        index = join(sample.run, sample.tables[1], partners, ignore_case=True)
        partners = Selected(sample.run, index, matched)
    target = mapped(mapped(partners, validation.target), Affine(None, -validation.centre))
    work = partial(_highest_cosines, validation.directions[0][places], target)
    return sample.run.fold("Searching", work, list(target.steps()), np.maximum)


def _highest_cosines(directions: np.ndarray, table: Table, rows: range) -> np.ndarray:
    return (directions @ unit(table.vectors(rows)).T).max(axis=1)


def _finding(
    sample: PairSample,
    side: int,
    places: np.ndarray,
    cause: str,
    measured: float,
    limit: float,
    keys: tuple[str, ...],
) -> Finding:
    """Blame one side, and the other too if it has these pairs in the same order."""
    names, way_out = sample.names[side : side + 1], _WAY_OUT
    if np.mean(np.diff(sample.rows[1 - side][places]) > 0) > _MOSTLY:
        names = sample.names
        way_out = f"It may be {sample.names[1 - side]} instead, which has the same order. {way_out}"
    return Finding("slipped-keys", names, cause, way_out, measured, limit, keys)
