"""Keys and missing values in what xarray holds and writes."""

import numpy as np
import pytest
import xarray as xr

import bigalign
from tests.support import Data, assert_holds

pytestmark = pytest.mark.filterwarnings("ignore")
SQUARE = np.arange(9.0).reshape(3, 3)


def dataset(**coords):
    return xr.Dataset({"emb": (("item", "dim"), SQUARE.copy())}, coords)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_keys_lie_along_the_rows(zarr_format):
    data = dataset(item=[7, 5, 6], dim=list("xyz"))
    data.to_zarr("a.zarr", zarr_format=zarr_format)
    for given in ("a.zarr", "a.zarr/emb", bigalign.convert(data["emb"])):
        assert_holds(given, Data("756", SQUARE))
    data.transpose().to_zarr("b.zarr", zarr_format=zarr_format)
    with pytest.raises(bigalign.Error, match="transposed"):
        bigalign.open("b.zarr")
    dataset(item=[0.5, 1, 2]).to_zarr("c.zarr", zarr_format=zarr_format)
    with pytest.raises(bigalign.Error, match="'item' may be the key"):
        bigalign.open("c.zarr")


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_fill_value_is_a_missing_value(zarr_format):
    data = dataset(item=list("abc"))
    data["emb"][1, 1] = np.nan
    data.to_zarr("a.zarr", zarr_format=zarr_format, encoding={"emb": {"_FillValue": -999.9}})
    with pytest.raises(bigalign.Error, match=r"word 'b'.*NaN"):
        bigalign.open("a.zarr").to_numpy()


@pytest.mark.parametrize("name", ["word", "sku"])
def test_keys_added_to_a_store_without_words(name):
    bigalign.convert(SQUARE, "a.zarr")
    keyed = xr.open_zarr("a.zarr").load().assign_coords({name: ("word", [7, 5, 6])})
    keyed.to_zarr("b.zarr", write_empty_chunks=True)
    assert_holds("b.zarr", Data("756", SQUARE))
