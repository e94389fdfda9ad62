"""Each query's nearest other words as a table, filtered by score and by being mutual."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.signatures import MAX_K, NeighborsArgs
from bigalign.engine.pairing.lookup import fetch_word_array
from bigalign.geometry.best import NO_ID
from bigalign.model.table import Table
from bigalign.searching.searcher import Searcher

SCHEMA = pa.schema({"word": pa.string(), "neighbor": pa.string(), "score": pa.float64()})


@dataclass(frozen=True)
class Queries:
    vectors: Table
    named_by: Table  # Whose words they have,
    rows: np.ndarray | None = None  # and at which rows, if not at their own.

    def rows_of(self, batch: range) -> np.ndarray:
        return np.asarray(batch) if self.rows is None else self.rows[batch]


def lexicon(
    searcher: Searcher, queries: Queries, args: NeighborsArgs, start: int = 0
) -> Iterator[tuple[range, pa.Table]]:
    """Search for the queries from `start` on, and yield a table of neighbours for each batch."""
    run, own_rows = searcher.run, searcher.own_rows
    skip = int(own_rows > 0 and queries.named_by is searcher.source)
    backward = None
    for batch in searcher.batches(queries.vectors, args.k + skip, skip, start):
        words = fetch_word_array(run, queries.named_by, queries.rows_of(batch))
        slots, ids, scores, found = _nearest_others(
            searcher, queries.vectors, batch, words, args.k, skip
        )
        keep = np.ones(len(ids), bool)
        if args.min_score is not None:
            keep = (
                scores <= args.min_score
                if args.retrieval == "euclidean"
                else scores >= args.min_score
            )
        if args.mutual and keep.any():
            partners, places = np.unique(ids[keep], return_inverse=True)
            is_first, backward = (
                backward is None,
                backward or Searcher(run, searcher.target, searcher.source, args),
            )
            asked = backward.queries_at(partners)
            if is_first:
                count = len(asked) * len(queries.vectors) // len(batch)
                backward.search.prepare(asked, args.k + skip, skip, count)
            theirs = backward.search.nearest(asked, range(len(asked)), args.k + skip).ids
            own = queries.rows_of(batch)[slots[keep]]
            keep[keep] = [row in theirs[place] for row, place in zip(own, places, strict=True)]
        sides = pa.array(["target", "source"]).take((ids < own_rows).astype(int))
        columns = [words.take(slots), found, scores.astype(float), sides]
        yield batch, pa.table(columns, [*SCHEMA.names, "side"]).filter(keep)


def _nearest_others(
    searcher: Searcher, queries: Table, batch: range, words: pa.Array, k: int, spare: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, pa.Array]:
    """Find each query's `k` nearest words other than its own.

    Flat lists of each result's query, row, score and word. A repeated word takes up more than one
    `spare` place among its own neighbours, and then the search is made again with more.
    """
    search = searcher.search
    while True:
        best = search.nearest(queries, batch, k + spare)
        is_found = best.ids != NO_ID
        slots, ids = np.nonzero(is_found)[0], best.ids[is_found]
        found = fetch_word_array(searcher.run, search.table, ids)
        is_other = is_found.copy()
        if spare:
            is_other[is_found] = (ids >= searcher.own_rows) | ~np.asarray(
                pc.equal(found, words.take(slots))
            )
        is_short = is_found[:, -1] & (is_other.sum(axis=1) < k)
        if not (spare and is_short.any()) or k + spare >= min(len(search.table), 2 * MAX_K):
            kept = (is_other & (is_other.cumsum(axis=1) <= k))[is_found]
            return slots[kept], ids[kept], best.scores[is_found][kept], found.filter(kept)
        spare *= 4
