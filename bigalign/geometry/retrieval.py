"""Each retrieval score as ⟨query, row⟩ less a penalty for the row, which one kernel can rank."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigalign.geometry.affine import nonzero, squared_lengths, unit, widened
from bigalign.geometry.topk import GAINS, NO_ID, Best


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
        if self.retrieval == "euclidean":
            best.scores -= squared_lengths(queries)[:, None] / 4
        best.scores[~nonzero(queries)], best.ids[~nonzero(queries)] = -np.inf, NO_ID
        return best
