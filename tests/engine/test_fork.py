"""A forked child that exits leaves its parent's scratch, locks and drafts alone."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT, listing

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here")

PRELUDE = """
import gc, glob, os, sys, tempfile
import numpy as np
import bigalign
from tests.support import shrunk
tempfile.tempdir = os.getcwd()
np.save("a.npy", rows := np.arange(1, 4001, dtype="f4").reshape(-1, 4))
"""
LAZY_RESULT = """
with shrunk():
    opened = bigalign.open("a.npy", memory="100kB")
assert glob.glob("bigalign-scratch-*/*/*")
for drops_it in (False, True):
    if not os.fork():
        if drops_it:
            del opened
            gc.collect()
        sys.exit()
    os.wait()
    assert np.array_equal(opened.to_numpy(), rows)
"""
RUNNING_JOB = """
from bigalign.arguments.signatures import ConvertArgs
from bigalign.job.job import start
with start(ConvertArgs("a.npy"), {"input": "a.npy"}, files=["out.txt"]) as job:
    job.files[0].write(b"kept")
    scratch = job.run.scratch()
    if not os.fork():
        sys.exit()
    os.wait()
    assert os.path.exists("out.txt.lock") and scratch.location.exists()
assert open("out.txt").read() == "kept"
"""


@pytest.mark.parametrize(
    ("program", "left"),
    [(LAZY_RESULT, ["a.npy"]), (RUNNING_JOB, ["a.npy", "out.txt"])],
    ids=["lazy result", "running job"],
)
def test_only_the_parent_cleans_up(program, left):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", PRELUDE + program]
    subprocess.run(command, env=environment, check=True, timeout=120)
    assert listing() == left
