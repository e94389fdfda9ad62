"""The contrastive map, after Li et al. (2022): the whitened map, a round of self-learning, and then
gradient steps that pull each pair together and push its nearest wrong words away.

The settings come from validation on training pairs: see benchmarks/settings.py.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from bigalign.geometry.affine import Affine, Solution, lengths, unit
from bigalign.geometry.induction import mutual_neighbours, standardised
from bigalign.geometry.topk import tiles, top_k

MOST_PAIRS = 10_000
POOL_ROWS = 20_000
_CHECK_EVERY = 5  # Steps between looks at the held-out pairs.
_TOLERANCE = 0.015  # About the noise in the difference of two held-out scores.
_STAGE_STEPS = 20
_MINE_EVERY = 10
_QUERIES_IN_CACHE = 16


@dataclass(frozen=True)
class Settings:
    """The contrastive solver's hyperparameters."""

    induces: bool = True
    steps: int = 40
    rate: float = 1.0  # For 300 dimensions. A step's effect falls with the dimension.
    momentum: float = 0.6
    temperature: float = 0.1
    negatives: int = 32


@dataclass(frozen=True)
class TrainingRows:
    """The rows that the solver learns from: each side's frequent and paired rows, and the pairs."""

    rows: list[np.ndarray]
    pairs: np.ndarray  # Source rows above target rows.
    held_out: np.ndarray  # The same. It may be empty.

    def mapped(self, solution: Solution) -> list[np.ndarray]:
        return [solution.source.of_words(self.rows[0]), solution.target.of_words(self.rows[1])]


def solve_contrastive(
    training: TrainingRows,
    whitened: Callable[[np.ndarray], Solution],
    settings: Settings,
    stepped: Callable[[], None],
) -> tuple[Solution, Settings]:
    """Fit the contrastive map. Return it, and settings that say how far training went.

    `whitened` solves in closed form for the given pairs and some more. Held-out pairs, if there are
    any, stop the training when it does harm.
    """
    start = whitened(np.empty((2, 0), np.int64))
    record = _held_out_score(training, start)

    def holds_up(solution: Solution) -> bool:
        """Return whether the held-out score is about as good as the best so far.

        Held-out pairs are too few to confirm a small gain, so they only veto a clear loss.
        """
        nonlocal record
        record = max(record, score := _held_out_score(training, solution))
        return score >= record - _TOLERANCE

    if settings.induces:
        grown = whitened(_induced(training, start))
        start = grown if holds_up(grown) else start
        settings = replace(settings, induces=start is grown)
    best, steps = start, 0
    while steps < settings.steps:  # A second stage also takes the pairs that the first one finds.
        found = [_induced(training, best)] if steps and settings.induces else []
        descent = _descent(
            replace(training, pairs=np.hstack([training.pairs, *found])), best, settings
        )
        for step, solution in enumerate(islice(descent, settings.steps - steps), steps + 1):
            stepped()
            if step % _CHECK_EVERY == 0:
                if not holds_up(solution):
                    return best, replace(settings, steps=steps)
                best, steps = solution, step
    return best, settings


def _induced(training: TrainingRows, solution: Solution) -> np.ndarray:
    """Find new pairs: mutual neighbours by CSLS, for source words that have no pair yet."""
    found = np.stack(mutual_neighbours(*map(standardised, training.mapped(solution))))
    return found[:, ~np.isin(found[0], training.pairs[0])]


def _held_out_score(training: TrainingRows, solution: Solution) -> float:
    """Return the mean reciprocal rank of held-out words' partners among the target rows."""
    if not training.held_out.size:
        return 0.0
    words, slots = np.unique(training.held_out[0], return_inverse=True)
    queries = unit(solution.source(training.rows[0][words]))
    candidates = unit(solution.target(training.rows[1]))
    right = np.full(len(words), -1, queries.dtype)
    np.maximum.at(
        right, slots, np.einsum("ij,ij->i", queries[slots], candidates[training.held_out[1]])
    )
    beaten = (queries @ candidates[t].T > right[:, None] + 1e-5 for t in tiles(len(candidates)))
    return float(np.mean(1 / (1 + sum(each.sum(axis=1) for each in beaten))))


