"""Nearest-neighbour queries from the words of one table into another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np
import pyarrow as pa

from bigalign.engine.operations.join import NO_ROW
from bigalign.engine.operations.lookup import fetch_nonzero, fetch_table, fetch_words, find_rows
from bigalign.engine.operations.merge import Appended
from bigalign.engine.operations.search import Search
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.engine.tables import head
from bigalign.errors import counted, quote
from bigalign.feedback import warn
from bigalign.geometry.topk import GAINS, NO_ID, TILE_ROWS
from bigalign.signatures import MAX_K, SearchOptions
from bigalign.table import CHUNK_BYTES, Table, split

_RESULTS_AT_ONCE = 2**17
_PENALTY_BYTES = 8  # A row's hubness in float32, as parts and then joined.
RESULT_BYTES = 250  # A neighbour as Python objects.

Hit = tuple[str, float, int]  # Its word, its score and its row.


@dataclass(frozen=True)
class Neighbor:
    word: str
    neighbor: str
    score: float
    side: str  # Whose vocabulary the neighbor is in: "source" or "target".


NEIGHBOR_SCHEMA = pa.schema({"word": pa.string(), "neighbor": pa.string(), "score": pa.float64()})


def as_tables(found: Iterator[Neighbor]) -> Iterator[pa.Table]:
    while batch := list(islice(found, 2**14)):
        yield pa.Table.from_pylist(list(map(vars, batch)), NEIGHBOR_SCHEMA)


def search_needs(options: SearchOptions, dim: int, candidates: int) -> Needs:
    """A task holds a block of queries and tiles of scores, and the client a batch of results."""
    penalties = _PENALTY_BYTES * candidates * (options.retrieval in GAINS)
    held = 2 * CHUNK_BYTES + _RESULTS_AT_ONCE * RESULT_BYTES + penalties
    return Needs(held, 8 * TILE_ROWS * (2 * dim + TILE_ROWS))


class Searcher:
    """Queries come from `source`, and candidates from `target`, which may be the same table. With
    `both` they come from the two."""

    def __init__(
        self, run: Run, source: Table, target: Table, options: SearchOptions, *, both: bool = False
    ) -> None:
        self.run, self.source, self.target, self.options = run, source, target, options
        self.own_rows = len(source) if both or target is source else 0  # Candidates from `source`.
        candidates = Appended(source, target) if both else target
        self._search = Search(
            run, candidates, options.retrieval, head(source, options.density_rows)
        )

    def rows_of(self, table: Table, words: list[str]) -> np.ndarray:
        """Each word's row, or NO_ROW if it has none or a row of zeros."""
        listed = pa.array(words, pa.string())
        rows = find_rows(self.run, table, listed, ignore_case=self.options.ignore_case)
        found = np.flatnonzero(rows != NO_ROW)
        if len(zeros := found[~fetch_nonzero(self.run, table, rows[found])]):
            rows[zeros], distinct = NO_ROW, listed.take(zeros).unique()
            warn(
                f"{table.header.name} has rows of zeros, which count as missing, for "
                f"{counted(len(distinct), 'word')} asked for, such as {quote(distinct[0].as_py())}."
            )
        return rows

    def batches(self, count: int, k: int) -> Iterator[range]:
        """Ranges of so many queries, whose vectors and results the client can hold."""
        word_bytes = max(self.source.header.word_bytes, self.target.header.word_bytes)
        results = _RESULTS_AT_ONCE * RESULT_BYTES // max(RESULT_BYTES, 3 * word_bytes)
        size = max(1, min(results // k, CHUNK_BYTES // (4 * self.source.header.dim)))
        self._search.prepare(count)
        return split(range(count), size - size % TILE_ROWS or size)

    def nearest(self, queries: Table, rows: range, k: int) -> list[list[Hit]]:
        best = self._search.nearest(queries, rows, k)
        words = iter(fetch_words(self.run, self._search.table, best.ids[best.ids != NO_ID]))
        lists = map(zip, best.scores.tolist(), best.ids.tolist())
        return [[(next(words), *hit) for hit in hits if hit[1] != NO_ID] for hits in lists]

    def neighbors(self, rows: np.ndarray | None, k: int) -> Iterator[Neighbor]:
        """The k nearest other words to each of some source rows, or to all of them."""
        source, own_rows = self.source, self.own_rows
        for batch in self.batches(len(source if rows is None else rows), k + 1):
            numbers = np.asarray(batch) if rows is None else rows[batch]
            queries = source if rows is None else fetch_table(self.run, source, numbers)
            span = batch if rows is None else range(len(batch))
            words, spare = fetch_words(self.run, source, numbers), int(own_rows > 0)
            while True:  # A repeated word takes up more than one place beside itself.
                others = [
                    [hit for hit in hits if hit[0] != word or hit[2] >= own_rows][:k]
                    for word, hits in zip(
                        words, self.nearest(queries, span, k + spare), strict=True
                    )
                ]
                most = min(len(self._search.table), 2 * MAX_K)
                if min(map(len, others)) == k or k + spare >= most:
                    break
                spare *= 4
            live = fetch_nonzero(self.run, queries, np.asarray(span))
            for word, hits in compress(zip(words, others, strict=True), live):
                for other, score, row in hits:
                    yield Neighbor(word, other, score, "source" if row < own_rows else "target")
