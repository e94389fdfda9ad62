"""Exact nearest neighbours in a table, blocked over queries and rows."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from bigalign.engine.operations.lookup import fetch_table
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance
from bigalign.geometry import topk
from bigalign.geometry.affine import nonzero, squared_lengths, unit, working_type
from bigalign.geometry.topk import CSLS_NEIGHBOURS, GAINS, TILE_ROWS, Best, offer_products, tiles
from bigalign.table import Table, joined, split, within

_PRUNE_AFTER = (32, 256)  # Most candidates are pruned after a few reference rows.
_ROUNDING = 1e-4  # The same product may round differently in two tiles.


class Search:
    """One table to search by one score. CSLS and the inverted softmax also need `reference`: the
    rows of the queries' side, against which a candidate's hubness is measured."""

    def __init__(self, run: Run, table: Table, retrieval: str, reference: Table) -> None:
        self.table, self._run, self._retrieval, self._reference = table, run, retrieval, reference
        self._penalties: np.ndarray | None = None

    def prepare(self, queries: int) -> None:
        """With many queries few rows can be pruned, so compute every row's penalty, once."""
        if self._retrieval in GAINS and queries > 2 * TILE_ROWS and self._penalties is None:
            self._penalties = self._penalties_of(self.table)

    def nearest(self, queries: Table, rows: range, k: int) -> Best:
        """The k best rows for some of the queries, with their scores: a cosine, a distance, a
        CSLS value or a probability."""
        retrieval, k = self._retrieval, min(k, len(self.table))

        def scan(score: str, count: int, penalties: np.ndarray | None = None) -> Best:
            work = partial(_scan, self.table, score, count, penalties)
            return self._in_tasks(queries, rows, work)

        if retrieval == "cosine":
            return scan(retrieval, k)
        if retrieval == "euclidean":
            best = scan(retrieval, k)
            return Best.of(np.sqrt(np.maximum(-best.scores, 0)), best.ids)

        near = scan("cosine", max(k, CSLS_NEIGHBOURS))
        if self._penalties is not None:
            best = scan(retrieval, k, self._penalties)
        else:
            # The scores of the nearest k by cosine give a threshold that prunes most rows.
            shortlist, slots = np.unique(near.ids[:, :k].clip(0), return_inverse=True)
            batches = np.array_split(
                shortlist, math.ceil(len(shortlist) / self.table.header.chunk_rows)
            )
            penalties = np.concatenate(
                [self._penalties_of(fetch_table(self._run, self.table, batch)) for batch in batches]
            )
            penalised = GAINS[retrieval] * near.scores[:, :k] - penalties[slots.reshape(-1, k)]
            thresholds = penalised.min(axis=1)
            work = partial(
                _scan_with_pruning,
                self.table,
                self._reference,
                retrieval,
                k,
                thresholds,
                rows.start,
            )
            best = self._in_tasks(queries, rows, work)
        if retrieval == "csls":
            return Best.of(best.scores - near.density()[:, None], best.ids)
        return Best.of(np.exp(best.scores), best.ids)

    def _in_tasks(self, queries: Table, rows: range, scan: partial[Best]) -> Best:
        blocks = [rows[block] for block in tiles(len(rows))]
        steps = list(self.table.steps())
        shards = min(
            len(steps), math.ceil(self._run.slots / math.gcd(self._run.slots, len(blocks)))
        )
        items = [(block, steps[shard::shards]) for block in blocks for shard in range(shards)]
        sizes = [sum(map(len, shard)) for _, shard in items]
        found = self._run.map("Searching", partial(_run_scan, scan, queries), items, sizes)
        return topk.stacked(
            [reduce(operator.add, found[at : at + shards]) for at in range(0, len(found), shards)]
        )

    def _penalties_of(self, table: Table) -> np.ndarray:
        step = min(table.step, max(TILE_ROWS, len(table) // (2 * self._run.slots) + 1))
        work = partial(_all_penalties, table, self._reference, self._retrieval)
        return np.concatenate(
            self._run.map("Measuring hubness", work, list(split(range(len(table)), step)))
        )


def _read(table: Table, rows: range) -> np.ndarray:
    return joined([table.vectors(part) for part in table.steps(rows)])


def _present(vectors: np.ndarray, rows: range) -> tuple[np.ndarray, np.ndarray]:
    """The vectors that aren't zeros, and their row numbers."""
    live, ids = nonzero(vectors), np.arange(rows.start, rows.stop)
    return (vectors, ids) if live.all() else (vectors[live], ids[live])


def _run_scan(scan: partial[Best], queries: Table, item: tuple[range, list[range]]) -> Best:
    block, shard = item
    return scan(block, _read(queries, block), shard)


def _scan(
    table: Table,
    retrieval: str,
    k: int,
    penalties: np.ndarray | None,
    block: range,
    queries: np.ndarray,
    shard: list[range],
) -> Best:
    # A distance is a small difference of large squares, so it is taken in float64.
    is_distance = retrieval == "euclidean"
    dtype = np.dtype(float) if is_distance else working_type(queries.dtype, table.header.dtype)
    queries = queries.astype(dtype)
    scaled = 2 * queries if is_distance else unit(queries) * GAINS.get(retrieval, 1)
    best = Best(len(queries), k, dtype)
    for rows in shard:
        chunk = table.vectors(rows)
        for tile in tiles(len(rows)):
            vectors, ids = _present(chunk[tile].astype(dtype, copy=False), rows[tile])
            if is_distance:
                offer_products(best, scaled, vectors, ids, squared_lengths(vectors))
            else:
                offer_products(
                    best, scaled, unit(vectors), ids, None if penalties is None else penalties[ids]
                )
        advance(len(rows))
    if is_distance:
        best.scores -= squared_lengths(queries)[:, None]
    return best


def _unit_rows(table: Table) -> Iterator[np.ndarray]:
    for rows in table.steps():
        yield _present(unit(table.vectors(rows)), rows)[0]
        advance(0)


def _all_penalties(table: Table, reference: Table, retrieval: str, rows: range) -> np.ndarray:
    return topk.penalties(retrieval, unit(_read(table, rows)), _unit_rows(reference))


def _scan_with_pruning(
    table: Table,
    reference: Table,
    retrieval: str,
    k: int,
    thresholds: np.ndarray,
    first_query: int,
    block: range,
    queries: np.ndarray,
    shard: list[range],
) -> Best:
    """Scan, dropping a row once its penalty puts it below every query's threshold."""
    scaled = unit(queries) * GAINS[retrieval]
    thresholds = thresholds[within(block, first_query), None] - _ROUNDING
    first_tile = next(_unit_rows(reference))[:TILE_ROWS]
    prefix = np.split(first_tile, _PRUNE_AFTER)
    best = Best(len(queries), k, working_type(queries.dtype, table.header.dtype))
    pending: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def flush() -> None:
        ids, vectors, limits = map(np.concatenate, zip(*pending, strict=True))
        pending.clear()
        penalties = topk.penalties(retrieval, vectors, _unit_rows(reference), limits)
        left = np.isfinite(penalties)
        offer_products(best, scaled, vectors[left], ids[left], penalties[left])

    for rows in shard:
        chunk = table.vectors(rows)
        for tile in tiles(len(rows)):
            vectors, ids = _present(unit(chunk[tile]), rows[tile])
            limits = (scaled @ vectors.T - thresholds).max(axis=0)
            left = np.isfinite(topk.penalties(retrieval, vectors, prefix, limits))
            if left.any():
                pending.append((ids[left], vectors[left], limits[left]))
        if sum(len(ids) for ids, _, _ in pending) >= table.step // 2 + 1:
            flush()  # In large batches, since each reads the whole reference.
        advance(len(rows))
    if pending:
        flush()
    return best
