"""Approximate search to a stated recall, tuned on one sample of queries and tested on another."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from bigalign.engine.pairing.lookup import fetch_table, fetch_vectors
from bigalign.engine.running.run import Run
from bigalign.engine.searching.exact import Search
from bigalign.engine.searching.inverted import InvertedFile
from bigalign.engine.tables import in_memory
from bigalign.geometry import topk
from bigalign.geometry.retrieval import Score
from bigalign.geometry.topk import CSLS_NEIGHBOURS, GAINS, NO_ID, Best
from bigalign.model.sampling import draw
from bigalign.model.table import CHUNK_BYTES, Table, split

BLOCK_BYTES = 64 * 2**20  # Of the queries that share one pass over the lists.
LEAST_QUERIES = 10_000  # For fewer, an index costs more than it saves.
LEAST_ROWS = 10_000
LEAST_CSLS_QUERIES = 256  # Fewer are quicker by the exact search's pruning.
_SAMPLE = 2048
_PENALISED_SAMPLE = 256  # An exact answer costs a pass over the reference for each contender.
_SHORTLISTED_SAMPLE = 64
_ROUGH_RECALL = 2 / 3  # Lower leaves too many rows that may win.


class ApproximateSearch(Search):
    """Finds nearest neighbours to a stated recall, by whichever way is quickest.

    Many queries go through an inverted file. By CSLS, fewer go through a shortlist by cosine.
    Otherwise the search is exact.
    """

    def __init__(
        self, run: Run, table: Table, retrieval: str, reference: Table, recall: float
    ) -> None:
        super().__init__(run, table, retrieval, reference)
        self._exact, self._wanted = Search(run, table, retrieval, reference), recall
        self._known = self._exact._known  # Exact penalties, which both may reuse.
        self._estimates, self._rough = self._known.copy(), self._known.copy()
        self._index: InvertedFile | None = None
        self._bound: float | None = None  # The least closeness of a list that is scanned.
        self._shortlists = self._is_measured = False
        self._in_reference: dict[float, ApproximateSearch] = {}  # By recall.

    def prepare(self, queries: Table, k: int, skip: int = 0, count: int = 0) -> None:
        count, k, self._bound = count or len(queries), min(k, len(self.table)), None
        uses_index = count >= LEAST_QUERIES and len(self.table) >= LEAST_ROWS and k > skip
        self._shortlists = (
            not uses_index
            and self._retrieval == "csls"
            and count >= LEAST_CSLS_QUERIES
            and min(len(self.table), len(self._reference)) >= LEAST_ROWS
        )
        if uses_index:
            most = CHUNK_BYTES * 4 // (k * self.table.header.row_bytes) + 1
            size = min(_SAMPLE, most, len(queries) // 2 + 1)
            tested = min(size // 2 + 1, _PENALISED_SAMPLE if self._retrieval in GAINS else size)
            vectors = fetch_vectors(self._run, queries, self._drawn(len(queries), size + tested))
            self._choose_bound(in_memory(vectors[:size]), k, skip)
            fresh = in_memory(vectors[size:])
            self._measure(fresh, self.nearest(fresh, range(tested), k).ids, skip)
        elif not self._shortlists:
            super().prepare(queries, k, skip, count)

    def _drawn(self, among: int, count: int) -> np.ndarray:
        return np.resize(draw(among, count, self._run.seed), count)

    def _measure(self, queries: Table, found: np.ndarray, skip: int = 0) -> None:
        """Compare found ids with an exact search, and keep the lowest recall seen."""
        truth = self._exact.nearest(queries, range(len(queries)), found.shape[1]).ids[:, skip:]
        hits = np.array(list(map(np.isin, truth, found)))[truth != NO_ID]
        self.recall = min(self.recall, float(hits.mean()) if len(hits) else 1)
        self._is_measured = True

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
        return self._densities(self.table, max(self._wanted, 0.95))

    def _densities(self, table: Table, recall: float) -> np.ndarray:
        """Estimate each row's mean cosine to its ten nearest reference rows, at this recall.

        The estimate is never too high, since a neighbour that is missed gives way to a farther one.
        """
        if (search := self._in_reference.get(recall)) is None:
            search = ApproximateSearch(
                self._run, self._reference, "cosine", self._reference, recall
            )
            search._index = next((other._index for other in self._in_reference.values()), None)
            sample = fetch_table(self._run, table, self._drawn(len(table), _PENALISED_SAMPLE))
            search._choose_bound(sample, min(CSLS_NEIGHBOURS, len(self._reference)), 0)
            self._in_reference[recall] = search
        batches = split(range(len(table)), search.batch_rows(CSLS_NEIGHBOURS))
        return np.concatenate(
            [search.nearest(table, b, CSLS_NEIGHBOURS).density() for b in batches]
        )

    def batch_rows(self, k: int) -> int:
        if self._bound is None:
            return super().batch_rows(_depth(k) if self._shortlists else k)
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
        best = topk.stacked(self._run.map("Searching", work, blocks))
        # A query's lists may hold fewer than k rows.
        if len(short := np.flatnonzero((best.ids[:, 0] != NO_ID) & (best.ids[:, -1] == NO_ID))):
            again = fetch_table(self._run, queries, rows.start + short)
            whole = super()._scan(again, range(len(short)), score, k)
            best.scores[short], best.ids[short] = whole.scores, whole.ids
        return best

    def _penalised(self, queries: Table, rows: range, k: int) -> tuple[Best, Best]:
        if not self._shortlists:
            return super()._penalised(queries, rows, k)
        for depth in (min(times * _depth(k), len(self.table)) for times in (1, 2)):
            near = self._scan(queries, rows, Score("cosine"), depth)
            self._estimate_densities(near, k)
            places = np.argsort(-self._csls(near), axis=1)[:, :k]
            # If few winners come from the shortlist's last third, fewer still lie beyond it.
            if np.mean(3 * places >= 2 * depth) <= (1 - self._wanted) / 2:
                break
        best = self._settled(near, k)
        if not self._is_measured:
            drawn = self._drawn(len(rows), min(len(rows), max(16, _SHORTLISTED_SAMPLE // k)))
            self._measure(fetch_table(self._run, queries, rows.start + drawn), best.ids[drawn])
        return near, best

    def _estimate_densities(self, near: Best, k: int) -> None:
        """Estimate the shortlisted rows' CSLS penalties: all roughly, and likely winners closely.

        A rough density is too low, so a row that loses even with that one needs no better.
        """
        step = BLOCK_BYTES // self.table.header.row_bytes
        self._fill(self._rough, near.ids, partial(self._densities, recall=_ROUGH_RECALL), step)
        # It takes about ten missed neighbours to change one result.
        closely = partial(self._densities, recall=max(0.9, 1 - 10 * (1 - self._wanted)))
        leaders = np.argsort(-self._csls(near), axis=1)[:, :k]
        self._fill(self._estimates, np.take_along_axis(near.ids, leaders, axis=1), closely, step)
        scores = self._csls(near)
        to_beat = np.take_along_axis(scores, leaders, axis=1).min(axis=1, keepdims=True)
        self._fill(self._estimates, near.ids[scores >= to_beat], closely, step)

    def _csls(self, listed: Best) -> np.ndarray:
        """Return the shortlist's CSLS scores, from the best estimate of each row's density.

        Estimates are never too high, so the highest is the nearest to the truth.
        """
        found = [each[listed.ids] for each in (self._known, self._estimates, self._rough)]
        return GAINS["csls"] * listed.scores - np.nan_to_num(np.fmax.reduce(found))

    def _settled(self, listed: Best, k: int) -> Best:
        """Return each query's k best by CSLS, settling close calls with exact densities."""

        def best(count: int) -> Best:
            scores = self._csls(listed)
            return Best(len(scores), count, scores.dtype) + Best.of(scores, listed.ids)

        self._learn_penalties(best(k).ids[: _PENALISED_SAMPLE // 2, -1])
        errors = self._known - self._estimates
        margin = np.quantile([0, *errors[~np.isnan(errors)]], 1 - 4 * min(1 - self._wanted, 0.25))
        for _ in range(2):
            found = best(k + 1)
            winners = found.ids[:, :k]
            is_close = found.scores[:, :k] < found.scores[:, k:] + margin
            self._learn_penalties(winners[is_close | np.isnan(self._estimates[winners])])
        return best(k)


def _depth(k: int) -> int:
    """Return the length of the shortlist by cosine from which k results are chosen by CSLS."""
    return 4 * (20 + 12 * k)
