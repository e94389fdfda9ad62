"""The check `arbitrary-rows`: whether the pairs say where the other rows belong."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bigalign.checks import limits
from bigalign.geometry.affine import Affine, nonzero, squared_lengths, unit
from bigalign.geometry.sums import Sums
from bigalign.messages.errors import counted
from bigalign.messages.finding import Finding

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Unfixed:
    """The directions of a map's source on which its pairs agree no more than their noise would."""

    axes: np.ndarray  # As columns.
    kept: float  # The share of them that the map keeps, if it drops dimensions.
    transform: Affine
    centre: np.ndarray
    usual: float  # The paired rows' mean squared length.

    @classmethod
    def of(cls, sums: Sums, transform: Affine, paired: np.ndarray | None = None) -> Unfixed | None:
        """Find them in a fit's sums, or return None if the pairs fix the whole map.

        `paired` is a sample of the pairs' source rows, if one is at hand.
        """
        moments = sums.moments if transform.offset is not None else sums.moments.about_origin()
        size = math.sqrt(max(0, moments.source.spread)) * math.sqrt(max(0, moments.target.spread))
        cross = moments.cross.astype(float) / (size or 1)
        squares, axes = np.linalg.eigh(cross @ cross.T)
        strengths, (source_dim, target_dim) = np.sqrt(np.maximum(squares, 0)), cross.shape
        noise = min(2 * (1 - strengths.sum()), limits.MOST_NOISE)
        # Beyond the largest singular value that two such noises would give.
        is_fixed = strengths > max(_ROUNDING, noise / math.sqrt(moments.count * source_dim))
        if paired is not None and not is_fixed.all():
            along = np.square(_framed(paired, transform, moments.source.mean) @ axes).sum(axis=0)
            is_fixed |= along > limits.SPANNED * along.mean()
        if (fixed := int(is_fixed.sum())) >= min(cross.shape):
            return None
        kept = min(1, (target_dim - fixed) / (source_dim - fixed))
        return cls(
            axes[:, ~is_fixed],
            kept,
            transform,
            moments.source.mean,
            moments.source.spread / moments.weight,
        )

    def share_of(self, rows: np.ndarray) -> float:
        """Return the share of some source rows' squares that lies in these directions."""
        rows = _framed(rows, self.transform, self.centre)
        total, outside = squared_lengths(rows).sum(), squared_lengths(rows @ self.axes).sum()
        total = max(total, len(rows) * self.usual * limits.SHORT_ROW**2)
        return float(self.kept * outside / (total - (1 - self.kept) * outside)) if outside else 0.0


def _framed(rows: np.ndarray, transform: Affine, centre: np.ndarray) -> np.ndarray:
    """Return source rows as the fit summed them, without rows of zeros."""
    rows = rows[nonzero(rows)].astype(float)
    return (unit(rows) if transform.normalize_input else rows) - centre


def arbitrary_rows(
    name: str, share: float | None, pairs: int, is_thin_night: bool = False
) -> Finding | None:
    """Find that rows would be written where nothing says that they belong."""
    limit = limits.MOST_ARBITRARY_IN_UPDATE if is_thin_night else limits.MOST_ARBITRARY
    if share is None or share <= limit:
        return None
    cause = (
        f"{counted(pairs, 'pair')} can't fix where the other rows of {name} belong: {share:.0%} of "
        "their squared length lies in directions that the pairs don't span, and could go anywhere."
    )
    way_out = "Fit on more pairs, or more varied ones, or let --refine 5 find more."
    return Finding("arbitrary-rows", (name,), cause, way_out, share, limit)
