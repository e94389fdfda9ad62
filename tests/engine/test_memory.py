"""The memory model against the measured peak of real runs."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigalign
from bigalign.engine.running import memory
from tests.support import COMMAND, cli

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the model is measured on Linux")
ROWS, DIM = 400_000, 256
# On Linux a child's peak starts at its parent's size, so a small process stands in between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
# Like a notebook's kernel, this has threads of its own, and glibc gives each an arena.
AMONG_THREADS = """
import sys, threading
from bigalign.cli import main
for _ in range(5):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
sys.exit(main(sys.argv[1:]))
"""


def save_twice(vectors, rng, folder):
    """Save the same rows under the same words, in unrelated orders."""
    for name, order in (
        ("a.zarr", np.arange(len(vectors))),
        ("b.zarr", rng.permutation(len(vectors))),
    ):
        bigalign.convert(
            bigalign.from_arrays([f"w{n}" for n in order], vectors[order]), folder / name
        )


@pytest.fixture
def large_stores(rng, tmp_path):
    vectors = rng.random((ROWS, DIM), np.float32)
    save_twice(vectors, rng, tmp_path)
    yield vectors
    for store in tmp_path.iterdir():
        shutil.rmtree(store)


@pytest.fixture(scope="module")
def shared_inputs(tmp_path_factory):
    """Stores of 205 MB: with the libraries, either would overfill the least budget."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("inputs")
    vectors = rng.random((ROWS // 2, DIM), np.float32)
    save_twice(vectors, rng, folder)
    few = bigalign.from_arrays([f"w{n}" for n in range(2000)], vectors[:2000])
    bigalign.fit(few, few, folder / "map.npz")
    (folder / "pairs.txt").write_text("".join(f"w{n} w{n}\n" for n in range(0, len(vectors), 2000)))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def inputs(shared_inputs, tmp_path):
    for path in shared_inputs.iterdir():
        Path(path.name).symlink_to(path)
    yield
    shutil.rmtree(tmp_path)


def peak_of(line, program=COMMAND):
    command = [sys.executable, "-c", MEASURE, *program, *line.split()]
    return int(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout)


def least_and_peak(line, program=COMMAND):
    refusal = cli(f"{line} --memory 1MB").err
    least = 10**6 * int(re.search(r"--memory (\d+)MB or more", refusal)[1])
    assert cli(f"{line} --memory {least - 1}").status == 1
    return least, peak_of(f"{line} --memory {least}", program)


@pytest.mark.slow
def test_the_least_accepted_memory_holds_the_peak(large_stores):
    least, peak = least_and_peak("align a.zarr b.zarr -o out.zarr")
    assert large_stores.nbytes > least
    assert least / 2 < peak <= least  # Nor may the model ask for far more than is used.
    assert np.abs(bigalign.open("out.zarr").to_numpy() - large_stores).max() < 1e-3


@pytest.mark.slow
def test_long_keys_stay_within_the_budget(rng):
    keys = [f"{n:04000}" for n in range(20_000)]
    bigalign.convert(bigalign.from_arrays(keys, rng.random((len(keys), 4))), "a.parquet")
    least, peak = least_and_peak("align a.parquet a.parquet -o out.zarr")
    assert peak <= least and list(bigalign.open("out.zarr").words) == keys


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "fit a.zarr b.zarr -o out.npz",
        "apply map.npz a.zarr -o out.zarr",
        "convert a.zarr -o out.parquet",
        "average a.zarr b.zarr --no-align -o out.zarr",
        "update a.zarr b.zarr --no-align --existing blend -o out.zarr",
        "pool a.zarr -o out.zarr",
        "unify a.zarr b.zarr a.zarr#name=c -o out",
        "track a.zarr b.zarr a.zarr#name=c -o out.parquet --report out.html",
        "joint a.zarr b.zarr -o out.zarr --target-output other.zarr",
        "compare a.zarr b.zarr --no-align --drift out.parquet",
        "neighbors a.zarr b.zarr --word w1 --word w2",
        "evaluate translation a.zarr b.zarr --test pairs.txt",
    ],
    ids=lambda line: line.split()[0],
)
def test_every_verb_stays_within_the_least_memory_that_it_accepts(inputs, line):
    least, peak = least_and_peak(line)
    assert peak <= least


@pytest.mark.slow
def test_a_callers_threads_dont_raise_the_peak(inputs):
    line = "joint a.zarr b.zarr -o out.zarr --target-output other.zarr"
    least, peak = least_and_peak(line, [sys.executable, "-c", AMONG_THREADS])
    assert peak <= least


