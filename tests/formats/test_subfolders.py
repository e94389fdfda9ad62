"""Which subfolders of Parquet parts make one table."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigalign


def save_parts(*folders):
    for number, folder in enumerate(folders):
        Path("model", folder).mkdir(parents=True, exist_ok=True)
        table = pa.table({"id": [number], "features": [[number + 0.5, 1.0]]})
        pq.write_table(table, Path("model", folder, "part-0.parquet"))


@pytest.mark.parametrize(
    ("folders", "last"),
    [
        (("itemFactors", "userFactors"), "userFactors"),
        (("als/items/day=1", "als/users/day=1"), "als/users"),
        ((".", "users"), "users"),
    ],
)
def test_different_tables_are_not_merged(folders, last):
    save_parts(*folders)
    with pytest.raises(bigalign.Error, match=f"different tables.*as in model/{last}\\."):
        bigalign.open("model")
    assert bigalign.open(f"model/{last}").to_numpy().tolist() == [[1.5, 1]]


@pytest.mark.parametrize(
    "folders", [("2024/9", "2024/10"), ("part=items", "part=users"), ("all/a=x", "all/a=y")]
)
def test_partitions_and_numbered_subfolders_are_one_table(folders):
    save_parts(*folders)
    assert bigalign.open("model").to_numpy().tolist() == [[0.5, 1], [1.5, 1]]
