"""Compiled sums over the edges between two sets of rows, for the contrastive loss."""

import numpy as np
from numba import uint64

from bigalign.kernels.byte_codes import dot, row_product
from bigalign.kernels.compiled import compiled, reordered


@reordered
def edge_products(rows: np.ndarray, others: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the product of each edge's ends. `edges` has numbers in `rows` above the others'."""
    products = np.empty(edges.shape[1], np.float32)
    for edge in range(len(products)):
        products[edge] = row_product(rows, edges[0, edge], others, edges[1, edge])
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
        last = bounds[row + 1] - 1
        for edge in range(bounds[row], last + 1, 4):  # Four rows come from memory side by side.
            a, b = others[uint64(ends[edge])], others[uint64(ends[min(edge + 1, last)])]
            c, d = (
                others[uint64(ends[min(edge + 2, last)])],
                others[uint64(ends[min(edge + 3, last)])],
            )
            p, q = weights[edge], weights[min(edge + 1, last)] * (edge + 1 <= last)
            r = weights[min(edge + 2, last)] * (edge + 2 <= last)
            s = weights[min(edge + 3, last)] * (edge + 3 <= last)
            for index in range(len(total)):
                total[index] += (p * a[index] + q * b[index]) + (r * c[index] + s * d[index])
        along = dot(total, own)
        for index in range(len(total)):
            total[index] -= along * own[index]
    return found
