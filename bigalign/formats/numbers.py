"""Compiled parsing and printing of decimal numbers. Both release the GIL.

Indices are cast to unsigned, which spares Numba's check for negative ones.
"""

import numba
import numpy as np
from numba import uint64

from bigalign.formats.compiled import compiled, inlined

_TAB, _NEWLINE, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\t\n +-.0e"

_MAX_POWER = 80
_POWERS = np.array([float(f"1e{power}") for power in range(-_MAX_POWER, _MAX_POWER + 1)])
_HALF_ULPS = np.array([2.0 ** (max(exponent, 1) - 151) for exponent in range(256)])
MAX_PRINTED_BYTES = 16  # As in " -1.23456789e-10" and " -0.000123456789".


@inlined
def _ten_to(power: int) -> float:
    return _POWERS[uint64(power + _MAX_POWER)]


@inlined
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB)


@inlined
def _digits(text: np.ndarray, at: int, value: float) -> tuple[int, float]:
    """Append a run of digits to `value`. Text ends in a newline, so every run ends."""
    whole = 0
    start = at
    while uint64(text[uint64(at)] - _ZERO) < 10 and at - start < 18:
        whole = whole * 10 + (text[uint64(at)] - _ZERO)
        at += 1
    value = value * _ten_to(at - start) + whole
    while uint64(text[uint64(at)] - _ZERO) < 10:
        value = value * 10 + (text[uint64(at)] - _ZERO)
        at += 1
    return at, value


@inlined
def _parse_values(text: np.ndarray, at: int, end: int, row: np.ndarray) -> bool:
    """Fill `row` from text[at:end]. False unless that is all it holds and each value is exact."""
    for column in range(len(row)):
        if at >= end or not _is_blank(text[uint64(at)]):
            return False
        at += 1
        while _is_blank(text[uint64(at)]):
            at += 1
        negative = text[uint64(at)] == _MINUS
        start = at + negative
        at, mantissa = _digits(text, start, 0.0)
        length, power = at - start, 0
        if text[uint64(at)] == _POINT:
            start = at + 1
            at, mantissa = _digits(text, start, mantissa)
            length += at - start
            power = start - at
        if length == 0 or length > 60:
            return False
        if text[uint64(at)] | 32 == _E:
            sign = text[uint64(at + 1)]
            start = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
            at, exponent = _digits(text, start, 0.0)
            if at == start or exponent > 999:
                return False
            power += -int(exponent) if sign == _MINUS else int(exponent)
        if abs(power) > _MAX_POWER:
            return False
        value = mantissa / _ten_to(-power) if power < 0 else mantissa * _ten_to(power)
        if value > 3.4e38:
            return False
        # With both operands exact, one division rounds as Python does. Otherwise the value is
        # off by a few ulps of a double, which matters only on a boundary between two float32s.
        if not (mantissa < 2.0**53 and abs(power) <= 22) and (
            row.itemsize == 8 or np.float32(value * (1 - 1e-14)) != np.float32(value * (1 + 1e-14))
        ):
            return False
        row[column] = value * (1 - 2 * negative)
    return at == end


