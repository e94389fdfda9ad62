"""Judging whether a fit's pairs say anything about a map, by contests against decoy rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bigalign.algorithms.solver import Evidence
from bigalign.engine.pairing.gather import Pairs
from bigalign.engine.pairing.lookup import fetch_vectors
from bigalign.engine.running.run import Run
from bigalign.geometry import decoys
from bigalign.geometry.affine import Solution, nonzero, unit
from bigalign.geometry.decoys import Move
from bigalign.model.table import Table

CONTESTS = 200  # On each side. With fewer held-out words, the pairs are cross-validated.
_FOLDS = 10
_VALIDATED_WORDS = 500  # No more folds are fitted once so many words have been held out.

# The places of some pairs, and how a map that never saw them moves each side.
Trial = tuple[np.ndarray, tuple[Move, Move]]


@dataclass(frozen=True)
class Worth:
    decoy_wins: float | None  # None for a single pair, which has no rival.
    beats_chance: bool
    mixed_up_share: float


def judge(run: Run, evidence: Evidence, trial: Solution | None) -> Worth:
    """Judge `trial`, which never saw the held-out pairs, or else cross-validate the sample."""
    if trial and evidence.held and len(held := _one_per_word(run, evidence.held)) >= CONTESTS:
        return _judge(run, evidence, evidence.held, [(held, (trial.source, trial.target))])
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
    return _judge(run, evidence, pairs, trials)


def judge_by(run: Run, evidence: Evidence, earlier: Solution) -> Worth:
    """Judge new pairs by a map that was fitted without any of them."""
    pairs = evidence.fetched
    if len(words := _one_per_word(run, pairs)[:_VALIDATED_WORDS]) < _FOLDS:  # Too few to doubt it.
        return Worth(None, True, 0.0)
    return _judge(run, evidence, pairs, [(words, (earlier.source, earlier.target))])


def _one_per_word(run: Run, pairs: Pairs) -> np.ndarray:
    """Return the place of each source word's first pair, in a seeded order."""
    firsts = np.unique(pairs[0].source_rows, return_index=True)[1]
    return np.random.default_rng(run.seed).permutation(firsts)


def _judge(run: Run, evidence: Evidence, pairs: Pairs, trials: list[Trial]) -> Worth:
    """Hold contests on both sides, since either one's keys may be shifted, and keep the worse."""
    places = np.concatenate([some for some, _ in trials])
    trial_of = np.repeat(np.arange(len(trials)), [len(some) for some, _ in trials])
    source, target = pairs[0][places], pairs[1][places]

    def moved(side: int, rows: np.ndarray, its_trials: np.ndarray) -> np.ndarray:
        parts = [moves[side](rows[its_trials == n]) for n, (_, moves) in enumerate(trials)]
        return unit(np.concatenate(parts))[np.argsort(np.argsort(its_trials, kind="stable"))]

    ends = [moved(0, source.vectors, trial_of), moved(1, target, trial_of)]
    centres = [end.mean(axis=0) for end in ends]
    ends = [end - centre for end, centre in zip(ends, centres, strict=True)]

    def wins(side: int, table: Table, rows: np.ndarray) -> np.ndarray:
        words, beside = _rows_beside(run, table, rows)
        rivals = moved(side, beside, np.repeat(trial_of[words], len(decoys.OFFSETS)))
        rivals = (rivals - centres[side]) * nonzero(beside)[:, None]
        by_word = rivals.reshape(len(words), len(decoys.OFFSETS), -1)
        return decoys.wins(ends[1 - side][words], ends[side][words], by_word)

    worse = min(
        wins(0, evidence.gathered.source, source.source_rows),
        wins(1, evidence.gathered.target, source.target_rows),
        key=np.mean,
    )
    return Worth(float(worse.mean()), decoys.beat_chance(worse), decoys.mixed_up_share(*ends))


def _rows_beside(run: Run, table: Table, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Choose the contests that take the fewest chunks to read: their places, and their decoys."""
    _, chunk_of, counts = np.unique(rows // table.step, return_inverse=True, return_counts=True)
    words = np.lexsort((chunk_of, -counts[chunk_of]))[:CONTESTS]
    wanted = (rows[words, None] + decoys.OFFSETS).ravel()
    vectors = fetch_vectors(run, table, wanted.clip(0, len(table) - 1))
    vectors[(wanted < 0) | (wanted >= len(table))] = 0
    return words, vectors
