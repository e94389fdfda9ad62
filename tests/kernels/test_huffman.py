"""Our gzip members, against zlib and isal."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from isal import igzip

from bigalign.kernels import huffman
from tests.support import Data


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 1000, 70_001])
@pytest.mark.parametrize("alphabet", [1, 13, 256])
def test_any_bytes_read_back_under_a_code_made_for_others(rng, size, alphabet):
    text = rng.integers(alphabet, size=size).astype(np.uint8)
    for counts in (np.bincount(text, minlength=257), 2 ** rng.integers(40, size=257)):
        member = huffman._member(text, huffman._code_lengths(counts)).tobytes()
        assert gzip.decompress(member) == igzip.decompress(member) == text.tobytes()


@pytest.mark.parametrize("decimals", [1, 4, 9])
def test_a_file_is_at_most_a_tenth_larger_than_by_isal(rng, decimals):
    data = Data([f"слово{n}" for n in range(2000)], rng.normal(0, 0.1, (2000, 300)).round(decimals))
    plain, packed = (Path(data.save(name)).read_bytes() for name in ("a.vec", "a.vec.gz"))
    assert gzip.decompress(packed) == plain
    assert len(packed) <= 1.1 * len(igzip.compress(plain, 1))
