"""The axes, colours and labels of the SVG plots in plots.html."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from unicodedata import east_asian_width

import numpy as np

WIDTH = 500
_LETTER_WIDTH, _LINE_HEIGHT = 6.6, 12
_LONGEST_LABEL = 16
# From blue through purple to orange. All are dark enough for text, and apart for colour-blind eyes.
_TIME_COLOURS = np.array([[11, 98, 164], [122, 62, 157], [200, 82, 0]])

Box = tuple[float, float, float, float]  # Left, top, right and bottom.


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


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


@dataclass(frozen=True)
class Label:
    text: str
    point: tuple[float, float]
    x: float
    y: float
    anchor: str
    is_far: bool  # From its point.


def placed(
    texts: Sequence[str], xs: Sequence[float], ys: Sequence[float], height: float, left: float = 0
) -> list[Label | None]:
    """Put each text near its point, clear of those points and of earlier texts, or nowhere."""
    points = list(zip(texts, xs, ys, strict=False))
    taken: list[Box] = [(x - 3, y - 3, x + 3, y + 3) for _, x, y in points]

    def is_free(box: Box) -> bool:
        is_inside = box[0] >= left and box[2] <= WIDTH and box[1] >= 0 and box[3] <= height
        return is_inside and not any(
            box[0] < other[2] and other[0] < box[2] and box[1] < other[3] and other[1] < box[3]
            for other in taken
        )

    def label(text: str, x: float, y: float) -> Label | None:
        width = _LETTER_WIDTH * sum(1 + (east_asian_width(each) in "WF") for each in text)
        shifts = product((7, 20, 40), (0, -1, 1, -2, 2, -3, 3), (1, -1))
        for gap, lines, side in sorted(shifts, key=lambda s: math.hypot(s[0], s[1] * _LINE_HEIGHT)):
            at, middle = x + side * gap, y + lines * _LINE_HEIGHT
            start, end = sorted((at, at + side * width))
            if is_free(box := (start, middle - _LINE_HEIGHT / 2, end, middle + _LINE_HEIGHT / 2)):
                taken.append(box)
                anchor, is_far = "start" if side > 0 else "end", gap > 7 or abs(lines) > 1
                return Label(text, (x, y), round(at, 1), round(middle + 4, 1), anchor, is_far)
        return None

    return [label(shortened(text), x, y) for text, x, y in points]
