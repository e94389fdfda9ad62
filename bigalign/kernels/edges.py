"""Compiled sums over the edges between two sets of rows, for the contrastive loss."""

import numpy as np
from numba import uint64

from bigalign.kernels.compiled import compiled
from bigalign.kernels.screening import dot


@compiled
def edge_products(rows: np.ndarray, others: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the product of each edge's ends. `edges` has numbers in `rows` above the others'."""
    products = np.empty(edges.shape[1], np.float32)
    for edge in range(len(products)):
        products[edge] = dot(rows[uint64(edges[0, edge])], others[uint64(edges[1, edge])])
    return products


@compiled
def pulls(
    rows: np.ndarray, others: np.ndarray, bounds: np.ndarray, ends: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Sum the weighted rows at the `ends` of each unit row's edges, and keep what lies across it.

    A row's edges are those from its bound to the next.
    """
    found = np.zeros_like(rows)
    for row in range(len(rows)):
        total, own = found[row], rows[row]
        for edge in range(bounds[row], bounds[row + 1]):
            other, weight = others[uint64(ends[uint64(edge)])], weights[uint64(edge)]
            for index in range(len(total)):
                total[index] += weight * other[index]
        along = dot(total, own)
        for index in range(len(total)):
            total[index] -= along * own[index]
    return found
