"""Matrices and Parquet that are read where they lie give what their copies would."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigalign
from tests.support import Data, assert_holds, cli, shrunk

WORDS = [f"w{n}" for n in range(300)]
ROWS = np.random.default_rng(0).random((300, 40), np.float32)


def bytes_copied(line):
    """Return what a command writes to scratch space while it reads its inputs."""
    with shrunk(4000):
        done = cli(f"{line} --json --memory 100kB")
    assert done.status == 0, done.err
    return sum(s["bytes_written"] for s in done.json["stages"] if s["stage"].startswith("Reading"))


@pytest.mark.parametrize("name", ["a.npy", "a.safetensors", "a.parquet", "a.parts/"])
def test_vectors_that_are_read_once_are_not_copied(name):
    with shrunk(3000):
        Data(WORDS, ROWS).save(name)
    assert bytes_copied(f"convert {name} -o out.zarr") < ROWS.nbytes / 2
    assert_holds("out.zarr", Data(WORDS, ROWS))


@pytest.mark.parametrize("group_rows", [7, 25, 300])
@pytest.mark.parametrize("layout", ["list", "columns", "index", "partitions"])
def test_other_columns_stay_with_their_rows(layout, group_rows):
    frame = pd.DataFrame(ROWS).add_prefix("d") if layout == "columns" else pd.DataFrame()
    frame = frame.assign(**{} if layout == "columns" else {"vector": list(ROWS)})
    frame = frame.assign(id=WORDS, price=np.arange(300), shop=np.arange(300) // 100)
    options = {"partition_cols": ["shop"]} if layout == "partitions" else {}
    frame = frame.set_index("id") if layout == "index" else frame
    frame.to_parquet("a.parquet", row_group_size=group_rows, **options)
    bytes_copied("convert a.parquet#key=id -o out.lance")
    assert_holds("out.lance", Data(WORDS, ROWS))
    found = bigalign.open("out.lance").to_pandas()
    assert list(found.price) == list(range(300)) and list(found.shop) == list(frame.shop)


@pytest.mark.parametrize(
    ("key", "vector", "message"),
    [
        ("w250", [np.nan] * 40, "row 250 (word 'w250'): a value is missing"),
        ("w250", [1.0], "row 250 (word 'w250'): found 1 value, expected 40"),
        (None, [1.0] * 40, "the key is null"),
    ],
)
def test_a_bad_row_is_named_and_can_be_skipped(key, vector, message):
    words, rows = [*WORDS], ROWS.tolist()
    words[250], rows[250] = key, vector
    pq.write_table(pa.table({"word": words, "vector": rows}), "a.parquet", row_group_size=20)
    assert message in cli("convert a.parquet -o out.vec").err
    assert cli("convert a.parquet -o out.vec --skip-bad-rows --json").json["rows"] == 299
