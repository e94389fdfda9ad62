"""The affine baseline of section II-B: the M that minimises Σw‖a − bM‖² + γ‖M‖².

The penalty is given as γ over the mean eigenvalue of the source's Gram matrix, which frees it
from the scale of the data.
"""

import numpy as np

from bigalign.arguments.options import FitOptions
from bigalign.fitting.methods.linear import finished, in_frame
from bigalign.geometry.affine import Solution
from bigalign.geometry.sums import Sums

PENALTIES = np.logspace(-8, 2, 31)


def solve_ridge(sums: Sums, options: FitOptions, penalty: float = 1e-3) -> Solution:
    """Fit the linear map with the least penalised squared error."""
    framed = in_frame(sums.moments, options)
    values, axes, unit_penalty = framed.source.spectrum()
    matrix = (axes / (values + penalty * unit_penalty)) @ (axes.T @ framed.cross)
    return finished(matrix, sums.moments, framed, options)


def choose_penalty(
    sums: Sums, options: FitOptions, source: np.ndarray, target: np.ndarray
) -> dict[str, float]:
    """Return the ridge penalty with the least squared error on these held-out pairs."""
    framed = in_frame(sums.moments, options)
    values, axes, unit_penalty = framed.source.spectrum()
    rows, wanted = (source - framed.source.mean) @ axes, target - framed.target.mean
    cross = axes.T @ framed.cross
    # The error is a quadratic form in the directions' gains, so no penalty needs a pass of its own.
    gains = 1 / (values + PENALTIES[:, None] * unit_penalty)
    quadratic = (rows.T @ rows) * (cross @ cross.T)
    linear = np.einsum("ij,ij->i", rows.T @ wanted, cross)
    errors = np.einsum("pi,pi->p", gains @ quadratic - 2 * linear, gains)
    return {"penalty": float(PENALTIES[np.argmin(errors)])}
