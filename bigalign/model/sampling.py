"""Seeded samples of row numbers."""

import numpy as np


def draw(among: int | np.ndarray, count: int, seed: int) -> np.ndarray:
    """Draw up to `count` distinct rows, in random order, from an array or from `range(among)`."""
    available = len(among) if isinstance(among, np.ndarray) else among
    return np.random.default_rng(seed).choice(among, min(count, available), replace=False)
