"""Tasks for the methods that work on the frequent rows of both sides, held in memory."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from bigalign.engine.pairing.gather import Gathered, Pairs
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance, spread_over
from bigalign.engine.tables.views import take
from bigalign.fitting.methods import contrastive, induction, rcsls
from bigalign.fitting.methods.induction import FREQUENT_ROWS, LEARNING_ROWS, Induced, standardised
from bigalign.fitting.methods.orthogonal import best_rotation
from bigalign.fitting.reduce import first_pairs
from bigalign.geometry.affine import IDENTITY, Affine, Solution, nonzero, unit
from bigalign.geometry.best import Best
from bigalign.model.table import Table, within

Rows = tuple[np.ndarray, np.ndarray]  # Source rows, and the target row of each.


def _frequent(table: Table, count: int, transform: Affine = IDENTITY) -> np.ndarray:
    count = min(count, len(table))
    rows = np.empty((count, transform.output_dim(table.header.dim)), np.float32)
    for step in table.scan(range(count), "vectors"):
        rows[within(step)] = unit(transform.of_words(table.vectors(step)))
    return rows


def induce(run: Run, source: Table, target: Table, solution: Solution) -> Induced:
    return run.call(
        "Inducing pairs", partial(_induce, source, target, solution, run.helper_threads(1))
    )


def _induce(source: Table, target: Table, solution: Solution, threads: int) -> Induced:
    sides = (source, solution.source), (target, solution.target)
    rows, partners = (standardised(_frequent(table, FREQUENT_ROWS, move)) for table, move in sides)
    with spread_over(threads) as each:
        return induction.induced_pairs(rows, partners, each)


def _learning_rows(source: Table, target: Table) -> list[np.ndarray]:
    return [standardised(_frequent(table, LEARNING_ROWS)) for table in (source, target)]


def first_guess(run: Run, source: Table, target: Table, seed: Pairs | None) -> np.ndarray:
    """Find a rotation to start self-learning from, by a few pairs or the spaces' shapes."""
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
    """Induce pairs among the most frequent words, twice, and measure how far the runs agree.

    Searches that fail end in different places.
    """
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


def descend_rcsls(run: Run, gathered: Gathered, without: np.ndarray) -> Solution:
    source, target = first_pairs(run, gathered, rcsls.MOST_PAIRS, without)
    work = partial(_descend_rcsls, gathered.source, gathered.target, (source.vectors, target))
    return run.call("Training the map", work, rcsls.STEPS)


def _descend_rcsls(source: Table, target: Table, pairs: rcsls.Sides) -> Solution:
    negatives = _frequent(source, rcsls.NEGATIVES), _frequent(target, rcsls.NEGATIVES)
    return rcsls.solve_rcsls(pairs, negatives, partial(advance, 1))


def descend_contrastive(
    run: Run,
    gathered: Gathered,
    whitened: Callable[[np.ndarray, np.ndarray], Solution],
    settings: contrastive.Settings,
    test: Pairs | None,
) -> contrastive.Descended:
    """Train the contrastive map by gradient descent, from the whitened one.

    `whitened` solves for all the pairs but those of `test`, and for some more rows.
    """
    without = test[0].source_rows if test else np.empty(0, np.int64)
    parts = [first_pairs(run, gathered, contrastive.MOST_PAIRS, without)[0], *(test or ())[:1]]
    pairs = np.hstack([np.stack([part.source_rows, part.target_rows]) for part in parts])
    tables, training = (gathered.source, gathered.target), len(parts[0])
    del parts
    pools = [
        np.union1d(frequent_rows(run, table, paired, contrastive.POOL_ROWS), paired)
        for table, paired in zip(tables, pairs, strict=True)
    ]
    slots = np.split(np.stack(list(map(np.searchsorted, pools, pairs))), [training], axis=1)
    work = partial(
        _descend_contrastive, tables, pools, slots, whitened, settings, run.helper_threads(1)
    )
    return run.call("Training the map", work, 0)


def _descend_contrastive(
    tables: tuple[Table, Table],
    pools: list[np.ndarray],
    pairs: list[np.ndarray],
    whitened: Callable[[np.ndarray, np.ndarray], Solution],
    settings: contrastive.Settings,
    threads: int,
) -> contrastive.Descended:
    source, target = map(take, tables, pools)

    def with_more(more: np.ndarray) -> Solution:
        live = nonzero(source[more[0]]) & nonzero(target[more[1]])
        return whitened(source[more[0, live]], target[more[1, live]])

    pool = contrastive.TrainingRows([source, target], *pairs)
    with spread_over(threads) as each:
        return contrastive.solve_contrastive(pool, with_more, settings, partial(advance, 1), each)


def frequent_rows(run: Run, table: Table, paired: np.ndarray | None, count: int) -> np.ndarray:
    """Return the numbers of `count` rows that are likely to be the frequent words.

    They are the first rows if the `paired` ones lie early, as in a file by frequency. In another
    order, such as the alphabet's, they are those that Fisher's discriminant finds most like them.
    """
    early = max(count, contrastive.POOL_ROWS, len(table) / 4)
    if paired is None or len(table) <= count or np.median(paired) < early:
        return np.arange(min(count, len(table)))
    direction = run.call("Sampling rows", partial(_discriminant, table, np.unique(paired)))
    work = partial(_most_like, table, direction, count)
    return run.fold("Choosing frequent rows", work, run.groups(table), operator.add).ids[0]


def _discriminant(table: Table, paired: np.ndarray) -> np.ndarray:
    rows = unit(
        take(table, np.arange(0, len(table), max(1, len(table) // contrastive.POOL_ROWS * 2)))
    )
    covariance = np.atleast_2d(np.cov(rows.T))
    covariance += 1e-3 * np.diag(covariance).mean() * np.eye(len(covariance))
    return np.linalg.solve(covariance, unit(take(table, paired)).mean(axis=0) - rows.mean(axis=0))


def _most_like(table: Table, direction: np.ndarray, count: int, group: range) -> Best:
    scores = [
        unit(table.vectors(rows)) @ direction.astype(np.float32)
        for rows in table.scan(group, "vectors")
    ]
    return Best(1, count) + Best.of(np.concatenate(scores)[None], np.asarray(group)[None])
