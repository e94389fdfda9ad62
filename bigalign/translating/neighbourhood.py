"""What a word's frequent neighbours in its own language say about its translation.

A linear map errs alike on words that lie close together. So the induced pairs near a word show in
which direction its translation lies, and how far the map can be trusted there.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigalign.arguments.signatures import SearchOptions
from bigalign.engine.pairing.lookup import fetch_vectors
from bigalign.engine.running.run import Run
from bigalign.fitting.methods.induction import Induced
from bigalign.geometry.affine import unit
from bigalign.geometry.best import NO_ID
from bigalign.model.table import Table
from bigalign.searching.searcher import Searcher
from bigalign.translating.probing import products_with_rows, weighted_sums

NEIGHBOURS = 20
_ITSELF = 0.999  # A word's own induced pair would only confirm the search.


@dataclass(frozen=True)
class Surroundings:
    """What some words' neighbours say. Arrays have a row to a word."""

    closeness: np.ndarray  # Their mean cosine with the word.
    paired_share: np.ndarray  # Of them, those that are in an induced pair.
    pair_quality: np.ndarray  # How far those pairs' cosines are above the usual one.
    agreement: np.ndarray  # Of each target row that was found, with those pairs' mean residual.

    def __getitem__(self, words: slice) -> Surroundings:
        return Surroundings(*(each[words] for each in vars(self).values()))


class Neighbourhood:
    """Searches the source's frequent words. `induced` pairs them with the target's."""

    def __init__(self, run: Run, source: Table, frequent: list[Table], induced: Induced) -> None:
        self._run, self._search = run, Searcher(run, source, frequent[0], SearchOptions()).search
        own, partners = (
            unit(fetch_vectors(run, table, rows))
            for table, rows in zip(frequent, induced.rows, strict=True)
        )
        self._residuals = partners - own
        self._qualities = np.vecdot(own, partners) - induced.cosine
        self._pair_of_row = np.full(len(frequent[0]), NO_ID)
        self._pair_of_row[induced.rows[0]] = np.arange(len(own))

    def around(self, queries: Table, batch: range, target: Table, ids: np.ndarray) -> Surroundings:
        """Describe each query's neighbours, and by them the target rows in its row of `ids`."""
        self._search.prepare(queries, NEIGHBOURS + 1)
        nearest = self._search.nearest(queries, batch, NEIGHBOURS + 1)
        is_other = (nearest.ids != NO_ID) & (nearest.scores < _ITSELF)
        is_other &= is_other.cumsum(axis=1) <= NEIGHBOURS
        pairs = self._pair_of_row[nearest.ids]
        is_paired = is_other & (pairs != NO_ID)
        count = is_paired.sum(axis=1, keepdims=True, dtype=np.float32)
        shares = is_paired / (count + 1)  # Few pairs say little.
        residuals = weighted_sums(self._residuals, pairs, shares)
        cosines = np.where(is_other, nearest.scores, 0)
        return Surroundings(
            cosines.sum(axis=1, keepdims=True) / is_other.sum(axis=1, keepdims=True).clip(1),
            count / NEIGHBOURS,
            np.vecdot(shares, self._qualities[pairs])[:, None],
            products_with_rows(self._run, "Comparing with nearby pairs", residuals, target, ids),
        )
