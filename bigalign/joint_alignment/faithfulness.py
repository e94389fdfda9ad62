"""Measuring how well a projection keeps neighbours: Venna and Kaski's two scores."""

from collections.abc import Sequence

import numpy as np

from bigalign.geometry.affine import squared_lengths


def _ranks(rows: np.ndarray) -> np.ndarray:
    """Rank all rows by Euclidean distance from each row, from 1. A row ranks itself last."""
    rows = rows - rows.mean(axis=0, dtype=float)
    distances = squared_lengths(rows) - 2 * rows @ rows.T
    np.fill_diagonal(distances, np.inf)
    return distances.argsort(axis=1).argsort(axis=1) + 1


def faithfulness(
    original: np.ndarray, embedded: np.ndarray, sizes: Sequence[int]
) -> tuple[list[float], list[float]]:
    """Return the trustworthiness and the continuity of `embedded`, for each neighbourhood size.

    Trustworthiness penalises neighbours that the embedding gains, and continuity those that it
    loses. Sizes must be below half the number of rows.
    """
    count, before, after = len(original), _ranks(original), _ranks(embedded)

    def score(ranks: np.ndarray, chosen: np.ndarray, k: int) -> float:
        excess = np.maximum(ranks[chosen <= k] - k, 0).sum()
        return float(1 - 2 * excess / (count * k * (2 * count - 3 * k - 1)))

    return [score(before, after, k) for k in sizes], [score(after, before, k) for k in sizes]
