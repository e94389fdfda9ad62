"""Whether rows suit a saved map: `mapped-twice`, `other-model`, `row-length` and `dual-offset`."""

from __future__ import annotations

import math

import numpy as np

from bigalign.checks import limits
from bigalign.checks.lengths import collapsed_below, exploded_beyond
from bigalign.geometry.sketch import Sketch
from bigalign.geometry.sums import Sums
from bigalign.messages.finding import Finding

_CHECK_SIDES = "Check the order of the inputs, or with `apply` its --side and --inverse."


def through_the_map(name: str) -> Finding:
    """Report a store whose record holds this very map."""
    cause = f"{name} has been through this map already."
    return Finding("mapped-twice", (name,), cause, "Use it as it is.")


def was_the_other_side(name: str, side: str, other: str) -> Finding:
    """Report the very input that the map was fitted on as its other side."""
    cause = f"{name} was this map's {other}, and is used here as its {side}."
    return Finding("mapped-twice", (name,), cause, _CHECK_SIDES)


def mapped_twice(
    name: str, side: str, other: str, found: Sketch, expected: Sketch, opposite: Sketch
) -> Finding | None:
    """Find that rows match the map's `other` side clearly better than its `side`."""
    ours, theirs = _correlation(expected, found), _correlation(opposite, found)
    if not _share_keys(expected, found):
        if len(found.pattern) < limits.LEAST_DIM_FOR_ANGLES:
            return None  # So few coordinates correlate with a rotation of themselves by chance.
        ours = _correlation(expected, opposite)  # The two sides may be nearly one space.
    limit = max(limits.CORRELATION_IN_ONE_SPACE, ours + limits.GAIN_FROM_ROTATING)
    by_pattern = (
        ours < limits.CORRELATION_IN_ONE_SPACE
        and _has_pattern(opposite, found)
        and _lacks_pattern(expected, found)
    )
    if theirs <= limit and not by_pattern:
        return None
    cause = f"{name} is in the space of the map's {other} already, not its {side}."
    measured = (theirs, limit) if theirs > limit else (None, None)
    return Finding("mapped-twice", (name,), cause, _CHECK_SIDES, *measured)


def other_model(name: str, side: str, found: Sketch, expected: Sketch) -> Finding | None:
    """Find that rows lie in a space that is rotated against the one that the map expects."""
    correlation = _correlation(expected, found)
    if correlation >= limits.CORRELATION_IN_ONE_SPACE or _has_pattern(expected, found):
        return None
    if not (_lacks_pattern(expected, found) or _keeps_its_shape(expected, found)):
        return None
    cause = (
        f"{name} is not in the space of the map's {side}: it is from another model, or was mapped "
        "already."
    )
    way_out = "Fit a map on this embedding, or for a model's other tower use --dual."
    return Finding(
        "other-model", (name,), cause, way_out, correlation, limits.CORRELATION_IN_ONE_SPACE
    )


def lands_on(moved: Sketch, opposite: Sketch) -> bool:
    """Return whether mapped rows meet the other side's rows of their keys, which settles doubts."""
    return _correlation(opposite, moved) >= limits.CORRELATION_IN_ONE_SPACE


def _share_keys(sketch: Sketch, found: Sketch) -> bool:
    return len(sketch.shared(found)[0]) >= limits.LEAST_SHARED_KEYS


def _correlation(sketch: Sketch, found: Sketch) -> float:
    return sketch.coordinate_correlation(found) if _share_keys(sketch, found) else 0.0


def _keeps_its_shape(expected: Sketch, found: Sketch) -> bool:
    """Return whether the rows of shared keys keep their lengths or their angles."""
    if (count := len(expected.shared(found)[0])) < 2 * limits.LEAST_SHARED_KEYS:
        return False
    if expected.length_correlation(found) > limits.CORRELATION_OF_LENGTHS:
        return True
    by_chance = limits.STANDARD_ERRORS**2 / count
    least = max(limits.CORRELATION_OF_ANGLES, by_chance, 2 * _correlation(expected, found))
    is_wide = len(found.pattern) >= limits.LEAST_DIM_FOR_ANGLES
    return is_wide and expected.angle_correlation(found) > least


