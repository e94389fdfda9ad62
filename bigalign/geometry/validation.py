"""Where pairs land under maps that never saw them, and how they rank among strangers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigalign.geometry.affine import (
    IDENTITY,
    Affine,
    Solution,
    lengths,
    squared_lengths,
    unit,
    widened,
)

SEEN = -1  # In place of a fold, for a pair that the map was fitted on.
FOLDS = 5
STRANGERS = 256
ROUNDING = 1e-5
_EXACT = 1e-3  # Relative residuals below this are all alike.


@dataclass(frozen=True)
class Validation:
    """Pairs in one space, of which some or all were held out from the map that brought them there.

    A pair's strangers are the partners of other pairs.
    """

    moved: np.ndarray  # The source rows.
    fixed: np.ndarray  # Their partners.
    folds: np.ndarray  # Pairs of one fold went through one map.
    trusted: np.ndarray  # Which pairs are no outliers.
    target: Affine = IDENTITY  # What takes the target's other rows into this space.

    @classmethod
    def of(
        cls,
        solution: Solution,
        source: np.ndarray,
        target: np.ndarray,
        held_out: np.ndarray,
        trusted: np.ndarray,
    ) -> Validation:
        """Move pairs by one map, which was fitted without those that `held_out` flags."""
        folds = np.where(held_out, 0, SEEN)
        moved, fixed = solution.source(source), solution.target(target)
        return cls(moved, fixed, folds, trusted, solution.target)

    @classmethod
    def in_folds(
        cls,
        source: np.ndarray,
        target: np.ndarray,
        words: np.ndarray,
        trusted: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> Validation:
        """Move each fold of the pairs by a rotation that is fitted on the other folds' trusted.

        Pairs with the same number in `words` share a fold.
        """
        word_of_pair = np.unique(words, return_inverse=True)[1]
        count = int(word_of_pair.max()) + 1
        folds = np.random.default_rng(0).permutation(count)[word_of_pair]
        folds %= max(2, min(FOLDS, count // 2))
        source, target = widened(source), widened(target)
        moved = np.zeros_like(target)
        for fold in np.unique(folds):
            if (others := trusted & (folds != fold)).any():
                move = partial_rotation(
                    source[others], target[others], None if weights is None else weights[others]
                )
                moved[folds == fold] = move(source[folds == fold])
        return cls(moved, target, folds, trusted)

    @property
    def held_out(self) -> np.ndarray:
        return self.folds != SEEN

    @cached_property
    def centre(self) -> np.ndarray:
        rows = self.fixed if self.trusted.all() else self.fixed[self.trusted]
        return rows.mean(axis=0) if len(rows) else self.fixed.mean(axis=0)

    @cached_property
    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """The moved rows and their partners, centred and of length 1."""
        return unit(self.moved - self.centre), unit(self.fixed - self.centre)

    @cached_property
    def cosines(self) -> np.ndarray:
        return np.einsum("ij,ij->i", *self.directions)

    @cached_property
    def residuals(self) -> np.ndarray:
        return lengths(self.moved - self.fixed)

    @cached_property
    def _stranger_cosines(self) -> np.ndarray:
        moved, fixed = self.directions
        return moved @ fixed[np.random.default_rng(0).permutation(len(fixed))[:STRANGERS]].T

    @cached_property
    def ranks(self) -> np.ndarray:
        """For each pair, the share of strangers that lie closer than its partner."""
        return (self._stranger_cosines > self.cosines[:, None] + ROUNDING).mean(axis=1)

    def gain_over_strangers(self) -> tuple[float, float]:
        """Return by how much held-out cosines exceed those of strangers, and its standard error.

        Strangers come from a pair's own fold, so that between unrelated rows the gain is 0.
        """
        gains = []
        for fold in np.unique(self.folds[self.held_out]):
            moved, fixed = (each[self.folds == fold] for each in self.directions)
            if len(fixed) > 1:
                strangers = (fixed.sum(axis=0) - fixed) / (len(fixed) - 1)
                gains.append(np.einsum("ij,ij->i", moved, fixed - strangers))
        if not gains:
            return 0.0, math.inf
        found = np.concatenate(gains)
        # Each pair also shapes the others' maps, which doubles the variance.
        variance = 2 * self._stranger_cosines[self.held_out].var(axis=1).mean()
        return float(found.mean()), math.sqrt(variance / len(found))

    def log_residuals(self) -> np.ndarray:
        """Return the logarithm of each held-out pair's residual, as a share of its rows' size.

        That size is the geometric mean of the two lengths, so no map gains by shrinking its rows.
        """
        sizes = np.sqrt(lengths(self.moved), dtype=float) * np.sqrt(lengths(self.fixed))
        return np.log(self.residuals / np.where(sizes > 0, sizes, 1) + _EXACT)[self.held_out]


def partial_rotation(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None
) -> Affine:
    """Fit a rotation with a scale and an offset, which drops the directions that no pair fixes.

    With fewer pairs than dimensions, the SVD is only as large as their number.
    """
    means = [np.average(side, axis=0, weights=weights) for side in (source, target)]
    roots = 1 if weights is None else np.sqrt(weights)[:, None]
    centred = (source - means[0]) * roots, (target - means[1]) * roots
    sizes = [float(lengths(lengths(side))) or 1.0 for side in centred]
    (left, x), (right, y) = (
        np.linalg.qr(side.T / size) if len(side) < side.shape[1] else (None, side.T / size)
        for side, size in zip(centred, sizes, strict=True)
    )
    u, strengths, vt = np.linalg.svd(x @ y.T, full_matrices=False)
    is_fixed = strengths > np.finfo(strengths.dtype).eps * 10 * strengths[0]
    into = u[:, is_fixed] if left is None else left @ u[:, is_fixed]
    out_of = (vt[is_fixed] if right is None else vt[is_fixed] @ right.T) * (sizes[1] / sizes[0])
    matrix = into @ out_of
    return Affine(matrix, means[1] - means[0] @ matrix)


def angles(rows: np.ndarray) -> np.ndarray:
    """Return the cosines among centred rows, with zeros on the diagonal. No rotation changes them.

    A row of zeros stands for a missing one, and has no angle to any other.
    """
    present = squared_lengths(rows) > 0
    directions = unit(rows - widened(rows).sum(axis=0) / max(1, present.sum())) * present[:, None]
    found = directions @ directions.T
    np.fill_diagonal(found, 0)
    return found


def beats_shuffles(source: np.ndarray, target: np.ndarray, tries: int) -> bool:
    """Return whether two sides' angles agree better than in any of so many shuffles (Mantel)."""
    ours, theirs, rng = angles(source), angles(target), np.random.default_rng(0)
    orders = rng.permuted(np.tile(np.arange(len(ours)), (tries, 1)), axis=1)
    shuffled = np.einsum("ij,nij->n", ours, theirs[orders[:, :, None], orders[:, None]])
    own, rounding = np.vdot(ours, theirs), ROUNDING * len(ours)
    return bool(own > shuffled.min() + rounding and own > shuffled.max() - rounding)
