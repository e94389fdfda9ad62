"""A running mean over nights. All rows lie on one ray, where a blend is the plain mean."""

import lance
import lancedb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigalign
from bigalign.model.table import as_lists

BLEND = {"existing": "blend", "no_align": True}


def night(values, ids=None, **more):
    vectors = as_lists(np.float32([[value, 0] for value in values]))
    return pa.table({"id": ids or list(range(len(values))), "v": vectors, **more})


def means(path):
    rows = bigalign.open(path)
    return pytest.approx([rows[word][0] for word in sorted(rows.words)], rel=1e-6)


@pytest.mark.parametrize(
    "names", ["parquet " * 4, "lance " * 4, "parts/ " * 4, "lance zarr parquet lance"]
)
def test_three_nights_count_a_third_each(names):
    first, second, copy, third = (f"{n}.{each}" for n, each in enumerate(names.split()))
    bigalign.convert(night([3, 3]), first)
    bigalign.update(first, night([6, 3, 5]), second, **BLEND)
    bigalign.convert(second, copy)
    bigalign.update(copy, night([9, 6, 7]), third, **BLEND)
    assert means(third) == [6, 4, 6]


@pytest.mark.parametrize(
    "options", [{}, {"enable_stable_row_ids": True}, {"data_storage_version": "2.0"}]
)
def test_weights_last_in_place_through_appends_and_restores(options):
    lance.write_dataset(night([3, 3], price=[0.5, 1.5]), "t.lance", **options)
    second = bigalign.update("t.lance", night([6, 3]), in_place=True, changes="c.parquet", **BLEND)
    assert pq.read_table("c.parquet").to_pylist() == [
        {"id": 0, "v": [4.5, 0], "price": 0.5, "change": "changed"}
    ]
    lancedb.connect(".").open_table("t").add(night([5], [2], price=[2.5]))
    bigalign.update("t.lance", night([9, 6, 7]), in_place=True, **BLEND)
    assert means("t.lance") == [6, 4, 6]
    bigalign.update("t.lance", night([4]), in_place=True, existing="replace", no_align=True)
    table = lance.dataset("t.lance").to_table().sort_by("id").to_pydict()
    assert (table["bigalign_weight"], table["price"]) == ([1, 3, 2], [0.5, 1.5, 2.5])
    for version, expected in ((second.summary["version"], [5, 4]), (1, [4.5, 4.5])):
        bigalign.restore("t.lance", version=version)
        bigalign.update("t.lance", night([6, 6]), in_place=True, **BLEND)
        assert means("t.lance") == expected


def test_a_night_that_fails_adds_no_column():
    lance.write_dataset(night([3], [1]), "t.lance")
    with pytest.raises(bigalign.Error, match="keys are text"):
        bigalign.update("t.lance", night([4, 4], ["1", "one"]), in_place=True, **BLEND)
    assert lance.dataset("t.lance").version == 1


def test_a_part_that_another_tool_added_counts_as_one():
    bigalign.update(night([3]), night([6]), "parts/", **BLEND)
    pq.write_table(night([5], [1]), "parts/a.parquet")
    bigalign.update("parts", night([9, 7]), "out.parquet", **BLEND)
    assert means("out.parquet") == [6, 6]


def test_weights_of_one_get_no_column():
    bigalign.update(night([3]), night([6, 5]), "a.zarr", existing="replace", no_align=True)
    bigalign.convert("a.zarr", "a.parquet")
    assert pq.read_schema("a.parquet").names == ["word", "vector"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "bin"])
def test_a_running_mean_is_refused_in_a_format_without_weights(suffix):
    with pytest.warns(bigalign.DataWarning, match="keep the weights"):
        bigalign.update(night([3, 2]), night([6, 4]), f"a.{suffix}", **BLEND)
    assert means(f"a.{suffix}") == [4.5, 3]
    with pytest.raises(bigalign.PoorFit, match="can hold weights"):
        bigalign.update(f"a.{suffix}", night([9, 6]), f"b.{suffix}", **BLEND)
