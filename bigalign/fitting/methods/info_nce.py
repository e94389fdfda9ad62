"""The InfoNCE loss of pairs against their nearest wrong rows, in both directions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bigalign.geometry.topk import ForEach, top_k
from bigalign.kernels.edges import edge_products, pulls

_EDGES_PER_TASK = 2**16


class Contrast:
    """The edges that the loss sums over: each pair, and each paired row with its negatives."""

    def __init__(
        self, rows: list[np.ndarray], pairs: np.ndarray, negatives: int, each: ForEach = map
    ) -> None:
        self._each, self._pairs = each, pairs.shape[1]
        self._slots, self._owners, edges = [], [], [pairs]
        for side, others in enumerate(rows[::-1]):
            queries, slots = np.unique(pairs[side], return_inverse=True)
            nearest = top_k(rows[side][queries], others, min(negatives, len(others)), each).ids
            listed = pairs[side] * len(others) + pairs[1 - side]  # A translation is no negative.
            owners, places = np.nonzero(~np.isin(queries[:, None] * len(others) + nearest, listed))
            both = queries[owners], nearest[owners, places]
            edges.append(np.stack(both[::-1] if side else both))
            self._slots.append(slots)
            self._owners.append(owners.astype(np.int32))
        self._edges = np.hstack(edges, dtype=np.int32)
        self._ends = np.cumsum([part.shape[1] for part in edges])
        self._orders = [order.astype(np.int32) for order in each(np.argsort, self._edges)]
        self._bounds = [
            np.cumsum([0, *np.bincount(ends, minlength=len(side)).tolist()])
            for ends, side in zip(self._edges, rows, strict=True)
        ]

    def weights(self, rows: list[np.ndarray], temperature: float) -> np.ndarray:
        """Return the derivative, by each edge's cosine, of the mean over pairs and directions."""

        def cosines(start: int) -> np.ndarray:
            return edge_products(*rows, self._edges[:, start : start + _EDGES_PER_TASK].copy())

        found = self._each(cosines, range(0, self._ends[-1], _EDGES_PER_TASK))
        right, *wrongs = np.split(np.exp(np.concatenate([*found]) / temperature), self._ends[:-1])
        weights = [np.zeros(self._pairs)]
        for wrong, owners, slots in zip(wrongs, self._owners, self._slots, strict=True):
            totals = np.bincount(owners, wrong, slots.max() + 1)[slots] + right
            weights[0] += right / totals - 1
            weights.append(wrong * np.bincount(slots, 1 / totals)[owners])
        return (np.concatenate(weights) / (2 * self._pairs * temperature)).astype(np.float32)

    def gradients(
        self, rows: list[np.ndarray], weights: np.ndarray, side: int
    ) -> Callable[[slice], np.ndarray]:
        """Return a function that gives the loss's gradient at some of one side's unit rows."""
        order, bounds = self._orders[side], self._bounds[side]
        ends, own = self._edges[1 - side][order], weights[order]
        return lambda some: pulls(rows[side][some], rows[1 - side], bounds[some.start :], ends, own)
