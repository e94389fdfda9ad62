"""A two-dimensional projection of a few rows, for plots."""

import numpy as np

from bigalign.geometry.affine import unit


def before_and_after(source: np.ndarray, moved: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """Project the target, source and moved rows, in that order, on the target's two main axes."""
    dim = max(2, target.shape[1])
    padded = [
        np.pad(unit(rows).astype(float), [(0, 0), (0, dim)])[:, :dim]
        for rows in (target, source, moved)
    ]
    return [on_main_axes(rows, padded[0]) for rows in padded]


def on_main_axes(rows: np.ndarray, of: np.ndarray) -> np.ndarray:
    """Project rows on the two principal axes of some others."""
    centre = of.mean(axis=0)
    axes = np.linalg.svd(of - centre, full_matrices=False)[2][:2].T
    return np.pad((rows - centre) @ axes, [(0, 0), (0, 2 - axes.shape[1])])
