"""What the spelling of two words says about whether one translates the other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from anyascii import anyascii
from rapidfuzz.distance import Levenshtein, Prefix
from rapidfuzz.process import cpdist

_ENDING_LETTERS = (1, 2, 3)
_MOST_ENDINGS = 500
_COMPARED_LETTERS = 40  # Comparing takes the product of two lengths.


@dataclass(frozen=True)
class Endings:
    """How far beyond chance two endings go together in known pairs, as -mente and -ly do."""

    letters: int
    sides: tuple[pa.Array, pa.Array]
    log_ratios: np.ndarray  # The last row and column stand for every other ending.

    @classmethod
    def learned(cls, source: pa.Array, target: pa.Array) -> list[Endings]:
        """Count the endings of each length in pairs of lower-case words."""
        is_translated = pc.not_equal(source, target)  # Names and numbers teach no grammar.
        pairs = source.filter(is_translated), target.filter(is_translated)
        return [cls._counted(letters, *pairs) for letters in _ENDING_LETTERS]

    @classmethod
    def _counted(cls, letters: int, source: pa.Array, target: pa.Array) -> Endings:
        sides = _commonest(source, letters), _commonest(target, letters)
        counts = np.zeros((len(sides[0]) + 1, len(sides[1]) + 1))
        np.add.at(counts, (_codes(source, letters, sides[0]), _codes(target, letters, sides[1])), 1)
        by_chance = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(1, counts.sum())
        return cls(letters, sides, np.log((counts + 1) / (by_chance + 1)).astype(np.float32))

    def of(self, words: pa.Array, others: pa.Array, picks: np.ndarray) -> np.ndarray:
        """Score each word with the `others` that its row of `picks` names."""
        rows, columns = (
            _codes(each, self.letters, side)
            for each, side in zip((words, others), self.sides, strict=True)
        )
        return self.log_ratios[rows[:, None], columns[picks]]


def _commonest(words: pa.Array, letters: int) -> pa.Array:
    counted = pc.value_counts(pc.utf8_slice_codeunits(words, -letters))
    order = np.argsort(-counted.field("counts").to_numpy(), kind="stable")
    return counted.field("values").take(order[:_MOST_ENDINGS])


def _codes(words: pa.Array, letters: int, known: pa.Array) -> np.ndarray:
    found = pc.index_in(pc.utf8_slice_codeunits(words, -letters), known)
    return found.fill_null(len(known)).to_numpy()


def likeness(words: pa.Array, others: pa.Array, picks: np.ndarray) -> dict[str, np.ndarray]:
    """Compare each word with the `others` that its row of `picks` names, in Latin letters."""
    own, theirs = _in_latin(words), _in_latin(others)
    pairs = own.repeat(picks.shape[1]), theirs[picks.ravel()]
    edits, prefix = (
        cpdist(*pairs, scorer=scorer, dtype=np.float32).reshape(picks.shape)
        for scorer in (Levenshtein.normalized_similarity, Prefix.similarity)
    )
    length, other_length = (np.fromiter(map(len, each), np.float32) for each in (own, theirs))
    return {
        "edit_similarity": edits,
        "is_spelt_alike": edits == 1,
        "common_prefix": np.minimum(prefix, 8),
        "word_length": np.log1p(length)[:, None],
        "length_gap": np.log1p(other_length[picks]) - np.log1p(length)[:, None],
    }


def _in_latin(words: pa.Array) -> np.ndarray:
    short = pc.utf8_slice_codeunits(words, 0, _COMPARED_LETTERS).to_pylist()
    return np.array([word if word.isascii() else anyascii(word).lower() for word in short], object)


def kinds(words: pa.Array) -> dict[str, np.ndarray]:
    """Tell names, numbers and marks from ordinary words."""
    patterns = {"is_capitalised": r"^\p{Lu}", "has_digit": r"\d", "has_mark": r"[^\p{L}\p{M}\d]"}
    return {
        name: pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)
        for name, pattern in patterns.items()
    }