def _descent(training: TrainingRows, start: Solution, settings: Settings) -> Iterator[Solution]:
    """Take gradient steps on the contrastive loss, and yield the map after each.

    What is learnt is a correction after `start`, whose outputs are well conditioned where the
    inputs need not be.
    """
    moving = range(1 + start.two_sided)
    rows = training.mapped(start)
    sizes = [
        lengths(side[paired]).mean() for side, paired in zip(rows, training.pairs, strict=True)
    ]
    rows = [side / size for side, size in zip(rows, sizes, strict=True)]
    dim = rows[0].shape[1]
    corrections = [np.eye(dim, dtype=np.float32) for _ in rows]
    velocities = [np.zeros_like(each) for each in corrections]
    for step in range(_STAGE_STEPS):
        directions = [side @ each for side, each in zip(rows, corrections, strict=True)]
        norms = [np.maximum(lengths(side), 1e-12)[:, None] for side in directions]
        for side, norm in zip(directions, norms, strict=True):
            side /= norm
        if step % _MINE_EVERY == 0:
            negatives = [Negatives.of(directions, training.pairs, n, settings) for n in range(2)]
        gradients = info_nce_gradients(directions, training.pairs, negatives, settings.temperature)
        for n in moving:
            along = np.einsum("ij,ij->i", gradients[n], directions[n])[:, None]
            gradients[n] -= directions[n] * along  # Length doesn't change a cosine.
            gradients[n] /= norms[n]
            velocities[n] = settings.momentum * velocities[n] + rows[n].T @ gradients[n]
            corrections[n] -= settings.rate * dim / 300 * 0.99**step * velocities[n]
        del directions, gradients
        sides = [start.source, start.target]
        for n in moving:
            correction = corrections[n].astype(float) / norms[n][training.pairs[n]].mean()
            moved = Affine(correction)
            sides[n] = Affine(
                moved(sides[n].dense_matrix(0)), moved(sides[n].dense_offset(dim)), True
            )
        yield Solution(sides[0], sides[1], start.scale)


@dataclass(frozen=True)
class Negatives:
    """The wrong answers to train against: the other side's nearest rows to each paired row."""

    queries: np.ndarray
    slots: np.ndarray  # Of each pair, in `queries`.
    nearest: np.ndarray
    is_wrong: np.ndarray  # A listed translation is no negative.

    @classmethod
    def of(
        cls, rows: list[np.ndarray], pairs: np.ndarray, side: int, settings: Settings
    ) -> Negatives:
        queries, slots = np.unique(pairs[side], return_inverse=True)
        others = rows[1 - side]
        nearest = top_k(rows[side][queries], others, min(settings.negatives, len(others))).ids
        listed = pairs[side] * len(others) + pairs[1 - side]
        return cls(
            queries, slots, nearest, ~np.isin(queries[:, None] * len(others) + nearest, listed)
        )


def info_nce_gradients(
    rows: list[np.ndarray], pairs: np.ndarray, negatives: list[Negatives], temperature: float
) -> list[np.ndarray]:
    """Return the InfoNCE loss's gradient at each unit row, averaged over pairs and directions."""
    from scipy.sparse import coo_array

    right = np.exp(np.einsum("ij,ij->i", rows[0][pairs[0]], rows[1][pairs[1]]) / temperature)
    weights, places = [], []  # The loss's derivative by the cosine of two rows.
    for side, each in enumerate(negatives):
        queries, others = rows[side][each.queries, :, None], rows[1 - side]
        blocks = (
            slice(n, n + _QUERIES_IN_CACHE) for n in range(0, len(queries), _QUERIES_IN_CACHE)
        )
        cosines = np.concatenate([others[each.nearest[b]] @ queries[b] for b in blocks])[..., 0]
        wrong = np.exp(cosines / temperature) * each.is_wrong
        totals = wrong.sum(axis=1)[each.slots] + right
        weights += [
            right / totals - 1,
            (wrong * np.bincount(each.slots, 1 / totals)[:, None]).ravel(),
        ]
        both = np.repeat(each.queries, wrong.shape[1]), each.nearest.ravel()
        places += [pairs, np.stack(both[::-1] if side else both)]
    values = (np.concatenate(weights) / (2 * len(right) * temperature)).astype(rows[0].dtype)
    matrix = coo_array((values, np.hstack(places)), (len(rows[0]), len(rows[1]))).tocsr()
    return [matrix @ rows[1], matrix.T @ rows[0]]
