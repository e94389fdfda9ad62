"""Ways to combine a row with a new one for the same word. Each returns rows and weights."""

from collections.abc import Callable

import numpy as np

from bigalign.geometry.affine import lengths, unit

Rows = tuple[np.ndarray, np.ndarray]
Combine = Callable[[np.ndarray, np.ndarray, np.ndarray, float], Rows]


def mean(old: np.ndarray, weights: np.ndarray, new: np.ndarray, new_weight: float) -> Rows:
    """Return the weighted mean of each old row and its new row, and their total weight."""
    total = weights + new_weight
    rows = new - old
    rows *= (new_weight / total).astype(rows.dtype)[:, None]
    rows += old
    return rows, total


def blend(old: np.ndarray, weights: np.ndarray, new: np.ndarray, new_weight: float) -> Rows:
    """Return the weighted mean of old and new rows at their mean length, and their total weight.

    A plain mean would get shorter with every update.
    """
    rows, total = mean(old, weights, new, new_weight)
    length = (weights * lengths(old) + new_weight * lengths(new)) / total
    return unit(rows) * length.astype(rows.dtype)[:, None], total


def replace(old: np.ndarray, weights: np.ndarray, new: np.ndarray, new_weight: float) -> Rows:
    """Return the new rows with the new weight, and forget the old."""
    return new, np.full(len(new), new_weight)
