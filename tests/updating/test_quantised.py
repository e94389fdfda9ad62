"""Vectors of bytes: int8 numbers, and bytes that only look like them."""

import json

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigalign
from bigalign.model.table import as_lists
from tests.support import cli, rotation


def table_of(vectors):
    return pa.table({"id": range(len(vectors)), "vector": as_lists(vectors)})


@pytest.mark.parametrize("line", ["t.lance new.parquet", "t.parquet new.parquet -o out.parquet"])
def test_an_int8_table_stays_int8_at_its_own_scale(rng, line):
    floats = rng.normal(size=(510, 32))
    whole = np.rint(floats * 35).clip(-127, 127).astype(np.int8)
    pq.write_table(table_of(whole[:500]), "t.parquet")
    lance.write_dataset(table_of(whole[:500]), "t.lance")
    pq.write_table(table_of((floats @ rotation(rng, 32, 32) / 9).astype("f4"))[100:], "new.parquet")
    result = json.loads(cli(f"update {line} --existing replace --json").out)
    assert result["dtype"] == bigalign.info(result["output"]).dtype == "int8"
    is_lance = result["output"] == "t.lance"
    table = lance.dataset("t.lance").to_table() if is_lance else pq.read_table("out.parquet")
    assert table.schema.field("vector").type == pa.list_(pa.int8(), 32)
    found = np.array(table.sort_by("id")["vector"].to_pylist())
    assert np.array_equal(found[:100], whole[:100]) and np.abs(found - whole).max() <= 2


def test_rows_that_int8_cannot_hold_are_refused():
    base = table_of(np.full((3, 4), 100, np.int8))
    options = {"existing": "replace", "no_align": True}
    with pytest.raises(bigalign.Error, match="doesn't fit int8"):
        bigalign.update(base, table_of(np.full((1, 4), 200, "f4")), "out.parquet", **options)
    with pytest.raises(bigalign.Error, match="unit rows"):
        bigalign.update(base, base, "out.parquet", normalize=True, **options)


@pytest.mark.parametrize("name", ["a.npy", "a.parquet"])
@pytest.mark.parametrize("cause", ["packed bits", "signed packed bits", "float16 values"])
def test_bytes_that_are_not_numbers_are_refused_with_their_cause(rng, name, cause):
    floats = rng.normal(size=(100, 256)) + rng.normal(size=256)
    packed = np.packbits(floats > 0, axis=1)
    values = {
        "packed bits": packed,
        "signed packed bits": (packed.astype(int) - 128).astype(np.int8),
        "float16 values": floats.astype(np.float16).view(np.uint8),
    }[cause]
    np.save("a.npy", values)
    pq.write_table(table_of(values), "a.parquet")
    with pytest.raises(bigalign.Error, match=f"look like {cause.removeprefix('signed ')}"):
        bigalign.open(name)
    assert np.array_equal(bigalign.open(f"{name}#bytes=numbers").to_numpy(), values)


def test_bytes_that_are_numbers_are_read(rng):
    floats = rng.normal(size=(200, 64))
    ranged = (floats - floats.min(0)) / np.ptp(floats, axis=0) * 255
    sparse = (rng.exponential(25, (200, 64)) * (floats > -0.5)).clip(0, 255)
    for values in (
        ranged.astype(np.uint8),
        (ranged - 128).astype(np.int8),
        sparse.astype(np.uint8),
    ):
        assert np.array_equal(bigalign.open(values).to_numpy(), values)
