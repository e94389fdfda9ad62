"""Compiled parsing of lines of decimal numbers."""

import numpy as np
from numba import int64, uint32, uint64

from bigalign.kernels.compiled import MAX_POWER, compiled, get8, inlined, ten_to

_TAB, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\t +-.0e"
_ROOM = 20  # For a blank, a sign, a digit, a point and two loads of eight bytes.
_ALIKE_BYTES = 10  # At most, as in " -0.123456".
# Signs are random, so a branch on them would cost as much as all the rest.
_DIVISORS = np.outer([10**places for places in range(15)], [1.0, -1.0]).ravel()


@inlined
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB)


@inlined
def _digits(text: np.ndarray, at: int, value: float) -> tuple[int, float]:
    """Append a run of digits to `value`. Return where the run ends, and the new value.

    Text ends in a newline, so every run ends.
    """
    whole = 0
    start = at
    while uint64(text[uint64(at)] - _ZERO) < 10 and at - start < 18:
        whole = whole * 10 + (text[uint64(at)] - _ZERO)
        at += 1
    value = value * ten_to(at - start) + whole
    while uint64(text[uint64(at)] - _ZERO) < 10:
        value = value * 10 + (text[uint64(at)] - _ZERO)
        at += 1
    return at, value


@inlined
def _times(packed: int, factor: int, shift: int) -> int:
    """Multiply modulo 2⁶⁴ and shift right. Only an unsigned product may wrap around."""
    return int64(uint64(packed) * uint64(factor) >> uint64(shift))


@inlined
def _eight_bytes(text: np.ndarray, at: int) -> tuple[int, int]:
    """Load eight characters as digit values. Also return a bit that marks the first non-digit.

    The bit is the lowest of that byte, or 0 if all are digits.
    """
    digits = get8(text, at) ^ uint64(0x3030303030303030)
    others = int64(((digits + uint64(0x7676767676767676)) | digits) >> uint64(7))
    others &= 0x0101010101010101
    return digits, others & -others


@inlined
def _count_before(mark: int) -> int:
    return _times(mark, 0x0001020304050607, 56)


@inlined
def _number(digits: int, count: int) -> int:
    """Return the number that the first `count` digits spell. They are packed one to a byte."""
    twos = _times(digits << uint64(64 - 8 * count), 10 << 8 | 1, 8) & 0x00FF00FF00FF00FF
    fours = _times(twos, 100 << 16 | 1, 16) & 0x0000FFFF0000FFFF
    return _times(fours, 10000 << 32 | 1, 32)


@inlined
def _parse_usual(text: np.ndarray, at: int, row: np.ndarray, column: int) -> tuple[int, int]:
    """Parse values like " -0.0123" into `row`. Return the byte and column where they end.

    A file's values often have equal lengths, so that the processor can run ahead to the next.
    """
    usual_mark, usual_places = 1 << 32, 4
    while column < len(row) and at + _ROOM < len(text):
        negative = text[uint64(at + 1)] == _MINUS
        start = at + 1 + negative
        whole = uint64(text[uint64(start)] - _ZERO)
        if whole > 9 or text[uint64(start + 1)] != _POINT or not _is_blank(text[uint64(at)]):
            break
        digits, mark = _eight_bytes(text, start + 2)
        if mark == usual_mark:
            places = usual_places
            fraction = _number(digits, places)
        elif mark > 1:
            places = _count_before(mark)
            usual_mark, usual_places = mark, places
            fraction = _number(digits, places)
        else:
            more, last_mark = _eight_bytes(text, start + 10)
            if mark or not 0 < last_mark < 1 << 56:  # Over 15 digits may not fit a double.
                break
            places = 8 + _count_before(last_mark)
            last = _number(more << uint64(8), places - 7)  # After a zero, as there may be none.
            fraction = _number(digits, 8) * int64(ten_to(places - 8)) + last
        if text[uint64(start + 2 + places)] > _SPACE:
            break
        mantissa = int64(whole) * ten_to(places) + fraction
        row[uint64(column)] = mantissa / _DIVISORS[uint64(2 * places + negative)]
        at, column = start + 2 + places, column + 1
    return at, column


@inlined
def _four_digits(digits: int) -> int:
    """Like `_number`, in the 32 bits for which every processor has a vector product."""
    twos = uint32(uint32(digits) * uint32(10 << 8 | 1)) >> uint32(8) & uint32(0x00FF00FF)
    return uint32(uint32(twos) * uint32(100 << 16 | 1)) >> uint32(16)


@compiled
def _parse_alike(
    text: np.ndarray, at: int, end: int, row: np.ndarray, packed: np.ndarray, signs: np.ndarray
) -> bool:
    """Parse text[at:end] into `row` if its values differ only in sign and digits, as fastText's do.

    One loop just collects them, so that the next can use vector instructions.
    """
    if at + _ALIKE_BYTES * len(row) + _ROOM > len(text):
        return False
    places = _count_before(_eight_bytes(text, at + 3 + (text[uint64(at + 1)] == _MINUS))[1])
    if not 1 <= places <= 6:  # With a digit and a point, they fill eight bytes.
        return False
    for column in range(len(row)):
        if text[uint64(at)] != _SPACE:
            return False
        signs[column] = negative = text[uint64(at + 1)] == _MINUS
        packed[column] = get8(text, at + 1 + negative)
        at += 3 + places + negative
    spare, divisor, excess = uint64(8 * (6 - places)), ten_to(places), uint64(0)
    for column in range(len(row)):
        digits = (packed[column] ^ uint64(0x3030303030302E30)) << spare
        excess |= digits | digits + (uint64(0x7676767676767F76) << spare)
        whole = digits & uint64(0xFF) << spare
        digits ^= whole | whole << uint64(8)  # It takes the point's place.
        mantissa = np.int32(_four_digits(digits) * 10_000 + _four_digits(digits >> uint64(32)))
        row[column] = mantissa / (-divisor if signs[column] else divisor)
    return at == end and not excess & uint64(0x8080808080808080)


@inlined
def _parse_values(text: np.ndarray, at: int, end: int, row: np.ndarray) -> bool:
    """Parse text[at:end] into `row`. Return False unless it holds just that many exact values."""
    at, column = _parse_usual(text, at, row, 0)
    while column < len(row):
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
        if abs(power) > MAX_POWER:
            return False
        value = mantissa / ten_to(-power) if power < 0 else mantissa * ten_to(power)
        if value > 3.4e38:
            return False
        # With both operands exact, one division rounds as Python does. Otherwise the value is
        # off by a few ulps of a double, which matters only on a boundary between two float32s.
        if not (mantissa < 2.0**53 and abs(power) <= 22) and (
            row.itemsize == 8 or np.float32(value * (1 - 1e-14)) != np.float32(value * (1 + 1e-14))
        ):
            return False
        row[column] = value * (1 - 2 * negative)
        at, column = _parse_usual(text, at, row, column + 1)
    return at == end


@compiled
def parse_lines(
    text: np.ndarray, starts: np.ndarray, ends: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Parse each line text[start:end] into a row of `vectors`, and return where its word ends.

    A line that is at all unusual gets -1, and is left to the reference parser in Python.
    """
    word_ends = np.full(len(starts), -1)
    packed, signs = np.empty(vectors.shape[1], np.uint64), np.empty(vectors.shape[1], np.int32)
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
            row = vectors[line]
            is_alike = _parse_alike(text, word_end, end, row, packed, signs)
            if is_alike or _parse_values(text, word_end, end, row):
                word_ends[line] = word_end
            break
    return word_ends
