"""The contrastive map, after Li et al. (2022): the whitened map, a round of self-learning, and then
gradient steps that pull each pair together and push its nearest wrong words away.

The settings come from validation on training pairs: see benchmarks/settings.py.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigalign.fitting.methods.induction import mutual_neighbours, standardised
from bigalign.geometry.affine import Affine, Solution, cosines, lengths, unit
from bigalign.geometry.topk import ForEach, tiles

MOST_PAIRS = 10_000
POOL_ROWS = 20_000
_CHECK_EVERY = 5  # Steps between looks at the held-out pairs.
_TOLERANCE = 0.015  # About the noise in the difference of two held-out scores,
_USUAL_HELD_OUT = 300  # on so many pairs.
_STAGE_STEPS = 20
_MINE_EVERY = 10
_LAST_STEPS = 10  # They come after the trial, and take the held-out pairs too.


@dataclass(frozen=True)
class Settings:
    """The contrastive solver's hyperparameters."""

    induces: bool = True
    steps: int = 40
    rate: float = 1.0  # For 300 dimensions. A step's effect falls with the dimension.
    momentum: float = 0.6
    temperature: float = 0.1
    negatives: int = 32

    @property
    def went_well(self) -> bool:
        """Whether held-out pairs vetoed neither the induced pairs nor the first stage of steps."""
        return self.induces and self.steps >= _STAGE_STEPS


@dataclass(frozen=True)
class TrainingRows:
    """The rows that the solver learns from: each side's frequent and paired rows, and the pairs."""

    rows: list[np.ndarray]
    pairs: np.ndarray  # Source rows above target rows.
    held_out: np.ndarray  # The same. It may be empty.

    def mapped(self, solution: Solution, each: ForEach) -> list[np.ndarray]:
        moves = solution.source, solution.target
        return [
            rows.astype(np.float32, copy=False) for rows in each(Affine.of_words, moves, self.rows)
        ]


@dataclass(frozen=True)
class Descended:
    """The contrastive solver's result."""

    solution: Solution  # Without the held-out pairs.
    settings: Settings  # They say how far training went.
    with_held_out: Solution | None  # Unless those stopped the training, or there were none.


def solve_contrastive(
    training: TrainingRows,
    whitened: Callable[[np.ndarray], Solution],
    settings: Settings,
    stepped: Callable[[], None],
    each: ForEach = map,
) -> Descended:
    """Fit the contrastive map.

    `whitened` solves in closed form for the given pairs and some more. Held-out pairs, if there are
    any, stop the training when it does harm, and otherwise join it for the last steps.
    """
    start = whitened(np.empty((2, 0), np.int64))
    record = _held_out_score(training, start, each)
    tolerance = _TOLERANCE * max(1, _USUAL_HELD_OUT / max(1, training.held_out.shape[1])) ** 0.5

    def holds_up(solution: Solution) -> bool:
        """Return whether the held-out score is about as good as the best so far.

        Held-out pairs are too few to confirm a small gain, so they only veto a clear loss.
        """
        nonlocal record
        record = max(record, score := _held_out_score(training, solution, each))
        return score >= record - tolerance

    if settings.induces:
        grown = whitened(_induced(training, start, each))
        start = grown if holds_up(grown) else start
        settings = replace(settings, induces=start is grown)
    best, pairs, trial, descent = start, training.pairs, None, None
    tested_steps = settings.steps - _LAST_STEPS * bool(training.held_out.size)
    for step in range(settings.steps):
        if step % _STAGE_STEPS == 0:
            descent = None  # Its rows make room.
            if step and settings.induces:  # A second stage takes the pairs that the first finds.
                pairs = np.hstack([training.pairs, _induced(training, best, each)])
            descent = _Descent(training, best, settings, each)
        if step == tested_steps:
            trial, found = best, pairs[:, ~np.isin(pairs[0], training.held_out[0])]
            pairs = np.hstack([found, training.held_out])
        assert descent is not None
        solution = descent.step(pairs)
        stepped()
        if (step + 1) % _CHECK_EVERY == 0:
            if not (trial or holds_up(solution)):
                return Descended(best, replace(settings, steps=step + 1 - _CHECK_EVERY), None)
            best = solution
    return Descended(trial or best, settings, trial and best)


