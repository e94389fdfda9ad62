"""Vectors of small integers: telling them from other bytes, and rounding new rows to them."""

import numpy as np

from bigalign.geometry.affine import lengths, nonzero

_LEAST_BYTES = 64  # To judge by.
_AS_SPREAD = 0.7
_MOST_CLIPPED = 0.1  # Of a row's length.


def what_bytes_hold(rows: np.ndarray) -> str | None:
    """Return "packed bits" or "float16 values" if rows of bytes look so, and None for numbers.

    A number's high bits vary less than its low ones, so reversing each byte's bits spreads numbers
    out. It doesn't spread packed bits, or the low byte of a float.
    """

    def are_numbers(values: np.ndarray) -> bool:
        bits = np.unpackbits(np.ascontiguousarray(values).view(np.uint8).ravel())
        spread = np.packbits(bits, bitorder="little").view(values.dtype).var()
        return values.size < _LEAST_BYTES or values.var() <= _AS_SPREAD * spread

    rows = rows[nonzero(rows)]
    even, odd = are_numbers(rows[:, ::2]), are_numbers(rows[:, 1::2])
    if even and odd:
        return None
    # A float16's high byte is its sign and exponent, and takes few values.
    is_float = min(len(np.unique(rows[:, n::2])) for n in (0, 1)) < len(np.unique(rows)) / 2
    return "float16 values" if is_float else "packed bits"


def rounded(rows: np.ndarray, integer_type: str) -> tuple[np.ndarray, np.ndarray]:
    """Round and clip rows to a type's range, and flag those that this would spoil.

    A rotation moves a few values just past the range, which costs a row next to nothing.
    """
    bounds = np.iinfo(integer_type)
    clipped = np.clip(rows, bounds.min, bounds.max)
    whole = np.rint(clipped)
    is_spoilt = lengths(rows - clipped) > _MOST_CLIPPED * lengths(rows)
    return whole, is_spoilt | (nonzero(rows) & ~nonzero(whole))
