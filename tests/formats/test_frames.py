"""Frames as inputs, partitioned folders as outputs, and CSV as a table."""

import csv
import json
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import bigalign
from tests.support import Data, assert_holds, cli, shrunk

MATRIX = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
IDS = list(range(100, 130))
ITEMS = pd.DataFrame({"id": IDS, "emb": list(MATRIX), "price": np.arange(30) / 4})
DATA = Data(list(map(str, IDS)), MATRIX)


def in_dask(frame):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, npartitions=3, sort=False)


KINDS = [pd.DataFrame, pa.Table.from_pandas, pl.from_pandas, in_dask]


@pytest.mark.parametrize("kind", [*KINDS, lambda frame: pl.from_pandas(frame).lazy()])
def test_a_frame_is_the_same_table_as_in_parquet(kind):
    with shrunk(100):
        result = bigalign.convert(kind(ITEMS), "a.parquet")
    assert_holds(result, DATA)
    for found in (pd.read_parquet("a.parquet"), result.to_pandas()):
        pd.testing.assert_frame_equal(found, ITEMS)
    assert bigalign.info(kind(ITEMS)).dim == 3


@pytest.mark.parametrize("kind", [pd.DataFrame, in_dask])
def test_an_index_is_kept(kind):
    indexed = ITEMS.set_index("id")
    pd.testing.assert_frame_equal(bigalign.open(kind(indexed)).to_pandas(), indexed)


@pytest.mark.parametrize("kind", KINDS)
def test_numbers_alone_are_a_matrix(kind):
    frame = pd.DataFrame(MATRIX, columns=["d2", "x", "d1"])
    assert_holds(bigalign.open(kind(frame)), Data(list(map(str, range(30))), MATRIX))
    if kind in (pd.DataFrame, in_dask):
        found = bigalign.open(kind(frame.set_axis(IDS)))
        assert_holds(found, DATA)
        assert list(found.to_pandas()) == ["word", "vector"]


@pytest.mark.parametrize("kind", KINDS)
def test_unclear_columns_are_named(kind):
    frame = kind(ITEMS.assign(title=[f"t{n}" for n in IDS], old=list(-MATRIX)))
    with pytest.raises(bigalign.Error, match=r"open\(frame, vector=NAME\).*'emb', 'old'"):
        bigalign.convert(frame)
    assert_holds(bigalign.open(frame, key="id", vector="emb"), DATA)


def test_a_bad_row_of_a_frame():
    frame = ITEMS.assign(emb=[*MATRIX[:20], None, *MATRIX[21:]])
    with pytest.raises(bigalign.Error, match=r"row 20 \(word '120'\)"):
        bigalign.convert(in_dask(frame))
    assert len(bigalign.convert(frame, skip_bad_rows=True)) == 29
    with pytest.raises(bigalign.Error, match="convert-string"):
        bigalign.convert(dd.from_pandas(ITEMS, npartitions=2))


def test_a_dask_frame_is_computed_once_by_the_workers():
    from distributed import Client, get_worker

    def noted(partition):
        get_worker()  # It raises on the client.
        with open(log, "a") as file:
            file.write("x")
        return partition

    log = Path("calls").resolve()
    frame = in_dask(ITEMS)
    frame = frame.map_partitions(noted, meta=frame._meta)
    places = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, **places):
        bigalign.convert(frame, "a.parquet")
    assert log.read_text() == "xxx"
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), ITEMS)


@pytest.mark.parametrize("written_by", ["pyarrow", "polars"])
def test_partitions_survive_an_update(written_by):
    shops = ["a/b c", "é", None]
    base = ITEMS.assign(shop=shops * 10, year=np.repeat(np.int32([2023, 2024]), 15))
    if written_by == "polars":
        pl.from_pandas(base).write_parquet("base", partition_by=["shop", "year"])
    else:
        pq.write_to_dataset(pa.table(base), "base", ["shop", "year"])
    new = base[:6].assign(id=[100, 101, 102, 200, 201, 202], year=2025, emb=list(-MATRIX[:6]))
    with shrunk(60):
        for _ in range(2):
            options = {"existing": "replace", "no_align": True, "overwrite": True}
            bigalign.update("base", bigalign.open(new, key="id"), "out/", **options)
    files = [path.relative_to("out") for path in Path("out").rglob("*.parquet")]
    assert len(files) == len({path.parent for path in files}) == 9
    assert Path("shop=a%2Fb%20c/year=2025/part-00000.parquet") in files
    expected = pa.table(pd.concat([base[3:], new], ignore_index=True)).sort_by("id").to_pylist()
    # polars stores partition columns in the files too, so Arrow has to be told their types.
    stored = pq.read_schema(next(Path("base").rglob("*.parquet")))
    assert pq.read_schema(Path("out", files[0])).names == stored.names
    schema = stored if written_by == "polars" else None
    by_arrow = ds.dataset("out", schema, partitioning="hive").to_table()
    by_polars = pl.read_parquet("out/**/*.parquet", hive_partitioning=True).to_arrow()
    for table in (by_arrow, by_polars):
        assert table.sort_by("id").to_pylist() == expected
    assert len(bigalign.open("out")) == 33


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t")])
def test_csv_keeps_columns(name, separator):
    notes = [None] * 28 + ['say "hi", twice', "007"]
    with shrunk(100):
        assert_holds(
            bigalign.convert(bigalign.open(ITEMS.assign(note=notes), key="id"), name), DATA
        )
        bigalign.convert(f"{name}#key=id", "b.parquet")
    with open(name) as file:
        rows = list(csv.DictReader(file, delimiter=separator))
    np.testing.assert_array_equal(np.float32([json.loads(row["emb"]) for row in rows]), MATRIX)
    back = pq.read_table("b.parquet")
    assert back.column_names == list(rows[0]) == ["id", "emb", "price", "note"]
    assert back["note"].to_pylist() == [row["note"] or None for row in rows] == notes


