"""Testing a map against chance: does a held-out word land closer to its partner than to decoys?

P@1 can't tell. An honest fit may score 1%, and so may keys that are shifted by a row, because rows
that lie together are alike. So the decoys are those very rows.
"""

import math
from collections.abc import Callable

import numpy as np

from bigalign.geometry.affine import lengths, unit

OFFSETS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])  # Of the decoys from the partner's row.
LEAST_WINS = 0.3  # Honest fits win about half of their contests or more, and luck one in nine.
_SIGNIFICANCE = 0.01
_CLEAR_WINS, _ENOUGH = 0.7, 30  # Against strangers, in at least so many contests.
_ROUNDING = 1e-5

Move = Callable[[np.ndarray], np.ndarray]


def wins(queries: np.ndarray, partners: np.ndarray, decoys: np.ndarray) -> np.ndarray:
    """Return whether each query is at least as close to its partner as to all of its decoys.

    Rows must be centred, and `decoys` are words by OFFSETS by dimensions. Other words' partners
    stand in for decoys that are zeros, and for all where adjacent rows are interchangeable.
    """
    count = len(queries)
    queries, partners, decoys = unit(queries), unit(partners), unit(decoys)
    cosines = queries @ partners.T
    own = np.diag(cosines)[:, None]
    strides = 1 + np.arange(len(OFFSETS)) * (count - 1) // len(OFFSETS)
    strangers = np.take_along_axis(cosines, (np.arange(count)[:, None] + strides) % count, axis=1)
    rivals = np.where(lengths(decoys) > 0, np.einsum("ij,ikj->ik", queries, decoys), strangers)
    # Rows that are all alike tie with everything, and say nothing of a map.
    is_telling = (cosines < own - _ROUNDING).any(axis=1)
    won, beat_strangers = (
        is_telling & (each <= own + _ROUNDING).all(axis=1) for each in (rivals, strangers)
    )
    # Among near-duplicates any of the nine wins by luck. Shifted keys make one place the favourite.
    favourite = np.bincount(rivals[~won].argmax(axis=1), minlength=1).max()
    has_favourite = favourite - won.sum() > 3 * math.sqrt(favourite + won.sum())
    are_interchangeable = (
        count >= _ENOUGH and beat_strangers.mean() >= _CLEAR_WINS and not has_favourite
    )
    return beat_strangers if are_interchangeable and won.mean() < LEAST_WINS else won


def beat_chance(won: np.ndarray) -> bool:
    """Return whether enough contests were won, and more than luck would win."""
    count, luck = len(won), 1 / min(len(OFFSETS) + 1, len(won))
    as_lucky = sum(
        math.comb(count, n) * luck**n * (1 - luck) ** (count - n)
        for n in range(int(won.sum()), count + 1)
    )
    return bool(won.all() or (won.mean() >= LEAST_WINS and as_lucky < _SIGNIFICANCE))


def mixed_up_share(queries: np.ndarray, partners: np.ndarray) -> float:
    """Estimate the share of pairs that are no closer than strangers; 0 unless clearly over 1/4.

    Half of such pairs rank in the worse half of all partners, and few others do (Storey 2002).
    """
    cosines = unit(queries) @ unit(partners).T
    worse = float(np.mean(np.diag(cosines) < np.median(cosines, axis=1) - _ROUNDING))
    standard_error = math.sqrt(1 / 8 * 7 / 8 / len(cosines))
    return min(1.0, 2 * worse) if worse > 1 / 8 + 3 * standard_error else 0.0


def partial_rotation(source: np.ndarray, target: np.ndarray) -> tuple[Move, Move]:
    """Fit a rotation on centred unit rows, and return how it moves source rows and target rows.

    Both lose the directions that the pairs don't fix, or decoys among those pairs would lie closer
    than any partner. With fewer pairs than dimensions, the SVD is only as large as their number.
    """
    means = [unit(side).mean(axis=0) for side in (source, target)]
    sides = unit(source) - means[0], unit(target) - means[1]
    (left, x), (right, y) = (
        np.linalg.qr(side.T) if len(side) < side.shape[1] else (None, side.T) for side in sides
    )
    u, strengths, vt = np.linalg.svd(x @ y.T, full_matrices=False)
    is_fixed = strengths > _ROUNDING * strengths[0]
    into = u[:, is_fixed] if left is None else left @ u[:, is_fixed]
    out_of = vt[is_fixed] if right is None else vt[is_fixed] @ right.T
    return (
        lambda rows: (unit(rows) - means[0]) @ into @ out_of,
        lambda rows: (unit(rows) - means[1]) @ out_of.T @ out_of,
    )
