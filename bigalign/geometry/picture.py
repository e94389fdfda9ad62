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
    centre = padded[0].mean(axis=0)
    centred = np.vstack([padded[0] - centre, np.zeros(dim)])  # So that one row has two axes too.
    axes = np.linalg.svd(centred, full_matrices=False)[2][:2].T
    return [(rows - centre) @ axes for rows in padded]
