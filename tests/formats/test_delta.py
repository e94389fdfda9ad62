"""Delta Lake tables as inputs."""

import datetime
import json
import multiprocessing
import pickle
import shutil
import struct
import sys
import uuid
import zlib
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigalign
from bigalign.arguments.options import ReadOptions
from bigalign.formats.registry import source_at
from tests.support import Data, assert_holds, cli, shrunk

deltalake = pytest.importorskip("deltalake")
VECTORS = np.random.default_rng(0).normal(size=(100, 4)).astype("float32")
DELETION_VECTORS = {"delta.enableDeletionVectors": "true"}


def rows(numbers, scale=1, **more):
    vectors = list(scale * VECTORS[list(numbers)])
    return pa.table({"word": [f"w{n}" for n in numbers], "vector": vectors, **more})


def data(numbers):
    return Data([f"w{n}" for n in numbers], VECTORS[list(numbers)])


def refused(name, message):
    with pytest.raises(bigalign.Error, match=message):
        bigalign.open(name).to_numpy()


def assert_as_deltalake(path="t", version=None, key="word"):
    """Check every column against deltalake's own scan, in any order of rows."""
    settings = f"#key={key}" + ("" if version is None else f",version={version}")
    out = f"{uuid.uuid4().hex}.parquet"
    with shrunk(200):
        bigalign.convert(path + settings, out)
    expected = pa.table(deltalake.DeltaTable(path, version).scan()).to_pylist()
    found = pq.read_table(out).to_pylist()
    assert sorted(found, key=lambda row: row[key]) == sorted(expected, key=lambda row: row[key])


def log_file(version, path="t"):
    return Path(f"{path}/_delta_log/{version:020}.json")


def logged(kind, path="t"):
    actions = map(json.loads, log_file(0, path).read_text().splitlines())
    return [action[kind] for action in actions if kind in action]


def commit(*actions, path="t"):
    version = deltalake.DeltaTable(path).version() + 1
    log_file(version, path).write_text("\n".join(map(json.dumps, actions)))


def delete_by_vector(add, positions, path="t", cardinality=None):
    """Commit a deletion vector as the protocol lays it out, since deltalake rewrites files."""
    count = len(positions)
    bitmap = struct.pack(
        f"<IQIIIHHI{count}H", 1681511377, 1, 0, 12346, 1, 0, count - 1, 16, *positions
    )
    framed = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    number = deltalake.DeltaTable(path).version() + 1  # Below 10, so that it is its own Z85 digit.
    Path(f"{path}/deletion_vector_{uuid.UUID(int=number)}.bin").write_bytes(framed)
    vector = {
        "storageType": "u",
        "pathOrInlineDv": f"{number:020}",
        "offset": 1,
        "sizeInBytes": len(bitmap),
        "cardinality": cardinality or count,
    }
    remove = {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}
    commit({"remove": remove}, {"add": add | {"deletionVector": vector}}, path=path)


def test_versions():
    deltalake.write_deltalake("t", rows(range(30)))
    deltalake.write_deltalake("t", rows(range(30, 50)), mode="append")
    deltalake.write_deltalake("t", rows(range(90, 100)), mode="overwrite")
    assert_holds("t#version=0", data(range(30)))
    assert_holds("t#version=1", data(range(50)))
    assert_holds("t#version=1,limit=35", data(range(35)))
    assert_holds("t", data(range(90, 100)))
    refused("t#version=3", "t: .*has version 3, or drop #version=")
    refused("t#version=-1", "is no version")
    assert "delta" in cli("info t").out
    assert '"version": 1' in json.dumps(cli("info t#version=1 --json").json)


def test_deleted_and_replaced_rows():
    deltalake.write_deltalake("t", rows(range(60)))
    table = deltalake.DeltaTable("t")
    table.delete("word IN ('w3', 'w40')")
    merge = table.merge(rows(range(50, 70), 2), "s.word = t.word", "s", "t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    table.create_checkpoint()
    log_file(0).unlink()
    assert_as_deltalake()
    assert len(bigalign.open("t").words) == 68


@pytest.mark.parametrize("mapping", ["none", "name"])
def test_partitions_and_nested_columns(mapping):
    more = {
        "group": ["a b/%=é", "01", None] * 10,
        "day": [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)] * 15,
        "price": [Decimal("1.50")] * 30,
        "meta": [{"n": n, "tags": [{"a": "x"}] * (n % 3)} if n % 4 else None for n in range(30)],
    }
    deltalake.write_deltalake(
        "t",
        rows(range(30), **more),
        partition_by=["group", "day", "price"],
        configuration={"delta.columnMapping.mode": mapping},
    )
    assert_as_deltalake()
    assert set(bigalign.open("t").words) == set(data(range(30)).words)


def test_renamed_columns():
    mapped = {"delta.columnMapping.mode": "name"}
    table = rows(range(6), group=[1, 2] * 3)
    deltalake.write_deltalake("t", table, partition_by="group", configuration=mapped)
    (metadata,) = logged("metaData")
    commit(
        {"metaData": json.loads(json.dumps(metadata).replace("group", "g").replace("word", "k"))}
    )
    assert_as_deltalake(key="k")


def test_columns_added_later():
    deltalake.write_deltalake("t", rows(range(3), meta=[{"a": 1}] * 3))
    later = rows(range(3, 5), meta=[{"a": 2, "b": "x"}] * 2, score=[0.5, 1.5])
    deltalake.write_deltalake("t", later, mode="append", schema_mode="merge")
    assert_as_deltalake()


