"""A second opinion on candidate translations, by way of a third language in the same space.

Two members of a hub were each fitted on pairs with the hub. So the way through the hub's words can
be surer than the direct one, though it loses what the hub's language doesn't mark, such as gender.
"""

from __future__ import annotations

import operator
from functools import partial

import numpy as np
from scipy.special import softmax

from bigalign.arguments.signatures import SearchOptions
from bigalign.engine.pairing.lookup import fetch_vectors
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import steps_holding
from bigalign.geometry.affine import unit
from bigalign.geometry.topk import tiles
from bigalign.model.table import Table
from bigalign.searching.searcher import Searcher

_SENSES = 10
_TEMPERATURE = 0.03


class Pivot:
    """Translates source words into a third language's `frequent` words, and on from there."""

    def __init__(self, run: Run, source: Table, frequent: Table) -> None:
        self._run, self._search = run, Searcher(run, source, frequent, SearchOptions()).search
        self._vectors = unit(fetch_vectors(run, frequent, np.arange(len(frequent))))

    def cosines(self, queries: Table, batch: range, target: Table, ids: np.ndarray) -> np.ndarray:
        """Return how close each query's translations are to the target rows in its row of `ids`."""
        self._search.prepare(queries, _SENSES)
        nearest = self._search.nearest(queries, batch, _SENSES)
        senses = np.zeros((len(batch), self._vectors.shape[1]), np.float32)
        shares = softmax(nearest.scores.clip(-1) / _TEMPERATURE, axis=1)
        for rows, own_shares in zip(nearest.ids.T, shares.T, strict=True):
            senses += own_shares[:, None] * self._vectors[rows]
        work = partial(_products, senses, ids, target)
        return self._run.fold("Asking the hub", work, self._run.groups(target), operator.add)


def _products(senses: np.ndarray, ids: np.ndarray, target: Table, group: range) -> np.ndarray:
    """Multiply each of `senses` with its rows in this group of the target. The others give 0."""
    products = np.zeros(ids.shape, np.float32)
    is_own = (ids >= group.start) & (ids < group.stop)
    for rows in steps_holding(target, ids[is_own], "vectors"):
        chunk = unit(target.vectors(rows))
        words, places = np.nonzero(is_own & (ids >= rows.start) & (ids < rows.stop))
        for some in tiles(len(words)):
            cells = words[some], places[some]
            products[cells] = np.vecdot(senses[words[some]], chunk[ids[cells] - rows.start])
    return products
