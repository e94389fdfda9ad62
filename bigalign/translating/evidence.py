"""The features by which a word's candidate translations are ranked and given a confidence."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.checks.limits import LEAST_MARGIN
from bigalign.geometry.best import CSLS_NEIGHBOURS, NO_ID, Best
from bigalign.translating import spelling
from bigalign.translating.neighbourhood import Surroundings
from bigalign.translating.spelling import Endings

SEARCHED, CANDIDATES = 20, 10  # Spellings that differ only in case count as one candidate.
RIVALS = 5
# What a target row's nearest frequent source words are to it.
LOOKING_BACK = np.dtype([("density", "f4"), ("cosines", "f2", RIVALS), ("rivals", "i2", RIVALS)])

_HIGHEST_MARGIN = 0.5  # That the model has seen.
_PIVOT_WEIGHT = 2.5  # Over the margin, so that a third language counts most for a weak link.

Features = dict[str, np.ndarray]


@dataclass(frozen=True)
class LanguagePair:
    """What holds for all the words of one language, translated into another."""

    are_ordered: list[bool]  # Whether each side lists frequent words first.
    endings: list[Endings]
    frequent: pa.Array  # The source's frequent words, in lower case, as `rivals` numbers them.
    usual_cosine: float  # Of frequent words that are each other's nearest.
    margin: float  # By which they are, which is small under a poor map.


@dataclass(frozen=True)
class Found:
    """Some source words, each with its `SEARCHED` nearest target rows by cosine."""

    words: pa.Array
    rows: np.ndarray
    nearest: Best
    neighbours: pa.Array  # The words of those rows, one query's after another's.
    looking_back: np.ndarray
    surroundings: Surroundings
    by_pivot: np.ndarray  # Their cosines with the word's translations in a third language, or 0.


@dataclass(frozen=True)
class Candidates:
    """Each word's `CANDIDATES` best distinct translations by CSLS. Arrays have a row to a word."""

    spellings: pa.Array  # Flat.
    is_present: np.ndarray
    features: Features
    pivot_logits: np.ndarray  # What a third language adds to the odds of each, against the others.


def candidates_of(found: Found, pair: LanguagePair) -> Candidates:
    """Merge the spellings of each neighbour, keep the best, and describe each."""
    ids, is_present = found.nearest.ids, found.nearest.ids != NO_ID
    cosines = np.where(is_present, found.nearest.scores, -1).astype(np.float32)
    density = cosines[:, :CSLS_NEIGHBOURS].mean(axis=1, keepdims=True)
    csls = 2 * cosines - found.looking_back["density"] - density
    lowered = pc.utf8_lower(found.neighbours).dictionary_encode()
    codes = np.where(is_present, lowered.indices.to_numpy().reshape(ids.shape), -1)
    is_same = codes[:, :, None] == codes[:, None, :]
    is_best_spelling = np.where(is_same, csls[:, None, :], -np.inf).argmax(axis=2) == np.arange(
        ids.shape[1]
    )
    order = np.argsort(np.where(is_present & is_best_spelling, -csls, np.inf), kind="stable")
    kept = np.arange(len(ids))[:, None], order[:, :CANDIDATES]
    # A candidate is shown in its most frequent spelling, and is as frequent as that.
    commonest = np.where(is_same[kept], ids[:, None, :], np.iinfo(ids.dtype).max).argmin(axis=2)
    shown = kept[0], commonest if pair.are_ordered[1] else kept[1]
    spellings = found.neighbours.take((shown[0] * ids.shape[1] + shown[1]).ravel())

    is_kept, words = (is_present & is_best_spelling)[kept], pc.utf8_lower(found.words)
    picks, shape = codes[kept].clip(0), is_kept.shape
    features = {
        "cosine": cosines[kept] - pair.usual_cosine,
        "csls": csls[kept],
        "word_density": density - pair.usual_cosine,
        "place": np.log1p(np.arange(shape[1]))[None],
        "spellings": np.log(is_same[kept].sum(axis=2)),
        "margin": np.full((1, 1), min(pair.margin, _HIGHEST_MARGIN)),
        "word_closeness": found.surroundings.closeness,
        "paired_share": found.surroundings.paired_share,
        "pair_quality": found.surroundings.pair_quality,
        "agreement": found.surroundings.agreement[kept],
        **_looking_back(found.looking_back[kept], cosines[kept], pc.index_in(words, pair.frequent)),
        **_frequency(found.rows[:, None], ids[shown], is_kept, pair.are_ordered),
        **spelling.likeness(words, lowered.dictionary, picks),
        **{f"ending_{e.letters}": e.of(words, lowered.dictionary, picks) for e in pair.endings},
        **{f"word_{name}": flags[:, None] for name, flags in spelling.kinds(found.words).items()},
        **{name: flags.reshape(shape) for name, flags in spelling.kinds(spellings).items()},
    }
    for name in ("cosine", "csls", "edit_similarity", "back_gap", "agreement"):
        features[f"{name}_lead"] = lead(features[name], is_kept)
    whole = {
        name: np.broadcast_to(each, shape).astype(np.float32) for name, each in features.items()
    }
    pivot_logits = _PIVOT_WEIGHT / max(pair.margin, LEAST_MARGIN) * found.by_pivot[shown]
    return Candidates(spellings, is_kept, whole, pivot_logits)


def lead(values: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """Return how far each value is above the best of the others in its row."""
    floor = values.min(axis=1, keepdims=True)
    ranked = np.sort(np.hstack([np.where(is_present, values, floor), floor]), axis=1)
    return values - np.where(values >= ranked[:, -1:], ranked[:, -2:-1], ranked[:, -1:])


def _looking_back(back: np.ndarray, cosines: np.ndarray, own: pa.Array) -> Features:
    """Describe how the word fares, from each candidate's side, against other frequent words."""
    is_own = back["rivals"] == own.fill_null(-2).to_numpy()[:, None, None]
    rivals = np.where(is_own, back["cosines"][..., -1:], back["cosines"]).astype(np.float32)
    return {
        "back_gap": cosines - rivals.max(axis=2),
        "back_rank": np.log1p(((rivals > cosines[..., None]) & ~is_own).sum(axis=2)),
        "back_spread": rivals.max(axis=2) - back["density"],
    }


def _frequency(
    rows: np.ndarray, ids: np.ndarray, is_present: np.ndarray, are_ordered: list[bool]
) -> Features:
    """Describe the ranks by frequency. A side that is in no such order contributes zeros."""
    own, theirs = (
        np.log((each.clip(0) + 10) / 10_000) * is_ordered
        for each, is_ordered in zip((rows, ids), are_ordered, strict=True)
    )
    usual = (theirs * is_present).sum(axis=1, keepdims=True) / is_present.sum(
        axis=1, keepdims=True
    ).clip(1)
    gap = (theirs - own) * all(are_ordered)
    return {
        "has_word_rank": np.full((1, 1), are_ordered[0]),
        "has_rank": np.full((1, 1), are_ordered[1]),
        "word_rank": own,
        "rank": theirs,
        "rank_among_candidates": theirs - usual,
        "rank_gap": gap,
        "rank_distance": abs(gap),
    }
