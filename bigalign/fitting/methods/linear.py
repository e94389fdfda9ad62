"""The scale and the offsets of the orthogonal and ridge maps."""

import numpy as np

from bigalign.arguments.options import FitOptions
from bigalign.geometry.affine import Affine, Solution
from bigalign.geometry.moments import Moments


def in_frame(moments: Moments, options: FitOptions) -> Moments:
    """Return the moments to solve from: about the means if the map has an offset, else about 0."""
    return moments if options.shift or options.center else moments.about_origin()


def scale_for(rule: str, source_spread: float, target_spread: float, agreement: float) -> float:
    """Return the factor for a matrix M under a --scale rule, from Σw‖bM‖², Σw‖a‖² and Σw⟨bM, a⟩."""
    if rule == "none" or source_spread <= 0 or target_spread <= 0:
        return 1.0
    return float(
        agreement / source_spread if rule == "fit" else np.sqrt(target_spread / source_spread)
    )


def finished(
    matrix: np.ndarray, moments: Moments, framed: Moments, options: FitOptions
) -> Solution:
    """Make a map of `matrix`: scale it in place, and add the offsets that the options ask for."""
    spread, agreement = framed.source.spread_after(matrix), float(np.vdot(matrix, framed.cross))
    scale = scale_for(options.scale, spread, framed.target.spread, agreement)
    matrix *= scale
    moved_mean = moments.source.mean @ matrix
    if options.center:
        return Solution(Affine(matrix, -moved_mean), Affine(None, -moments.target.mean), scale)
    offset = moments.target.mean - moved_mean if options.shift else None
    return Solution(Affine(matrix, offset), scale=scale)