def test_a_csv_with_a_column_to_a_dimension():
    Path("a.csv").write_text("sku,e2,e1,stock\noak,2,1,5\nbad,x,1,6\n\nelm,4.5,3,\nash,6,5,7\n")
    assert cli("convert a.csv -o b.csv --skip-bad-rows").status == 0
    found = pd.read_csv("b.csv").fillna(0)
    assert list(found) == ["sku", "e1", "e2", "stock"]
    assert found.values.tolist() == [["oak", 1, 2, 5], ["elm", 3, 4.5, 0], ["ash", 5, 6, 7]]
    assert list(bigalign.convert("b.csv", "b.parquet").to_pandas()) == ["sku", "vector", "stock"]


def test_no_changes_are_headings_alone():
    bigalign.update(ITEMS, ITEMS, existing="keep", no_align=True, changes="c.csv")
    assert Path("c.csv").read_text() == "id,emb,price,change\n"


def test_pgvector_loads_csv(psql):
    notes = ["", None, 'two\nlines, "quoted"'] * 10
    items = ITEMS.assign(note=notes, tags=[["a", "b"]] * 30, sold=True)
    bigalign.convert(bigalign.open(items, key="id"), "items.csv")
    assert cli("convert", DATA.save("a.zarr"), "-o", "plain.csv", "--format=pgvector").status == 0
    psql(
        "create extension vector; create table plain (word text, vector vector(3)); create table "
        "items (id int, emb vector(3), price real, note text, tags jsonb, sold bool)"
    )
    for table, vector in (("plain", "vector"), ("items", "emb")):
        psql(rf"\copy {table} from '{table}.csv' with (format csv, header match)")
        rows = json.loads(psql(f"select json_agg({table}) from {table}"))
        np.testing.assert_array_equal(np.float32([json.loads(r[vector]) for r in rows]), MATRIX)
    found = [(row["id"], row["note"], row["tags"], row["sold"]) for row in rows]
    assert found == [(n, note, ["a", "b"], True) for n, note in zip(IDS, notes, strict=True)]


def test_a_dask_frames_partitions_may_differ_in_their_types():
    parts = ITEMS[:10].assign(price=np.arange(10)), ITEMS[10:]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_delayed(list(map(dask.delayed, parts)), ITEMS[:0], verify_meta=False)
    opened = bigalign.open(frame, key="id")
    assert_holds(opened, DATA)
    assert list(opened.to_pandas()["price"]) == list(pd.concat(parts)["price"])


def test_a_batch_is_the_same_in_any_order_and_another_if_a_nested_column_differs():
    options = {"existing": "replace", "no_align": True, "batch": "monday"}
    base = ITEMS.assign(tags=[["old"]] * 30)
    night = base[:5].assign(tags=[["new"]] * 5)
    bigalign.update(base, night, "once.parquet", **options)
    assert not bigalign.update("once.parquet", night[::-1], **options).summary["applied"]
    with pytest.raises(bigalign.Error, match="with other data"):
        bigalign.update("once.parquet", night.assign(tags=[["newer"]] * 5), **options)


def test_a_hugging_face_dataset_is_read_as_it_shows_its_rows():
    from datasets import Dataset, DatasetDict

    dataset, rows = Dataset.from_pandas(ITEMS), [7, 2, 11]
    assert_holds(bigalign.open(dataset), DATA)
    picked = bigalign.open(dataset.select(rows).with_format("numpy"), key="id", vector="emb")
    assert_holds(picked, Data([DATA.words[row] for row in rows], MATRIX[rows]))
    with pytest.raises(bigalign.Error, match="several splits"):
        bigalign.open(DatasetDict(train=dataset))
    with pytest.raises(bigalign.Error, match="is a stream"):
        bigalign.open(dataset.to_iterable_dataset())
