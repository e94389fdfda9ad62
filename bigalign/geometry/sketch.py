"""Telling whether two embeddings lie in one space, from a small summary of each."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bigalign.geometry.affine import unit

WITNESSES = 256
_WITNESS_COORDINATES = 128
_PATTERN_COORDINATES = 256
_PATTERN_ROWS = 4096
_SAME = 0.5  # The correlation from which witnesses are taken to be in one space.
_LEAST_VALUES = 32  # To correlate.
_LEAST_WITNESSES = 20  # To compare their angles.
_LEAST_DIM_FOR_SIDES = 8  # Below it, witnesses agree with the other side by chance.
_ALIKE_ANGLES = 0.2
_LEAST_ROWS, _LEAST_DIM = 30, 16  # To compare patterns, and the second for angles too.


@dataclass(frozen=True)
class Sketch:
    """A small summary of an embedding's space: a few keyed rows, and how coordinates correlate.

    The rows (witnesses) are compared where two embeddings share keys, and the correlations (the
    pattern) where they don't.
    """

    hashes: np.ndarray  # Of the witnesses' keys.
    witnesses: np.ndarray  # Their unit rows, with neighbouring coordinates added up.
    pattern: np.ndarray  # The mean outer product of unit rows, less its diagonal.
    rows: int  # That the pattern was taken over.

    @classmethod
    def of(cls, hashes: np.ndarray, witnesses: np.ndarray, sample: np.ndarray) -> Sketch:
        dim = witnesses.shape[1]
        starts = np.arange(0, dim, max(2, dim // _WITNESS_COORDINATES))
        folded = np.add.reduceat(unit(witnesses), starts, axis=1).astype(np.float16)
        rows = unit(sample[:: math.ceil(len(sample) / _PATTERN_ROWS) or 1, :_PATTERN_COORDINATES])
        pattern = _off_diagonal(rows.T @ rows / max(1, len(rows)))
        return cls(hashes, folded, pattern, len(rows))

    @classmethod
    def of_mean_direction(cls, mean: np.ndarray, rows: int) -> Sketch:
        """Return the sketch for a map that recorded only the mean of its unit rows."""
        part = mean[:_PATTERN_COORDINATES]
        is_clear = mean @ mean > 16 / max(1, min(rows, 1000))
        pattern = _off_diagonal(np.outer(part, part) * is_clear)
        return cls(np.empty(0, np.uint64), np.empty((0, 0), np.float16), pattern, 2**31)

    def _shared(self, other: Sketch) -> tuple[np.ndarray, np.ndarray]:
        _, mine, theirs = np.intersect1d(self.hashes, other.hashes, return_indices=True)
        return self.witnesses[mine].astype(float), other.witnesses[theirs].astype(float)

    def agreement(self, other: Sketch) -> float:
        """Return the correlation of the shared witnesses' coordinates, or 0 if they are few."""
        mine, theirs = self._shared(other)
        if mine.size < _LEAST_VALUES or mine.shape != theirs.shape:
            return 0.0
        axis = unit(self.witnesses.mean(axis=0, dtype=float))  # Either may have been centred.
        return _cosine(*(rows - np.outer(rows @ axis, axis) for rows in (mine, theirs)))

    def is_rotated(self, other: Sketch) -> bool:
        """Return whether the shared witnesses keep their angles, but not their coordinates."""
        mine, theirs = self._shared(other)
        if len(mine) < _LEAST_WITNESSES or 2 * mine.shape[1] < _LEAST_DIM:
            return False
        centred = (unit(rows - rows.mean(axis=0)) for rows in (mine, theirs))
        angles = [(rows @ rows.T)[np.triu_indices(len(rows), 1)] for rows in centred]
        alike = _cosine(*(each - each.mean() for each in angles))
        return alike > max(_ALIKE_ANGLES, 8 / len(mine), 2 * self.agreement(other))

    def shares_pattern(self, other: Sketch) -> bool | None:
        """Return whether the other's rows clearly have this one's pattern, or None if unclear.

        Any part of a space, even one topic, overlaps the pattern about as the whole does. Rows of
        another space overlap it by chance alone.
        """
        dim = len(self.pattern)
        if min(self.rows, other.rows) < _LEAST_ROWS or dim < _LEAST_DIM:
            return None
        mine, theirs = self.pattern.astype(float), other.pattern.astype(float)
        own, overlap = np.vdot(mine, mine) - 1 / self.rows, np.vdot(mine, theirs)
        chance = math.sqrt(2 * np.vdot(mine, mine) * np.vdot(theirs, theirs)) / dim
        # Between two narrow cones, a chance overlap has a long tail.
        if overlap > max(4 * chance, min(12 * chance, own / 20)):
            return True if overlap > own / 2 else None
        is_distinct = own > 1 / self.rows  # From the noise of its sample.
        return False if is_distinct and overlap + 3 * chance < own / 2 else None


def relation(found: Sketch, expected: Sketch, opposite: Sketch) -> str:
    """Return which space `found` lies in: "expected", "opposite" or, if neither, "other".

    Without clear evidence the answer is "expected".
    """
    agreement = expected.agreement(found)
    is_wide = 2 * found.witnesses.shape[1] >= _LEAST_DIM_FOR_SIDES
    if is_wide and opposite.agreement(found) > max(_SAME, agreement + 0.1):
        return "opposite"
    shares_pattern = expected.shares_pattern(found)
    is_other = expected.is_rotated(found) if shares_pattern is None else not shares_pattern
    return "other" if agreement < _SAME and is_other else "expected"


def _off_diagonal(matrix: np.ndarray) -> np.ndarray:
    """Drop the variances, which all embeddings that are sorted by principal axis share."""
    return (matrix - np.diag(np.diag(matrix))).astype(np.float32)


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(unit(first.ravel()) @ unit(second.ravel()))
