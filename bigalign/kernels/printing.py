"""Compiled printing of float32 vectors. Each row goes through several short loops without
branches, which the compiler turns into vector instructions."""

import numpy as np
from numba import int64, uint32, uint64

from bigalign.kernels.compiled import compiled, inlined, put8

_NEWLINE, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n+-.0e"
_ZEROS = 0x30303030
MAX_PRINTED_BYTES = 16  # As in " -1.23456789e-10" and " -0.000123456789".

_PLACES = 1, 12  # The decimals that a whole row can be given, within that many bytes.


@inlined
def _power_of_ten(power: int) -> float:
    """Return 10 to a power below 64, by products, which vectorise where a table would not."""
    low = (10.0 if power & 1 else 1.0) * (1e2 if power & 2 else 1.0) * (1e4 if power & 4 else 1.0)
    high = (1e8 if power & 8 else 1.0) * (1e16 if power & 16 else 1.0)
    return low * high * (1e32 if power & 32 else 1.0)


@inlined
def _power_below(exponent: int) -> int:
    """Return the greatest n for which 10ⁿ is at most 2 to the `exponent`."""
    return exponent * 78913 >> 18


@compiled
def _scale(row: np.ndarray, powers: np.ndarray, scaled: np.ndarray, slack: np.ndarray) -> None:
    """Scale each |value| to nine digits before the point, filling the other three arrays.

    `powers` gets its power of ten, and `slack` how far the scaled value may move and still read
    back as the same float32.
    """
    bits = row.view(np.uint32)
    for column in range(len(row)):
        value = np.float64(abs(row[column]))
        power = _power_below((np.float64(value).view(np.int64) >> 52) - 1023) if value else 0
        size = _power_of_ten(abs(8 - power))
        moved = value * size if power <= 8 else value / size
        is_long = moved >= 1e9
        powers[column], scaled[column] = power + is_long, moved / 10 if is_long else moved
        half_step = np.int64(max(int64(bits[column] >> 23 & 255), 1) + 872 << 52).view(np.float64)
        slack[column] = half_step * scaled[column] / value if value else 0.0


@compiled
def _round(row: np.ndarray, digits: int, scaled: np.ndarray, slack: np.ndarray) -> None:
    """Round `scaled` in place to `digits` digits, or at 9 to the fewest that read back exactly."""
    if digits < 9:
        down, up = 1 / _power_of_ten(9 - digits), _power_of_ten(9 - digits)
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
def _nine_digits(number: int) -> tuple[int, int, int]:
    """Return the first digit of a number below 10⁹, and the others spread in two fours."""
    upper = uint32(uint64(number) // uint64(10_000))
    first = uint32(uint64(upper) // uint64(10_000))
    return first, _spread(uint32(upper - first * 10_000)), _spread(uint32(number - upper * 10_000))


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
        first, front, back = _nine_digits(uint32(np.int32(1e8 if carried else scaled[column])))
        powers[column] += carried
        firsts[column] = _ZERO + first
        rests[2 * column], rests[2 * column + 1] = front | _ZEROS, back | _ZEROS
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
def _print_exactly(
    row: np.ndarray, separator: int, digits: int, work: tuple, out: np.ndarray, at: int
) -> int:
    scaled, slack, rests, powers, firsts, kept = work
    bits = row.view(np.uint32)
    _scale(row, powers, scaled, slack)
    _round(row, digits, scaled, slack)
    _split(scaled, powers, firsts, rests.view(np.uint32), kept)
    for n in range(len(row)):
        at = _print_sign(out, at, separator, bits[n])
        at = _print_value(out, at, firsts[n], rests[n], int64(kept[n]), int64(powers[n]))
    return at


@inlined
def _print_sign(out: np.ndarray, at: int, separator: int, bits: int) -> int:
    out[uint64(at)] = separator
    out[uint64(at + 1)] = _MINUS  # Overwritten when the sign bit is clear.
    return at + 1 + int64(bits >> 31)


@compiled
def _places_for(row: np.ndarray) -> int:
    """Return how many decimals tell apart the float32 values around the row's largest."""
    bits, largest = row.view(np.int32), np.int32(0)
    for column in range(len(bits)):
        largest = max(largest, np.int32(bits[column] & 0x7FFFFFFF))
    return -_power_below((largest >> 23) - 150)


@compiled
def _print_places(
    row: np.ndarray, separator: int, places: int, work: tuple, out: np.ndarray, at: int
) -> int:
    """Print each value with the same number of decimals, which is nine digits at most."""
    numbers, _, rests, _, firsts, kept = work
    bits, factor, halves = row.view(np.uint32), _power_of_ten(places), rests.view(np.uint32)
    for n in range(len(row)):
        numbers[n] = np.rint(np.float64(abs(row[n])) * factor)
    for n in range(len(row)):
        first, front, back = _nine_digits(uint32(np.int32(numbers[n])))
        firsts[n], halves[2 * n], halves[2 * n + 1] = _ZERO + first, front | _ZEROS, back | _ZEROS
    if places >= 8:  # At most one digit stands before the point.
        first_at = places - 7 if places > 8 else 0
        for n in range(len(row)):
            at = _print_sign(out, at, separator, bits[n])
            put8(out, at, uint64(0x3030303030302E30))
            out[uint64(at + first_at)] = firsts[n]
            put8(out, at + places - 6, rests[n])
            at += places + 2
        return at
    kept[:] = 1  # Of the digits before the point, those after any zeros.
    for power in range(places + 1, 9):
        least = _power_of_ten(power)
        for n in range(len(row)):
            kept[n] += numbers[n] >= least
    for n in range(len(row)):
        at, whole = _print_sign(out, at, separator, bits[n]), int64(kept[n])
        first_eight = uint64(firsts[n]) | rests[n] << uint64(8)
        put8(out, at, first_eight >> uint64(8 * (9 - places - whole)))
        out[uint64(at + whole)] = _POINT
        put8(out, at + whole + 1, rests[n] >> uint64(8 * (8 - places)))
        at += whole + 1 + places
    return at


@compiled
def print_lines(
    words: np.ndarray, bounds: np.ndarray, vectors: np.ndarray, separator: int, digits: int
) -> np.ndarray:
    """Print a line for each word and its finite float32 vector, and return the bytes.

    With 9 `digits` it reads back exactly. With 0 it reads back to within one float32 step of the
    row's largest value.
    """
    rows, dim = vectors.shape
    out = np.empty(len(words) + rows * (dim * MAX_PRINTED_BYTES + 1) + 32, np.uint8)
    powers, firsts, kept = np.zeros(dim, np.int32), np.empty(dim, np.int32), np.empty(dim, np.int32)
    work, at = (np.empty(dim), np.empty(dim), np.empty(dim, np.uint64), powers, firsts, kept), 0
    for line in range(rows):
        for index in range(bounds[line], bounds[line + 1]):
            out[uint64(at)] = words[uint64(index)]
            at += 1
        places = 0 if digits else _places_for(vectors[line])
        if _PLACES[0] <= places <= _PLACES[1]:
            at = _print_places(vectors[line], separator, places, work, out, at)
        else:
            at = _print_exactly(vectors[line], separator, digits or 9, work, out, at)
        out[uint64(at)] = _NEWLINE
        at += 1
    return out[:at]
