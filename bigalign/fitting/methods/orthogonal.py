"""Absolute orientation: Algorithms II.1 to II.5 of Dev, Hassan and Phillips."""

import numpy as np

from bigalign.arguments.options import FitOptions
from bigalign.fitting.methods.linear import finished, in_frame
from bigalign.geometry.affine import Solution
from bigalign.geometry.sums import Sums


def best_rotation(cross: np.ndarray, *, reflection: bool = True) -> np.ndarray:
    """Return the R with orthonormal rows or columns that maximises tr(Rᵀ·cross)."""
    u, _, vt = np.linalg.svd(cross.astype(float, copy=False), full_matrices=False)
    if not reflection and np.linalg.slogdet(u).sign * np.linalg.slogdet(vt).sign < 0:
        u[:, -1] *= -1  # Give up the weakest direction.
    return u @ vt


def solve_orthogonal(sums: Sums, options: FitOptions) -> Solution:
    """Fit the rotation, with any scale and offset, that brings the pairs closest."""
    framed = in_frame(sums.moments, options)
    rotation = best_rotation(framed.cross, reflection=not options.no_reflection)
    return finished(rotation, sums.moments, framed, options)
