"""Finding pairs without a dictionary, after Artetxe, Labaka and Agirre's self-learning (2018)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bigalign.fitting.methods.orthogonal import best_rotation
from bigalign.geometry.affine import Affine, unit
from bigalign.geometry.best import CSLS_NEIGHBOURS, NO_ID
from bigalign.geometry.topk import ForEach, top_k

FREQUENT_ROWS = 20_000
LEARNING_ROWS = 4_000
MOST_ROUNDS = 400
_KEPT_SHARES = (0.1, 0.2, 0.4, 0.8, 1.0)
_PATIENCE = 12
_LEAST_GAIN = 2e-4  # In mean cosine.
_ROWS_PER_DRAW = 64


def standardised(rows: np.ndarray, centre_of: np.ndarray | None = None) -> np.ndarray:
    """Scale rows to length 1, centre them, and scale them to length 1 again."""
    rows = unit(rows).astype(np.float32, copy=False)
    centre = (rows if centre_of is None else unit(centre_of)).mean(axis=0, dtype=np.float32)
    return unit(Affine(None, -centre).of_words(rows))


@dataclass(frozen=True)
class Induced:
    """Rows that are each other's best by CSLS."""

    rows: tuple[np.ndarray, np.ndarray]  # Those of the source, and the target's row for each.
    cosine: float  # Their mean.
    # How much closer they are to each other than to their ten nearest, as a share of the latter's
    # cosine distance. It needs no known pair, and tells a good map from a dead one.
    margin: float


def mutual_neighbours(
    source: np.ndarray, target: np.ndarray, each: ForEach = map
) -> tuple[np.ndarray, np.ndarray]:
    """Return the source and target row numbers of unit rows that are each other's best by CSLS."""
    return induced_pairs(source, target, each).rows


def induced_pairs(source: np.ndarray, target: np.ndarray, each: ForEach = map) -> Induced:
    """Find the unit rows that are each other's best by CSLS.

    A pair is a candidate if either row is among the other's ten nearest, which CSLS finds anyway.
    """
    forward = top_k(source, target, CSLS_NEIGHBOURS, each)
    backward = top_k(target, source, CSLS_NEIGHBOURS, each)
    owners = [np.arange(len(side)).repeat(CSLS_NEIGHBOURS) for side in (source, target)]
    pairs = np.hstack([[owners[0], forward.ids.ravel()], [backward.ids.ravel(), owners[1]]])
    scores = 2 * np.concatenate([forward.scores.ravel(), backward.scores.ravel()])
    scores -= forward.density()[pairs[0]] + backward.density()[pairs[1]]
    order = np.argsort(-scores, kind="stable")
    pairs = pairs[:, order[(pairs != NO_ID).all(axis=0)[order]]]
    of_source, of_target = (np.unique(side, return_index=True)[1] for side in pairs)
    rows, partners = pairs[:, of_source[np.isin(of_source, of_target)]]
    if not len(rows):
        return Induced((rows, partners), 0, 0)
    cosine = float(np.vecdot(source[rows], target[partners]).mean())
    density = float(forward.density()[rows].mean() + backward.density()[partners].mean()) / 2
    return Induced((rows, partners), cosine, (cosine - density) / max(1 - density, 1e-6))


def rotation_from_shapes(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Guess a rotation between two embeddings without any known pairs.

    A word's similarities to all others, sorted, depend neither on the axes nor on the order of the
    words, so they are much alike for a word and its translation.
    """
    count = min(len(source), len(target))

    def profiles(rows: np.ndarray) -> np.ndarray:
        u, singular, _ = np.linalg.svd(rows[:count], full_matrices=False)
        similarities = (u * singular) @ u.T
        similarities.sort(axis=1)
        return standardised(similarities)

    source_profiles, target_profiles = profiles(source), profiles(target)
    rows, partners = _candidate_pairs(
        source_profiles @ target_profiles.T, 1.0, np.random.default_rng(0)
    )
    return best_rotation(source[rows].T @ target[partners])


def _rough_density(scores: np.ndarray) -> np.ndarray:
    """Estimate the mean of each column's ten best scores, in one pass.

    The estimate is the mean of the best in each of ten sets of rows.
    """
    sets = min(CSLS_NEIGHBOURS, len(scores))
    return np.mean([scores[start::sets].max(axis=0) for start in range(sets)], axis=0)


def _candidate_pairs(
    scores: np.ndarray, kept: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pair each row and each column with its best by CSLS, among a random share `kept` of them."""

    def best_of_each_row(scores: np.ndarray) -> np.ndarray:
        penalty, width = _rough_density(scores) / 2, scores.shape[1]
        best = []
        for start in range(0, len(scores), _ROWS_PER_DRAW):
            columns = np.sort(rng.choice(width, max(1, round(kept * width)), replace=False))
            penalised = scores[start : start + _ROWS_PER_DRAW, columns] - penalty[columns]
            best.append(columns[penalised.argmax(axis=1)])
        return np.concatenate(best)

    rows, columns = map(np.arange, scores.shape)
    backward, forward = best_of_each_row(scores.T), best_of_each_row(scores)
    return np.concatenate([rows, backward]), np.concatenate([forward, columns])


def self_learn(
    source: np.ndarray,
    target: np.ndarray,
    rotation: np.ndarray,
    seed: list[int],
    stepped: Callable[[], None],
) -> np.ndarray:
    """Improve a rotation by proposing pairs and fitting on them, in turn.

    Hiding most candidates at first keeps the search out of poor optima. More are shown whenever it
    stalls.
    """
    rng, rounds = np.random.default_rng(seed), 0
    scores = np.empty((len(source), len(target)), np.float32)
    for kept in _KEPT_SHARES:
        best, stalled = -np.inf, 0
        while stalled < _PATIENCE * (1 - kept) + 1 and rounds < MOST_ROUNDS:
            np.matmul(source @ rotation.astype(np.float32), target.T, out=scores)
            rows, partners = _candidate_pairs(scores, kept, rng)
            rotation = best_rotation(source[rows].T @ target[partners])
            objective = scores.max(axis=1).mean()
            best, stalled = (
                (objective, 0) if objective > best + _LEAST_GAIN else (best, stalled + 1)
            )
            rounds += 1
            stepped()
    return rotation


def agreement(source: np.ndarray, target: np.ndarray, rotations: list[np.ndarray]) -> float:
    """Return the share of source rows that two rotations take to the same nearest target row."""
    one, other = (top_k(source @ each.astype(np.float32), target, 1).ids for each in rotations)
    return float(np.mean(one == other))