@compiled
def parse_lines(
    text: np.ndarray, starts: np.ndarray, ends: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Parse each line text[start:end] into a row of `vectors`, and return where its word ends.

    A line that is at all unusual gets -1, and is left to the reference parser in Python.
    """
    word_ends = np.full(len(starts), -1)
    for line in range(len(starts)):
        start, end = starts[line], ends[line]
        while end > start and _is_blank(text[uint64(end - 1)]):
            end -= 1
        if _is_blank(text[uint64(start)]):
            continue
        at = start
        while at < end:
            while at < end and not _is_blank(text[uint64(at)]):
                at += 1
            word_end = at
            while at < end and _is_blank(text[uint64(at)]):
                at += 1
            # A field that starts with a letter, unless it may be inf or nan, is more of the word.
            letter = text[uint64(at)] | 32
            if at < end and letter >= 97 and text[uint64(at + 1)] | 32 not in (97, 110):
                continue
            if _parse_values(text, word_end, end, vectors[line]):
                word_ends[line] = word_end
            break
    return word_ends


@inlined
def _put8(out: np.ndarray, at: int, packed: int) -> None:
    for index in range(8):  # Compiles to one store.
        out[uint64(at) + uint64(index)] = packed >> (8 * index)


@inlined
def _spread_digits(number: int) -> int:
    """The eight digits of a number below 10^8, one to a byte, with the first in the lowest."""
    high = (number * 109951163) >> 40
    fours = high | ((number - high * 10000) << 32)
    high = ((fours * 10486) >> 20) & 0x0000007F0000007F
    twos = high | ((fours - high * 100) << 16)
    high = ((twos * 103) >> 10) & 0x000F000F000F000F
    return high | ((twos - high * 10) << 8)


@compiled
def _round_row(row: np.ndarray, digits: int, mantissas: np.ndarray, powers: np.ndarray) -> None:
    """Each |value| as nine digits and a power of ten. As many digits as can be are zeros: all
    past `digits`, or all that aren't needed to read back the same float32."""
    bits = row.view(np.uint32)
    for column in range(len(row)):
        value = abs(np.float64(row[column]))
        exponent = numba.int64((bits[column] >> 23) & 255)
        power = ((exponent - 127) * 78913) >> 18  # floor(log10) of the power of two
        power += value >= _ten_to(power + 1)
        if exponent == 0:
            power = int(np.floor(np.log10(value))) if value else 0
        scaled = value * _ten_to(8 - power)
        if digits < 9:
            best = np.rint(scaled * _ten_to(digits - 9)) * _ten_to(9 - digits)
        else:
            tolerance = _HALF_ULPS[uint64(exponent)] * _ten_to(8 - power) * 0.999999
            tolerance *= 1.0 if bits[column] & 0x7FFFFF else 0.5  # The gap below a power of two.
            best = np.rint(scaled)
            for coarser in (
                np.rint(scaled * 0.1) * 10,
                np.rint(scaled * 0.01) * 100,
                np.rint(scaled * 0.001) * 1000,
            ):
                best = coarser if abs(coarser - scaled) < tolerance else best
        carried = best >= 1e9
        mantissas[column] = 1e8 if carried else best
        powers[column] = power + carried


@inlined
def _print_value(out: np.ndarray, at: int, mantissa: int, power: int) -> int:
    first = (mantissa * 1441151881) >> 57  # // 10^8
    rest = _spread_digits(mantissa - first * 100_000_000)
    kept = 0
    for index in range(8):
        kept += (rest >> (8 * index)) != 0
    rest |= 0x3030303030303030
    if -4 <= power <= 0:  # 0.00123 and 1.23 alike, without a branch between them.
        _put8(out, at, 0x3030303030302E30)
        out[uint64(at + (1 - power) * (power < 0))] = _ZERO + first
        _put8(out, at + 2 - power, rest)
        return at + 2 - power + kept + ((kept | power) == 0)  # A whole number gets its ".0".
    out[uint64(at)] = _ZERO + first
    if 0 < power < 8:
        _put8(out, at + 1, rest)
        out[uint64(at + 1 + power)] = _POINT
        _put8(out, at + 2 + power, rest >> (8 * power))
        return at + 2 + max(kept, power + 1)
    out[uint64(at + 1)] = _POINT
    _put8(out, at + 2, rest)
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
    """One line for each word and its finite float32 vector."""
    rows, dim = vectors.shape
    out = np.empty(len(words) + rows * (dim * MAX_PRINTED_BYTES + 1) + 32, np.uint8)
    mantissas, powers = np.empty(dim, np.int64), np.empty(dim, np.int64)
    at = 0
    for line in range(rows):
        for index in range(bounds[line], bounds[line + 1]):
            out[uint64(at)] = words[uint64(index)]
            at += 1
        row = vectors[line]
        bits = row.view(np.uint32)
        _round_row(row, digits, mantissas, powers)
        for column in range(dim):
            out[uint64(at)] = separator
            out[uint64(at + 1)] = _MINUS  # Overwritten when the sign bit is clear.
            at += 1 + numba.int64(bits[column] >> 31)
            at = _print_value(out, at, mantissas[column], powers[column])
        out[uint64(at)] = _NEWLINE
        at += 1
    return out[:at]
