"""Stores after Zarr or xarray has changed them."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr
from zarr.codecs import GzipCodec

import bigalign
from tests.support import Data, assert_holds, cli, related

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")


@pytest.fixture
def data(rng):
    data = related(rng, dtype=np.float32)[0]
    data.save("a.zarr")
    return data


def resave(name, values=None, store="a.zarr", **layout):
    group = zarr.open_group(store, mode="r+")
    values = group[name][:] if values is None else values
    group.create_array(name, data=values, overwrite=True, **layout)


@pytest.mark.parametrize(
    "layout",
    [
        {"chunks": (50, 3)},
        {"chunks": (10, 6), "shards": (60, 6)},
        {"compressors": GzipCodec()},
        {"chunk_key_encoding": {"name": "v2", "separator": "."}},
    ],
)
def test_any_layout_opens(data, layout):
    resave("vectors", **layout)
    resave("word", chunks=(7,))
    resave("unknown", np.arange(3))
    assert_holds("a.zarr", data)
    assert bigalign.info("a.zarr", verify=True).problems == []


@pytest.mark.parametrize("words", [np.arange(120), np.arange(120).astype("U3")])
def test_words_of_another_type_are_read_as_text(data, words):
    resave("word", words)
    assert_holds("a.zarr", Data(list(map(str, range(120))), data.vectors))


def test_a_missing_chunk_of_later_columns_is_named(data):
    resave("vectors", chunks=(50, 3))
    Path("a.zarr/vectors/c/1/1").unlink()
    assert bigalign.info("a.zarr").problems == ["a.zarr/vectors/c/1/1 is missing"]
    with pytest.raises(bigalign.Error, match=r"c/1/1 .* is missing"):
        bigalign.convert("a.zarr", "out.vec")


@pytest.mark.parametrize("keep", [0, 5, -9])
@pytest.mark.parametrize("path", ["a.zarr", "a.zarr/vectors"])
def test_a_cut_compressed_chunk_is_an_error(data, path, keep):
    resave("vectors", compressors=GzipCodec())
    chunk = Path("a.zarr/vectors/c/0/0")
    chunk.write_bytes(chunk.read_bytes()[:keep])
    with pytest.raises(bigalign.Error, match="can't be decoded"):
        bigalign.convert(path, "out.npy")


@pytest.mark.parametrize("change", [{"data_type": "bfloat16"}, {"codecs": [{"name": "novel"}]}])
def test_metadata_that_zarr_rejects_is_an_error(data, change):
    path = Path("a.zarr/vectors/zarr.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(bigalign.Error, match="not readable as Zarr"):
        bigalign.open("a.zarr")


@pytest.mark.parametrize("path", ["b.zarr", "b.zarr/vectors"])
def test_packed_numbers_are_refused(data, path):
    packing = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -9999}
    dataset = xarray.open_zarr("a.zarr", consolidated=False).drop_encoding()
    dataset.to_zarr("b.zarr", encoding={"vectors": packing}, consolidated=False)
    with pytest.raises(bigalign.Error, match="packed with scale_factor"):
        bigalign.open(path)


def test_a_subset_is_neither_the_same_input_nor_the_same_output(data):
    def cut(store):
        for name in ("vectors", "word"):
            array = zarr.open_array(f"{store}/{name}", mode="r+")
            array.resize((50, *array.shape[1:]))

    for edited in ("out.zarr", "a.zarr"):
        assert cli("convert a.zarr -o out.zarr --overwrite").status == 0
        assert "up to date" in cli("convert a.zarr -o out.zarr").err
        cut(edited)
        assert "Pass --overwrite" in cli("convert a.zarr -o out.zarr").err


def test_a_huge_chunk_is_counted_in_the_memory_plan(data):
    path = Path("a.zarr/vectors/zarr.json")
    metadata = json.loads(path.read_text())
    metadata["chunk_grid"]["configuration"]["chunk_shape"][0] = 10**8
    path.write_text(json.dumps(metadata))
    with pytest.raises(bigalign.Error, match="Pass memory="):
        bigalign.convert("a.zarr", "out.vec", memory="1GB")


def test_stale_consolidated_metadata_and_an_odd_path_do_no_harm(data):
    group = zarr.open_group(zarr.storage.LocalStore("x::y.zarr"), mode="w", zarr_format=2)
    group.create_array("matrix", data=data.vectors[:10])
    zarr.consolidate_metadata(group.store)
    group.create_array("matrix", data=data.vectors, overwrite=True)
    np.testing.assert_array_equal(bigalign.open("x::y.zarr").to_numpy(), data.vectors)
