"""Each query's best rows so far, which every kind of search fills in."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

CSLS_NEIGHBOURS = 10
NO_ID = -1
_MOST_CANDIDATES = 2**18  # In one step of a merge, where each takes about 100 bytes.
Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]  # Each one's query, score and id.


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
            passing = self._passing(scores, ids)
            if np.count_nonzero(passing) > _MOST_CANDIDATES:
                self._accept_crowd(passing, scores, ids)
                continue
            pending.append(_candidates(passing, scores, ids))
            if 2 * sum(len(queries) for queries, _, _ in pending) >= self.ids.size:
                self._accept(pending)
                pending = []
        self._accept(pending)

    def _keep_top(self, scores: np.ndarray, ids: np.ndarray) -> None:
        columns, old_scores, old_ids = scores.argmax(axis=1), self.scores[:, 0], self.ids[:, 0]
        top = scores[np.arange(len(scores)), columns]
        wins = (top > old_scores) | ((top == old_scores) & (ids[columns] < old_ids))
        old_scores[wins], old_ids[wins] = top[wins], ids[columns[wins]]

    def _passing(self, scores: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Flag the candidates in a tile that may be among their query's k best.

        Few beat the k-th best, so one comparison discards the rest, far faster than a partition.
        """
        k, width, threshold = self.ids.shape[1], scores.shape[1], self.scores[:, -1]
        if width >= 4 * k and np.isneginf(threshold).any():
            # The best of each of k groups are k candidates, so the k-th best is no lower.
            groups = [group.max(axis=1) for group in np.array_split(scores, k, axis=1)]
            threshold = np.maximum(threshold, np.min(groups, axis=0))
        return scores >= threshold[:, None]

    def _accept_crowd(self, passing: np.ndarray, scores: np.ndarray, ids: np.ndarray) -> None:
        """Merge a tile a few queries at a time, when ties or a large k let much of it pass."""
        for some in _strips(*scores.shape):
            part = self[some]
            can_win = (scores[some] > part.scores[:, -1:]) | (ids < part.ids[:, -1:])
            part._accept([_candidates(passing[some] & can_win, scores[some], ids)])

    def _accept(self, pending: list[Candidates]) -> None:
        if not any(len(queries) for queries, _, _ in pending):
            return
        queries, scores, ids = map(np.concatenate, zip(*pending, strict=True))
        order = np.argsort(queries, kind="stable")
        counts = np.bincount(queries)
        touched, ends = np.flatnonzero(counts), np.cumsum(counts)
        # Every query is padded to the longest list, which one query among ties can make very long.
        for strip in _strips(len(touched), self.ids.shape[1] + counts.max()):
            some = touched[strip]
            own = order[ends[some[0]] - counts[some[0]] : ends[some[-1]]]
            is_filled = np.arange(counts[some].max()) < counts[some, None]
            found = Best(len(some), is_filled.shape[1], self.scores.dtype)
            found.scores[is_filled], found.ids[is_filled] = scores[own], ids[own]
            self._merge(some, found)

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


def _candidates(passing: np.ndarray, scores: np.ndarray, ids: np.ndarray) -> Candidates:
    queries, columns = np.divmod(np.flatnonzero(passing), scores.shape[1])
    return queries, scores[queries, columns], ids[columns]


def _strips(queries: int, width: int) -> list[slice]:
    """Cut queries with `width` candidates each into runs that one step of a merge can take."""
    step = max(1, _MOST_CANDIDATES // width)
    return [slice(start, start + step) for start in range(0, queries, step)]


def stacked(parts: list[Best]) -> Best:
    """Join the results of consecutive blocks of queries."""
    return Best.of(
        np.vstack([part.scores for part in parts]), np.vstack([part.ids for part in parts])
    )