def _induced(training: TrainingRows, solution: Solution, each: ForEach) -> np.ndarray:
    """Find new pairs: mutual neighbours by CSLS, for source words that have no pair yet."""
    source, target = each(standardised, training.mapped(solution, each))
    found = np.stack(mutual_neighbours(source, target, each))
    return found[:, ~np.isin(found[0], training.pairs[0])]


def _held_out_score(training: TrainingRows, solution: Solution, each: ForEach) -> float:
    """Return the mean reciprocal rank of held-out words' partners among the target rows."""
    if not training.held_out.size:
        return 0.0
    words, slots = np.unique(training.held_out[0], return_inverse=True)
    queries = unit(solution.source(training.rows[0][words]))
    move, rows = solution.target.astype(queries.dtype), training.rows[1]
    right = np.full(len(words), -1, queries.dtype)
    np.maximum.at(right, slots, cosines(queries[slots], move(rows[training.held_out[1]])))

    def beaten(tile: slice) -> np.ndarray:
        return (queries @ unit(move(rows[tile])).T > right[:, None] + 1e-5).sum(axis=1)

    return float(np.mean(1 / (1 + sum(each(beaten, tiles(len(rows)))))))


class _Descent:
    """Gradient steps on the contrastive loss, with momentum.

    What is learnt is a correction after `start`, whose outputs are well conditioned where the
    inputs need not be.
    """

    def __init__(
        self, training: TrainingRows, start: Solution, settings: Settings, each: ForEach
    ) -> None:
        self._start, self._settings, self._each, self._steps = start, settings, each, 0
        self._rows = [
            side / lengths(side[paired]).mean()
            for side, paired in zip(training.mapped(start, each), training.pairs, strict=True)
        ]
        self._directions = list(map(unit, self._rows))
        self._norms = [np.maximum(lengths(side), 1e-12) for side in self._rows]
        dim, self._moving = self._rows[0].shape[1], range(1 + start.two_sided)
        self._corrections = [np.eye(dim, dtype=np.float32) for _ in self._moving]
        self._velocities = [np.zeros_like(each) for each in self._corrections]

    def step(self, pairs: np.ndarray) -> Solution:
        """Take a step, and return the map after it. New pairs count from the next mining on."""
        from bigalign.fitting.methods.info_nce import Contrast

        settings, directions, each = self._settings, self._directions, self._each
        if self._steps % _MINE_EVERY == 0:
            self._contrast = Contrast(directions, pairs, settings.negatives, each)
        weights = self._contrast.weights(directions, settings.temperature)
        for side in self._moving:
            work = partial(
                self._gradient, side, self._contrast.gradients(directions, weights, side)
            )
            gradient = sum(each(work, tiles(len(directions[side]))))
            self._velocities[side] = settings.momentum * self._velocities[side] + gradient
        sides, dim = [self._start.source, self._start.target], directions[0].shape[1]
        for side in self._moving:
            rate = settings.rate * dim / 300 * 0.99**self._steps
            self._corrections[side] -= rate * self._velocities[side]
            list(each(partial(self._move, side), tiles(len(directions[side]))))
            moved = Affine(
                self._corrections[side].astype(float) / self._norms[side][pairs[side]].mean()
            )
            matrix, offset = sides[side].dense_matrix(0), sides[side].dense_offset(dim)
            sides[side] = Affine(moved(matrix), moved(offset), normalize_input=True)
        self._steps += 1
        return Solution(sides[0], sides[1], self._start.scale)

    def _gradient(self, side: int, at: Callable[[slice], np.ndarray], some: slice) -> np.ndarray:
        """Return some rows' part of the loss's gradient by one side's correction."""
        pulls = at(some)
        pulls /= self._norms[side][some, None]
        return self._rows[side][some].T @ pulls

    def _move(self, side: int, some: slice) -> None:
        moved = np.matmul(
            self._rows[side][some], self._corrections[side], out=self._directions[side][some]
        )
        self._norms[side][some] = np.maximum(lengths(moved), 1e-12)
        moved /= self._norms[side][some, None]
