"""Gradient steps on the contrastive loss between every two of several spaces, all of which move.

Languages that are each fitted onto a hub carry both fits' errors into a translation between them.
Here they also learn from each other, by pairs that are induced between them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from bigalign.fitting.methods.contrastive import Settings
from bigalign.fitting.methods.induction import mutual_neighbours, standardised
from bigalign.geometry.affine import lengths
from bigalign.geometry.topk import ForEach, tiles

HUB = 0
# These come from validation on training pairs.
STAGES, STAGE_STEPS = 2, 15
NEGATIVES = 16
CROSS_ROWS = 10_000  # Two spaces that aren't the hub pair only so many of their first rows,
_CROSS_WEIGHT = 0.5  # and count so much.

Link = tuple[int, int]  # The numbers of two spaces.


def train_together(
    directions: list[np.ndarray],
    listed: Sequence[np.ndarray],
    stepped: Callable[[], None],
    each: ForEach = map,
) -> list[np.ndarray]:
    """Return a matrix for each space that brings it closer to the others.

    `directions` are each space's frequent rows at length 1, the hub's first, and are overwritten.
    `listed` has the pairs of each of the others: its rows above the hub's.
    """
    dim, settings = directions[HUB].shape[1], Settings()
    corrections = [np.eye(dim) for _ in directions]
    velocities = np.zeros((len(directions), dim, dim), np.float32)
    for _ in range(STAGES):
        loss = _Loss(directions, listed, each)
        for _ in range(STAGE_STEPS):
            velocities = settings.momentum * velocities + loss.gradients(settings.temperature)
            steps = np.eye(dim, dtype=np.float32) - settings.rate * dim / 300 * velocities
            for space, (rows, step) in enumerate(zip(directions, steps, strict=True)):
                stretch = sum(each(partial(_move, rows, step), tiles(len(rows))))
                corrections[space] = corrections[space] @ step / (stretch / len(rows) + 1)
            stepped()
        del loss  # Its edges make room for the next stage's.
    return corrections


def _move(directions: np.ndarray, step: np.ndarray, some: slice) -> float:
    """Put some unit rows through a matrix and back to length 1. Return how much they had grown."""
    moved = directions[some] @ step
    norms = lengths(moved)
    norms[norms == 0] = 1
    directions[some] = moved / norms[:, None]
    return float(np.sum(norms - 1))


class _Loss:
    """The InfoNCE losses of all links, with the pairs and negatives that the rows now have."""

    def __init__(
        self, directions: list[np.ndarray], listed: Sequence[np.ndarray], each: ForEach
    ) -> None:
        from bigalign.fitting.methods.info_nce import Contrast

        self._directions, self._each = directions, each
        links = [(one, other) for other, one in combinations(range(len(directions)), 2)]
        pairs = [self._pairs(link, listed) for link in links]
        self._contrasts = {
            link: Contrast(self._rows(link), found, NEGATIVES, each)
            for link, found in zip(links, pairs, strict=True)
        }

    def _rows(self, link: Link) -> list[np.ndarray]:
        return [self._directions[space][: None if HUB in link else CROSS_ROWS] for space in link]

    def _pairs(self, link: Link, listed: Sequence[np.ndarray]) -> np.ndarray:
        """Return a link's listed pairs, and mutual neighbours for the rows that have none."""
        one, other = map(standardised, self._rows(link))
        found = np.stack(mutual_neighbours(one, other, self._each))
        if HUB not in link:
            return found
        given = listed[link[0] - 1]
        return np.hstack([given, found[:, ~np.isin(found[0], given[0])]])

    def gradients(self, temperature: float) -> np.ndarray:
        """Return the gradient of each space's mean loss, by a matrix applied to its rows."""
        weights = {
            link: contrast.weights(self._rows(link), temperature)
            for link, contrast in self._contrasts.items()
        }
        return np.stack([self._gradient(space, weights) for space in range(len(self._directions))])

    def _gradient(self, space: int, weights: dict[Link, np.ndarray]) -> np.ndarray:
        rows = self._directions[space]
        shares = {link: 1 if HUB in link else _CROSS_WEIGHT for link in weights if space in link}
        pulls = [
            self._contrasts[link].gradients(
                self._rows(link), share * weights[link], link.index(space)
            )
            for link, share in shares.items()
        ]

        def of_tile(some: slice) -> np.ndarray:
            total = np.zeros_like(rows[some])
            for found in (pull(some) for pull in pulls):
                total[: len(found)] += found  # A link may have fewer rows.
            return rows[some].T @ total

        return np.sum([*self._each(of_tile, tiles(len(rows)))], axis=0) / sum(shares.values())
