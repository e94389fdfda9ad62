"""A word's change over a series of eras, and whether it exceeds that of a control."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigalign.geometry.affine import Affine

# The strongest directions say more of an era's topics than of a word, so they are damped. This
# power of the covariance was the best of five on planted changes: see docs/tracking.md.
_WHITENING_POWER = -0.25
_TAIL_WORDS = 50
_GRID = np.arange(-500, 10_000) / 100  # Of scores, on which words are counted.


def damping(rows: np.ndarray) -> Affine:
    """Return the transform that centres rows like these, half whitens them, and normalises them."""
    centre = rows.mean(axis=0, dtype=float)
    centred = rows - centre
    values, axes = np.linalg.eigh(centred.T @ centred)
    # Few rows estimate a covariance poorly, so it is shrunk towards the identity.
    values = np.maximum(values, 0) / (values.mean() or 1) + len(values) / len(rows) + 1e-6
    matrix = axes * values**_WHITENING_POWER
    return Affine(matrix, -centre @ matrix, normalize_output=True)


def split_contrasts(directions: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return each word's mean cosine within the sides of each split, less that across it.

    `directions` is eras by words by dimensions, with unit rows and zeros where not `present`. The
    result is splits by words, and NaN unless the word is before the split and in the era after it.
    """
    eras = len(directions)
    # The cosines within a set of unit rows add up to half of their sum's square, less their count.
    total, counts = directions.sum(axis=0), present.sum(axis=0)
    before, whole = np.zeros_like(total), np.einsum("ij,ij->i", total, total, dtype=float)
    contrasts = np.full((eras - 1, len(total)), np.nan, np.float32)
    for split, earlier in enumerate(np.cumsum(present, axis=0)[:-1]):
        before += directions[split]
        across = np.einsum("ij,ij->i", before, total - before).astype(float)
        within, pairs_across = (whole - counts) / 2 - across, earlier * (counts - earlier)
        pairs_within = counts * (counts - 1) / 2 - pairs_across
        same = np.where(pairs_within > 0, within / np.maximum(pairs_within, 1), 1)
        is_split = (earlier > 0) & present[split + 1]
        contrasts[split, is_split] = (same - across / np.maximum(pairs_across, 1))[is_split]
    return contrasts


def similarity_to_first(directions: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return each era's cosine to the word's first era, and NaN where the word is missing."""
    first = directions[present.argmax(axis=0), np.arange(present.shape[1])]
    return np.where(present, np.einsum("eij,ij->ei", directions, first), np.nan)


def score_counts(scores: np.ndarray) -> np.ndarray:
    """Count scores in the bins that `Significance` uses. Counts of several batches add up."""
    return np.bincount(_bins(scores), minlength=len(_GRID))


def _bins(scores: np.ndarray) -> np.ndarray:
    return np.maximum(np.searchsorted(_GRID, scores, side="right") - 1, 0)


@dataclass(frozen=True)
class Significance:
    """The q-value of each score: the least false discovery rate at which it counts as a change."""

    q_by_bin: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, control: np.ndarray, counts: np.ndarray) -> Significance:
        """Apply Benjamini and Hochberg's rule to `score_counts`, against a control's scores.

        A p-value is the share of the control that scores as much. Among and beyond its few highest
        scores, that share is taken to fall exponentially, at the rate that those show.
        """
        control = np.sort(control)
        p = (len(control) - np.searchsorted(control, _GRID) + 1) / (len(control) + 1)
        if len(control) >= 4 * _TAIL_WORDS:
            start = control[-_TAIL_WORDS - 1]
            # At least a normal distribution's, so that a control without noise proves nothing.
            scale = max(float(np.mean(control[-_TAIL_WORDS:] - start)), 0.3)
            scale *= 1 + _TAIL_WORDS**-0.5  # A standard error more, since the control is a sample.
            beyond = start < _GRID
            p[beyond] = _TAIL_WORDS / len(control) * np.exp((start - _GRID[beyond]) / scale)
        at_least = np.cumsum(counts[::-1])[::-1]
        rates = p * counts.sum() / np.maximum(at_least, 1)  # Above all words, as for one more.
        return cls(np.minimum.accumulate(np.minimum(rates, 1)), counts)

    def q(self, scores: np.ndarray) -> np.ndarray:
        return self.q_by_bin[_bins(scores)]

    def limit(self, rate: float) -> float | None:
        """Return the least score whose q is below a rate, or None if the control is too small."""
        passing = _GRID[self.q_by_bin < rate]
        return float(passing[0]) if len(passing) else None

    def discoveries(self, rate: float) -> int:
        """Count the words whose q is below a false discovery rate."""
        return int(self.counts[self.q_by_bin < rate].sum())
