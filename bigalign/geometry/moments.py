"""Sums over pairs of rows, from which every closed form is solved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigalign.geometry.affine import Affine, Solution, squared_lengths


@dataclass(frozen=True)
class Side:
    """One side's weighted mean, and its sums of squares about that mean."""

    mean: np.ndarray
    spread: float  # Σ w‖x − mean‖²
    gram: np.ndarray | None  # Σ w(x − mean)ᵀ(x − mean), where a method needs it

    def about_origin(self, weight: float) -> Side:
        gram = None if self.gram is None else self.gram + np.outer(weight * self.mean, self.mean)
        return Side(np.zeros_like(self.mean), self.spread + weight * self.mean @ self.mean, gram)

    def spectrum(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the Gram matrix's eigenvalues and eigenvectors, and a positive mean eigenvalue."""
        assert self.gram is not None
        values, axes = np.linalg.eigh(self.gram.astype(float, copy=False))
        return np.maximum(values, 0), axes, self.spread / len(values) or 1.0

    def spread_after(self, matrix: np.ndarray | None) -> float:
        """Return the spread after mapping: Σ w‖(x − mean)·matrix‖².

        Without a Gram matrix, `matrix` must keep angles.
        """
        if matrix is None:
            return self.spread
        if self.gram is None:
            return self.spread * float(np.vdot(matrix, matrix)) / len(matrix)
        return float(np.vdot(self.gram @ matrix, matrix))


@dataclass(frozen=True)
class Moments:
    """The means and second moments of pairs of rows.

    They are kept about the means, in float64, so that merging them cancels no digits.
    """

    count: int
    weight: float
    source: Side
    target: Side
    cross: np.ndarray  # Σ w(b − b̄)ᵀ(a − ā), with b a source row and a its target row

    @classmethod
    def of(
        cls,
        source: np.ndarray,
        target: np.ndarray,
        weights: np.ndarray | None = None,
        grams: tuple[bool, bool] = (False, False),
    ) -> Moments:
        """Compute the moments of one batch. Its large products stay in the rows' own precision."""
        count = len(source)
        weight = float(count if weights is None else weights.sum(dtype=np.float64))
        shares = np.full(count, 1 / count) if weights is None else weights / weight
        sides, factors, left = [], [], []
        for rows, with_gram in zip((source, target), grams, strict=True):
            mean = np.dot(shares.astype(rows.dtype), rows).astype(np.float64)  # `@` holds the GIL.
            squares = weight * float(shares @ squared_lengths(rows))
            # A mean that is small beside the rows cancels no digits when taken out of the products
            # afterwards, which saves two passes over them.
            remaining = mean
            if weights is not None or 2 * weight * (mean @ mean) >= squares:
                rows, remaining = rows - mean.astype(rows.dtype), np.zeros_like(mean)
                if weights is not None:
                    rows *= np.sqrt(weights).astype(rows.dtype)[:, None]
                squares = float(squared_lengths(rows).sum(dtype=np.float64))
            gram = _less_means(rows.T @ rows, weight, remaining, remaining) if with_gram else None
            sides.append(Side(mean, squares - weight * remaining @ remaining, gram))
            factors.append(rows)
            left.append(remaining)
        return cls(
            count, weight, sides[0], sides[1], _less_means(factors[0].T @ factors[1], weight, *left)
        )

    def __add__(self, other: Moments) -> Moments:
        """Merge the moments of two batches, by Chan's update."""
        weight = self.weight + other.weight
        factor = self.weight * other.weight / weight
        source_step = other.source.mean - self.source.mean
        target_step = other.target.mean - self.target.mean

        def product(a: np.ndarray, b: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
            total = _outer(factor * u, v)
            total += a
            total += b
            return total

        def side(a: Side, b: Side, step: np.ndarray) -> Side:
            gram = None if a.gram is None or b.gram is None else product(a.gram, b.gram, step, step)
            mean = a.mean + step * (other.weight / weight)
            return Side(mean, a.spread + b.spread + factor * step @ step, gram)

        return Moments(
            self.count + other.count,
            weight,
            side(self.source, other.source, source_step),
            side(self.target, other.target, target_step),
            product(self.cross, other.cross, source_step, target_step),
        )

    def is_within(self, least: float, most: float) -> bool:
        """Return whether each side's sum of squares lies between `least` and `most`."""
        squares = (s.spread + self.weight * s.mean @ s.mean for s in (self.source, self.target))
        return all(least < each < most for each in squares)

    def about_origin(self) -> Moments:
        """Return these moments without centring, for maps that have no offset."""
        cross = np.outer(self.weight * self.source.mean, self.target.mean)
        cross += self.cross
        source, target = (side.about_origin(self.weight) for side in (self.source, self.target))
        return Moments(self.count, self.weight, source, target, cross)

    def mean_squared_error(self, solution: Solution) -> tuple[float, float]:
        """Return the mean squared distance within pairs after mapping, and a size to judge it by.

        The distance is a difference of terms of that size, so it can't be trusted when it is tiny
        beside them.
        """
        source, target = solution.source, solution.target
        assert source.matrix is not None
        cross = self.cross if target.matrix is None else self.cross @ target.matrix
        spreads = self.source.spread_after(source.matrix) + self.target.spread_after(target.matrix)
        source_mean = Affine(source.matrix, source.offset)(self.source.mean)
        target_mean = Affine(target.matrix, target.offset)(self.target.mean)
        scatter = (spreads - 2 * np.vdot(source.matrix, cross)) / self.weight
        error = max(scatter, 0) + squared_lengths(source_mean - target_mean)
        return float(error), float(spreads / self.weight + self.target.mean @ self.target.mean)


def _outer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the outer product, in half the time of `np.outer`. Every batch takes two."""
    return np.einsum("i,j->ij", first, second)


def _less_means(
    product: np.ndarray, weight: float, one: np.ndarray, other: np.ndarray
) -> np.ndarray:
    product -= _outer((weight * one).astype(product.dtype), other.astype(product.dtype))
    return product


def merged(first: Moments | None, second: Moments | None) -> Moments | None:
    """Add moments, where None stands for those of no pairs."""
    return first + second if first and second else first or second
