"""Search to a stated recall. The effort is chosen on one sample, and tested on another."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from bigalign.engine.operations.inverted import InvertedFile
from bigalign.engine.operations.lookup import fetch_vectors
from bigalign.engine.operations.search import Search
from bigalign.engine.running.run import Run
from bigalign.engine.tables import in_memory
from bigalign.geometry import topk
from bigalign.geometry.retrieval import Score
from bigalign.geometry.topk import CSLS_NEIGHBOURS, GAINS, NO_ID, Best
from bigalign.table import CHUNK_BYTES, Table, split

BLOCK_BYTES = 64 * 2**20  # Of the queries that share one pass over the lists.
LEAST_QUERIES = 10_000  # For fewer, an index costs more than it saves.
LEAST_ROWS = 10_000
_SAMPLE = 2048
_PENALISED_SAMPLE = 128  # An exact answer costs a pass over the reference for each contender.
_DEEPEST = 500


class ApproximateSearch(Search):
    """Many queries go through an inverted file. Under a hubness penalty, a few go through a
    shortlist by cosine. Otherwise exact search is the quickest."""

    def __init__(
        self, run: Run, table: Table, retrieval: str, reference: Table, recall: float
    ) -> None:
        super().__init__(run, table, retrieval, reference)
        self._exact, self._wanted = Search(run, table, retrieval, reference), recall
        self._known = self._exact._known  # Exact penalties, which both may reuse.
        self._index: InvertedFile | None = None
        self._bound: float | None = None  # The least closeness of a list that is scanned.
        self._depth: int | None = None  # The length of a shortlist.

    def prepare(self, queries: Table, k: int, skip: int = 0, count: int = 0) -> None:
        count, is_penalised = count or len(queries), self._retrieval in GAINS
        self._bound = self._depth = None
        k = min(k, len(self.table))
        uses_index = count >= LEAST_QUERIES and len(self.table) >= LEAST_ROWS
        if k <= skip or not (uses_index or (is_penalised and count > 4 * _PENALISED_SAMPLE)):
            return super().prepare(queries, k, skip, count)
        size = min(
            _SAMPLE, CHUNK_BYTES * 4 // (k * self.table.header.row_bytes) + 1, len(queries) // 2 + 1
        )
        size = size if uses_index else min(size, _PENALISED_SAMPLE)
        fresh_size = min(size, 2 * _PENALISED_SAMPLE) if is_penalised else size // 2 + 1
        rows = np.random.default_rng(self._run.seed).choice(
            len(queries), size + fresh_size, replace=size + fresh_size > len(queries)
        )
        vectors = fetch_vectors(self._run, queries, rows)
        sample, fresh = in_memory(vectors[:size]), in_memory(vectors[size:])
        if uses_index:
            self._choose_bound(sample, k, skip)
            truth = self._exact.nearest(fresh, range(len(fresh)), k).ids
        else:
            both = self._exact.nearest(in_memory(vectors), range(len(vectors)), k).ids
            self._choose_depth(sample, both[:size], skip)
            truth = both[size:]
        found = self.nearest(fresh, range(len(fresh)), k).ids
        measured = _is_among(truth[:, skip:], found)[truth[:, skip:] != NO_ID]
        self.recall = min(self.recall, float(measured.mean()) if len(measured) else 1)
        return None

    def _share_to_miss(self, queries: int) -> float:
        """A standard error less than the recall allows, since the sample may be a lucky one."""
        allowed = (1 - self._wanted) * (0.7 if self._hubness is not None else 1)
        return max(0.0, allowed - math.sqrt(allowed * (1 - allowed) / queries))

    def _choose_bound(self, sample: Table, k: int, skip: int) -> None:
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
        """CSLS needs only each row's nearest in the reference. A softmax needs them all."""
        if self._retrieval != "csls":
            return self._hubness_of(self.table)
        recall = max(self._wanted, 0.95)
        search = ApproximateSearch(self._run, self._reference, "cosine", self._reference, recall)
        search.prepare(self.table, CSLS_NEIGHBOURS)
        batches = split(range(len(self.table)), search.batch_rows(CSLS_NEIGHBOURS))
        return np.concatenate(
            [search.nearest(self.table, b, CSLS_NEIGHBOURS).density() for b in batches]
        )

    def _choose_depth(self, sample: Table, truth: np.ndarray, skip: int) -> None:
        deepest = min(len(self.table), max(_DEEPEST, 4 * truth.shape[1]))
        by_cosine = self._scan(sample, range(len(sample)), Score("cosine"), deepest).ids
        is_it = truth[:, skip:, None] == by_cosine[:, None]
        ranks = np.where(is_it.any(axis=2), is_it.argmax(axis=2), deepest)[truth[:, skip:] != NO_ID]
        depth = (
            int(np.quantile([0, *ranks], 1 - self._share_to_miss(len(ranks) + 1), method="higher"))
            + 1
        )
        self._depth = max(depth, truth.shape[1]) if depth <= deepest else None

    def batch_rows(self, k: int) -> int:
        if self._bound is None:
            return super().batch_rows(self._depth or k)
        return self._run.slots * self._block_rows(k)

    def _block_rows(self, k: int) -> int:
        assert self._index is not None
        itemsize = 8 if self._retrieval == "euclidean" else max(4, self.table.header.dtype.itemsize)
        query_bytes = itemsize * self.table.header.dim + 24 * k + len(self._index.centroids) // 8
        return max(1, BLOCK_BYTES // query_bytes)

    def _scan(self, queries: Table, rows: range, score: Score, k: int) -> Best:
        if self._bound is None or self._index is None:
            return super()._scan(queries, rows, score, k)
        tasks = self._run.slots * math.ceil(len(rows) / (self._run.slots * self._block_rows(k)))
        size = math.ceil(len(rows) / tasks)
        blocks = [rows[n : n + size] for n in range(0, len(rows), size)]
        work = partial(self._index.scan, score, k, self._bound, queries)
        return topk.stacked(self._run.map("Searching", work, blocks))

    def _penalised(self, queries: Table, rows: range, k: int) -> tuple[Best, Best]:
        if self._depth is None:
            return super()._penalised(queries, rows, k)
        near = self._scan(queries, rows, Score("cosine"), max(self._depth, k, CSLS_NEIGHBOURS))
        return near, self._rescored(near, max(self._depth, k), k)


def _is_among(ids: np.ndarray, found: np.ndarray) -> np.ndarray:
    return np.array(list(map(np.isin, ids, found)))
