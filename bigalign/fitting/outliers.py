"""Telling the pairs that agree on a map from those that don't.

Residuals are modelled as two populations (Lubin et al. 2019), so no share has to be given. One
broad population, as in any translation fit, has no outliers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigalign.geometry.affine import IDENTITY, Affine, Solution, cosines, lengths, unit
from bigalign.geometry.validation import Validation, partial_rotation

LEAST_PAIRS = 40
_MOST_STEPS = 15
_LEAST_GAIN = 0.03  # In the logarithm of the lower quartile of residuals.
_ROUNDING = 1e-3  # Residuals below this are all alike.
_LEAST_RATIO = 1.25  # Between the two populations' typical residuals.
_VALLEY = 0.4  # The density between them must fall below this share of the lower peak.
# A small part that agrees better than the rest doesn't make the rest outliers, unless their
# residuals are those of unrelated rows.
_MOST_SHARE = 0.55
_UNRELATED = 0.95
_CORE_ROUNDS = 3
_CORE_RANK = 0.05  # The share of strangers that may lie closer than a core pair's partner.
_DISTANT = 0.25  # Times the residual of unrelated rows.


@dataclass(frozen=True)
class Boundary:
    """A line that parts agreeing pairs from outliers, in the plane of log residual and log size."""

    slope: float
    threshold: float

    @classmethod
    def of(cls, residuals: np.ndarray, sizes: np.ndarray, unrelated: float) -> "Boundary | None":
        """Find the line between two populations of pairs, or return None if there is only one.

        `unrelated` is the log residual of rows that are paired by chance.
        """
        # Noise may grow with a row's length or not, so the data say how far length counts.
        centred = sizes - sizes.mean()
        slope = float(np.clip(centred @ residuals / (centred @ centred + 1e-6 * len(sizes)), -1, 0))
        if (threshold := outlier_threshold(residuals - slope * sizes)) is None:
            return None
        beyond = residuals[residuals - slope * sizes > threshold] - unrelated
        share = len(beyond) / len(residuals)
        if not share or (share > _MOST_SHARE and np.median(beyond) < np.log(_UNRELATED)):
            return None
        return cls(slope, threshold)

    def admits(self, residuals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return residuals - self.slope * sizes <= self.threshold


@dataclass(frozen=True)
class Consensus:
    """A map that most pairs agree on, and the boundary beyond which a pair is an outlier."""

    solution: Solution
    boundary: Boundary

    def agrees(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return self.boundary.admits(*log_residuals(self.solution, source, target))


def log_residuals(solution: Solution, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the logarithms of each pair's relative residual, and of its rows' size.

    The residual is divided by that size, or long rows could form a population of their own.
    """
    moved, fixed = solution.source(source), solution.target(target)
    size = (lengths(moved) + lengths(fixed)) / 2
    size = np.where(size > 0, size, 1)
    return np.log([lengths(moved - fixed) / size + _ROUNDING, size], dtype=float)


def _unrelated_residual(solution: Solution, target: np.ndarray) -> float:
    """Return the median log residual between unrelated target rows."""
    fixed = solution.target(target)
    strangers = fixed[np.random.default_rng(0).permutation(len(fixed))]
    return float(np.median(log_residuals(Solution(IDENTITY), fixed, strangers)[0]))


def outlier_threshold(residuals: np.ndarray) -> float | None:
    """Return the value that parts the residuals into two distinct populations, or else None."""
    ordered = np.sort(residuals).astype(float)
    # Expectation-maximisation finds a small population only from a start near it.
    starts = (max(1, int(share * len(ordered))) for share in (0.01, 0.2, 0.5, 0.8))
    _, shares, means, spreads = max((_mixture(ordered, n) for n in starts), key=lambda fit: fit[0])
    grid = np.linspace(means[0], means[1], 200)
    density = _densities(grid, shares, means, spreads).sum(axis=0)
    is_distinct = density.min() < _VALLEY * min(density[0], density[-1])
    if is_distinct and means[1] - means[0] > np.log(_LEAST_RATIO):
        return float(grid[density <= density.min() + 1e-9].mean())
    return None


