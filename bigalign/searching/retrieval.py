"""Each retrieval score as ⟨query, row⟩ less a penalty for the row, which one kernel can rank."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from bigalign.geometry.affine import cosines, lengths, nonzero, squared_lengths, unit, widened
from bigalign.geometry.best import NO_ID, Best
from bigalign.geometry.topk import GAINS, Ranker
from bigalign.messages.errors import Error

Extremes = tuple[float, float]  # The least and the greatest of some lengths.


@dataclass(frozen=True)
class Score:
    """A retrieval score, such as cosine or CSLS, as a product of prepared rows less a penalty."""

    retrieval: str
    hubness: np.ndarray | None = None  # Each row's penalty under CSLS or the inverted softmax.

    @property
    def is_by_direction(self) -> bool:
        return self.retrieval not in ("euclidean", "dot")

    def queries(self, vectors: np.ndarray) -> np.ndarray:
        """Prepare queries to be multiplied with prepared rows."""
        if self.retrieval == "euclidean":  # A small difference of large squares needs float64.
            return 2 * vectors.astype(float)
        return (
            unit(vectors) * GAINS.get(self.retrieval, 1)
            if self.is_by_direction
            else widened(vectors)
        )

    def rows(self, vectors: np.ndarray) -> np.ndarray:
        """Prepare the rows that are searched: at length 1, if only their direction counts."""
        return unit(vectors) if self.is_by_direction else widened(vectors)

    def penalty(self, rows: np.ndarray, ids: np.ndarray) -> np.ndarray | None:
        """Return what to subtract from each row's products, or None if nothing."""
        if self.retrieval == "euclidean":
            return squared_lengths(rows)
        return None if self.hubness is None else self.hubness[ids]

    def finished(self, best: Best, queries: np.ndarray) -> Best:
        """Complete a scan's scores, in place, and give queries of zeros no neighbours.

        Higher is still better, so a Euclidean score is the negated squared distance.
        """
        if self.retrieval == "dot":  # Another scan's, with which they merge, may be beyond float32.
            best.scores = best.scores.astype(float, copy=False)
        if self.retrieval == "euclidean":
            best.scores -= squared_lengths(queries)[:, None] / 4
        best.scores[~nonzero(queries)], best.ids[~nonzero(queries)] = -np.inf, NO_ID
        return best


class ScoreRanker(Ranker):
    """Ranks the table `name` by a score, and turns to float64 when lengths call for it."""

    def __init__(self, score: Score, name: str, queries: np.ndarray, k: int, screens: bool) -> None:
        self._retrieval, self._name = score.retrieval, name
        self._lengths = None if score.is_by_direction else _extreme_lengths(queries)
        super().__init__(queries, k, screens)

    def admit(self, rows: np.ndarray) -> np.ndarray:
        """Return prepared rows in a type in which their scores neither overflow nor vanish."""
        if self._lengths is not None:
            both = self._lengths, _extreme_lengths(rows)
            is_wider = rows.itemsize > self.queries.itemsize
            if is_wider or not _can_score(self._retrieval, *both, self.queries.dtype):
                self.widen()
                both = _extreme_lengths(self.queries), _extreme_lengths(rows.astype(float))
                _require_scorable(self._retrieval, self._name, *both)
        return rows.astype(self.queries.dtype, copy=False)


def paired_scores(retrieval: str, name: str, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Score each row of `first` with the same row of `second`. Higher is nearer."""
    if retrieval == "cosine":
        return cosines(first, second)
    first, second = first.astype(float), second.astype(float)
    if retrieval == "euclidean":
        return -lengths(first - second)
    _require_scorable(retrieval, name, _extreme_lengths(first), _extreme_lengths(second))
    return np.vecdot(first, second)


def _extreme_lengths(rows: np.ndarray) -> Extremes:
    """Return the least and the greatest length of the rows that aren't zeros."""
    with np.errstate(over="ignore", invalid="ignore"):
        found = lengths(rows)
    found = found[found != 0]
    return (float(found.min()), float(found.max())) if len(found) else (1.0, 1.0)


def _can_score(retrieval: str, queries: Extremes, rows: Extremes, dtype: DTypeLike) -> bool:
    """Return whether a type holds every score of such rows to its full precision."""
    if retrieval == "euclidean":  # The longer of the two sets the size of the squares.
        queries = rows = tuple(np.maximum(queries, rows).tolist())
    tiny, eps, most = (float(getattr(np.finfo(dtype), name)) for name in ("tiny", "eps", "max"))
    return queries[0] * rows[0] > tiny / eps and queries[1] * rows[1] < most * eps


def _require_scorable(retrieval: str, name: str, queries: Extremes, rows: Extremes) -> None:
    if not _can_score(retrieval, queries, rows, np.float64):
        raise Error(
            f"{name} has rows of length {rows[0]:.3g} to {rows[1]:.3g}, and with these queries "
            f"their {retrieval} scores would overflow or vanish, even in float64. Scale the "
            "vectors towards length 1, or pass --retrieval cosine."
        )
