"""Relaxed CSLS (Joulin et al. 2018): gradient descent on the retrieval criterion itself."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from bigalign.fitting.methods.orthogonal import best_rotation
from bigalign.geometry.affine import Affine, Solution, unit
from bigalign.geometry.best import CSLS_NEIGHBOURS
from bigalign.geometry.topk import top_k

MOST_PAIRS = 20_000
NEGATIVES = 50_000
STEPS = 10
LEARNING_RATE = 25.0

Sides = tuple[np.ndarray, np.ndarray]


def _mean_neighbour(queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    nearest = top_k(queries, rows, min(CSLS_NEIGHBOURS, len(rows))).ids
    return reduce(np.add, (rows[column] for column in nearest.T)) / nearest.shape[1]


def loss_and_gradient(
    matrix: np.ndarray, pairs: Sides, negatives: Sides
) -> tuple[float, np.ndarray]:
    """Return the relaxed CSLS loss of a matrix, and its gradient.

    For fixed neighbours the loss is linear in the matrix, so it is ⟨matrix, gradient⟩.
    """
    source, target = pairs
    near_targets = _mean_neighbour(source @ matrix, negatives[1])
    near_sources = _mean_neighbour(target @ matrix.T, negatives[0])
    gradient = (source.T @ (near_targets - 2 * target) + near_sources.T @ target) / len(source)
    return float(np.vdot(matrix, gradient)), gradient


def solve_rcsls(
    pairs: Sides,
    negatives: Sides,
    stepped: Callable[[], None],
    steps: int = STEPS,
    rate: float = LEARNING_RATE,
) -> Solution:
    """Fit a map by gradient descent on the relaxed CSLS loss, starting from a rotation.

    `negatives` are each side's frequent rows, as unit float32 arrays that may be overwritten.
    """
    means = [rows.mean(axis=0, dtype=float).astype(np.float32) for rows in negatives]
    source, target = (
        unit(unit(rows).astype(np.float32) - mean) for rows, mean in zip(pairs, means, strict=True)
    )
    for rows, mean in zip(negatives, means, strict=True):
        rows -= mean
        rows[:] = unit(rows)

    matrix = best_rotation(source.T @ target).astype(np.float32)
    # The rate is for 300 dimensions. A gradient's norm falls with the root of the dimension,
    # and a rotation's grows with it.
    rate *= min(matrix.shape) / 300
    loss, gradient = loss_and_gradient(matrix, (source, target), negatives)
    for _ in range(steps):
        trial = matrix - rate * gradient
        trial_loss, trial_gradient = loss_and_gradient(trial, (source, target), negatives)
        if trial_loss < loss:
            matrix, loss, gradient = trial, trial_loss, trial_gradient
        else:
            rate /= 2
        stepped()

    # The descent lets the matrix grow, which no cosine notices, but a distance would.
    scale = float(np.linalg.norm(target) / (np.linalg.norm(source @ matrix) or 1))
    matrix = matrix.astype(float) * scale
    return Solution(
        Affine(matrix, -means[0] @ matrix, True), Affine(None, -means[1].astype(float), True), scale
    )
