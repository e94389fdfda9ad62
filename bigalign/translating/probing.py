"""Making a vector for each word, and multiplying it with that word's candidate translations."""

from __future__ import annotations

import operator
from functools import partial

import numpy as np

from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import steps_holding
from bigalign.geometry.affine import unit
from bigalign.geometry.topk import tiles
from bigalign.model.table import Table


def weighted_sums(vectors: np.ndarray, picks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum the `vectors` that each row of `picks` names, without a copy of them all."""
    sums = np.zeros((len(picks), vectors.shape[1]), np.float32)
    for rows, own_weights in zip(picks.T, weights.T, strict=True):
        sums += own_weights[:, None] * vectors[rows]
    return sums


def products_with_rows(
    run: Run, title: str, probes: np.ndarray, target: Table, ids: np.ndarray
) -> np.ndarray:
    """Multiply each of `probes` with the target's unit rows that its row of `ids` names."""
    work = partial(_products, probes, ids, target)
    return run.fold(title, work, run.groups(target), operator.add)


def _products(probes: np.ndarray, ids: np.ndarray, target: Table, group: range) -> np.ndarray:
    """Take the products with the rows in one group of the target. The others give 0."""
    products = np.zeros(ids.shape, np.float32)
    is_own = (ids >= group.start) & (ids < group.stop)
    for rows in steps_holding(target, ids[is_own], "vectors"):
        chunk = unit(target.vectors(rows))
        words, places = np.nonzero(is_own & (ids >= rows.start) & (ids < rows.stop))
        for some in tiles(len(words)):
            cells = words[some], places[some]
            products[cells] = np.vecdot(probes[words[some]], chunk[ids[cells] - rows.start])
    return products
