"""One space for many embeddings: generalised Procrustes, and the metric of a shared hub."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bigalign.arguments.options import FitOptions
from bigalign.fitting.methods.linear import in_frame
from bigalign.fitting.methods.orthogonal import best_rotation
from bigalign.geometry.affine import Affine, Solution
from bigalign.geometry.chains import followed_by
from bigalign.geometry.moments import Moments


def next_round(
    maps: Sequence[Solution], with_others: Sequence[Moments], anchor: int, options: FitOptions
) -> tuple[list[Solution], float]:
    """Rotate each input onto the mean of the others. Return the new maps, and their gain.

    `with_others` are the moments of each input's rows with that mean, under `maps`. The gain is the
    mean rise in their correlation. The whole is then turned back, so that the anchor doesn't turn.
    """
    rotations, scales, gains, sizes = [], [], [], []
    for old, moments in zip(maps, with_others, strict=True):
        framed = in_frame(moments, options)
        rotations.append(best_rotation(framed.cross, reflection=not options.no_reflection))
        spread = framed.source.spread_after(rotations[-1]) or 1.0
        agreement = float(np.vdot(rotations[-1], framed.cross))
        before = float(np.vdot(old.source.dense_matrix(0), framed.cross)) / old.scale
        gains.append((agreement - before) / np.sqrt(spread * (framed.target.spread or 1.0)))
        scales.append(agreement / spread if options.scale == "fit" else old.scale)
        sizes.append(np.sqrt(spread / framed.weight))
    # Least squares shortens every input, so the whole is brought back to its size.
    old_scales = np.array([each.scale for each in maps])
    restoring = np.dot(sizes, old_scales) / np.dot(sizes, scales)
    new_scales = restoring * np.array(scales)
    gain = np.mean(gains) + np.mean((new_scales / old_scales - 1) ** 2)

    moves = []
    for rotation, scale, moments in zip(rotations, new_scales, with_others, strict=True):
        offset = moments.target.mean - moments.source.mean @ rotation * scale
        moves.append(Affine(rotation * scale, offset if options.shift else None))
    back, stray = rotations[anchor].T, moves[anchor].offset
    centre = with_others[anchor].source.mean * (1 - new_scales[anchor])
    undo = Affine(back, None if stray is None else centre - stray @ back)
    moves = [followed_by(move, undo) for move in moves]
    if options.scale != "fit":  # Exactly, where rounding would leave it nearly so.
        moves[anchor] = replace(maps[anchor].source, offset=None)
    return [Solution(m, scale=float(s)) for m, s in zip(moves, new_scales, strict=True)], float(
        gain
    )


def common_hub(sides: Iterable[Affine]) -> Affine:
    """Return one transform of a hub, from those that separate two-sided fits gave it.

    Each differs from the others by a rotation of its own, but not in the inner products that it
    gives. So those are averaged.
    """
    metric, centre, count = np.zeros(()), np.zeros(()), 0
    for side in sides:
        matrix = side.dense_matrix(0)
        metric = metric + matrix @ matrix.T
        centre = centre - side.dense_offset(matrix.shape[1]) @ np.linalg.pinv(matrix)
        count += 1
    values, axes = np.linalg.eigh(metric / count)
    matrix = (axes * np.sqrt(np.maximum(values, 0))) @ axes.T
    return Affine(matrix, -centre / count @ matrix, normalize_input=True)
