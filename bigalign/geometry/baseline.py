"""How much words of each frequency usually move, against which one word's move is judged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_FIRST_BAND = 100  # The most frequent words. Each later band is twice as large, up to a share.
_LEAST_BAND = 50  # Fewer words give unsteady quartiles.
_LARGEST_SHARE = 1 / 8
_QUARTILES_APART = 1.349  # Standard deviations of a normal distribution.
_LEAST_SPREAD = 1e-5  # Below this, cosines differ by rounding alone.
_LEAST_CORRELATION = 0.1


@dataclass(frozen=True)
class Baseline:
    """The median and the spread of a measure, in bands of words with like frequency."""

    frequencies: np.ndarray  # Each band's median, ascending, on a logarithmic scale.
    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, frequencies: np.ndarray, values: np.ndarray) -> Baseline:
        """Estimate it from a sample of words, less those that have NaN."""
        known = np.isfinite(values) & np.isfinite(frequencies)
        if not known.any():
            return cls(np.zeros(1), np.zeros(1), np.ones(1))
        # In a small vocabulary, a full band would span frequencies of very unlike noise.
        size = min(_FIRST_BAND, max(_LEAST_BAND, len(values) // 4))
        frequencies, values = frequencies[known], values[known]
        falling, bands = np.sort(frequencies)[::-1], []
        start = 0
        while start < len(falling):
            stop = start + size if start + 2 * size <= len(falling) else len(falling)
            inside = (frequencies <= falling[start]) & (frequencies >= falling[stop - 1])
            low, centre, high = np.quantile(values[inside], [0.25, 0.5, 0.75])
            spread = max((high - low) / _QUARTILES_APART, _LEAST_SPREAD)
            bands.append((np.median(frequencies[inside]), centre, spread))
            start += int(inside.sum())
            size = max(size, min(2 * size, int(_LARGEST_SHARE * len(falling))))
        return cls(*np.array(bands[::-1]).T)

    def centre(self, frequencies: np.ndarray) -> np.ndarray:
        return self._at(frequencies, self.centres)

    def spread(self, frequencies: np.ndarray) -> np.ndarray:
        return self._at(frequencies, self.spreads)

    def _at(self, frequencies: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Interpolate between the bands. A word of unknown frequency counts as a rare one."""
        return np.interp(np.nan_to_num(frequencies, nan=-np.inf), self.frequencies, values)

    def standardised(self, frequencies: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return by how many spreads each value exceeds what is usual at its frequency."""
        return (values - self.centre(frequencies)) / self.spread(frequencies)


def frequency_by_row(rows: np.ndarray) -> np.ndarray:
    """Return the logarithm of a frequency, up to a constant, from a rank by Zipf's law."""
    return -np.log(rows + 1.0)


def order_tells_noise(rows: np.ndarray, distances: np.ndarray) -> bool:
    """Return whether a word's row number says how far it moves, as in a file by frequency."""
    if len(rows) < 2 * _FIRST_BAND or np.ptp(distances) < _LEAST_SPREAD:
        return False
    first, second = (np.argsort(np.argsort(each)) for each in (rows, distances))
    return bool(
        abs(np.corrcoef(first, second)[0, 1]) > max(_LEAST_CORRELATION, 3 / len(rows) ** 0.5)
    )
