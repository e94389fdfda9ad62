"""The axes, colours and arrows of the SVG plots in plots.html."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

_ARROWHEAD = 11
# Purple, blue, teal, green, ochre and red. All are dark enough for text.
_TIME_COLOURS = np.array(
    [[106, 44, 165], [11, 98, 190], [0, 140, 150], [60, 135, 20], [180, 120, 0], [200, 35, 35]]
)


@dataclass(frozen=True)
class Axis:
    """A range from its first tick to its last, drawn from pixel `start` to pixel `stop`."""

    ticks: Sequence[float]
    start: float
    stop: float
    transform: Callable[[float], float] = float

    @classmethod
    def spanning(cls, values: Sequence[float], start: float, stop: float, log: bool) -> "Axis":
        """Make an axis that covers the values, with ticks at powers of ten or round numbers."""
        low, high = min(values), max(values)
        if log:
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
            return cls([10.0**n for n in powers], start, stop, math.log10)
        span = (high - low) or abs(high) or 1
        power = 10 ** math.floor(math.log10(span / 7))
        step = next(power * each for each in (1, 2, 5, 10) if power * each * 7 >= span)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls([step * n for n in range(first, last + 1)], start, stop)

    def __call__(self, value: float) -> float:
        low, high, at = map(self.transform, (self.ticks[0], self.ticks[-1], value))
        share = (at - low) / (high - low) if high > low else 0.5
        return round(self.start + (self.stop - self.start) * share, 1)

    def all(self, values: Sequence[float]) -> list[float]:
        return list(map(self, values))


def to_scale(
    points: Sequence[tuple[float, float]], left: float, right: float, top: float, bottom: float
) -> list[list[float]]:
    """Return the points' pixels across and down, centred in a frame, with one scale for both."""
    xy = np.array(points)
    scale = (np.array([right - left, bottom - top]) / np.maximum(np.ptp(xy, axis=0), 1e-9)).min()
    middle = np.array([left + right, top + bottom]) / 2
    return (middle + (xy - (xy.min(axis=0) + xy.max(axis=0)) / 2) * scale).round(1).T.tolist()


def era_colours(count: int) -> list[str]:
    places = np.linspace(0, len(_TIME_COLOURS) - 1, count)
    channels = [np.interp(places, range(len(_TIME_COLOURS)), each) for each in _TIME_COLOURS.T]
    return ["#{:02x}{:02x}{:02x}".format(*map(int, rgb)) for rgb in zip(*channels, strict=True)]


def arrowhead(x1: float, y1: float, x2: float, y2: float, radius: float) -> str:
    """Return the corners of a head on the line between two dots, or none if they nearly touch."""
    step = complex(x2 - x1, y2 - y1)
    size = min(_ARROWHEAD, abs(step) - 2 * radius)
    if size < _ARROWHEAD / 4:
        return ""
    onward = step / abs(step)
    tip = complex(x2, y2) - radius * onward
    corners = (tip - size * onward * each for each in (0, 1 + 0.4j, 1 - 0.4j))
    return " ".join(f"{each.real:.1f},{each.imag:.1f}" for each in corners)


def tick_text(value: float) -> str:
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= max(size, 10_000):
            return f"{value / size:.4g}{letter}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
