"""The memory model against the measured peak of real runs."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import bigalign
from tests.support import COMMAND, process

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


@pytest.mark.skipif(sys.platform != "linux", reason="the model is measured on Linux")
def test_the_least_accepted_memory_holds_the_peak(large_stores):
    line = "align a.zarr b.zarr -o out.zarr --memory"
    least = 10**6 * int(re.search(rb"--memory (\d+)MB or more", process(f"{line} 1MB").stderr)[1])
    assert process(f"{line} {least - 1}").returncode == 1
    assert large_stores.nbytes > least

    command = [sys.executable, "-c", MEASURE, *COMMAND, *line.split(), str(least)]
    peak = int(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout)
    assert least / 2 < peak <= least  # Nor may the model ask for far more than is used.
    assert np.abs(bigalign.open("out.zarr").to_numpy() - large_stores).max() < 1e-3
