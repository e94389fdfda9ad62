"""The sufficient statistics of a fit's pairs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigalign.geometry.affine import lengths, unit, working_type
from bigalign.geometry.moments import Moments, merged

_FLOAT32_SQUARES = 1e-25, 1e35  # Sums of squares within which float32 keeps all its digits.


@dataclass(frozen=True)
class Sums:
    """The moments of a fit's pairs: as they are, and weighted if the solver needs that."""

    plain: Moments | None = None  # Unweighted, of the rows as the map takes them: for its RMSE.
    weighted: Moments | None = None  # For the solver, if it needs weights or unit rows.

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


def pair_weights(weighting: str, source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """Return each pair's weight under --pair-weighting, or None if all are 1."""
    if weighting == "uniform":
        return None
    products = lengths(source).astype(float) * lengths(target)
    return products if weighting == "norm" else 1 / products


def weighted_lengths(weighting: str, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the source rows' lengths above the target rows'.

    If pairs have weights, both follow again as they count in the sums.
    """
    found = np.stack([lengths(source), lengths(target)], dtype=float)
    weights = pair_weights(weighting, source, target)
    return found if weights is None else np.vstack([found, found * np.sqrt(weights)])


@dataclass(frozen=True)
class Summation:
    """Computes the `Sums` of a batch of pairs, as a method needs them."""

    weighting: str = "uniform"
    grams: tuple[bool, bool] = (False, False)
    unit_rows: bool = False
    raw_target: bool = False  # Solved on unit rows, but the target stays as it is.
    in_float64: bool = False  # For a solver that resolves the Gram matrix's weakest directions.

    @property
    def _has_weighted(self) -> bool:
        return self.weighting != "uniform" or self.raw_target

    def __call__(self, source: np.ndarray, target: np.ndarray) -> Sums:
        """Sum pairs in which no row is all zeros."""
        if not len(source):
            return Sums()
        dtype = working_type(source.dtype, target.dtype)
        if dtype == np.float32 and not self.in_float64:
            with np.errstate(all="ignore"):
                sums = self._in(dtype, source, target)
            if all(each.is_within(*_FLOAT32_SQUARES) for each in vars(sums).values() if each):
                return sums
        with np.errstate(all="ignore"):  # The solver refuses what float64 can't hold either.
            return self._in(np.dtype(float), source, target)

    def _in(self, dtype: np.dtype, source: np.ndarray, target: np.ndarray) -> Sums:
        source, raw_target = source.astype(dtype, copy=False), target.astype(dtype, copy=False)
        weights = pair_weights(self.weighting, source, raw_target)
        source, target = (
            (unit(source), unit(raw_target)) if self.unit_rows else (source, raw_target)
        )
        plain = Moments.of(source, raw_target if self.raw_target else target, None, self.grams)
        return Sums(
            plain, Moments.of(source, target, weights, self.grams) if self._has_weighted else None
        )

    def bytes(self, source_dim: int, target_dim: int) -> int:
        """Return the memory that one `Sums` takes."""
        cells = source_dim * target_dim
        cells += self.grams[0] * source_dim**2 + self.grams[1] * target_dim**2
        return 8 * cells * (1 + self._has_weighted)
