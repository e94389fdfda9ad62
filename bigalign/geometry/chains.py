"""Inverting and composing maps, as far as one affine transform to a side can express it."""

import numpy as np

from bigalign.geometry.affine import IDENTITY, Affine, Solution
from bigalign.messages.errors import Error

_WORST_CONDITION = 1e8


def _inverted(transform: Affine) -> Affine:
    if transform.normalize_input or transform.normalize_output:
        raise Error(
            "This map scales rows to unit length, which can't be undone. Fit a map in the other "
            "direction instead."
        )
    matrix = transform.matrix
    if matrix is not None:
        u, singular, vt = np.linalg.svd(matrix, full_matrices=False)
        if len(singular) < len(matrix) or singular[-1] * _WORST_CONDITION <= singular[0]:
            raise Error(
                "This map drops dimensions, which can't be undone. Fit a map in the other "
                "direction instead."
            )
        matrix = (vt.T / singular) @ u.T
    return Affine(matrix, None if transform.offset is None else -Affine(matrix)(transform.offset))


def inverse(solution: Solution) -> Solution:
    """Return the map that undoes each side's transform, or refuse if there is none."""
    source, target = _inverted(solution.source), _inverted(solution.target)
    assert source.matrix is not None
    dim, original_dim = source.matrix.shape
    if solution.two_sided and target.output_dim(dim) != original_dim:
        raise Error(
            "The two sides of this map come from different dimensions, so one map can't take both "
            "back. Fit with --shift instead."
        )
    return Solution(source, target, 1 / solution.scale)


def dual(transform: Affine) -> Affine:
    """Return the transform's inverse transpose, for vectors that are scored by inner product.

    If x goes through `transform` and y through this, ⟨x, y⟩ changes only by a term that is the same
    for every x.
    """
    try:
        matrix = _inverted(transform).matrix
    except Error:
        raise Error(
            "This map drops dimensions or scales rows to unit length, so it has no dual. Fit one "
            "with --method orthogonal or ridge, into as many dimensions, without --normalize."
        ) from None
    return Affine(None if matrix is None else matrix.T)


def followed_by(first: Affine, second: Affine) -> Affine:
    """Return one transform that applies `first` and then `second`."""
    # Scaling a row between the two is harmless only if the end result ignores its scale.
    rescales = first.normalize_output or second.normalize_input
    if rescales and not (second.normalize_output and second.offset is None):
        raise Error(
            "Rows are scaled to unit length between these maps, which one map can't express. "
            "Apply them in turn."
        )
    matrix = second.matrix if first.matrix is None else Affine(second.matrix)(first.matrix)
    move = Affine(second.matrix, second.offset)
    offset = second.offset if first.offset is None else move(first.offset)
    return Affine(matrix, offset, first.normalize_input, second.normalize_output)


def compose(first: Solution, second: Solution) -> Solution:
    """Return one map that applies two one-sided maps in turn."""
    if first.two_sided or second.two_sided:
        raise Error(
            "A two-sided map moves its target out of the space that the next map starts from, so "
            "it can't be chained. Fit with --shift instead."
        )
    return Solution(followed_by(first.source, second.source), IDENTITY, first.scale * second.scale)


def into_target_frame(solution: Solution) -> Affine:
    """Return the source's transform, less any centring of the target."""
    centre = solution.target.offset
    return (
        solution.source if centre is None else followed_by(solution.source, Affine(None, -centre))
    )
