"""The whitened map, after Artetxe, Labaka and Agirre's multi-step framework (2018).

Each side is whitened, the two are rotated onto their canonical directions, each direction is
weighted by how well the sides agree on it, and part of each side's own shape is restored.
The defaults come from cross-validation on training pairs: see benchmarks/settings.py.
"""

from collections.abc import Callable

import numpy as np

from bigalign.arguments.options import FitOptions
from bigalign.fitting.methods.linear import scale_for
from bigalign.geometry.affine import Affine, Solution
from bigalign.geometry.moments import Moments, Side
from bigalign.geometry.sums import Sums

AGREEMENT_POWER = 0.5
RESTORING_POWER = 0.125
SHRINKAGE = 1.0  # Towards the identity, times dimensions over pairs.


def _powers(side: Side, moments: Moments, shrinkage: float) -> Callable[[float], np.ndarray]:
    """Return a function that raises a side's covariance to a power.

    The covariance is shrunk towards the identity, since few pairs estimate it poorly.
    """
    values, axes, mean_value = side.spectrum()
    values = (
        values + mean_value * (shrinkage * len(values) / moments.count + 1e-9)
    ) / moments.weight
    return lambda power: (axes * values**power) @ axes.T


def solve_whitened(
    sums: Sums,
    options: FitOptions,
    agreement_power: float = AGREEMENT_POWER,
    restoring_power: float = RESTORING_POWER,
    shrinkage: float = SHRINKAGE,
) -> Solution:
    """Fit the whitened map, which moves both sides unless the options fix the target."""
    moments = sums.moments
    source, target = moments.source, moments.target
    source_to, target_to = (_powers(side, moments, shrinkage) for side in (source, target))
    source_white, target_white = source_to(-0.5), target_to(-0.5)
    u, agreement, vt = np.linalg.svd(
        source_white @ (moments.cross / moments.weight) @ target_white, full_matrices=False
    )

    if options.fixed_target:
        assert sums.plain is not None
        # Solved for a target of unit rows, and then given the lengths that its rows really have.
        raw = sums.plain.target
        rms = float(np.sqrt(raw.spread / sums.count + raw.mean @ raw.mean))
        length = 1.0 if options.scale == "none" else rms
        matrix = source_white @ u @ vt @ target_to(0.5) * length
        return Solution(
            Affine(matrix, length * target.mean - source.mean @ matrix, True), scale=length
        )

    weights = agreement**agreement_power
    matrix = (source_white @ u * weights) @ (u.T @ source_to(restoring_power) @ u)
    other = (target_white @ vt.T * weights) @ (vt @ target_to(restoring_power) @ vt.T)
    shared = float(np.vdot(matrix, moments.cross @ other))
    scale = scale_for(
        options.scale, source.spread_after(matrix), target.spread_after(other), shared
    )
    matrix *= scale
    return Solution(
        Affine(matrix, -source.mean @ matrix, True),
        Affine(other, -target.mean @ other, True),
        scale,
    )