def _are_comparable(sketch: Sketch, found: Sketch) -> bool:
    return (
        sketch.pattern.shape == found.pattern.shape
        and min(sketch.rows, found.rows) >= limits.LEAST_ROWS_FOR_PATTERN
        and len(found.pattern) >= limits.LEAST_DIM_FOR_PATTERN
    )


def _has_pattern(sketch: Sketch, found: Sketch) -> bool:
    """Return whether rows overlap a space's pattern as its own rows would, and chance would not."""
    if not _are_comparable(sketch, found):
        return False
    overlap = sketch.overlap(found)
    return overlap.found > max(limits.PATTERN_ERRORS * overlap.error, overlap.in_one_space / 2)


def _lacks_pattern(sketch: Sketch, found: Sketch) -> bool:
    """Return whether a random rotation explains how rows meet a space's pattern, and nothing else.

    Another topic has another mean, and may even avoid the pattern, but is never unrelated to it.
    """
    if not _are_comparable(sketch, found):
        return False
    overlap = sketch.overlap(found)
    stands_out = overlap.in_one_space > 1 / sketch.rows  # From the noise of its sample.
    falls_short = overlap.found + limits.STANDARD_ERRORS * overlap.error < overlap.in_one_space / 2
    # Between two narrow cones, a chance overlap has a long tail.
    errors = np.clip(
        overlap.in_one_space / 20 / (overlap.error or 1),
        limits.PATTERN_ERRORS,
        3 * limits.PATTERN_ERRORS,
    )
    return bool(
        stands_out
        and falls_short
        and abs(overlap.found) <= errors * overlap.error
        and abs(sketch.axis_agreement(found)) <= limits.PATTERN_ERRORS
    )


def row_length(name: str, side: str, found: Sketch, expected: Sketch) -> Finding | None:
    """Find that rows were rescaled since the fit, which a map with an offset can't follow.

    Other keys may be longer or shorter by nature, so they count only if they are far beyond the
    fitted rows, or if one of the two was normalised.
    """
    if not (len(found.lengths) and len(expected.lengths)):
        return None
    now, then = found.lengths, expected.lengths
    is_normalised = any((abs(e - 1) < limits.SPREAD_OF_NORMALISED).all() for e in (now, then))
    if _correlation(expected, found) >= limits.CORRELATION_IN_ONE_SPACE:
        theirs, ours = expected.shared(found)
        now, then = now[ours], then[theirs]
    elif is_normalised or not collapsed_below(then) <= np.median(now) <= exploded_beyond(then):
        now, then = (np.quantile(each, np.linspace(0.1, 0.9, 9)) for each in (now, then))
    else:
        return None
    if (ratio := math.exp(np.median(abs(np.log(now / then))))) <= limits.LENGTH_RATIO:
        return None
    cause = (
        f"{name} has rows of length {_span(now)}, and the map's {side} had rows of length "
        f"{_span(then)}. The map adds an offset, so rescaled rows would point elsewhere."
    )
    way_out = "Fit the map on rows that are scaled as these are, or give it unscaled rows."
    return Finding("row-length", (name,), cause, way_out, ratio, limits.LENGTH_RATIO)


def _span(lengths: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{each:.3g}" for each in (lengths.min(), lengths.max())))


def dual_offset(name: str, offset: np.ndarray, sums: Sums | None) -> Finding | None:
    """Find that an offset which nobody asked for changes how the fitted tower ranks the other."""
    spread = math.sqrt(sums.plain.target.spread / sums.plain.weight) if sums and sums.plain else 0
    length, limit = float(np.linalg.norm(offset)), limits.HARMLESS_OFFSET * spread
    if length <= limit:
        return None
    cause = (
        f"The fit gave {name} an offset, which the other tower can't follow. Each row of the other "
        "tower would rank the fitted rows as before, but fitted rows would rank the other tower's "
        "differently."
    )
    way_out = "Fit again with --no-shift, or with --shift if only the first ranking matters."
    return Finding("dual-offset", (name,), cause, way_out, length, limit)
