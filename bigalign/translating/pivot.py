"""A second opinion on candidate translations, by way of a third language in the same space.

Two members of a hub were each fitted on pairs with the hub. So the way through the hub's words can
be surer than the direct one, though it loses what the hub's language doesn't mark, such as gender.
"""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from bigalign.arguments.signatures import SearchOptions
from bigalign.engine.pairing.lookup import fetch_vectors
from bigalign.engine.running.run import Run
from bigalign.geometry.affine import unit
from bigalign.model.table import Table
from bigalign.searching.searcher import Searcher
from bigalign.translating.probing import products_with_rows, weighted_sums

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
        shares = softmax(nearest.scores.clip(-1) / _TEMPERATURE, axis=1)
        senses = weighted_sums(self._vectors, nearest.ids, shares)
        return products_with_rows(self._run, "Asking the hub", senses, target, ids)
