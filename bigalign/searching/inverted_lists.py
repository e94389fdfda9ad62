"""The kernels of an inverted file: lists of rows around centroids, of which a query scans a few."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from bigalign.geometry.affine import unit
from bigalign.geometry.topk import top_k

ROWS_PER_CENTROID = 16  # Of the training sample. The lists' own means then replace the centroids.
_ROUNDS = 4
_LEAST_PROBES = 3  # The nearest list alone may be a tiny one.
_TILE = 128


def list_count(rows: int) -> int:
    """Return how many lists an index of so many rows gets.

    The count grows faster than the usual root, which keeps the time for n×n far from quadratic.
    """
    return max(1, round(rows**0.75 / 6.4))


def nearest_list(rows: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return the number of each unit row's nearest centroid."""
    return top_k(rows, centroids, 1).ids[:, 0]


def list_sums(rows: np.ndarray, lists: np.ndarray, count: int) -> np.ndarray:
    """Return the sum of the rows in each of `count` lists."""
    from scipy.sparse import csr_array

    members = np.ones(len(rows), rows.dtype), (lists, np.arange(len(rows)))
    return csr_array(members, (count, len(rows))) @ rows


def train_centroids(sample: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Cluster unit rows, and return the centroids with similar ones side by side.

    Lists that follow each other are then probed by the same queries, which stay in the cache.
    """
    centroids = _spherical_k_means(sample, count, seed)
    regions = _spherical_k_means(centroids, math.isqrt(len(centroids)), seed)
    return centroids[np.argsort(nearest_list(centroids, regions), kind="stable")]


def _spherical_k_means(sample: np.ndarray, count: int, seed: int) -> np.ndarray:
    centroids = sample[np.random.default_rng(seed).permutation(len(sample))[:count]]
    for _ in range(_ROUNDS):
        centroids = unit(list_sums(sample, nearest_list(sample, centroids), len(centroids)))
    return centroids


def closeness(centroids: np.ndarray, queries: np.ndarray) -> Iterator[np.ndarray]:
    """Score each list for each query: 1 for its nearest centroid, and 0 for an average one.

    It yields tiles of lists by queries, from products in 8 bits. A bound on it, unlike a fixed
    count, scans more lists for a query that no list stands out for.
    """
    from bigalign.kernels.byte_codes import encode, shares_of_best
    from bigalign.kernels.byte_products import ZERO, byte_products, largest_row_code

    mean = centroids.mean(axis=0)
    axis = unit(mean)
    codes, facts = encode(centroids - mean, axis, 127, ZERO)
    for start in range(0, len(queries), _TILE):
        tile = np.ascontiguousarray(unit(queries[start : start + _TILE]), np.float32)
        asked, about_asked = encode(tile, axis, largest_row_code(), 0)
        yield shares_of_best(byte_products(codes, asked.view(np.int8)), facts, about_asked)


def probes(centroids: np.ndarray, queries: np.ndarray, bound: float) -> np.ndarray:
    """Choose the lists that each query scans. Return a row of packed bits for each list."""
    least, found = min(_LEAST_PROBES, len(centroids)), []
    for near in closeness(centroids, queries):
        scans = near >= bound
        few = np.flatnonzero(scans.sum(axis=0, dtype=np.int32) < least)
        scans[:, few] = near[:, few] >= np.partition(near[:, few], -least, axis=0)[-least]
        found.append(np.packbits(scans, axis=1))
    return np.hstack(found)
