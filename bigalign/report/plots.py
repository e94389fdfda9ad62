"""The axes of the SVG plots in `templates/plots.html`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass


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
        power = 10 ** math.floor(math.log10(span / 5))
        step = next(power * each for each in (1, 2, 5, 10) if power * each * 5 >= span)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls([step * n for n in range(first, last + 1)], start, stop)

    def __call__(self, value: float) -> float:
        low, high, at = map(self.transform, (self.ticks[0], self.ticks[-1], value))
        share = (at - low) / (high - low) if high > low else 0.5
        return round(self.start + (self.stop - self.start) * share, 1)
