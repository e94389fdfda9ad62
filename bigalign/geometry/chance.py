"""Scores on held-out pairs, and their confidence intervals."""

import math
from dataclasses import dataclass

_Z = 1.959964


@dataclass(frozen=True)
class HeldOut:
    """How a map fitted without some source words does on those words."""

    words: int = 0
    candidates: int = 0
    cosine: float | None = None  # The mean, between a mapped row and its target row.
    precision: float | None = None  # P@1: the share whose nearest candidate is a right one.
    # The share of a partner's ten nearest neighbours that are among the mapped word's.
    recall: float | None = None
    precision_interval: list[float] | None = None
    decoy_wins: float | None = None  # How often a partner is closer than eight strangers.
    beats_chance: bool | None = None  # Whether partners are clearly closer than strangers.


def share_interval(share: float, count: int) -> list[float]:
    """Return Wilson's 95% confidence interval for a share of `count` trials."""
    square = _Z**2 / count
    half = math.sqrt(square * share * (1 - share) + square**2 / 4)
    return [min(1, max(0, (share + square / 2 + side) / (1 + square))) for side in (-half, half)]


def spearman_interval(correlation: float, count: int) -> list[float] | None:
    """Return a 95% confidence interval for Spearman's correlation, or None for under 4 pairs.

    It uses Fisher's transform, with Bonett and Wright's variance.
    """
    if count <= 3:
        return None
    centre = math.atanh(max(-1 + 1e-12, min(1 - 1e-12, correlation)))
    half = _Z * math.sqrt((1 + correlation**2 / 2) / (count - 3))
    return [math.tanh(centre - half), math.tanh(centre + half)]
