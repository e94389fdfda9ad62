"""Other programs read what we write, and we read theirs."""

from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st

import bigalign
from tests.support import Data, assert_holds, related, seeds, shrunk

FILES = [
    (f"{name}{packing}", binary, no_header)
    for name, binary, no_header in [
        ("a.vec", False, False),
        ("a.txt", False, True),
        ("a.bin", True, False),
    ]
    for packing in ("", ".gz")
]


@pytest.fixture
def data(rng):
    return related(rng, dtype=np.float32)[0]


@pytest.mark.parametrize(("name", "binary", "no_header"), FILES)
def test_gensim_reads_ours(data, name, binary, no_header):
    with shrunk():
        data.save(name, format="glove" if no_header else None)
    theirs = KeyedVectors.load_word2vec_format(name, binary=binary, no_header=no_header)
    assert theirs.index_to_key == data.words
    np.testing.assert_array_equal(theirs.vectors, data.vectors)


@pytest.mark.parametrize(("name", "binary", "no_header"), FILES)
def test_we_read_gensims(data, name, binary, no_header):
    theirs = KeyedVectors(6)
    theirs.add_vectors(data.words, data.vectors)
    theirs.save_word2vec_format(name, binary=binary, write_header=not no_header)
    with shrunk():
        assert_holds(name, data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_zarr_and_xarray_open_the_store(data, dtype):
    with shrunk():
        expected = bigalign.align(
            data.embeddings, data.embeddings, "a.zarr", dtype=dtype
        ).to_numpy()
    group = zarr.open_group("a.zarr", mode="r")
    assert group.attrs["bigalign"]["complete"] is True
    assert group["vectors"].dtype == dtype and group["vectors"].nchunks > 1
    for arrays in (group, xarray.open_zarr("a.zarr", consolidated=False)):
        assert np.asarray(arrays["word"][:]).tolist() == data.words
        np.testing.assert_array_equal(arrays["vectors"][:], expected)


@given(seeds)
def test_text_holds_every_float32_in_as_few_digits_as_numpy(seed):
    bits = np.random.default_rng(seed).integers(0, 2**32, (200, 20), np.uint32)
    bits[::3] &= 0xFF800000  # Powers of two, where the gap below is half the gap above.
    bits[1::9] &= 0x8000FFFF  # Subnormals.
    vectors = np.nan_to_num(bits.view(np.float32))
    Data([f"w{row}" for row in range(200)], vectors).save("a.vec", overwrite=True)
    printed = [
        cell for line in Path("a.vec").read_text().splitlines()[1:] for cell in line.split()[1:]
    ]
    for read in (np.float32([float(cell) for cell in printed]), bigalign.open("a.vec").to_numpy()):
        assert read.tobytes() == vectors.tobytes()
    ours, numpys = (
        sum(len(c.partition("e")[0].replace(".", "").strip("-0")) for c in cells)
        for cells in (printed[40::60], map(str, vectors.ravel()[40::60]))
    )
    assert ours <= numpys * 1.02


@given(seeds, st.integers(1, 8), st.sampled_from(["float32", "float64"]))
def test_digits_are_significant_digits(seed, digits, dtype):
    rng = np.random.default_rng(seed)
    vectors = (rng.normal(size=(20, 9)) * 10.0 ** rng.integers(-9, 12, (20, 9))).astype(dtype)
    Data(list("abcdefghijklmnopqrst"), vectors).save(
        "a.vec", digits=digits, dtype=dtype, overwrite=True
    )
    printed = np.loadtxt("a.vec", skiprows=1, usecols=range(1, 10))
    assert printed.ravel().tolist() == [
        float(f"{value:.{digits}g}") for value in vectors.ravel().tolist()
    ]


@given(seeds, st.sampled_from(["a.vec", "a.csv", "a.jsonl"]))
def test_a_mapped_row_reads_back_within_a_step_of_its_largest_value(seed, name):
    rng = np.random.default_rng(seed)
    mapping = bigalign.fit(
        *(side.embeddings for side in related(np.random.default_rng(0))), no_shift=True
    )
    vectors = np.float32(rng.normal(size=(300, 6)) * 10.0 ** rng.uniform(-9, 10, (300, 1)))
    vectors[0] = 0
    lazy = bigalign.apply(
        mapping, Data([f"w{n}" for n in range(300)], vectors).embeddings, force=True
    )
    exact = lazy.to_numpy()
    rows = bigalign.from_arrays(list(lazy.words), vectors)
    found = bigalign.apply(mapping, rows, name, force=True, overwrite=True).to_numpy()
    assert (abs(found - exact) <= np.spacing(abs(exact).max(axis=1, keepdims=True))).all()
    assert (found != exact).any()
    assert bigalign.convert(lazy, name, overwrite=True).to_numpy().tobytes() == exact.tobytes()


def test_float64_survives_text(rng):
    data = related(rng)[0]
    assert_holds(bigalign.convert(data.save("a.vec", dtype="float64"), dtype="float64"), data)
