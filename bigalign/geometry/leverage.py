"""Finding pairs so long that one alone would move a map, or its scale, by over 1%."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bigalign.geometry.affine import lengths
from bigalign.geometry.sums import pair_weights

_MOST_SHARE = 0.01  # Of a side's sum of squares.
# Among few pairs all rows weigh much. These many times the usual length are always admitted: with
# any partner, and with one that suits.
_ORDINARY = 2, 4
_EXPLODED = 10  # Times the median. Longer rows are left out of what counts as usual.
_ODD_RATIO = 7  # Median absolute deviations.
_LEAST_ODD_RATIO = math.log(1.5)


def weighted_lengths(weighting: str, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the source rows' lengths above the target rows', as they count in the sums."""
    found = np.stack([lengths(source), lengths(target)], dtype=float)
    weights = pair_weights(weighting, source, target)
    return found if weights is None else found * np.sqrt(weights)


@dataclass(frozen=True)
class LengthLimits:
    """Limits on the lengths of a pair's two rows, beyond which a fit leaves the pair out."""

    weighting: str
    influential: np.ndarray  # A longer row is left out if its partner's length doesn't suit it,
    longest: np.ndarray  # and one longer than this in any case.
    ratios: tuple[float, float]  # The usual range of log(source length / target length).

    @classmethod
    def of(cls, weighting: str, source: np.ndarray, target: np.ndarray, pairs: int) -> LengthLimits:
        """Estimate the limits from a sample, for a fit on `pairs` pairs in all."""
        found, limits = weighted_lengths(weighting, source, target), []
        for rows, sizes in zip((source, target), found, strict=True):
            is_usual = sizes <= _EXPLODED * np.median(sizes)
            # In a narrow cone, a row pulls on the map by its distance from the mean.
            shares = is_usual * sizes / lengths(rows) / is_usual.sum()
            centre = float(lengths(np.einsum("i,ij->j", shares, rows)))
            spread = math.sqrt(max(0, np.mean(sizes[is_usual] ** 2) - centre**2))
            times = math.sqrt(_MOST_SHARE * pairs)
            limits.append([centre + max(times, least) * spread for least in _ORDINARY])
        ratios = np.log(found[0] / found[1])
        usual = float(np.median(ratios))
        margin = max(_ODD_RATIO * float(np.median(abs(ratios - usual))), _LEAST_ODD_RATIO)
        influential, longest = np.transpose(limits) * (1 + 1e-3)  # For rows that are all alike.
        return cls(weighting, influential, longest, (usual - margin, usual + margin))

    def admits(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return which pairs are within the limits."""
        found = weighted_lengths(self.weighting, source, target).T
        ratios = np.log(found[:, 0] / found[:, 1])
        is_odd = np.stack([ratios > self.ratios[1], ratios < self.ratios[0]], axis=1)
        return ~((found > self.longest) | (is_odd & (found > self.influential))).any(axis=1)
