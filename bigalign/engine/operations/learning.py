"""Tasks for the methods that work on the frequent rows of both sides, held in memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from bigalign.engine.operations.gather import Gathered, Pairs
from bigalign.engine.operations.reduce import first_pairs
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance
from bigalign.geometry import induction, rcsls
from bigalign.geometry.affine import IDENTITY, Affine, Solution, unit
from bigalign.geometry.induction import FREQUENT_ROWS, LEARNING_ROWS, standardised
from bigalign.geometry.orthogonal import best_rotation
from bigalign.table import Table, within

Rows = tuple[np.ndarray, np.ndarray]  # Source rows, and the target row of each.


def _frequent(table: Table, count: int, transform: Affine = IDENTITY) -> np.ndarray:
    count = min(count, len(table))
    rows = np.empty((count, transform.output_dim(table.header.dim)), np.float32)
    for step in table.steps(range(count)):
        rows[within(step)] = unit(transform.of_words(table.vectors(step)))
    return rows


def induce(run: Run, source: Table, target: Table, solution: Solution) -> Rows:
    return run.call("Inducing pairs", partial(_induce, source, target, solution))


def _induce(source: Table, target: Table, solution: Solution) -> Rows:
    sides = (source, solution.source), (target, solution.target)
    return induction.mutual_neighbours(
        *(standardised(_frequent(table, FREQUENT_ROWS, move)) for table, move in sides)
    )


def _learning_rows(source: Table, target: Table) -> list[np.ndarray]:
    return [standardised(_frequent(table, LEARNING_ROWS)) for table in (source, target)]


def first_guess(run: Run, source: Table, target: Table, seed: Pairs | None) -> np.ndarray:
    """A rotation to start self-learning from: by a few pairs, or by the spaces' shapes alone."""
    return run.call("Making a first guess", partial(_first_guess, source, target, seed))


def _first_guess(source: Table, target: Table, seed: Pairs | None) -> np.ndarray:
    if seed is None:
        return induction.rotation_from_shapes(*_learning_rows(source, target))
    sides = (seed[0].vectors, source), (seed[1], target)
    rows, partners = (
        standardised(vectors, _frequent(table, LEARNING_ROWS)) for vectors, table in sides
    )
    return rows.T @ partners  # Of low rank: a rotation would add noise in every other direction.


def self_learn(run: Run, source: Table, target: Table, start: np.ndarray) -> tuple[Rows, float]:
    """Pairs among the most frequent words, and how far two independent searches agree on them.
    Searches that fail end in different places."""
    work = partial(_self_learn, source, target, start)
    seeds = [[run.seed, attempt] for attempt in range(2)]
    rotations = run.map("Self-learning", work, seeds, [0, 0], unit="rounds")
    return run.call("Checking convergence", partial(_check_convergence, source, target, rotations))


def _self_learn(source: Table, target: Table, start: np.ndarray, seed: list[int]) -> np.ndarray:
    rows, partners = _learning_rows(source, target)
    return induction.self_learn(rows, partners, start, seed, partial(advance, 1))


def _check_convergence(
    source: Table, target: Table, rotations: list[np.ndarray]
) -> tuple[Rows, float]:
    rows, partners = _learning_rows(source, target)
    moved = unit(rows @ best_rotation(rotations[0] + rotations[1]).astype(np.float32))
    pairs = induction.mutual_neighbours(moved, partners)
    return pairs, induction.agreement(rows, partners, rotations)


def descend(
    run: Run, solver: Callable[..., Solution], gathered: Gathered, without: np.ndarray
) -> Solution:
    source, target = first_pairs(run, gathered, rcsls.MOST_PAIRS, without)
    work = partial(_descend, solver, gathered.source, gathered.target, (source.vectors, target))
    return run.call("Descending", work, rcsls.STEPS)


def _descend(
    solver: Callable[..., Solution], source: Table, target: Table, pairs: rcsls.Sides
) -> Solution:
    negatives = tuple(_frequent(table, rcsls.NEGATIVES) for table in (source, target))
    return solver(pairs, negatives, partial(advance, 1))
