"""The exact top-k kernel, and the hubness penalties of CSLS and the inverted softmax."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

TILE_ROWS = 2048
CSLS_NEIGHBOURS = 10
SOFTMAX_BETA = 30.0
NO_ID = -1
LEAST_SCREENED_WORK = 2e10  # Multiplications.
_LEAST_QUERIES, _LEAST_DIM = 96, 32  # With fewer, coding a row costs more than it saves.
# A penalised score is gain × cosine − the candidate's penalty.
GAINS = {"csls": 2.0, "inverted-softmax": SOFTMAX_BETA}

Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]  # Each one's query, score and id.
ForEach = Callable[..., Iterable]  # Like `map`, which a caller may replace by a pool's.


def tiles(count: int) -> Iterator[slice]:
    return (slice(start, start + TILE_ROWS) for start in range(0, count, TILE_ROWS))


class Best:
    """For each query, the k highest scores so far and their ids. Ties go to the lower id."""

    def __init__(self, queries: int, k: int, dtype: np.dtype | type = np.float32) -> None:
        self.scores = np.full((queries, k), -np.inf, dtype)
        self.ids = np.full((queries, k), NO_ID, np.int64)

    def offer_all(self, tiles: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        """Keep the best of tiles of scores, queries by candidates, each with its candidates' ids.

        A merge costs as much as all that is held, so candidates wait until there are enough.
        """
        pending: list[Candidates] = []
        for scores, ids in tiles:
            if self.ids.shape[1] == 1 and (np.diff(ids) > 0).all():
                self._keep_top(scores, ids)
                continue
            pending.append(self._passing(scores, ids))
            if 2 * sum(len(queries) for queries, _, _ in pending) >= self.ids.size:
                self._accept(pending)
                pending = []
        self._accept(pending)

    def _keep_top(self, scores: np.ndarray, ids: np.ndarray) -> None:
        columns, old_scores, old_ids = scores.argmax(axis=1), self.scores[:, 0], self.ids[:, 0]
        top = scores[np.arange(len(scores)), columns]
        wins = (top > old_scores) | ((top == old_scores) & (ids[columns] < old_ids))
        old_scores[wins], old_ids[wins] = top[wins], ids[columns[wins]]

    def _passing(self, scores: np.ndarray, ids: np.ndarray) -> Candidates:
        """Return the candidates in a tile that may be among their query's k best.

        Few beat the k-th best, so one comparison discards the rest, far faster than a partition.
        """
        k, width, threshold = self.ids.shape[1], scores.shape[1], self.scores[:, -1]
        if width >= 4 * k and np.isneginf(threshold).any():
            # The best of each of k groups are k candidates, so the k-th best is no lower.
            groups = [group.max(axis=1) for group in np.array_split(scores, k, axis=1)]
            threshold = np.maximum(threshold, np.min(groups, axis=0))
        passing = scores >= threshold[:, None]
        queries, columns = np.divmod(np.flatnonzero(passing), width)
        return queries, scores[queries, columns], ids[columns]

    def _accept(self, pending: list[Candidates]) -> None:
        if not any(len(queries) for queries, _, _ in pending):
            return
        queries, scores, ids = map(np.concatenate, zip(*pending, strict=True))
        order = np.argsort(queries, kind="stable")
        counts = np.bincount(queries)
        touched = np.flatnonzero(counts)
        is_filled = np.arange(counts.max()) < counts[touched, None]
        found = Best(len(touched), counts.max(), self.scores.dtype)
        found.scores[is_filled], found.ids[is_filled] = scores[order], ids[order]
        self._merge(touched, found)

    def _merge(self, queries: np.ndarray | slice, other: Best) -> None:
        scores = np.hstack([self.scores[queries], other.scores])
        ids = np.hstack([self.ids[queries], other.ids])
        k = self.ids.shape[1]
        order = np.argsort(-scores, axis=1)[:, : k + 1]
        starts = np.arange(0, scores.size, scores.shape[1])[:, None]  # Flat indexing is quicker.
        ranked = scores.take(starts + order)
        # Sorting by two keys is several times slower, and only rows with a tie need it.
        tied = ((ranked[:, 1:] == ranked[:, :-1]) & np.isfinite(ranked[:, 1:])).any(axis=1)
        order[tied] = np.lexsort((ids[tied], -scores[tied]))[:, : k + 1]
        self.scores[queries], self.ids[queries] = ranked[:, :k], ids.take(starts + order[:, :k])

    def __add__(self, other: Best) -> Best:
        both = self[np.arange(len(self.ids))]
        both._merge(slice(None), other)
        return both

    def __getitem__(self, queries: np.ndarray | slice) -> Best:
        """Return the results of some queries. As with arrays, a slice gives a view."""
        return Best.of(self.scores[queries], self.ids[queries])

    @classmethod
    def of(cls, scores: np.ndarray, ids: np.ndarray) -> Best:
        best = cls(0, 0)
        best.scores, best.ids = scores, ids
        return best

    def density(self) -> np.ndarray:
        """Return each query's mean score over its ten nearest rows, which is CSLS's penalty."""
        nearest = self.scores[:, :CSLS_NEIGHBOURS]
        found = np.isfinite(nearest)
        return nearest.sum(axis=1, where=found) / np.maximum(found.sum(axis=1), 1).astype(
            nearest.dtype
        )


def pays_to_screen(queries: int, rows: int, dim: int) -> bool:
    """Return whether a search is large enough to repay loading the kernel of 8 bits."""
    return dim >= _LEAST_DIM and queries * rows * dim >= LEAST_SCREENED_WORK


class Ranker:
    """Keeps the k rows with the highest inner product for each query, of all that it is offered.

    With `screens`, products in 8 bits rule out what they can first. The results are the same.
    """

    def __init__(self, queries: np.ndarray, k: int, screens: bool = False) -> None:
        self.queries, self.best, self._coded = queries, Best(len(queries), k, queries.dtype), None
        if screens and queries.dtype == np.float32 and len(queries) >= _LEAST_QUERIES:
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
    screens = pays_to_screen(len(queries), *rows.shape)

    def of_block(block: slice) -> Best:
        ranker = Ranker(queries[block], k, screens)
        ranker.offer(rows, np.arange(len(rows)))
        return ranker.best

    return stacked([Best(0, k, queries.dtype), *each(of_block, tiles(len(queries)))])


def stacked(parts: list[Best]) -> Best:
    """Join the results of consecutive blocks of queries."""
    return Best.of(
        np.vstack([part.scores for part in parts]), np.vstack([part.ids for part in parts])
    )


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
