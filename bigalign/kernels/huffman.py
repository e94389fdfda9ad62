"""Gzip for printed numbers, by Huffman coding alone (RFC 1951 and 1952).

Random digits hardly repeat, so a general compressor's search for matches is wasted on them. A code
for single bytes is about as small, in a quarter of the time.
"""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from isal.isal_zlib import crc32
from numba import uint64

from bigalign.kernels.compiled import compiled, put8

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_END = 256
_MOST_BITS = 13  # So that the codes of two bytes, and their length, fit 32 bits.
_LENGTH_ORDER = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)
_SAMPLE_BYTES = 2**15
_MOST_GROWTH = 1.08


def gzip_numbers(content: Any, general: Callable[[Any], bytes]) -> Any:
    """Compress printed numbers into a gzip member, with `general` if that is clearly smaller."""
    text = np.frombuffer(content, np.uint8)
    if len(text) < 2 * _SAMPLE_BYTES:
        return general(content)
    sample = np.concatenate([part[: _SAMPLE_BYTES // 2] for part in np.array_split(text, 2)])
    counts = np.bincount(sample, minlength=_END + 1)
    lengths = _code_lengths(counts)
    if counts @ lengths / 8 > _MOST_GROWTH * len(general(sample)):
        return general(content)
    return _member(text, lengths).data


@compiled
def _code_lengths(counts: np.ndarray) -> np.ndarray:
    """Return the length in bits of each symbol's Huffman code, given the symbols' counts.

    Every symbol gets a code. The one that gains most for its room is shortened, until the code is
    complete.
    """
    lengths = np.full(len(counts), _MOST_BITS)
    room = 2**_MOST_BITS - len(counts)
    while room:
        costs = 1 << (_MOST_BITS - lengths)
        symbol = np.argmax((counts + 1e-3) / costs * (costs <= room))
        lengths[symbol] -= 1
        room -= costs[symbol]
    return lengths


def _member(text: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    # One final block with its own code: 257 literal symbols, one distance and 19 code lengths.
    fields = [(1, 1), (2, 2), (0, 5), (0, 5), (15, 4)]
    fields += [(4 * (symbol < 16), 3) for symbol in _LENGTH_ORDER]
    out = np.empty(len(text) * _MOST_BITS // 8 + 256, np.uint8)
    out[: len(_GZIP_HEADER)] = list(_GZIP_HEADER)
    end = _deflate(text, lengths, np.array(fields), out, len(_GZIP_HEADER))
    out[end : end + 8] = list(struct.pack("<II", crc32(text), len(text) % 2**32))
    return out[: end + 8].copy()  # It may wait a while to be written.


@compiled
def _reversed(code: int, length: int) -> int:
    flipped = 0
    for bit in range(length):
        flipped |= (code >> bit & 1) << (length - 1 - bit)
    return flipped


@compiled
def _append(out: np.ndarray, state: tuple, code: int, length: int) -> tuple:
    """Write the low `length` bits of `code` to `out`, and return the new state.

    `state` is the next byte's place, the bits that await it, and how many they are.
    """
    at, bits, count = state
    bits |= uint64(code) << count
    count += uint64(length)
    put8(out, at, bits)
    return at + (count >> uint64(3)), bits >> (count & uint64(56)), count & uint64(7)


@compiled
def _deflate(
    text: np.ndarray, lengths: np.ndarray, fields: np.ndarray, out: np.ndarray, start: int
) -> int:
    """Write the text to `out` as one Huffman-coded block, and return where the block ends."""
    state = uint64(start), uint64(0), uint64(0)
    for value, length in fields:
        state = _append(out, state, value, length)
    for length in lengths:
        state = _append(out, state, _reversed(length, 4), 4)
    state = _append(out, state, 0, 4)  # No distance is used.

    codes, code = np.empty(len(lengths), np.int64), 0
    for length in range(1, lengths.max() + 1):
        for symbol in np.flatnonzero(lengths == length):
            codes[symbol] = _reversed(code, length)
            code += 1
        code <<= 1
    pairs = np.empty(2**16, np.uint32)  # The code of two bytes, above its length.
    for second in range(256):
        for first in range(256):
            both = codes[first] | codes[second] << lengths[first]
            pairs[uint64(first | second << 8)] = both << 6 | (lengths[first] + lengths[second])

    whole = len(text) // 4 * 4
    halves = text[:whole].view(np.uint16)
    for index in range(whole // 4):
        low, high = pairs[halves[uint64(2 * index)]], pairs[halves[uint64(2 * index + 1)]]
        state = _append(out, state, low >> 6 | high >> 6 << (low & 63), (low + high) & 63)
    for byte in text[whole:]:
        state = _append(out, state, codes[byte], lengths[byte])
    at, _, count = _append(out, state, codes[_END], lengths[_END])
    return np.int64(at) + (count > 0)
