"""The exact top-k kernel, and the hubness penalties of CSLS and the inverted softmax."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from bigalign.geometry.best import CSLS_NEIGHBOURS, Best, stacked
from bigalign.kernels.byte_products import has_onnxruntime

TILE_ROWS = 2048
SOFTMAX_BETA = 30.0
LEAST_SCREENED_WORK = 2e10  # Multiplications.
_LEAST_QUERIES, _LEAST_DIM = 96, 32  # With fewer, coding a row costs more than it saves.
_MOVE_COST = 40  # Of moving one result down a list, in multiplications that screening saves.
# A penalised score is gain × cosine − the candidate's penalty.
GAINS = {"csls": 2.0, "inverted-softmax": SOFTMAX_BETA}

ForEach = Callable[..., Iterable]  # Like `map`, which a caller may replace by a pool's.


def tiles(count: int) -> Iterator[slice]:
    return (slice(start, start + TILE_ROWS) for start in range(0, count, TILE_ROWS))


def pays_to_screen(queries: int, rows: int, dim: int, k: int, scanned: float = 1) -> bool:
    """Return whether the kernel of 8 bits saves a search more than it costs to load and to use.

    A query meets the share `scanned` of the rows. About k·ln(rows/k) of those enter its sorted
    list, where each moves up to k others. So a large k uses up what the products save.
    """
    met = rows * scanned
    moves = k * k * math.log(1 + met / max(1, k))
    is_large = dim >= _LEAST_DIM and queries * rows * dim >= LEAST_SCREENED_WORK
    return is_large and _MOVE_COST * moves < met * dim


class Ranker:
    """Keeps the k rows with the highest inner product for each query, of all that it is offered.

    With `screens`, products in 8 bits rule out what they can first. The results are the same.
    Each process decides for itself, since a worker may lack the onnxruntime that its client has.
    """

    def __init__(self, queries: np.ndarray, k: int, screens: bool = False) -> None:
        self.queries, self.best, self._coded = queries, Best(len(queries), k, queries.dtype), None
        screens = screens and queries.dtype == np.float32 and len(queries) >= _LEAST_QUERIES
        if screens and has_onnxruntime():
            from bigalign.geometry.screening import CodedQueries

            self._coded = CodedQueries(queries)

    def widen(self) -> None:
        """Go on in float64, with the results so far."""
        self.queries, self._coded = self.queries.astype(float, copy=False), None
        self.best.scores = self.best.scores.astype(float, copy=False)

    def offer(
        self,
        rows: np.ndarray,
        ids: np.ndarray,
        penalty: np.ndarray | None = None,
        asking: np.ndarray | None = None,
    ) -> None:
        """Offer rows, each less its penalty, to all queries or to those numbered in `asking`."""
        done = 0
        if self._coded and rows.dtype == np.float32:
            done = self._coded.offer(self.best, rows, ids, penalty, asking)
        if done == len(rows):
            return

        def scored(queries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for tile in (slice(n, n + TILE_ROWS) for n in range(done, len(rows), TILE_ROWS)):
                scores = queries @ rows[tile].T
                if penalty is not None:
                    scores -= penalty[tile]
                yield scores, ids[tile]

        for block in tiles(len(self.queries if asking is None else asking)):
            which = block if asking is None else asking[block]
            found = self.best[which]
            found.offer_all(scored(self.queries[which]))
            self.best.scores[which], self.best.ids[which] = found.scores, found.ids


def top_k(queries: np.ndarray, rows: np.ndarray, k: int, each: ForEach = map) -> Best:
    """Find the k rows with the highest inner product for each query, in memory."""
    screens = pays_to_screen(len(queries), len(rows), rows.shape[1], k)

    def of_block(block: slice) -> Best:
        ranker = Ranker(queries[block], k, screens)
        ranker.offer(rows, np.arange(len(rows)))
        return ranker.best

    return stacked([Best(0, k, queries.dtype), *each(of_block, tiles(len(queries)))])


def penalties(
    retrieval: str,
    candidates: np.ndarray,
    reference: Iterable[np.ndarray],
    limits: np.ndarray | None = None,
    screens: bool = False,
) -> np.ndarray:
    """Return each candidate's hubness penalty: how near it is to the rows of `reference`.

    All rows have length 1. A penalty only grows as more rows are seen. So a candidate is dropped,
    with an infinite one, as soon as it passes its limit, and reading stops when none is left.
    """
    count, is_csls = len(candidates), retrieval == "csls"
    remaining, result = np.arange(count), np.full(count, np.inf, candidates.dtype)
    nearest, total = Ranker(candidates, CSLS_NEIGHBOURS, screens and is_csls), np.zeros(count)

    def so_far() -> np.ndarray:
        return nearest.best[remaining].density() if is_csls else np.log(total[remaining])

    seen = 0
    for rows in (chunk[tile] for chunk in reference for tile in tiles(len(chunk))):
        if is_csls:
            asking = None if len(remaining) == count else remaining
            nearest.offer(rows, np.arange(seen, seen + len(rows)), asking=asking)
        for which in () if is_csls else (remaining[block] for block in tiles(len(remaining))):
            scores = candidates[which] @ rows.T
            scores *= SOFTMAX_BETA
            total[which] += np.exp(scores, out=scores).sum(axis=1)
        seen += len(rows)
        if limits is not None and seen >= CSLS_NEIGHBOURS:
            remaining = remaining[so_far() <= limits[remaining]]
            if not len(remaining):
                return result
    result[remaining] = so_far()
    return result
