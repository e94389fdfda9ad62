"""A small summary of an embedding's space, and how two summaries compare."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from bigalign.geometry.affine import lengths, unit
from bigalign.geometry.validation import angles

WITNESSES = 256
_WITNESS_COORDINATES = 128
_PATTERN_COORDINATES = 256
_PATTERN_ROWS = 4096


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
    lengths: np.ndarray = field(default_factory=lambda: np.empty(0))  # The witnesses', if known.

    @classmethod
    def of(cls, hashes: np.ndarray, witnesses: np.ndarray, sample: np.ndarray) -> Sketch:
        dim = witnesses.shape[1]
        starts = np.arange(0, dim, max(2, dim // _WITNESS_COORDINATES))
        folded = np.add.reduceat(unit(witnesses), starts, axis=1).astype(np.float16)
        rows = unit(sample[:: math.ceil(len(sample) / _PATTERN_ROWS) or 1, :_PATTERN_COORDINATES])
        pattern = _off_diagonal(rows.T @ rows / max(1, len(rows)))
        return cls(hashes, folded, pattern, len(rows), lengths(witnesses).astype(float))

    @classmethod
    def of_mean_direction(cls, mean: np.ndarray, rows: int) -> Sketch:
        """Return the sketch for a map that recorded only the mean of its unit rows."""
        part = mean[:_PATTERN_COORDINATES]
        is_clear = mean @ mean > 16 / max(1, min(rows, 1000))
        pattern = _off_diagonal(np.outer(part, part) * is_clear)
        return cls(np.empty(0, np.uint64), np.empty((0, 0), np.float16), pattern, 2**31)

    def shared(self, other: Sketch) -> tuple[np.ndarray, np.ndarray]:
        """Return the places of the witnesses that both have, here and in the other."""
        return np.intersect1d(self.hashes, other.hashes, return_indices=True)[1:]

    def _shared_rows(self, other: Sketch) -> tuple[np.ndarray, np.ndarray]:
        mine, theirs = self.shared(other)
        return self.witnesses[mine].astype(float), other.witnesses[theirs].astype(float)

    def coordinate_correlation(self, other: Sketch) -> float:
        """Return how the shared witnesses' coordinates correlate: near 1 in one space."""
        mine, theirs = self._shared_rows(other)
        if mine.shape != theirs.shape:
            return 0.0
        return _cosine(mine - mine.mean(axis=0), theirs - theirs.mean(axis=0))

    def angle_correlation(self, other: Sketch) -> float:
        """Return how the angles among the shared witnesses correlate, which no rotation changes."""
        found = [angles(rows)[np.triu_indices(len(rows), 1)] for rows in self._shared_rows(other)]
        return _cosine(*(each - each.mean() for each in found))

    def length_correlation(self, other: Sketch) -> float:
        """Return how the shared witnesses' lengths correlate, which no rotation changes either."""
        if not (len(self.lengths) and len(other.lengths)):
            return 0.0
        mine, theirs = self.shared(other)
        found = np.log(self.lengths[mine]), np.log(other.lengths[theirs])
        return _cosine(*(each - each.mean() for each in found))

    def overlap(self, other: Sketch) -> Overlap:
        """Compare the other's pattern with this one's."""
        mine, theirs, dim = (
            self.pattern.astype(float),
            other.pattern.astype(float),
            len(self.pattern),
        )
        return Overlap(
            found=float(np.vdot(mine, theirs)),
            in_one_space=float(np.vdot(mine, mine)) - 1 / self.rows,
            error=math.sqrt(2 * np.vdot(mine, mine) * np.vdot(theirs, theirs)) / dim,
        )

    def axis_agreement(self, other: Sketch) -> float:
        """Return how alike the two patterns rank their axes, in standard errors of chance.

        Unlike the overlap, this isn't ruled by the mean, which differs from topic to topic.
        """
        dim = len(self.pattern)
        axes = (np.linalg.eigh(each.pattern)[1] for each in (self, other))
        ranked = [(each * np.linspace(-1, 1, dim)) @ each.T for each in axes]
        return _cosine(*map(_off_diagonal, ranked)) * dim / math.sqrt(2)


@dataclass(frozen=True)
class Overlap:
    """The inner product of two patterns."""

    found: float
    in_one_space: float  # What rows from any part of the first one's space would give, roughly.
    error: float  # Its standard error between unrelated spaces, where its mean is 0.


def _off_diagonal(matrix: np.ndarray) -> np.ndarray:
    """Drop the variances, which all embeddings that are sorted by principal axis share."""
    return (matrix - np.diag(np.diag(matrix))).astype(np.float32)


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(unit(first.ravel()) @ unit(second.ravel()))
