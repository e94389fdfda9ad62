"""A Lance table that other tools search, edit and clean up between updates."""

import json
import os
import shutil
from datetime import timedelta
from multiprocessing import get_context
from pathlib import Path

import lance
import lancedb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lancedb.index import FTS, Bitmap, IvfFlat
from scipy.linalg import orthogonal_procrustes

import bigalign
from bigalign.engine.running.owner import new_token
from bigalign.files.location import Location
from bigalign.formats.lance import fragments
from bigalign.formats.lance.lance_writer import LanceInPlace
from bigalign.formats.lance.versions import Version
from bigalign.job.lease import Lease
from bigalign.model.table import as_lists
from bigalign.updating.batches import PendingFile
from tests.support import cli, rotation

REPLACE = {"existing": "replace", "no_align": True, "in_place": True}


def table_of(ids, vectors, **more):
    return pa.table({"id": list(ids), "vector": as_lists(np.asarray(vectors, "f4")), **more})


def rows_by_id(*columns, **options):
    rows = lance.dataset("t.lance").to_table(["id", *columns], **options).to_pylist()
    assert len({row["id"] for row in rows}) == len(rows)
    return {row.pop("id"): tuple(row.values()) for row in rows}


def test_lancedb_searches_a_night_through_the_indexes_that_it_made(rng):
    vectors, turn = rng.normal(size=(610, 16)).astype("f4"), rotation(rng, 16, 16)
    titles = [f"shoe {n}" for n in range(600)] + ["zebra"] * 10
    items = table_of(range(610), vectors, title=titles, shop=np.arange(610) % 3)
    served = lancedb.connect(".").create_table("t", items[:600])
    served.create_index("vector", config=IvfFlat(num_partitions=4))
    served.create_index("title", config=FTS())
    served.create_index("shop", config=Bitmap())
    before = {(each.name, each.index_type) for each in served.list_indices()}

    night = items.set_column(1, "vector", as_lists((vectors @ turn).astype("f4")))[300:]
    bigalign.update("t.lance#key=id", night, remove=[7], existing="replace", in_place=True)
    served = lancedb.connect(".").open_table("t")
    assert before < {(each.name, each.index_type) for each in served.list_indices()}
    for index in served.list_indices():
        assert served.index_stats(index.name).num_unindexed_rows == 0
    query = served.search(vectors[605]).fast_search().limit(1)
    assert "ANNSubIndex" in query.explain_plan() and query.to_list()[0]["id"] == 605
    found = served.search("zebra", query_type="fts").limit(50).to_list()
    assert sorted(row["id"] for row in found) == list(range(600, 610))
    assert served.search(vectors[7]).limit(1).to_list()[0]["id"] != 7
    # The table has remembered its key, and removing needs no --existing.
    assert bigalign.update("t.lance", remove=[8], in_place=True).summary["removed"] == 1


def test_a_full_text_index_on_the_key_is_not_replaced():
    table = lance.write_dataset(table_of(["red shoe", "hat"], np.eye(2)), "t.lance")
    table.create_scalar_index("id", "INVERTED")
    bigalign.update("t.lance", table_of(["sock"], [[1, 1]]), **REPLACE)
    indexes = lance.dataset("t.lance").describe_indices()
    assert {(i.index_type, i.num_rows_indexed) for i in indexes} == {("Inverted", 3), ("BTree", 3)}


