"""What a fit keeps of its pairs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigalign.geometry.affine import squared_lengths, working_type
from bigalign.geometry.moments import Moments, merged


@dataclass(frozen=True)
class Sums:
    """The moments that a map is solved from, and the unweighted ones that give its RMSE."""

    plain: Moments | None = None
    weighted: Moments | None = None  # None when all pairs weigh the same.

    def __add__(self, other: Sums) -> Sums:
        return Sums(merged(self.plain, other.plain), merged(self.weighted, other.weighted))

    @property
    def count(self) -> int:
        return self.plain.count if self.plain else 0

    @property
    def moments(self) -> Moments:
        moments = self.weighted or self.plain
        assert moments is not None
        return moments


@dataclass(frozen=True)
class Summation:
    """How pairs become sums."""

    weighting: str = "uniform"
    grams: tuple[bool, bool] = (False, False)

    def __call__(self, source: np.ndarray, target: np.ndarray) -> Sums:
        """Sum pairs in which no row is all zeros."""
        if not len(source):
            return Sums()
        dtype = working_type(source.dtype, target.dtype)
        source, target = source.astype(dtype, copy=False), target.astype(dtype, copy=False)
        plain = Moments.of(source, target, None, self.grams)
        if self.weighting == "uniform":
            return Sums(plain)
        products = np.sqrt(squared_lengths(source).astype(float) * squared_lengths(target))
        weights = products if self.weighting == "norm" else 1 / products
        return Sums(plain, Moments.of(source, target, weights, self.grams))

    def bytes(self, source_dim: int, target_dim: int) -> int:
        """The memory that one `Sums` takes."""
        cells = source_dim * target_dim
        cells += self.grams[0] * source_dim**2 + self.grams[1] * target_dim**2
        return 8 * cells * (1 if self.weighting == "uniform" else 2)
