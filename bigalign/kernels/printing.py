"""Compiled printing of float32 vectors. Each row goes through several short loops without
branches, which the compiler turns into vector instructions."""

import numpy as np
from numba import int64, uint32, uint64

from bigalign.kernels.compiled import compiled, inlined, put8, ten_to

_NEWLINE, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n+-.0e"
MAX_PRINTED_BYTES = 16  # As in " -1.23456789e-10" and " -0.000123456789".

# By a float32's exponent: the power of ten at or below its least value, and half its spacing.
_LEAST_POWERS = np.floor(np.arange(-127, 129) * np.log10(2)).astype(np.int64)
_HALF_ULPS = np.array([2.0 ** (max(exponent, 1) - 151) for exponent in range(256)])


@compiled
def _scale(row: np.ndarray, powers: np.ndarray, scaled: np.ndarray, slack: np.ndarray) -> None:
    """Scale each |value| to nine digits before the point, filling the other three arrays.

    `powers` gets its power of ten, and `slack` how far the scaled value may move and still read
    back as the same float32.
    """
    bits = row.view(np.uint32)
    for column in range(len(row)):
        value, exponent = abs(np.float64(row[column])), uint64(bits[column] >> 23 & 255)
        power = _LEAST_POWERS[exponent]
        power += value >= ten_to(power + 1)
        if exponent == 0:
            power = int(np.floor(np.log10(value))) if value else 0
        factor = ten_to(8 - power)
        powers[column], scaled[column] = power, value * factor
        slack[column] = _HALF_ULPS[exponent] * factor


@compiled
def _round(row: np.ndarray, digits: int, scaled: np.ndarray, slack: np.ndarray) -> None:
    """Round `scaled` in place to `digits` digits, or at 9 to the fewest that read back exactly."""
    if digits < 9:
        down, up = ten_to(digits - 9), ten_to(9 - digits)
        for column in range(len(row)):
            scaled[column] = np.rint(scaled[column] * down) * up
        return
    bits = row.view(np.uint32)
    for column in range(len(row)):
        exact = scaled[column]
        # The gap below a power of two is half the gap above it.
        tolerance = slack[column] * (0.999999 if bits[column] & 0x7FFFFF else 0.4999995)
        best = np.rint(exact)
        tens, hundreds = np.rint(exact * 0.1) * 10, np.rint(exact * 0.01) * 100
        thousands = np.rint(exact * 0.001) * 1000
        best = tens if abs(tens - exact) < tolerance else best
        best = hundreds if abs(hundreds - exact) < tolerance else best
        scaled[column] = thousands if abs(thousands - exact) < tolerance else best


@inlined
def _spread(number: int) -> int:
    """Return the four digits of a number below 10⁴, one to a byte, with the first in the lowest."""
    high = uint32(number * 10486) >> 20
    twos = uint32(high | (number - high * 100) << 16)
    high = uint32(twos * 103) >> 10 & 0x000F000F
    return uint32(high | (twos - high * 10) << 8)


@inlined
def _without_zeros(digits: int) -> int:
    return (digits > 0) + (digits > 0xFF) + (digits > 0xFFFF) + (digits > 0xFFFFFF)


@compiled
def _split(
    scaled: np.ndarray, powers: np.ndarray, firsts: np.ndarray, rests: np.ndarray, kept: np.ndarray
) -> None:
    """Split nine-digit numbers into the first digit and the other eight, as characters.

    `kept` gets how many of the eight precede trailing zeros.
    """
    for column in range(len(scaled)):
        carried = scaled[column] >= 1e9
        number = uint32(np.int32(1e8 if carried else scaled[column]))
        upper = uint32(uint64(number) // uint64(10_000))
        first = uint32(uint64(upper) // uint64(10_000))
        front = _spread(uint32(upper - first * 10_000))
        back = _spread(uint32(number - upper * 10_000))
        powers[column] += carried
        firsts[column] = _ZERO + first
        rests[2 * column], rests[2 * column + 1] = front | 0x30303030, back | 0x30303030
        kept[column] = 4 + _without_zeros(back) if back else _without_zeros(front)


@inlined
def _print_value(out: np.ndarray, at: int, first: int, rest: int, kept: int, power: int) -> int:
    if -4 <= power <= 0:  # 0.00123 and 1.23 alike, without a branch between them.
        put8(out, at, uint64(0x3030303030302E30))
        out[uint64(at + (1 - power) * (power < 0))] = first
        put8(out, at + 2 - power, rest)
        return at + 2 - power + kept + ((kept | power) == 0)  # A whole number gets its ".0".
    out[uint64(at)] = first
    if 0 < power < 8:
        put8(out, at + 1, rest)
        out[uint64(at + 1 + power)] = _POINT
        put8(out, at + 2 + power, rest >> uint64(8 * power))
        return at + 2 + max(kept, power + 1)
    out[uint64(at + 1)] = _POINT
    put8(out, at + 2, rest)
    at += 1 + kept + (kept > 0)
    out[uint64(at)] = _E
    out[uint64(at + 1)] = _MINUS if power < 0 else _PLUS
    out[uint64(at + 2)] = _ZERO + abs(power) // 10
    out[uint64(at + 3)] = _ZERO + abs(power) % 10
    return at + 4


@compiled
def print_lines(
    words: np.ndarray, bounds: np.ndarray, vectors: np.ndarray, separator: int, digits: int
) -> np.ndarray:
    """Print a line for each word and its finite float32 vector, and return the bytes."""
    rows, dim = vectors.shape
    out = np.empty(len(words) + rows * (dim * MAX_PRINTED_BYTES + 1) + 32, np.uint8)
    scaled, slack, rests = np.empty(dim), np.empty(dim), np.empty(dim, np.uint64)
    powers, firsts, kept = np.empty(dim, np.int32), np.empty(dim, np.int32), np.empty(dim, np.int32)
    at = 0
    for line in range(rows):
        for index in range(bounds[line], bounds[line + 1]):
            out[uint64(at)] = words[uint64(index)]
            at += 1
        row = vectors[line]
        bits = row.view(np.uint32)
        _scale(row, powers, scaled, slack)
        _round(row, digits, scaled, slack)
        _split(scaled, powers, firsts, rests.view(np.uint32), kept)
        for n in range(dim):
            out[uint64(at)] = separator
            out[uint64(at + 1)] = _MINUS  # Overwritten when the sign bit is clear.
            at += 1 + int64(bits[n] >> 31)
            at = _print_value(out, at, firsts[n], rests[n], int64(kept[n]), int64(powers[n]))
        out[uint64(at)] = _NEWLINE
        at += 1
    return out[:at]