@pytest.mark.slow
def test_info_and_restore_hold_no_rows(inputs):
    pytest.importorskip("lance")
    bigalign.convert("a.zarr", "a.lance")
    bigalign.update("a.lance", remove=["w1"], existing="keep")
    for line in ("info a.zarr", "restore a.lance --version 1"):
        assert peak_of(line) <= memory.least_memory(memory.Needs())


@pytest.mark.slow
@pytest.mark.parametrize(("key_bytes", "text_bytes"), [(8, 16_000), (2000, 8)])
def test_long_cells_in_lance_stay_within_the_budget(rng, key_bytes, text_bytes):
    rows, text = 16_000, rng.bytes(text_bytes + 8000).hex()
    for name in ("a.parquet", "b.parquet"):
        columns = {
            "id": [f"{n:0{key_bytes}}" for n in range(rows)],
            "vector": list(rng.random((rows, 32), np.float32)),
            "text": [text[n : n + text_bytes] for n in range(rows)],
        }
        pq.write_table(pa.table(columns), name, row_group_size=2000)
    for line in (
        "convert a.parquet#key=id -o t.lance",
        "update t.lance b.parquet --existing replace --no-align --changes c.parquet",
    ):
        least, peak = least_and_peak(line)
        assert peak <= least


@pytest.mark.slow
def test_drift_that_is_all_ties_is_sorted_within_the_budget(rng):
    keys = [f"{n:02000}" for n in range(40_000)]
    bigalign.convert(
        bigalign.from_arrays(keys, np.eye(4)[rng.integers(4, size=len(keys))]), "a.zarr"
    )
    least, peak = least_and_peak("compare a.zarr a.zarr --no-align --drift drift.parquet")
    assert peak <= least and pq.read_table("drift.parquet")["word"].to_pylist() == keys


def long_keys(count, size):
    """Keys that share no order with their rows, so that a few of them touch all of an index."""
    return [f"{n * 7919 % count:x}".ljust(size, "/") for n in range(count)]


@pytest.mark.slow
def test_keys_that_outweigh_the_budgets_room_are_updated_in_place(rng):
    lance = pytest.importorskip("lance")
    keys, rows = long_keys(100_000, 2000), rng.normal(size=(100_000, 4)).astype(np.float32)
    bigalign.convert(bigalign.from_arrays(keys, rows), "t.lance")
    bigalign.convert(bigalign.from_arrays(keys, 1.01 * rows), "night.parquet")
    least, peak = least_and_peak("update t.lance night.parquet --existing replace --no-align")
    table = lance.dataset("t.lance")
    assert peak <= least
    assert [index.num_rows_indexed for index in table.describe_indices()] == [len(keys)]
    found = table.to_table(filter=f"word = '{keys[77]}'")["vector"].to_pylist()
    assert np.allclose(found, 1.01 * rows[77:78]) and table.count_rows() == len(keys)


@pytest.mark.slow
@pytest.mark.parametrize("file_format", ["2.0", "2.1"])
def test_wide_cells_of_another_writers_lance_table_stay_within_the_budget(rng, file_format):
    lance = pytest.importorskip("lance")
    cells = [rng.bytes(30_000) for _ in range(12_000)]
    vectors = pa.FixedSizeListArray.from_arrays(rng.random(4 * len(cells), np.float32), 4)
    table = pa.table({"id": np.arange(len(cells)), "vector": vectors, "audio": cells})
    lance.write_dataset(table.to_reader(1000), "t.lance", data_storage_version=file_format)
    least, peak = least_and_peak("convert t.lance#key=id -o out.parquet")
    assert peak <= least
    assert pq.read_table("out.parquet")["audio"].to_pylist() == cells


@pytest.mark.slow
@pytest.mark.parametrize(("distinct", "k"), [(1, 10), (9000, 500)], ids=["ties", "large k"])
def test_a_search_in_which_most_rows_contend_stays_within_the_budget(rng, distinct, k):
    rows = rng.normal(size=(distinct, 6)).astype(np.float32)
    np.save("a.npy", np.resize(rows, (9000, 6)))
    least, peak = least_and_peak(f"neighbors a.npy --all -k {k} -o out.parquet")
    assert peak <= least and pq.read_metadata("out.parquet").num_rows == 9000 * k


@pytest.mark.slow
@pytest.mark.parametrize("output", ["", "-o out.parquet"], ids=["no output", "output"])
def test_tracks_table_of_long_keys_stays_within_the_budget(rng, output):
    keys, rows = long_keys(190_000, 1500), rng.normal(size=(190_000, 4))
    for name in ("a.zarr", "b.zarr"):
        bigalign.convert(bigalign.from_arrays(keys, rows + rng.normal(0, 0.05, rows.shape)), name)
    least, peak = least_and_peak(f"track a.zarr b.zarr --no-align {output}")
    assert peak <= least
