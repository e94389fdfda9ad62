"""The two sides of a search, after `--map`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.algorithms.pairing import require_same_dim
from bigalign.engine.operations.lookup import fetch_words, find_rows
from bigalign.engine.operations.search import Search
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables import head, mapped
from bigalign.geometry.affine import IDENTITY
from bigalign.geometry.topk import GAINS, TILE_ROWS
from bigalign.job.job import Job
from bigalign.job.maps import transform_for
from bigalign.mapping import as_map
from bigalign.table import CHUNK_BYTES, Table

MAX_K = 1000
_RESULTS_AT_ONCE = 2**17
_PENALTY_BYTES = 8  # A row's hubness in float32, as parts and then joined.
_RESULT_BYTES = 250  # A neighbour as Python objects.

Hit = tuple[str, float, int]  # Its word, its score and its row.


class Spaces:
    """Without a TARGET, SOURCE plays both parts."""

    def __init__(self, job: Job, source: Any, target: Any) -> None:
        self._job, given = job, job.searching.map
        self._map = None if given is None else as_map(given)
        job.protect(given)
        self._source = job.input(source, "source")
        self._target = None if target is None else job.input(target, "target")
        self._transforms = [IDENTITY, IDENTITY]
        self._searches: dict[Table, Search] = {}  # Each keeps the hubness that it has measured.

    @property
    def is_one(self) -> bool:
        return self._target is None

    def plan(self) -> None:
        sides = {"source": self._source, "target": self._target}
        for n, (name, side) in enumerate(sides.items()):
            if self._map and side:
                self._transforms[n] = transform_for(self._map, name, side)
        if self._target and not self._map:
            require_same_dim(self._source, self._target)
        dim = self._map.dim if self._map else self._source.header.dim
        matrices = 0 if self._map is None else 8 * self._map.matrix.nbytes
        # A task holds a block of queries and tiles of scores, and the client one wave of results.
        tiles = 8 * TILE_ROWS * (2 * dim + TILE_ROWS)
        held = matrices + 2 * CHUNK_BYTES + _RESULTS_AT_ONCE * _RESULT_BYTES
        if self._job.searching.retrieval in GAINS:
            held += _PENALTY_BYTES * (self._target or self._source).header.rows
        self._job.plan(Needs(held, tiles))

    @cached_property
    def source(self) -> Table:
        return mapped(self._source.table, self._transforms[0])

    @cached_property
    def target(self) -> Table:
        return mapped(self._target.table, self._transforms[1]) if self._target else self.source

    def rows_of(self, table: Table, words: list[str]) -> np.ndarray:
        ignore_case = self._job.searching.ignore_case
        return find_rows(
            self._job.run, table, pa.array(words, pa.string()), ignore_case=ignore_case
        )

    def search(self, table: Table, queries: int) -> Search:
        options = self._job.searching
        reference = head(self.source, options.density_rows)
        search = self._searches.setdefault(
            table, Search(self._job.run, table, options.retrieval, reference)
        )
        search.expect(queries)
        return search

    def waves(self, count: int, k: int) -> Iterator[slice]:
        """Queries in batches whose vectors and results the client can hold."""
        dim = max(self.source.header.dim, self._source.header.dim)
        size = max(1, min(_RESULTS_AT_ONCE // k, CHUNK_BYTES // (4 * dim)))
        size = size - size % TILE_ROWS or size
        return (slice(start, min(start + size, count)) for start in range(0, count, size))

    def neighbours(self, search: Search, queries: Table, rows: range, k: int) -> list[list[Hit]]:
        best = search.nearest(queries, rows, k)
        words = iter(fetch_words(self._job.run, search.table, best.ids.reshape(-1)))
        lists = zip(best.scores.tolist(), best.ids.tolist(), strict=True)
        return [[(next(words), *found) for found in zip(*pair, strict=True)] for pair in lists]
