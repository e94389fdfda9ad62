"""Exact top-k through products in 8 bits, which rule out most rows at a quarter of the cost."""

from __future__ import annotations

import numpy as np

from bigalign.geometry.affine import unit
from bigalign.geometry.best import Best
from bigalign.kernels import byte_codes
from bigalign.kernels.byte_products import ZERO, byte_products, largest_row_code

_TILE_ROWS, _TILE_PRODUCTS = 256, 2**17  # Products stay in the processor's cache.
_SAFE_PEAKS = 1e-12, 1e12  # Beyond them, a length could underflow or overflow in float32.
# Scoring one pair costs about as much as ten in a matrix product.
_MOST_SCORED_SHARE, _SCORED_PER_RESULT = 0.1, 12


class CodedQueries:
    """Float32 queries with their bytes. Their mean direction is kept apart, for rows in a cone."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = np.ascontiguousarray(vectors)
        self._axis = unit(vectors[:: len(vectors) // 256 + 1].mean(axis=0, dtype=float)).astype(
            np.float32
        )
        self._codes, facts = byte_codes.encode(self._vectors, self._axis, 127, ZERO)
        self._facts, self._is_safe = facts.T.copy(), _is_safe(facts)

    def offer(
        self,
        best: Best,
        rows: np.ndarray,
        ids: np.ndarray,
        penalty: np.ndarray | None,
        asking: np.ndarray | None,
    ) -> int:
        """Update `best` with the first rows, and return how many those are.

        It stops early where the bound is of no use: at extreme lengths, or among many ties.
        """
        count, k = len(self._vectors if asking is None else asking), best.ids.shape[1]
        numbers = np.arange(count) if asking is None else asking
        penalty = np.zeros(len(rows), np.float32) if penalty is None else penalty.astype(np.float32)
        allowed = _SCORED_PER_RESULT * k * count
        for start in range(0, len(rows), _TILE_ROWS):
            tile = slice(start, start + _TILE_ROWS)
            vectors = np.ascontiguousarray(rows[tile])
            codes, facts = byte_codes.encode(vectors, self._axis, largest_row_code(), 0)
            if allowed < 0 or not (self._is_safe and _is_safe(facts)):
                return start
            about_rows = vectors, facts, penalty[tile], ids[tile]
            step = _TILE_PRODUCTS // len(vectors)
            for block in (slice(n, n + step) for n in range(0, count, step)):
                asked = self._codes[block] if asking is None else self._codes.take(asking[block], 0)
                products = byte_products(asked, codes.view(np.int8))
                allowed -= byte_codes.keep_best(
                    products,
                    numbers[block],
                    self._vectors,
                    self._facts,
                    *about_rows,
                    best.scores,
                    best.ids,
                )
            allowed += int(_MOST_SCORED_SHARE * count * len(vectors))
        return len(rows)


def _is_safe(facts: np.ndarray) -> bool:
    peaks = facts[byte_codes.PEAK]
    return bool(((peaks < _SAFE_PEAKS[1]) & ((peaks > _SAFE_PEAKS[0]) | (peaks == 0))).all())
