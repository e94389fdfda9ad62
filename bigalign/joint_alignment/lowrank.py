"""Low-rank alignment (Boucher et al. 2015), dense and from moments."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigalign.geometry.affine import Affine, Solution
from bigalign.geometry.moments import Moments

_MARGIN = 1e-9  # An eigenvalue this near to 1 − μ can't be told from the many that equal it.


def _truncated_svd(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the SVD of the rows, without the singular values σ that are 1 or less.

    With R = U·diag(1 − σ⁻²)·Uᵀ, the paper's (I − R)ᵀ(I − R) is I − U·diag(1 − σ⁻⁴)·Uᵀ.
    """
    u, singular, vt = np.linalg.svd(rows.astype(float, copy=False), full_matrices=False)
    kept = singular > 1
    return u[:, kept], singular[kept], vt[kept]


def dense(
    first: np.ndarray, second: np.ndarray, pairs: np.ndarray, dim: int, mu: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Embed two matrices jointly in `dim` dimensions. Return each one's rows, and the eigenvalues.

    The columns are the lowest unit eigenvectors of (1 − μ)M + 2μL after the first. `pairs` holds
    row numbers of the first matrix above those of the second.
    """
    from scipy.linalg import eigh

    count = len(first)
    loss = np.zeros((count + len(second),) * 2)
    for rows, block in ((first, slice(count)), (second, slice(count, None))):
        u, singular, _ = _truncated_svd(rows)
        loss[block, block] = (u * ((1 - mu) * (singular**-4.0 - 1))) @ u.T
    left, right = pairs[0], pairs[1] + count
    loss[left, right] = loss[right, left] = -2 * mu
    degrees = np.bincount(np.concatenate([left, right]), minlength=len(loss))
    loss[np.diag_indices_from(loss)] += 1 - mu + 2 * mu * degrees
    values, vectors = eigh(loss.T, subset_by_index=(1, dim), overwrite_a=True, check_finite=False)
    return vectors[:count], vectors[count:], values


def dense_bytes(rows: int, dim: int) -> int:
    """Return the memory that `dense` needs for so many rows in all."""
    return 8 * rows * (2 * rows + 4 * dim)


@dataclass(frozen=True)
class Reduced:
    """A low-rank alignment as a linear map for each side, and a correction for paired rows."""

    solution: Solution  # Each side's linear map.
    pull: np.ndarray  # For each column: how far a paired row moves towards its partner's image.


def reduced(moments: Moments, dim: int, mu: float) -> Reduced | None:
    """Solve low-rank alignment from the moments of one-to-one pairs, without the rows.

    Return None if fewer than `dim` + 1 eigenvalues are below 1 − μ. Those eigenvectors lie in the
    span of [X Y] on both sides. In an orthonormal basis of that span the problem is the same one
    again, on at most dx + dy rows that have the same Gram matrix.
    """
    sums = moments.about_origin()
    assert sums.source.gram is not None and sums.target.gram is not None
    values, axes = np.linalg.eigh(
        np.block([[sums.source.gram, sums.cross], [sums.cross.T, sums.target.gram]])
    )
    spanned = values > values[-1] * len(values) * np.finfo(float).eps
    reduced_rows = np.split(
        (axes[:, spanned] * np.sqrt(values[spanned])).T, [len(sums.cross)], axis=1
    )
    if 2 * spanned.sum() <= dim:
        return None
    *sides, eigenvalues = dense(
        reduced_rows[0], reduced_rows[1], np.tile(np.arange(spanned.sum()), (2, 1)), dim, mu
    )
    gaps = 1 - mu - eigenvalues
    if gaps[-1] <= _MARGIN:
        return None

    matrices = []
    for rows, embedded in zip(reduced_rows, sides, strict=True):
        u, singular, vt = _truncated_svd(rows)  # XP = (1 − μ)/(1 − μ − λ) · (I − M)F
        matrices.append(
            (vt.T * ((1 - singular**-4.0) / singular)) @ (u.T @ embedded) * ((1 - mu) / gaps)
        )
    factors = settled_signs(np.vstack(matrices)) * np.sqrt(2 * moments.count)
    solution = Solution(Affine(matrices[0] * factors), Affine(matrices[1] * factors))
    return Reduced(solution, (1 - gaps / (1 + 3 * mu - eigenvalues)) / 2)


def settled_signs(columns: np.ndarray) -> np.ndarray:
    """Return for each column the sign that makes its largest entry positive.

    An eigenvector's sign is free, and results must not depend on it.
    """
    return np.where(columns.max(axis=0) >= -columns.min(axis=0), 1.0, -1.0)


def pulled(
    pull: np.ndarray, own: np.ndarray, weights: np.ndarray, partner: np.ndarray, _: float
) -> tuple[np.ndarray, np.ndarray]:
    """Move each mapped row towards its mapped partner, which gives its exact joint embedding.

    Rows of zeros don't pair, and the weights are returned unchanged.
    """
    if not own.shape[1]:
        return own, weights
    counts = own.any(axis=1, keepdims=True) & partner.any(axis=1, keepdims=True)
    return own + (partner - own) * pull.astype(own.dtype) * counts, weights