@pytest.mark.parametrize("positions", [[0, 7, 8, 9, 50], [99], range(70)])
def test_deletion_vectors(positions):
    deltalake.write_deltalake("t", rows(range(100)), configuration=DELETION_VECTORS)
    delete_by_vector(logged("add")[0], positions)
    assert_holds("t", data([n for n in range(100) if n not in positions]))
    assert_as_deltalake()
    assert_as_deltalake(version=0)


def test_deletion_vectors_in_partitions():
    path, table = "my é", rows(range(30), group=["a b%", "c", "d"] * 10)
    deltalake.write_deltalake(path, table, partition_by="group", configuration=DELETION_VECTORS)
    adds = sorted(logged("add", path), key=lambda add: add["path"])
    delete_by_vector(adds[0], [1, 2], path)
    delete_by_vector(adds[1], range(10), path)
    assert_as_deltalake(path)
    assert len(bigalign.open(path).words) == 18


def test_damaged_deletion_vectors():
    deltalake.write_deltalake("t", rows(range(10)), configuration=DELETION_VECTORS)
    delete_by_vector(logged("add")[0], [1, 2], cardinality=3)
    refused("t", "(?i)deletion vector")
    next(Path("t").glob("*.bin")).unlink()
    refused("t", "can't read the Delta table")


def test_files_without_statistics():
    deltalake.write_deltalake("t", rows(range(10)))
    commit({"add": logged("add")[0] | {"stats": None}})
    assert_holds("t", data(range(10)))


def test_a_source_keeps_its_version():
    deltalake.write_deltalake("t", rows(range(10)))
    source = source_at("t")
    before = source.fingerprint()
    deltalake.write_deltalake("t", rows(range(5)), mode="overwrite")
    assert source.fingerprint() == before == source_at("t#version=0").fingerprint()
    assert source_at("t").fingerprint() != before
    shutil.rmtree("t")
    deltalake.write_deltalake("t", rows(range(10), 2))
    assert source_at("t").fingerprint() != before


def test_a_pickled_reader_streams_a_large_row_group():
    matrix = np.random.default_rng(0).random((50_000, 256), "float32")
    vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), 256)
    deltalake.write_deltalake("t", pa.table({"id": np.arange(len(matrix)), "vector": vectors}))
    reader = source_at("t").open(SimpleNamespace(settings={}, options=ReadOptions()))
    before, count = pa.total_allocated_bytes(), 0
    for table in pickle.loads(pickle.dumps(reader)).tables(0, None, 500):
        assert pa.total_allocated_bytes() - before < matrix.nbytes / 4
        count += len(table)
    assert count == len(matrix)


def test_empty_vacuumed_and_changed_tables():
    deltalake.write_deltalake("t", rows(range(10)))
    (file,) = Path("t").glob("*.parquet")
    deltalake.DeltaTable("t").delete()
    refused("t", "has no rows. Name another version")
    pq.write_table(rows(range(9)), file)
    refused("t#version=0", "9 rows, the log 10")
    deltalake.DeltaTable("t").vacuum(0, dry_run=False, enforce_retention_duration=False)
    refused("t#version=0", "version 0.*vacuum")


def test_tables_that_are_not_read():
    deltalake.write_deltalake("t", rows(range(3)))
    add = logged("add")[0]
    commit({"add": add | {"path": Path("other.parquet").absolute().as_uri()}})
    refused("t", "shallow clone")
    features = {"readerFeatures": ["future"], "writerFeatures": ["future"]}
    commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    refused("t", "future")
    deltalake.write_deltalake("u", rows(range(3)), configuration={"delta.columnMapping.mode": "id"})
    refused("u", "column mapping by id")


def test_a_path_that_looks_escaped():
    deltalake.write_deltalake("a b", rows(range(3)))
    shutil.copytree("a b", "a%20b")
    refused("a%20b", "Move the table")


def test_without_the_library(monkeypatch):
    deltalake.write_deltalake("t", rows(range(3)))
    monkeypatch.setitem(sys.modules, "deltalake", None)
    refused("t", r"\.\[delta\]")


def test_timestamps_stored_in_nanoseconds_are_read_in_deltas_microseconds():
    deltalake.write_deltalake("t", rows([0], seen=pa.array([0], pa.timestamp("us", "UTC"))))
    finer = rows([0], seen=pa.array([5_000_007_999], pa.timestamp("ns")))
    pq.write_table(finer, f"t/{logged('add')[0]['path']}")
    bigalign.convert("t", "out.parquet")
    assert pq.read_table("out.parquet")["seen"].cast(pa.int64()).to_pylist() == [5_000_007]


def test_a_column_of_a_user_defined_type_is_refused_with_a_way_out():
    deltalake.write_deltalake("t", rows([0]))
    (metadata,) = logged("metaData")
    schema = json.loads(metadata["schemaString"])
    vector = schema["fields"][1]
    vector["type"] = {"type": "udt", "class": "Vector", "sqlType": vector["type"]}
    commit({"metaData": metadata | {"schemaString": json.dumps(schema)}})
    refused("t", "user-defined type.*Export its rows to Parquet")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_is_told_to_spawn():
    deltalake.write_deltalake("t", rows(range(3)))
    child = multiprocessing.get_context("fork").Process(
        target=refused, args=("t", "'spawn' method")
    )
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
