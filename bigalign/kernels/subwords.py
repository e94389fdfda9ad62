"""Compiled kernels for fastText's character n-grams."""

import numpy as np

from bigalign.kernels.compiled import compiled

_FNV_OFFSET, _FNV_PRIME = 2166136261, 16777619


@compiled
def hash_ngrams(
    text: np.ndarray, bounds: np.ndarray, shortest: int, longest: int, buckets: int
) -> np.ndarray:
    """Hash the character n-grams of each `<word>` into buckets, as fastText does.

    Each result holds an n-gram's bucket in its high 32 bits, and its word's number in the low.
    """
    found = np.empty(len(text) * max(0, longest - shortest + 1), np.int64)
    count = 0
    for word in range(len(bounds) - 1):
        first, end = bounds[word], bounds[word + 1]
        for start in range(first, end):
            if text[start] & 0xC0 == 0x80:  # The middle of a character.
                continue
            digest, at = _FNV_OFFSET, start
            for length in range(1, longest + 1):
                while True:
                    # fastText hashes each byte as a signed char.
                    digest = ((digest ^ ((text[at] ^ 128) - 128)) * _FNV_PRIME) & 0xFFFFFFFF
                    at += 1
                    if at == end or text[at] & 0xC0 != 0x80:
                        break
                is_bracket = length == 1 and (start == first or at == end)
                if length >= shortest and not is_bracket:
                    found[count] = (digest % buckets) << 32 | word
                    count += 1
                if at == end:
                    break
    return found[:count]


@compiled
def add_rows(sums: np.ndarray, ngrams: np.ndarray, block: np.ndarray, first_bucket: int) -> None:
    """Add each n-gram's row of `block` to its word's row of `sums`."""
    for ngram in ngrams:
        total, row = sums[ngram & 0xFFFFFFFF], block[(ngram >> 32) - first_bucket]
        for column in range(len(row)):
            total[column] += row[column]
