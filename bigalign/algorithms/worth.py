"""Judging whether a fit's pairs say anything about a map, by contests against decoy rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bigalign.algorithms.solver import Evidence
from bigalign.engine.operations.gather import Pairs
from bigalign.engine.operations.lookup import fetch_vectors
from bigalign.engine.running.run import Run
from bigalign.geometry import decoys
from bigalign.geometry.affine import IDENTITY, Solution, nonzero, unit, widened
from bigalign.table import Table

CONTESTS = 200  # On each side. With fewer held-out words, the pairs are cross-validated.
_FOLDS = 10
_VALIDATED_WORDS = 500  # No more folds are fitted once so many words have been held out.

Move = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Worth:
    decoy_wins: float | None  # None for a single pair, which has no rival.
    beats_chance: bool
    mixed_up_share: float


def judge(run: Run, evidence: Evidence, trial: Solution | None) -> Worth:
    """Judge `trial`, which never saw the held-out pairs, or else cross-validate the sample."""
    if trial and evidence.held and len(held := _one_per_word(run, evidence.held)) >= CONTESTS:
        return _judge(run, evidence, evidence.held, [(held, trial.source)], trial.target)
    pairs = evidence.fetched
    if len(words := _one_per_word(run, pairs)) < 2:
        return Worth(None, pairs[1].shape[1] == 1, 0.0)
    folds = np.array_split(words, min(_FOLDS, len(words)))
    trials = []
    for fold in folds[: math.ceil(_FOLDS * _VALIDATED_WORDS / len(words))]:
        others = np.flatnonzero(~np.isin(pairs[0].source_rows, pairs[0].source_rows[fold]))
        with run.on_client("Cross-validating"):
            trials.append(
                (fold, decoys.partial_rotation(pairs[0].vectors[others], pairs[1][others]))
            )
    return _judge(run, evidence, pairs, trials, IDENTITY)


def judge_by(run: Run, evidence: Evidence, earlier: Solution) -> Worth:
    """Judge new pairs by a map that was fitted without any of them."""
    pairs = evidence.fetched
    if len(words := _one_per_word(run, pairs)[:_VALIDATED_WORDS]) < 2:
        return Worth(None, True, 0.0)
    return _judge(run, evidence, pairs, [(words, earlier.source)], earlier.target)


def _one_per_word(run: Run, pairs: Pairs) -> np.ndarray:
    """Return the place of each source word's first pair, in a seeded order."""
    firsts = np.unique(pairs[0].source_rows, return_index=True)[1]
    return np.random.default_rng(run.seed).permutation(firsts)


def _judge(
    run: Run,
    evidence: Evidence,
    pairs: Pairs,
    trials: list[tuple[np.ndarray, Move]],
    move_target: Move,
) -> Worth:
    """Hold contests on both sides, since either one's keys may be shifted, and keep the worse.

    Each trial has the places of some `pairs`, and a map of source rows that never saw them.
    """
    places = np.concatenate([some for some, _ in trials])
    trial_of = np.repeat(np.arange(len(trials)), [len(some) for some, _ in trials])
    source, target = pairs[0][places], pairs[1][places]

    def move_source(rows: np.ndarray, words: np.ndarray) -> np.ndarray:
        moved = np.empty((*rows.shape[:-1], fixed.shape[1]), widened(rows).dtype)
        for number, (_, move) in enumerate(trials):
            is_own = trial_of[words] == number
            moved[is_own] = _each_row(move, rows[is_own])
        return moved

    fixed = unit(move_target(target))
    moved = unit(move_source(source.vectors, np.arange(len(places))))
    centres = [side.mean(axis=0) for side in (moved, fixed)]
    moved, fixed = moved - centres[0], fixed - centres[1]

    def centred(rows: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return (unit(rows) - centre) * rows.any(axis=-1, keepdims=True)

    words, beside = _rows_beside(run, evidence.gathered.target, source.target_rows)
    rivals = centred(_each_row(move_target, beside), centres[1])
    forward = decoys.wins(moved[words], fixed[words], rivals)
    words, beside = _rows_beside(run, evidence.gathered.source, source.source_rows)
    rivals = centred(move_source(beside, words), centres[0])
    worse = min(forward, decoys.wins(fixed[words], moved[words], rivals), key=np.mean)
    return Worth(
        float(worse.mean()), decoys.beat_chance(worse), decoys.mixed_up_share(moved, fixed)
    )


def _each_row(move: Move, rows: np.ndarray) -> np.ndarray:
    """Move rows of any shape in one product. Rows of zeros stay zeros."""
    flat = rows.reshape(-1, rows.shape[-1])
    moved = move(flat) * nonzero(flat)[:, None]
    return moved.reshape(*rows.shape[:-1], moved.shape[-1])


def _rows_beside(run: Run, table: Table, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Choose the contests that take the fewest chunks to read: their places, and their decoys."""
    _, chunk_of, counts = np.unique(rows // table.step, return_inverse=True, return_counts=True)
    words = np.lexsort((chunk_of, -counts[chunk_of]))[:CONTESTS]
    wanted = rows[words, None] + decoys.OFFSETS
    vectors = fetch_vectors(run, table, wanted.clip(0, len(table) - 1).ravel())
    vectors[((wanted < 0) | (wanted >= len(table))).ravel()] = 0
    return words, vectors.reshape(*wanted.shape, -1)
