"""Approximate search to a stated recall, tuned on one sample of queries and tested on another."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from bigalign.engine.pairing.lookup import fetch_table, fetch_vectors
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import in_memory
from bigalign.geometry import topk
from bigalign.geometry.best import CSLS_NEIGHBOURS, NO_ID, Best
from bigalign.geometry.topk import GAINS
from bigalign.model.sampling import draw
from bigalign.model.table import CHUNK_BYTES, Table, split, split_evenly
from bigalign.searching.exact import Search
from bigalign.searching.inverted_file import InvertedFile
from bigalign.searching.retrieval import Score

BLOCK_BYTES = 64 * 2**20  # Of the queries that share one pass over the lists.
LEAST_QUERIES = 10_000  # For fewer, an index costs more than it saves.
LEAST_ROWS = 10_000
_SAMPLE = 2048
_SCANNED_SHARE = 0.1  # Of the rows, roughly, that lie in the lists that a query scans.
_PENALISED_SAMPLE = 256  # An exact answer costs a pass over the reference for each contender.


class ApproximateSearch(Search):
    """Finds neighbours to a stated recall: through an inverted file, if queries are many."""

    def __init__(
        self, run: Run, table: Table, retrieval: str, reference: Table, recall: float
    ) -> None:
        super().__init__(run, table, retrieval, reference)
        self._exact, self._wanted = Search(run, table, retrieval, reference), recall
        self._index: InvertedFile | None = None
        self._bound: float | None = None  # The least closeness of a list that is scanned.

    def prepare(self, queries: Table, k: int, skip: int = 0, count: int = 0) -> None:
        count, k, self._bound = count or len(queries), min(k, len(self.table)), None
        uses_index = count >= LEAST_QUERIES and len(self.table) >= LEAST_ROWS and k > skip
        self._choose_kernel(count, k, _SCANNED_SHARE if uses_index else 1)
        self._exact._screens = self._screens
        if uses_index:
            most = CHUNK_BYTES * 4 // (k * self.table.header.row_bytes) + 1
            size = min(_SAMPLE, most, len(queries) // 2 + 1)
            tested = min(size // 2 + 1, _PENALISED_SAMPLE if self._retrieval in GAINS else size)
            vectors = fetch_vectors(self._run, queries, self._drawn(len(queries), size + tested))
            self._choose_bound(in_memory(vectors[:size]), k, skip)
            fresh = in_memory(vectors[size:])
            self._measure(fresh, self.nearest(fresh, range(tested), k).ids, skip)
        else:
            super().prepare(queries, k, skip, count)

    def _drawn(self, among: int, count: int) -> np.ndarray:
        return np.resize(draw(among, count, self._run.seed), count)

    def _measure(self, queries: Table, found: np.ndarray, skip: int = 0) -> None:
        """Compare found ids with an exact search, and keep the lowest recall seen."""
        truth = self._exact.nearest(queries, range(len(queries)), found.shape[1]).ids[:, skip:]
        hits = np.array(list(map(np.isin, truth, found)))[truth != NO_ID]
        self.recall = min(self.recall, float(hits.mean()) if len(hits) else 1)

    def _share_to_miss(self, queries: int) -> float:
        """Return the share of true neighbours that tuning on so many queries may give up.

        It is a standard error less than the recall allows, since the sample may be a lucky one.
        """
        allowed = (1 - self._wanted) * (0.7 if self._hubness is not None else 1)
        return max(0.0, allowed - math.sqrt(allowed * (1 - allowed) / queries))

    def _choose_bound(self, sample: Table, k: int, skip: int) -> None:
        """Build the index, and set how close a list must be for the sample to reach the recall."""
        run, score = self._run, Score(self._retrieval)
        if self._retrieval in GAINS and self._hubness is None:
            self._hubness = self._approximate_hubness()
        self._index = self._index or InvertedFile(run, self.table, score)
        truth = super().nearest(sample, range(len(sample)), k).ids[:, skip:]
        rows = fetch_vectors(run, self.table, truth.clip(0).ravel()).reshape(*truth.shape, -1)
        closeness = self._index.closeness_to(sample.vectors(range(len(sample))), rows)[
            truth != NO_ID
        ]
        missed = self._share_to_miss(len(sample))
        self._bound = (
            float(np.quantile(closeness, missed, method="lower")) - 1e-4 if len(closeness) else 0
        )

    def _approximate_hubness(self) -> np.ndarray:
        """Return every row's hubness penalty: estimated for CSLS, and exact for the softmax.

        CSLS needs only each row's nearest in the reference. A softmax needs them all.
        """
        if self._retrieval != "csls":
            return self._hubness_of(self.table)
        # An estimate is never too high, since a missed neighbour gives way to a farther one.
        run, table, reference = self._run, self.table, self._reference
        search = ApproximateSearch(run, reference, "cosine", reference, max(self._wanted, 0.95))
        search._screens = self._screens
        sample = fetch_table(run, table, self._drawn(len(table), _PENALISED_SAMPLE))
        search._choose_bound(sample, min(CSLS_NEIGHBOURS, len(reference)), 0)
        batches = split(range(len(table)), search.batch_rows(CSLS_NEIGHBOURS))
        return np.concatenate(
            [search.nearest(table, b, CSLS_NEIGHBOURS).density() for b in batches]
        )

    def batch_rows(self, k: int) -> int:
        if self._bound is None:
            return super().batch_rows(k)
        return self._run.slots * self._block_rows(k)

    def _block_rows(self, k: int) -> int:
        assert self._index is not None
        itemsize = 8 if self._retrieval == "euclidean" else max(4, self.table.header.dtype.itemsize)
        query_bytes = (
            (itemsize + 1) * self.table.header.dim + 24 * k + len(self._index.centroids) // 8
        )
        # A task holds no group of rows here, so the room for one can take more queries.
        room = BLOCK_BYTES + self._run.plan.largest_group
        return max(1, min(room // query_bytes, BLOCK_BYTES // (24 * k)))

    def _scan(self, queries: Table, rows: range, score: Score, k: int) -> Best:
        if self._bound is None or self._index is None:
            return super()._scan(queries, rows, score, k)
        blocks = split_evenly(rows, self._block_rows(k), self._run.slots)
        work = partial(self._index.scan, score, k, self._screens, self._bound, queries)
        best = topk.stacked(self._run.map("Searching", work, blocks))
        # A query's lists may hold fewer than k rows.
        if len(short := np.flatnonzero((best.ids[:, 0] != NO_ID) & (best.ids[:, -1] == NO_ID))):
            again = fetch_table(self._run, queries, rows.start + short)
            whole = super()._scan(again, range(len(short)), score, k)
            best.scores[short], best.ids[short] = whole.scores, whole.ids
        return best
