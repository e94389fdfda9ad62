"""Lance tables, checked with Lance's own reader."""

import json
import os
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from threading import Barrier

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigalign
from bigalign.engine.running.owner import new_token
from bigalign.files.location import Location
from bigalign.formats.lance import upkeep
from bigalign.formats.lance.versions import Version
from bigalign.job import job
from bigalign.model.table import as_lists
from tests.support import cli, rotation

REPLACE = {"existing": "replace", "no_align": True, "in_place": True}


def rows(keys, value):
    return bigalign.from_arrays(keys, np.full((len(keys), 4), value, np.float32))


def opened(path, version=None):
    return lance.dataset(path, version, storage_options=Location.of(path).object_store_options())


def held(path, version=None):
    table = opened(path, version).to_table().to_pydict()
    assert len(set(table["word"])) == len(table["word"])
    return {word: vector[0] for word, vector in zip(table["word"], table["vector"], strict=True)}


def test_a_night_is_one_version_with_its_batch_and_map_and_can_be_undone(rng):
    vectors, turn = rng.normal(size=(1500, 8)).astype("f4"), rotation(rng, 8, 8)
    table = pa.table({"sku": range(1500), "v": as_lists(vectors), "price": np.arange(1500.0)})
    pq.write_table(table, "t.parquet")
    assert cli("convert t.parquet -o t.lance").status == 0
    first = opened("t.lance").version
    assert [each.field_names for each in opened("t.lance").describe_indices()] == [["sku"]]
    new = np.vstack([vectors[1200:], vectors[:1]]) + rng.normal(size=(301, 8)) / 100
    bigalign.convert(bigalign.from_arrays([*range(1200, 1500), 9000], new @ turn), "new.zarr")
    Path("gone.txt").write_text("7\n1100\nnone\n")
    night = "new.zarr --existing replace --remove gone.txt --batch mon --json"
    expected = json.loads(cli(f"update t.parquet {night} -o expected.parquet").out)
    line = f"update t.lance {night} --changes c.parquet --save-map m.npz"
    found = json.loads(cli(line).out)
    for name in ("added", "changed", "removed", "left", "rows"):
        assert found[name] == expected[name]
    today, reference = (
        opened("t.lance").to_table().sort_by("sku"),
        pq.read_table("expected.parquet"),
    )
    assert today.drop_columns("v").to_pydict() == reference.drop_columns("v").to_pydict()
    np.testing.assert_allclose(today["v"].to_pylist(), reference["v"].to_pylist(), atol=1e-5)
    assert len(pq.read_table("c.parquet")) == 303
    assert json.loads(cli(line).out)["applied"] is False
    assert found["version"] == first + 1
    later = bigalign.info("t.lance").details["versions"][first + 1 :]
    assert {each["operation"] for each in later} == {"maintenance"}
    assert np.array_equal(bigalign.open("t.lance").map.matrix, bigalign.Map.load("m.npz").matrix)
    assert np.array_equal(bigalign.open(f"t.lance#version={first}").to_numpy(), vectors)

    assert cli(f"restore t.lance --version {first}").status == 0
    assert opened("t.lance").to_table().to_pydict() == table.to_pydict()
    assert "Batch 'mon'.  Rows: 1 added, 300 changed, 2 removed" in cli("info t.lance").out
    assert cli(f"apply t.lance#version={first + 1} new.zarr -o mapped.lance").status == 0
    assert json.loads(cli(f"{line} --overwrite").out)["applied"] is True


def test_what_is_refused_commits_nothing(rng, monkeypatch):
    for name in ("t.lance", "noise.zarr"):
        bigalign.convert(bigalign.from_arrays(range(400), rng.normal(size=(400, 4))), name)
    Path("other.lance").mkdir()
    Path("other.lance/notes").write_text("mine")
    before = opened("t.lance").version
    for line, status, message in [
        ("update t.lance noise.zarr --existing replace --min-precision 0.9", 3, "P@1"),
        ("update noise.zarr t.lance --existing replace", 2, "not a Lance table"),
        ("update t.lance#version=1 noise.zarr --existing keep", 2, "Drop #version="),
        ("convert noise.zarr -o t.lance", 1, "--overwrite"),
        ("convert noise.zarr -o other.lance --overwrite", 1, "never replaced"),
        ("restore t.lance --version 9", 1, "has no version 9"),
    ]:
        outcome = cli(line)
        assert (outcome.status, message in outcome.err) == (status, True), outcome.err
    with pytest.raises(bigalign.Error, match="every row"):
        bigalign.update("t.lance", remove=list(range(400)), **REPLACE)
    assert opened("t.lance").version == before
    bigalign.convert(rows(["a", "a"], 1), "t.lance", overwrite=True)
    assert len(bigalign.open(f"t.lance#version={before}")) == 400
    with pytest.raises(bigalign.Error, match="several rows with the key 'a'"):
        bigalign.update("t.lance", rows(["a"], 2), **REPLACE)
    monkeypatch.setitem(sys.modules, "lance", None)
    assert ".[lance]" in cli("info t.lance").err


