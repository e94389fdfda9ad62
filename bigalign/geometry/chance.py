"""Significance tests: whether a map does better than chance on held-out pairs."""

import math
from dataclasses import dataclass

import numpy as np

from bigalign.geometry.affine import unit

_SIGNIFICANCE = 1e-3
_SIGMAS = 3.5


@dataclass(frozen=True)
class HeldOut:
    """How a map fitted without some source words does on those words."""

    words: int = 0
    candidates: int = 0
    cosine: float | None = None  # The mean, between a mapped row and its target row.
    precision: float | None = None  # P@1: the share whose nearest candidate is a right one.
    beats_chance: bool | None = None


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
