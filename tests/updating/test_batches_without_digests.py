"""Batch names as release 0.1 recorded them, of which only the rows can tell a retry."""

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.linalg import orthogonal_procrustes

from bigalign.model.table import as_lists
from tests.support import cli, rotation


def table_of(ids, vectors, price=1.0, dtype="f4"):
    return pa.table({"id": ids, "v": as_lists(vectors.astype(dtype)), "price": [price] * len(ids)})


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize(
    "line",
    [
        "held.lance new.parquet",
        "held.parquet new.parquet -o o.zarr",
        "old.parquet new.parquet -o held.parquet",
    ],
)
def test_only_a_batch_that_the_rows_hold_is_a_retry(rng, line, dtype):
    old, ids = rng.normal(size=(300, 8)), range(100, 300)
    new = (old[100:] + rng.normal(size=(200, 8)) / 10) @ rotation(rng, 8, 8)
    rows = np.vstack([old[:100], new @ orthogonal_procrustes(new, old[100:])[0]])
    held = table_of(range(300), rows, dtype=dtype)
    held = held.replace_schema_metadata({"bigalign.batches": '["monday"]'})
    pq.write_table(table_of(range(300), old), "old.parquet")
    pq.write_table(held, "held.parquet")
    lance.write_dataset(held, "held.lance")
    pq.write_table(pa.table({"id": [5]}), "gone.parquet")
    one_moved = np.vstack([new[:1] * 1.02, new[1:]])
    for night, more, cause in [
        (table_of([*ids, 300], np.vstack([new, old[:1]])), "replace", "add 1 row"),
        (table_of([*ids, 300], np.vstack([new, old[:1]])), "keep", "add 1 row"),
        (table_of(ids, new), "replace --remove gone.parquet", "remove 1 row"),
        (table_of(ids, new, price=2.0), "replace", "would change"),
        (table_of(ids, one_moved), "replace", "would change"),
        (table_of(ids, one_moved), "blend --new-weight 0.001", "would change"),
    ]:
        pq.write_table(night, "new.parquet")
        outcome = cli(f"update {line} --batch monday --existing {more}")
        assert (outcome.status, cause in outcome.err) == (3, True), outcome.err
    pq.write_table(table_of(ids, new), "new.parquet")
    assert cli(f"update {line} --batch monday --existing replace --json").json["applied"] is False
    assert lance.dataset("held.lance").to_table().equals(held)
