"""Nearest-neighbour queries from the words of one table into another."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from bigalign.arguments.signatures import SearchOptions
from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.lookup import fetch_nonzero, fetch_vectors, find_rows, vocabulary_of
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.staging import Staged, stage_batches
from bigalign.engine.tables.views import Appended, head
from bigalign.geometry.affine import nonzero, working_type
from bigalign.geometry.topk import GAINS, TILE_ROWS
from bigalign.messages.errors import counted, quote
from bigalign.messages.feedback import listener, warn
from bigalign.model.keys import Vocabulary
from bigalign.model.table import CHUNK_BYTES, Batch, Header, Table, positions, split
from bigalign.searching import approximate, inverted_file
from bigalign.searching.approximate import ApproximateSearch
from bigalign.searching.exact import Search

_RESULTS_BYTES = 2**25  # Of one batch, on the client.
_RESULT_BYTES = 60  # Beside its two words.
_HUBNESS_BYTES = 24
_PRODUCTS_PER_SECOND = 3e10  # Of two values, on one core. It is only for a rough forecast.
_LONG_SECONDS = 180


def search_needs(options: SearchOptions, dim: int, candidates: int) -> Needs:
    """Estimate the memory of a search.

    A task holds a block of queries and tiles of scores, and the client a batch of results.
    """
    hubness = _HUBNESS_BYTES * candidates * (options.retrieval in GAINS)
    needs = Needs(2 * CHUNK_BYTES + _RESULTS_BYTES + hubness, 8 * TILE_ROWS * (2 * dim + TILE_ROWS))
    if options.recall < 1 and candidates >= approximate.LEAST_ROWS:
        sample = min(inverted_file.SAMPLE_BYTES, 4 * dim * candidates)
        needs |= Needs(
            approximate.BLOCK_BYTES,
            approximate.BLOCK_BYTES + CHUNK_BYTES,
            alone=2 * sample,
            compiles=True,
        )
    return needs


class Searcher:
    """Looks up words and finds their nearest neighbours.

    Queries come from `source`, and candidates from `target`, which may be the same table. With
    `both` they come from the two.
    """

    def __init__(
        self, run: Run, source: Table, target: Table, options: SearchOptions, *, both: bool = False
    ) -> None:
        self.run, self.source, self.target, self.options = run, source, target, options
        self.own_rows = len(source) if both or target is source else 0  # Candidates from `source`.
        self._looked_up = np.empty(0, np.int64), np.empty(0)  # Source rows, and their vectors.
        space = (
            Appended(source, target) if both else target,
            options.retrieval,
            head(source, options.density_rows),
        )
        self.search = (
            Search(run, *space)
            if options.recall == 1
            else ApproximateSearch(run, *space, options.recall)
        )

    def vocabulary(self, table: Table, column: str | None = None) -> Vocabulary:
        return vocabulary_of(self.run, table, column, ignore_case=self.options.ignore_case)

    def rows_of(self, table: Table, words: list[str]) -> np.ndarray:
        """Return each word's row, or NO_ROW if it has none or a row of zeros."""
        listed = pa.array(words, pa.string())
        rows = find_rows(self.run, table, listed, ignore_case=self.options.ignore_case)
        found = np.flatnonzero(rows != NO_ROW)
        if len(zeros := found[~self._are_nonzero(table, rows[found])]):
            rows[zeros], distinct = NO_ROW, listed.take(zeros).unique()
            warn(
                f"{table.header.name} has rows of zeros, which count as missing, for "
                f"{counted(len(distinct), 'word')} asked for, such as {quote(distinct[0].as_py())}."
            )
        return rows

    def _are_nonzero(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """Test some rows. A few of the source's are kept, since they are the next queries."""
        if table is not self.source or not 0 < len(rows) <= table.header.chunk_rows:
            return fetch_nonzero(self.run, table, rows)
        is_nonzero = nonzero(vectors := fetch_vectors(self.run, table, rows))
        self._looked_up = rows[is_nonzero], vectors[is_nonzero]
        return is_nonzero

    def staged(self, count: int, vectors_for: Callable[[range], np.ndarray]) -> Table:
        """Queries that the client works out, a chunk at a time, where tasks can read them."""
        own = self.source.header
        header = Header("the queries", count, own.dim, working_type(own.dtype), "position")
        scratch, chunks = self.run.scratch(header.bytes), split(range(count), header.chunk_rows)
        part = stage_batches(
            scratch, (Batch(positions(rows), vectors_for(rows)) for rows in chunks)
        )
        return Staged(header, [part], scratch)

    def queries_at(self, rows: np.ndarray) -> Table:
        if np.array_equal(rows, self._looked_up[0]):
            return self.staged(len(rows), self._looked_up[1].__getitem__)
        return self.staged(len(rows), lambda some: fetch_vectors(self.run, self.source, rows[some]))

    def batches(self, queries: Table, k: int, skip: int, start: int = 0) -> Iterator[range]:
        """Prepare the search, and cut the queries from `start` on into small batches."""
        if start >= len(queries):
            return
        self._forecast(len(queries) - start)
        self.search.prepare(queries, k, skip)
        word_bytes = queries.header.word_bytes + self.search.table.header.word_bytes
        most = max(1, _RESULTS_BYTES // (k * (_RESULT_BYTES + 2 * word_bytes)))
        size = min(most, self.search.batch_rows(k))
        size = size - size % TILE_ROWS or size
        yield from (range(n, min(n + size, len(queries))) for n in range(start, len(queries), size))
        if self.options.recall < 1:
            name, recall = self.target.header.name, self.search.recall
            listener.get().note(f"Recall in {name}, on a sample of the queries: {recall:.1%}.")

    def _forecast(self, count: int) -> None:
        options, table = self.options, self.search.table
        passes = count + (options.retrieval in GAINS) * (
            count + min(options.density_rows, len(self.source), 100 * count)
        )
        seconds = passes * len(table) * table.header.dim / (_PRODUCTS_PER_SECOND * self.run.slots)
        if options.recall == 1 and seconds > _LONG_SECONDS:
            warn(
                f"An exact search will take roughly {seconds / 60:,.0f} minutes. --recall 0.9 "
                "finds nine in ten of the same neighbours, often in a tenth of that."
            )