@pytest.mark.parametrize(
    "keys",
    [
        pa.array(["it's", "a\\", "b\\'\"%é", "''"]),
        pa.array(list("abcd"), pa.large_string()),
        pa.array([2**64 - 1, 0, 5, 6], pa.uint64()),
        pa.array([uuid.UUID(int=n).bytes for n in range(4)], pa.binary(16)),
    ],
    ids=lambda keys: str(keys.type),
)
def test_another_tool_s_table_is_updated_by_any_key(keys):
    table = pa.table({"Item id": keys, "v": as_lists(np.ones((4, 4), "f4"))})
    lance.write_dataset(table, "t.lance", enable_stable_row_ids=keys.type == pa.large_string())
    for value in (2, 3):  # Without an index, and then with one.
        bigalign.update("t.lance", rows(keys[value - 2 :], value), **REPLACE)
    found = opened("t.lance").to_table().to_pydict()
    assert found == {"Item id": keys.to_pylist(), "v": [[n] * 4 for n in (2, 3, 3, 3)]}


def test_compaction_and_cleanup_keep_rows_and_batches(monkeypatch):
    monkeypatch.setattr(upkeep, "MOST_SMALL_FRAGMENTS", 2)
    bigalign.convert(rows(range(5), 1), "t.lance")
    for night in range(3):
        bigalign.update("t.lance", rows([night, 10 + night], 2), batch=str(night), **REPLACE)
    table = opened("t.lance")
    assert len(table.get_fragments()) <= 2
    assert table.describe_indices()[0].num_rows_indexed == 8
    table.cleanup_old_versions(retain_versions=1)
    assert not bigalign.update("t.lance", rows([0, 10], 2), batch="0", **REPLACE).summary["applied"]
    with pytest.raises(bigalign.PoorFit, match="other data"):
        bigalign.update("t.lance", rows([0], 9), batch="0", **REPLACE)
    assert held("t.lance") == {3: 1, 4: 1} | dict.fromkeys([0, 1, 2, 10, 11, 12], 2)


def run_nights(path, started, first):
    for night in range(first, 10**6):
        bigalign.update(path, rows([0, 1, night], night), batch=str(night), **REPLACE)
        started.set()


def check_kills(path, rng):
    bigalign.convert(rows([0, 1], 1), path)
    context = get_context("forkserver")
    context.set_forkserver_preload([__name__, "bigalign.verbs.update"])
    for _ in range(3):
        started = context.Event()
        arguments = (dict(os.environ), path, started, max(held(path)))
        child = context.Process(target=_in_environment, args=arguments)
        child.start()
        try:
            assert started.wait(60)
            time.sleep(rng.uniform(0, 0.25))
        finally:
            child.kill()
            child.join()
    for each in opened(path).versions():
        found = held(path, each["version"])
        last = max(found)
        assert found == {n: n for n in range(2, last + 1)} | {0: last, 1: last}
        batches = Version(Location.of(path), str(each["version"])).record.batches
        assert batches == [str(n) for n in range(2, last + 1)]


def _in_environment(environment, path, started, last):
    os.environ.update(environment)
    run_nights(path, started, last + 1)


def check_two_writers(path, monkeypatch):
    """As if the lock had failed: both have read one version, and commit at the same moment."""
    bigalign.convert(rows([0], 1), path)
    both, require_latest, lease = Barrier(2), Version.require_latest, job.Lease

    def write(key):
        try:
            return bigalign.update(path, rows([key], key), batch=str(key), **REPLACE).summary
        except bigalign.Error as error:
            return str(error)

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(job, "Lease", lambda at, token, to: lease(at.plus(token), token, to))
        patch.setattr(Version, "require_latest", lambda it: (require_latest(it), both.wait(60)))
        outcomes = dict(zip((2, 3), pool.map(write, (2, 3)), strict=True))
    (loser,) = [key for key, outcome in outcomes.items() if "Another writer" in outcome]
    assert held(path) == {0: 1, 5 - loser: 5 - loser}
    held_lock = lease(Location.of(path), new_token(), Location.of(path).parent)
    assert "is being written" in write(loser)
    held_lock.release()
    assert write(loser)["applied"]
    assert held(path) == {0: 1, 2: 2, 3: 3}


def test_every_version_is_whole_after_kills(rng):
    check_kills(os.path.abspath("t.lance"), rng)


def test_of_two_writers_one_commits_and_the_other_is_told(monkeypatch):
    check_two_writers("t.lance", monkeypatch)