def test_row_ids_blobs_categories_and_rows_without_a_vector_survive(monkeypatch):
    monkeypatch.setattr(fragments, "_MERGE_BYTES", 1)  # A merge for each row.
    columns = {
        "id": pa.array(range(4)),
        "vector": pa.array([[1, 0], [0, 1], None, None], pa.list_(pa.float32(), 2)),
        "image": lance.blob_array([b"a", b"b", b"c", b"d"]),
        "kind": pa.array(list("wxyz")).dictionary_encode(),
    }
    options = {"enable_stable_row_ids": True, "data_storage_version": "2.2"}
    lance.write_dataset(pa.table(columns), "t.lance", **options)
    night = table_of([1, 2, 9], np.ones((3, 2)), kind=[None, None, "new"])
    summary = bigalign.update("t.lance#key=id", night, remove=[3], changes="c.parquet", **REPLACE)
    assert [summary.summary[name] for name in ("added", "changed", "removed")] == [1, 2, 1]
    assert rows_by_id("_rowid", "vector", "image", "kind", blob_handling="all_binary") == {
        0: (0, [1, 0], b"a", "w"),
        1: (1, [1, 1], b"b", "x"),
        2: (2, [1, 1], b"c", "y"),
        9: (4, [1, 1], None, "new"),
    }
    assert {"id": 3, "change": "removed"} in pq.read_table("c.parquet")[:].select(
        ["id", "change"]
    ).to_pylist()
    bigalign.update("t.lance", table_of([0], [[1, 0]], image=[b"fresh"]), **REPLACE)
    bigalign.convert("t.lance", "out.parquet")
    assert pq.read_table("out.parquet").sort_by("id")["image"].to_pylist() == [
        b"fresh",
        b"b",
        b"c",
        None,
    ]


def test_a_categorical_key_and_a_string_view_column_are_updated():
    notes = pa.array(["one", "two"], pa.string_view())
    old = table_of("ab", np.eye(2), note=notes)
    pq.write_table(old.set_column(0, "id", old["id"].dictionary_encode()), "a.parquet")
    night = table_of("bc", np.ones((2, 2)), note=pa.array([None, "three"], pa.string_view()))
    expected = {"a": ([1, 0], "one"), "b": ([1, 1], "two"), "c": ([1, 1], "three")}
    bigalign.update("a.parquet#key=id", night, "b.parquet", existing="replace", no_align=True)
    written = pq.read_table("b.parquet")
    assert written.schema == pq.read_schema("a.parquet")
    assert {row["id"]: (row["vector"], row["note"]) for row in written.to_pylist()} == expected
    bigalign.convert("a.parquet#key=id", "t.lance")
    bigalign.update("t.lance", night, **REPLACE)
    assert rows_by_id("vector", "note") == expected


def test_a_value_that_its_column_cannot_hold_is_an_error():
    lance.write_dataset(table_of([1], [[1, 0]], price=pa.array([1], pa.float32())), "t.lance")
    with pytest.raises(bigalign.Error, match="'price' can't be stored as float"):
        bigalign.update("t.lance", table_of([1], [[1, 1]], price=[1e300]), **REPLACE)
    assert lance.dataset("t.lance").version == 1


@pytest.mark.parametrize("how", ["append", "merge"])
def test_an_insert_just_before_the_commit_is_a_lost_race(how, monkeypatch):
    lance.write_dataset(table_of([1], [[1, 0]]), "t.lance")
    pq.write_table(table_of([2], [[0, 1]]), "new.parquet")

    def other_writer(version):
        table, row = lance.dataset("t.lance"), table_of([2], [[1, 1]])
        if how == "append":
            table.insert(row)
        else:
            table.merge_insert("id").when_not_matched_insert_all().execute(row)

    line = "update t.lance new.parquet --existing replace --no-align --batch b --changes c.csv"
    with monkeypatch.context() as patch:
        patch.setattr(Version, "require_latest", other_writer)
        assert cli(line).status == 75
    assert sorted(os.listdir()) == ["new.parquet", "t.lance"]
    assert cli(line).status == 0 and rows_by_id("vector") == {1: ([1, 0],), 2: ([0, 1],)}


def two_nights(rng):
    vectors = rng.normal(size=(300, 8))
    lance.write_dataset(table_of(range(300), vectors), "t.lance")
    nights = [table_of(range(300), vectors @ rotation(rng, 8, 8)) for _ in range(2)]
    options = {"existing": "replace", "in_place": True}
    return nights, lambda n: bigalign.update("t.lance", nights[n], batch=str(n), **options)


