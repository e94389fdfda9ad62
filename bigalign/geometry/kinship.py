"""How a column's new values relate to its old ones, on rows that have both."""

from __future__ import annotations

from typing import Literal

import numpy as np

LEAST_ROWS = 8  # Fewer can't show that the distances between rows are kept.
_CHANCE, _LEAST_LIKENESS = 6, 0.1  # Unrelated rows have a likeness of about 1.4 / rows.
_LOOSE, _TIGHT = 0.85, 0.97  # Shares of the cosine that the likeness promises.
_SAME = 0.05  # Of the rows' length.

Kinship = Literal["copy", "same map", "own map", "unknown"]


def kinship(new: np.ndarray, old: np.ndarray, mapped: np.ndarray | None) -> Kinship:
    """Say what brings new rows to the old. `mapped` is `new` through the table's own map.

    A retrained embedding keeps the distances between rows, and not their coordinates. Other lists
    keep both or neither, or slide along by some places, as a window of prices does.
    """
    norm = np.linalg.norm
    if not len(new):
        return "unknown"
    as_it_is = norm(new - old) if new.shape == old.shape else np.inf
    is_nearer = mapped is not None and norm(mapped - old) < 0.9 * as_it_is
    if len(new) < LEAST_ROWS:
        if is_nearer and mapped is not None and norm(mapped - old) < _SAME * norm(old):
            return "same map"
        return "copy" if as_it_is < _SAME * norm(old) else "unknown"

    likeness = _likeness(new, old)
    if likeness < max(_LEAST_LIKENESS, min(0.5, _CHANCE / len(new))):
        return "copy"
    if is_nearer and mapped is not None:
        cosine, spread = _cosine(mapped, old), norm(_centred(old))
        # Only where no map of its own can be fitted well is a rough match the best there is.
        enough = _TIGHT * np.sqrt(likeness) if len(new) > 2 * new.shape[1] else _LOOSE * likeness
        least_error = np.sqrt(max(0, 2 - 2 * cosine)) * spread
        if cosine >= enough and norm(mapped - old) < 1.1 * least_error + 0.01 * spread:
            return "same map"
    if new.shape == old.shape and _best_slide(new, old) >= _LOOSE * likeness:
        return "copy"
    return "own map"


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.mean(axis=0)


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    first, second = _centred(first), _centred(second)
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def _likeness(new: np.ndarray, old: np.ndarray) -> float:
    """Return the correlation of the two sides' inner products, which no rotation changes."""
    above = np.triu_indices(len(new), 1)
    return _cosine(*((rows @ rows.T)[above] for rows in map(_centred, (new, old))))


def _best_slide(new: np.ndarray, old: np.ndarray) -> float:
    """Return the best cosine of the two sides, as they are or slid by up to half their width."""
    new, old, dim = _centred(new), _centred(old), new.shape[1]
    spectra = np.fft.rfft(new, 2 * dim) * np.fft.rfft(old, 2 * dim).conj()
    products = np.fft.irfft(spectra.sum(axis=0), 2 * dim)[np.arange(-(dim // 2), dim // 2 + 1)]
    return float(products.max() / (np.linalg.norm(new) * np.linalg.norm(old) or 1))