def _densities(
    values: np.ndarray, shares: np.ndarray, means: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    squares = ((values - means[:, None]) / spreads[:, None]) ** 2
    return (shares / spreads)[:, None] * np.exp(-squares / 2) + 1e-300


def _mixture(ordered: np.ndarray, upper: int) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Fit two normal distributions. Return the log-likelihood, shares, means and deviations.

    The fit starts from the `upper` highest values in one, and the rest in the other.
    """
    is_upper = np.arange(len(ordered)) >= len(ordered) - upper
    membership, least_spread = np.stack([~is_upper, is_upper]).astype(float), 0.01
    for _ in range(40):
        counts = membership.sum(axis=1)
        means = membership @ ordered / counts
        variances = (membership * (ordered - means[:, None]) ** 2).sum(axis=1) / counts
        spreads = np.maximum(np.sqrt(variances), least_spread)
        # A handful of values can't claim to be tighter than the bulk, or any tail would pass.
        spreads = np.where(counts < LEAST_PAIRS, spreads.max(), spreads)
        densities = _densities(ordered, counts / len(ordered), means, spreads)
        membership = densities / densities.sum(axis=0)
    return float(np.log(densities.sum(axis=0)).sum()), counts / len(ordered), means, spreads


def consensus_on(solution: Solution, source: np.ndarray, target: np.ndarray) -> Consensus | None:
    """Find the outliers under a map that is fitted already, or return None if there are none.

    This serves where the pairs are too few for `find_consensus`.
    """
    residuals, sizes = log_residuals(solution, source, target)
    unrelated = _unrelated_residual(solution, target)
    # A map with a dimension for each pair fits some closely by chance, but hardly most of them.
    if len(source) < source.shape[1] and np.median(residuals) > unrelated + np.log(_DISTANT):
        return None
    boundary = Boundary.of(residuals, sizes, unrelated)
    return Consensus(solution, boundary) if boundary else None


def find_consensus(
    source: np.ndarray, target: np.ndarray, fit: Callable[[np.ndarray, np.ndarray], Solution]
) -> Consensus | None:
    """Fit a map that ignores outlying pairs, or return None if there are none.

    It fits again and again on the pairs with the smallest residuals: half of them, if that will do.
    A pair's residual always comes from a fit on other folds. Otherwise the half that a map was
    fitted on would look like a population of its own.
    """
    count = 2 if len(source) >= 8 * source.shape[1] else 5
    folds = np.arange(len(source)) % count

    def residuals_from(
        chosen: np.ndarray, x: np.ndarray, y: np.ndarray, stretch: Any = 1
    ) -> tuple[np.ndarray, Solution]:
        found, stretched = np.empty((2, len(x))), y * stretch
        for own in (folds == fold for fold in range(count)):
            others = chosen & ~own if (chosen & ~own).any() else ~own
            solution = fit(x[others], y[others])
            found[:, own] = log_residuals(solution, x[own], stretched[own])
        return found, solution

    # The first fit is on directions alone, so that a few long rows can't capture it, and the
    # first scale is the median one.
    ratios = (lengths(target) / lengths(source))[:, None]
    everything, stretch = np.ones(len(source), bool), ratios / np.median(ratios)
    (residuals, sizes), _ = residuals_from(everything, unit(source), unit(target), stretch)
    for kept in (0.5, 0.25, 0.1):
        level = np.inf
        for _ in range(_MOST_STEPS):
            closest = residuals <= np.quantile(residuals, kept)
            (residuals, sizes), solution = residuals_from(closest, source, target)
            before, level = level, np.quantile(residuals, kept / 2)
            if level > before - _LEAST_GAIN:
                break
        unrelated = _unrelated_residual(solution, target)
        # Only if most pairs are mixed up can a smaller part show more.
        if np.median(residuals) < unrelated + np.log(_UNRELATED):
            break
    if (boundary := Boundary.of(residuals, sizes, unrelated)) is None:
        return None
    (residuals, sizes), _ = residuals_from(boundary.admits(residuals, sizes), source, target)
    if (boundary := Boundary.of(residuals, sizes, unrelated)) is None:
        return None
    agree = boundary.admits(residuals, sizes)
    return Consensus(fit(source[agree], target[agree]), boundary)


@dataclass(frozen=True)
class Core:
    """A map of the pairs that are closer than strangers, and how close that is."""

    move: Affine
    centre: np.ndarray
    least_cosine: float

    def agrees(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return cosines(self.move(source) - self.centre, target - self.centre) > self.least_cosine


def find_core(source: np.ndarray, target: np.ndarray, words: np.ndarray) -> Core | None:
    """Fit again and again on the pairs that other folds' maps bring closer than strangers."""
    kept = np.ones(len(source), bool)
    for _ in range(_CORE_ROUNDS):
        kept = Validation.in_folds(source, target, words, kept).ranks < _CORE_RANK
        if kept.sum() < LEAST_PAIRS:
            return None
    move, centre = partial_rotation(source[kept], target[kept]), target[kept].mean(axis=0)
    strangers = np.random.default_rng(0).permutation(target)
    by_chance = cosines(move(source) - centre, strangers - centre)
    return Core(move, centre, float(np.quantile(by_chance, 1 - _CORE_RANK)))