def clean_up():
    lance.dataset("t.lance").delete("id = 5")
    lance.dataset("t.lance").cleanup_old_versions(timedelta(0), error_if_tagged_old_versions=False)


def test_the_latest_map_outlives_other_tools_edits_and_clean_ups(rng):
    _, run = two_nights(rng)
    monday = run(0)
    lance.dataset("t.lance").tags.create("release", monday.summary["version"])
    tuesday = run(1)
    clean_up()
    assert np.array_equal(bigalign.Map.load("t.lance").matrix, tuesday.map.matrix)
    tagged = bigalign.Map.load(f"t.lance#version={monday.summary['version']}")
    assert np.array_equal(tagged.matrix, monday.map.matrix)
    assert not run(1).summary["applied"]


def test_a_map_that_a_clean_up_took_is_an_error_and_never_an_older_one(rng, monkeypatch):
    _, run = two_nights(rng)
    run(0)
    monkeypatch.setattr(LanceInPlace, "maintain", lambda sink: None)  # As after a kill.
    run(1)
    clean_up()
    with pytest.raises(bigalign.Error, match="cleaned up"):
        bigalign.Map.load("t.lance")


@pytest.mark.parametrize(("folder", "named"), [("_bigalign", "The map"), ("_indices", "The index")])
def test_verify_finds_a_missing_map_or_index(rng, folder, named):
    two_nights(rng)[1](0)
    assert cli("info t.lance --verify").status == 0
    shutil.rmtree(f"t.lance/{folder}")
    outcome = cli("info t.lance --verify")
    assert (outcome.status, named in outcome.out) == (1, True)


def _die_at(folder, line, owner, method):
    os.chdir(folder)
    setattr(owner, method, lambda *_: os._exit(9))
    cli(line)


@pytest.mark.parametrize(
    ("owner", "method", "is_committed"),
    [
        (PendingFile, "prepare", False),
        (LanceInPlace, "commit", False),
        (PendingFile, "commit", True),
        (LanceInPlace, "maintain", True),
    ],
)
@pytest.mark.slow
def test_the_same_command_finishes_a_night_that_was_killed(rng, owner, method, is_committed):
    nights, _ = two_nights(rng)
    pq.write_table(nights[0], "new.parquet")
    line = "update t.lance new.parquet --existing blend --batch b --changes c.parquet"
    line += " --save-map m.npz --json"
    context = get_context("forkserver")
    context.set_forkserver_preload([__name__, "bigalign.verbs.update"])
    child = context.Process(target=_die_at, args=(os.getcwd(), line, owner, method))
    child.start()
    child.join()
    assert child.exitcode == 9 and (lance.dataset("t.lance").version > 1) == is_committed
    assert is_committed or not Path("c.parquet").exists()
    assert json.loads(cli(line).out)["applied"] != is_committed
    assert sorted(os.listdir()) == ["c.parquet", "m.npz", "new.parquet", "t.lance"]
    feed = pq.read_table("c.parquet").to_pylist()
    assert len(feed) > 250 and {(r["id"], *r["vector"]) for r in feed} <= {
        (key, *vector) for key, (vector,) in rows_by_id("vector").items()
    }
    assert [each.num_rows_indexed for each in lance.dataset("t.lance").describe_indices()] == [300]


def test_a_scheduler_gets_json_and_a_status_that_it_can_act_on():
    lance.write_dataset(table_of([1, 2], np.eye(2), other=[5, 6]), "t.lance")
    Path("gone.txt").write_text("2\n")
    for line in ("update t.lance --nonsense --json", "update t.lance t.lance --json"):
        outcome = cli(line)
        assert outcome.status == 2 and json.loads(outcome.out)["error"]
    line = "update t.lance#key=id --remove gone.txt"
    lock = Lease(Location.of("t.lance"), new_token(), Location.of("."))
    assert cli(line).status == 75
    lock.release()
    printed = cli(line).out.splitlines()[-1].partition(": ")[0]
    assert list(bigalign.open(printed).words) == ["1"]


