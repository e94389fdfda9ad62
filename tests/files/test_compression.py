"""Every byte of a compressed file is data or padding, or the file is refused."""

import bz2
import lzma
from pathlib import Path

import numpy as np
import pytest

from bigalign.files.compression import zstd
from bigalign.files.input_file import open_file
from tests.support import Data, assert_holds, cli, listing

DATA = Data(
    [f"w{n}" for n in range(300)], np.random.default_rng(0).integers(999, size=(300, 4)) / 8
)
LINES = [
    f"{w} {' '.join(map(str, row))}\n".encode()
    for w, row in zip(DATA.words, DATA.vectors, strict=True)
]
HALVES = b"".join(LINES[:150]), b"".join(LINES[150:])


@pytest.mark.parametrize("codec", [bz2, lzma])
@pytest.mark.parametrize("padding", [0, 4, 200_000])
def test_streams_after_padding_are_read(codec, padding):
    Path("a").write_bytes(b"".join(codec.compress(half) + bytes(padding) for half in HALVES))
    assert_holds("a", DATA)


@pytest.mark.parametrize("codec", [bz2, lzma])
@pytest.mark.parametrize("damage", [0, 6, 300, "cut"])
def test_a_damaged_later_stream_is_refused(codec, damage):
    first, second = (bytearray(codec.compress(half)) for half in HALVES)
    if damage == "cut":
        del second[3:]
    else:
        second[damage] ^= 0xFF
    Path("a").write_bytes(first + second)
    done = cli("convert a -o out.zarr")
    assert done.status == 1 and "Download the file again" in done.err and listing() == ["a"]


def packed_with_window(text, power):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: power})
    return packer.compress(text) + packer.flush()


def test_a_long_zstd_window_is_read_and_its_memory_known():
    text = b"".join(LINES)
    Path("a").write_bytes(packed_with_window(text, 31))
    assert_holds("a", DATA)
    assert open_file("a").decoder_bytes == len(text)
    Path("b").write_bytes(packed_with_window(text * 20, 16))
    assert open_file("b").decoder_bytes == 2**16
