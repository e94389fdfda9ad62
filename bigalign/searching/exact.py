"""Exact nearest neighbours in a table, blocked over queries and rows."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np

from bigalign.engine.pairing.lookup import fetch_table
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance
from bigalign.engine.tables.views import read_vectors
from bigalign.geometry import topk
from bigalign.geometry.affine import nonzero, unit, working_type
from bigalign.geometry.best import CSLS_NEIGHBOURS, NO_ID, Best
from bigalign.geometry.topk import GAINS, TILE_ROWS, Ranker, tiles
from bigalign.model.table import CHUNK_BYTES, Table, split, split_evenly, within
from bigalign.searching.retrieval import Score, ScoreRanker

_PRUNE_AFTER = (32, 256)  # Most candidates are pruned after a few reference rows.
_SHORTLIST = 2  # Times k.
_ROUNDING = 1e-4  # The same product may round differently in two tiles.


class Search:
    """Finds the exact nearest rows of one table, by one retrieval score.

    CSLS and the inverted softmax also need `reference`: the rows of the queries' side, against
    which a candidate's hubness is measured.
    """

    def __init__(self, run: Run, table: Table, retrieval: str, reference: Table) -> None:
        self.table, self._run, self._retrieval, self._reference = table, run, retrieval, reference
        self.recall, self._screens = 1.0, False  # The recall is as measured.
        self._hubness: np.ndarray | None = None  # Of every row, once that is worth having.
        self._known = np.full(
            len(table) * (retrieval in GAINS), np.nan, working_type(table.header.dtype)
        )

    def prepare(self, queries: Table, k: int, skip: int = 0, count: int = 0) -> None:
        """Compute in advance what pays off for these queries, or for `count` like them.

        The first `skip` of a query's `k` results will be the query itself.
        """
        self._choose_kernel(count or len(queries), k)
        is_many = (count or len(queries)) > 2 * TILE_ROWS  # Then few rows could be pruned.
        if self._retrieval in GAINS and is_many and self._hubness is None:
            self._hubness = self._hubness_of(self.table)

    def _choose_kernel(self, queries: int, k: int, scanned: float = 1) -> None:
        if self._retrieval in GAINS:
            queries, k = queries + len(self._reference), _SHORTLIST * k
        pays = topk.pays_to_screen(queries, len(self.table), self.table.header.dim, k, scanned)
        self._screens = pays and self._run.has_room_for_screening

    def batch_rows(self, k: int) -> int:
        """Return how many queries to pass to `nearest` at once."""
        return max(1, min(8 * TILE_ROWS * self._run.slots, 2**20 // k))

    def nearest(self, queries: Table, rows: range, k: int) -> Best:
        """Find the k best rows of the table for the queries numbered in `rows`.

        A score is a cosine, a product, a distance, a CSLS value or a probability.
        """
        retrieval, k = self._retrieval, min(k, len(self.table))
        if retrieval in GAINS:
            near, best = self._penalised(queries, rows, k)
            csls = best.scores - near.density()[:, None]
            return Best.of(csls if retrieval == "csls" else np.exp(best.scores), best.ids)
        best = self._scan(queries, rows, Score(retrieval), k)
        if retrieval == "euclidean":
            return Best.of(np.sqrt(np.maximum(-best.scores, 0)), best.ids)
        return best

    def _penalised(self, queries: Table, rows: range, k: int) -> tuple[Best, Best]:
        """Return each query's nearest rows by cosine, and its k best after hubness penalties."""
        if self._hubness is not None:
            best = self._scan(queries, rows, Score(self._retrieval, self._hubness), k)
            return self._scan(queries, rows, Score("cosine"), CSLS_NEIGHBOURS), best
        near = self._scan(queries, rows, Score("cosine"), max(_SHORTLIST * k, CSLS_NEIGHBOURS))
        # The best of a shortlist give a threshold that prunes most other rows.
        listed = self._rescored(near, _SHORTLIST * k, k)
        thresholds = np.where(near.ids[:, 0] == NO_ID, np.inf, listed.scores[:, -1])
        work = partial(
            _scan_with_pruning,
            self.table,
            self._reference,
            self._retrieval,
            self._known,
            k,
            self._screens,
        )
        return near, self._in_tasks(queries, rows, partial(work, thresholds, rows.start), TILE_ROWS)

    def _rescored(self, near: Best, depth: int, k: int) -> Best:
        """Apply hubness penalties to each query's first `depth` rows, and return the k best."""
        ids, gain = near.ids[:, :depth], GAINS[self._retrieval]
        self._learn_penalties(ids)
        scores = gain * near.scores[:, :depth] - np.where(ids == NO_ID, 0, self._known[ids])
        return Best(len(ids), k, scores.dtype) + Best.of(scores, ids)

    def _learn_penalties(self, ids: np.ndarray) -> None:
        self._fill(self._known, ids, self._hubness_of, self.table.header.chunk_rows)

    def _fill(
        self, values: np.ndarray, ids: np.ndarray, compute: Callable[[Table], np.ndarray], step: int
    ) -> None:
        """Fill in `values` with `compute`, for those of the rows `ids` that still hold NaN."""
        unknown = np.unique(ids[(ids != NO_ID) & np.isnan(values[ids])])
        for part in map(within, split(range(len(unknown)), step)):
            values[unknown[part]] = compute(fetch_table(self._run, self.table, unknown[part]))

    def _scan(self, queries: Table, rows: range, score: Score, k: int) -> Best:
        # Each block reads and codes the table again, so it takes as many queries as fit a chunk.
        most = max(TILE_ROWS, CHUNK_BYTES // (8 * queries.header.dim + 24 * k))
        scan = partial(_scan, self.table, score, k, self._screens)
        return self._in_tasks(queries, rows, scan, most)

    def _in_tasks(self, queries: Table, rows: range, scan: partial[Best], most: int) -> Best:
        """Run a scan on blocks of up to `most` queries, each over shards that fill the slots."""
        blocks, steps = split_evenly(rows, most), list(self.table.steps())
        shards = min(
            len(steps), math.ceil(self._run.slots / math.gcd(self._run.slots, len(blocks)))
        )
        items = [(block, steps[shard::shards]) for block in blocks for shard in range(shards)]
        sizes = [sum(map(len, shard)) for _, shard in items]
        found = self._run.map(
            "Searching", partial(_run_scan, scan, self.table, queries), items, sizes
        )
        return topk.stacked(
            [reduce(operator.add, found[at : at + shards]) for at in range(0, len(found), shards)]
        )

    def _hubness_of(self, table: Table) -> np.ndarray:
        step = min(table.step, len(table) // self._run.slots + 1)
        work = partial(_all_penalties, table, self._reference, self._retrieval, self._screens)
        return np.concatenate(
            self._run.map("Measuring hubness", work, list(split(range(len(table)), step)))
        )


def _present(vectors: np.ndarray, rows: range) -> tuple[np.ndarray, np.ndarray]:
    """Drop the rows of zeros. Return the other vectors, and their row numbers."""
    live, ids = nonzero(vectors), np.arange(rows.start, rows.stop)
    return (vectors, ids) if live.all() else (vectors[live], ids[live])


def _run_scan(
    scan: partial[Best], table: Table, queries: Table, item: tuple[range, list[range]]
) -> Best:
    block, shard = item
    for rows in shard:
        table.expect(rows)
    return scan(block, read_vectors(queries, block), shard)


def _scan(
    table: Table,
    score: Score,
    k: int,
    screens: bool,
    block: range,
    queries: np.ndarray,
    shard: list[range],
) -> Best:
    """Find each query's k best rows among some of a table's chunks."""
    queries = score.queries(queries)
    dtype = working_type(queries.dtype, table.header.dtype)
    ranker = ScoreRanker(score, table.header.name, queries.astype(dtype, copy=False), k, screens)
    for rows in shard:
        vectors, ids = _present(score.rows(table.vectors(rows).astype(dtype, copy=False)), rows)
        vectors = ranker.admit(vectors)
        ranker.offer(vectors, ids, score.penalty(vectors, ids))
        advance(len(rows))
    return score.finished(ranker.best, ranker.queries)


def _unit_rows(table: Table) -> Iterator[np.ndarray]:
    for rows in table.scan(None, "vectors"):
        yield _present(unit(table.vectors(rows)), rows)[0]
        advance(0)


def _all_penalties(
    table: Table, reference: Table, retrieval: str, screens: bool, rows: range
) -> np.ndarray:
    candidates = read_vectors(table, rows, unit)
    return topk.penalties(retrieval, candidates, _unit_rows(reference), screens=screens)


def _scan_with_pruning(
    table: Table,
    reference: Table,
    retrieval: str,
    known: np.ndarray,
    k: int,
    screens: bool,
    thresholds: np.ndarray,
    first_query: int,
    block: range,
    queries: np.ndarray,
    shard: list[range],
) -> Best:
    """Find each query's k best rows in some chunks, computing hubness penalties as it goes.

    A row is dropped as soon as its penalty puts it below every query's threshold.
    """
    scaled = unit(queries) * GAINS[retrieval]
    thresholds = thresholds[within(block, first_query), None] - _ROUNDING
    first_tile = next(_unit_rows(reference))[:TILE_ROWS]
    prefix = np.split(first_tile, _PRUNE_AFTER)
    ranker = Ranker(scaled.astype(working_type(queries.dtype, table.header.dtype)), k, screens)
    pending: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def flush() -> None:
        ids, vectors, limits = map(np.concatenate, zip(*pending, strict=True))
        pending.clear()
        penalties = topk.penalties(retrieval, vectors, _unit_rows(reference), limits, screens)
        left = np.isfinite(penalties)
        ranker.offer(vectors[left], ids[left], penalties[left])

    for rows in shard:
        chunk = table.vectors(rows)
        for tile in tiles(len(rows)):
            vectors, ids = _present(unit(chunk[tile]), rows[tile])
            is_known = ~np.isnan(known[ids])
            ranker.offer(vectors[is_known], ids[is_known], known[ids[is_known]])
            vectors, ids = vectors[~is_known], ids[~is_known]
            limits = (scaled @ vectors.T - thresholds).max(axis=0)
            left = np.isfinite(topk.penalties(retrieval, vectors, prefix, limits))
            if left.any():
                pending.append((ids[left], vectors[left], limits[left]))
        if sum(len(ids) for ids, _, _ in pending) >= table.step // 2 + 1:
            flush()  # In large batches, since each reads the whole reference.
        advance(len(rows))
    if pending:
        flush()
    return Score(retrieval).finished(ranker.best, scaled)
