"""Absolute orientation: Algorithms II.1 to II.5 of Dev, Hassan and Phillips."""

import numpy as np

from bigalign.geometry.affine import Affine, Solution
from bigalign.geometry.moments import Moments
from bigalign.options import FitOptions


def best_rotation(cross: np.ndarray, *, reflection: bool = True) -> np.ndarray:
    """The R with orthonormal rows or columns that maximises tr(Rᵀ·cross)."""
    u, _, vt = np.linalg.svd(cross, full_matrices=False)
    if not reflection and np.linalg.slogdet(u).sign * np.linalg.slogdet(vt).sign < 0:
        u[:, -1] *= -1  # Give up the weakest direction.
    return u @ vt


def solve_orthogonal(moments: Moments, options: FitOptions) -> Solution:
    sums = moments if options.shift or options.center else moments.about_origin()
    matrix = best_rotation(
        sums.cross.astype(float, copy=False), reflection=not options.no_reflection
    )

    spread = sums.source.spread_after(matrix)
    if options.scale == "none" or spread <= 0 or sums.target.spread <= 0:
        scale = 1.0
    elif options.scale == "fit":
        scale = float(np.vdot(matrix, sums.cross) / spread)
    else:
        scale = float(np.sqrt(sums.target.spread / spread))
    matrix *= scale

    moved_mean = moments.source.mean @ matrix
    if options.center:
        return Solution(Affine(matrix, -moved_mean), Affine(None, -moments.target.mean), scale)
    offset = moments.target.mean - moved_mean if options.shift else None
    return Solution(Affine(matrix, offset), scale=scale)
