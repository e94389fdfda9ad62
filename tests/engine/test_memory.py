"""The memory model against the measured peak of real runs."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import bigalign
from tests.support import COMMAND, cli

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the model is measured on Linux")
ROWS, DIM = 400_000, 256
# On Linux a child's peak starts at its parent's size, so a small process stands in between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.fixture
def large_stores(rng, tmp_path):
    """The same rows under the same words, in unrelated orders."""
    vectors = rng.random((ROWS, DIM), np.float32)
    for name, order in (("a.zarr", np.arange(ROWS)), ("b.zarr", rng.permutation(ROWS))):
        bigalign.convert(bigalign.from_arrays([f"w{n}" for n in order], vectors[order]), name)
    yield vectors
    for store in tmp_path.iterdir():
        shutil.rmtree(store)


def least_and_peak(line):
    refusal = cli(f"{line} --memory 1MB").err
    least = 10**6 * int(re.search(r"--memory (\d+)MB or more", refusal)[1])
    assert cli(f"{line} --memory {least - 1}").status == 1
    command = [sys.executable, "-c", MEASURE, *COMMAND, *line.split(), "--memory", str(least)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120)
    return least, int(done.stdout)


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
