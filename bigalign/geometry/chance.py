"""Scores on held-out pairs, their intervals, and whether they are better than chance."""

import math
from dataclasses import dataclass

import numpy as np

from bigalign.geometry.affine import unit

_SIGNIFICANCE = 1e-3
_SIGMAS = 3.5
_Z = 1.959964


@dataclass(frozen=True)
class HeldOut:
    """How a map fitted without some source words does on those words."""

    words: int = 0
    candidates: int = 0
    cosine: float | None = None  # The mean, between a mapped row and its target row.
    precision: float | None = None  # P@1: the share whose nearest candidate is a right one.
    beats_chance: bool | None = None
    # The share of a partner's ten nearest neighbours that are among the mapped word's.
    recall: float | None = None
    precision_interval: list[float] | None = None


def share_interval(share: float, count: int) -> list[float]:
    """Wilson's 95% interval."""
    square = _Z**2 / count
    half = math.sqrt(square * share * (1 - share) + square**2 / 4)
    return [min(1, max(0, (share + square / 2 + side) / (1 + square))) for side in (-half, half)]


def spearman_interval(correlation: float, count: int) -> list[float] | None:
    """The 95% interval by Fisher's transform, with Bonett and Wright's variance."""
    if count <= 3:
        return None
    centre = math.atanh(max(-1 + 1e-12, min(1 - 1e-12, correlation)))
    half = _Z * math.sqrt((1 + correlation**2 / 2) / (count - 3))
    return [math.tanh(centre - half), math.tanh(centre + half)]


def hits_beat_chance(hits: int, queries: int, candidates: int) -> bool:
    """Bound the chance of so many lucky hits by C(queries, hits) · candidates^-hits."""
    log_bound = math.log(math.comb(queries, hits)) - hits * math.log(candidates)
    return log_bound < math.log(_SIGNIFICANCE)


def cosines_beat_chance(mapped: np.ndarray, target: np.ndarray) -> bool:
    """Compare true pairs with shuffled ones. A high cosine alone proves nothing, since real
    embeddings share a direction."""
    count = len(mapped)
    mapped, target = unit(mapped), unit(target)
    cosines = (mapped - mapped.mean(axis=0)) @ (target - target.mean(axis=0)).T
    # The variance of the trace over all shuffles (Hoeffding's combinatorial statistic).
    variance = np.vdot(cosines, cosines) / max(count - 1, 1)
    return bool(np.trace(cosines) > _SIGMAS * np.sqrt(variance))
