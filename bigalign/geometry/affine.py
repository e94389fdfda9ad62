"""The affine transform that every method produces, and arithmetic on rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np


def working_type(*dtypes: np.dtype) -> np.dtype:
    """Return the type to compute in: the data's own precision, and at least float32."""
    return np.result_type(np.float32, *dtypes)


def widened(rows: np.ndarray) -> np.ndarray:
    return rows.astype(working_type(rows.dtype), copy=False)


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    rows = widened(rows)
    return np.einsum("...i,...i->...", rows, rows)


def nonzero(rows: np.ndarray) -> np.ndarray:
    """Return which rows aren't all zeros. A row of zeros stands for a missing word."""
    found = rows[:, 0] != 0
    undecided = np.flatnonzero(~found)
    found[undecided] = rows[undecided].any(axis=1)
    return found


def _factored(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
    """Return rows and their lengths, both divided by a factor, and that factor.

    The factor is 1 unless a row's squares would overflow or vanish.
    """
    rows = widened(rows)
    squares, limits = squared_lengths(rows), np.finfo(rows.dtype)
    extreme = (squares < limits.tiny / limits.eps) | np.isinf(squares)
    if not rows[extreme].any():
        return rows, np.sqrt(squares), 1
    largest = np.abs(rows).max(axis=-1)
    factors = np.where(extreme & (largest > 0), largest, 1)
    rows = rows / factors[..., None]
    return rows, np.sqrt(squared_lengths(rows)), factors


def lengths(rows: np.ndarray) -> np.ndarray:
    _, length, factors = _factored(rows)
    return length * factors


def unit(rows: np.ndarray) -> np.ndarray:
    """Scale rows to length 1. A row of zeros stays zeros."""
    rows, length, _ = _factored(rows)
    return rows / np.where(length > 0, length, 1)[..., None]


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cosine between each row of `first` and the same row of `second`."""
    return np.einsum("ij,ij->i", unit(first), unit(second))


def centred_cosine(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean of `cosines`, after each side is centred on its own mean."""
    return float(cosines(first - first.mean(axis=0), second - second.mean(axis=0)).mean())


@dataclass(frozen=True)
class Affine:
    """The transform `rows @ matrix + offset`. None stands for the identity, and for no offset."""

    matrix: np.ndarray | None = None
    offset: np.ndarray | None = None
    normalize_input: bool = False
    normalize_output: bool = False

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rows = unit(rows) if self.normalize_input else widened(rows)
        if self.matrix is not None:
            rows = rows @ self.matrix.astype(rows.dtype, copy=False)
        if self.offset is not None:
            fresh = self.matrix is not None
            rows = np.add(rows, self.offset.astype(rows.dtype), out=rows if fresh else None)
        return unit(rows) if self.normalize_output else rows

    def of_words(self, rows: np.ndarray) -> np.ndarray:
        """Transform an embedding's rows, leaving rows of zeros (missing words) as zeros."""
        moved = self(rows)
        if self.offset is not None:
            moved[~nonzero(rows)] = 0
        return moved

    def astype(self, dtype: np.dtype) -> Affine:
        """Return the transform with its matrix cast once, so that no chunk has to cast it."""
        matrix = None if self.matrix is None else self.matrix.astype(dtype, copy=False)
        return Affine(matrix, self.offset, self.normalize_input, self.normalize_output)

    @property
    def is_identity(self) -> bool:
        moves = self.matrix is not None or self.offset is not None
        return not (moves or self.normalize_input or self.normalize_output)

    def dense_matrix(self, dim: int) -> np.ndarray:
        return np.eye(dim) if self.matrix is None else self.matrix

    def dense_offset(self, dim: int) -> np.ndarray:
        return np.zeros(dim) if self.offset is None else self.offset

    def output_dim(self, input_dim: int) -> int:
        return input_dim if self.matrix is None else self.matrix.shape[1]


IDENTITY = Affine()


@dataclass(frozen=True)
class Solution:
    """A fitted map: a transform for each side. A one-sided map leaves `target` as the identity."""

    source: Affine
    target: Affine = IDENTITY
    scale: float = 1.0

    @property
    def two_sided(self) -> bool:
        return self.target.matrix is not None or self.target.offset is not None

    def normalized(self) -> Solution:
        """Return this map, changed so that each side that moves gives rows of length 1."""
        target = replace(self.target, normalize_output=self.two_sided)
        return Solution(replace(self.source, normalize_output=True), target, self.scale)