@pytest.mark.parametrize("anchor", ["t.lance#version=1", "first.parquet"])
def test_an_anchored_night_is_fitted_onto_the_anchor(rng, anchor):
    first = rng.normal(size=(400, 8))
    pq.write_table(table_of(range(400), first), "first.parquet")
    lance.write_dataset(pq.read_table("first.parquet"), "t.lance")
    drifted = first @ np.linalg.qr(np.eye(8) + rng.normal(size=(8, 8)) / 8)[0] * -1
    drifted *= np.sign(np.sum(drifted * first, axis=0))
    lance.write_dataset(table_of(range(400), drifted), "t.lance", mode="overwrite")
    new = (first + rng.normal(size=(400, 8)) / 10) @ rotation(rng, 8, 8)
    options = {"existing": "replace", "in_place": True, "scale": "none"}
    result = bigalign.update("t.lance", table_of(range(400), new), anchor=anchor, **options)
    expected = new @ orthogonal_procrustes(new, first)[0]
    np.testing.assert_allclose(result[list(map(str, range(400)))], expected, atol=1e-4)
    lengths = np.linalg.norm(expected, axis=1) * np.linalg.norm(first, axis=1)
    cosine = np.mean(np.sum(expected * first, axis=1) / lengths)
    assert result.summary["anchor_cosine"] == pytest.approx(cosine, abs=1e-4)
    stranger = table_of(range(400), first @ rotation(rng, 8, 8) @ np.roll(np.eye(8), 1, 0))
    with pytest.raises(bigalign.PoorFit, match=r"not in one space.*As the anchor"):
        bigalign.update("t.lance", table_of(range(400), new), anchor=stranger, **options)


def test_a_retry_reports_its_nights_version():
    bigalign.convert(bigalign.from_arrays(np.arange(9), np.eye(9)), "t.lance")
    first, retry = (bigalign.update("t.lance", remove=[1], batch="a", in_place=True) for _ in "12")
    assert first.summary["version"] == retry.summary["version"] < lance.dataset("t.lance").version


def test_a_merge_that_began_before_a_night_does_not_repeat_its_key(rng):
    rows = rng.normal(size=(51, 4)).astype(np.float32)
    bigalign.convert(bigalign.from_arrays(np.arange(50), rows[:50]), "t.lance")
    stale, new = lance.dataset("t.lance"), bigalign.from_arrays([50], rows[50:])
    bigalign.update("t.lance", new, in_place=True, existing="keep", no_align=True)
    theirs = pa.table({"word": [50], "vector": [rows[0]]}).cast(stale.schema)
    stale.merge_insert("word").when_not_matched_insert_all().execute(theirs)
    assert lance.dataset("t.lance").count_rows("word = 50") == 1


@pytest.mark.parametrize("existing", ["replace", "blend"])
def test_an_anchor_outlives_the_tables_own_clean_up(rng, existing):
    first, options = rng.normal(size=(300, 8)), {"interval": 1, "older_than_seconds": 0}
    lance.write_dataset(table_of(range(300), first), "t.lance", auto_cleanup_options=options)
    night = {"existing": existing, "anchor": "t.lance#version=1", "in_place": True}
    for batch, is_applied in (("a", True), ("b", True), ("a", False)):
        new = table_of(range(300), first @ rotation(np.random.default_rng(ord(batch)), 8, 8))
        assert (
            bigalign.update("t.lance", new, batch=batch, **night).summary["applied"] == is_applied
        )
    versions = [each["version"] for each in lance.dataset("t.lance").versions()]
    assert 1 in versions and 2 not in versions
    np.testing.assert_allclose(bigalign.open("t.lance#version=1").to_numpy(), first, atol=1e-6)
