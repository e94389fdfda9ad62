"""Search where onnxruntime is missing or broken, against NumPy and against search with it."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from bigalign.kernels import byte_products
from tests.searching.test_search import scores_by_numpy
from tests.support import ROOT

SEARCH = """
import sys
import numpy as np
import bigalign
from bigalign.geometry import topk
from bigalign.kernels.byte_products import has_onnxruntime
from bigalign.searching import approximate
topk.LEAST_SCREENED_WORK, approximate.LEAST_ROWS, approximate.LEAST_QUERIES = 1, 100, 100
found = {"in memory": topk.top_k(np.load("a.npy"), np.load("b.npy"), 3).ids}
for retrieval in ("cosine", "csls"):
    for recall in (1, 0.9):
        near = bigalign.neighbors(
            "a.npy", "b.npy", all=True, k=3, retrieval=retrieval, recall=recall
        )
        ids = [int(each.neighbor) for each in near.results]
        found[f"{retrieval} {recall}"] = np.reshape(ids, (-1, 3))
np.savez(sys.argv[1], used=has_onnxruntime(), **found)
"""


def stand_in(text):
    """Return an environment in which `import onnxruntime` runs this text."""
    Path("packages").mkdir()
    Path("packages/onnxruntime.py").write_text(text)
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path("packages").resolve()), str(ROOT)])
    }


def test_only_extras_install_onnxruntime():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lists = project["optional-dependencies"] | {"required": project["dependencies"]}
    having = {name for name, each in lists.items() if re.search("onnxruntime", str(each))}
    assert having == {"search", "test", "benchmarks"}


def test_every_search_gives_the_same_results_without_it(rng):
    source, target = (rng.normal(size=(rows, 40)).astype(np.float32) for rows in (600, 1500))
    np.save("a.npy", source), np.save("b.npy", target)
    for name, environment in {"with": None, "without": stand_in("raise ImportError")}.items():
        subprocess.run([sys.executable, "-c", SEARCH, name], env=environment, check=True)
    fast, plain = np.load("with.npz"), np.load("without.npz")
    assert fast["used"] and not plain["used"]
    assert (plain["in memory"] == np.argsort(-source @ target.T)[:, :3]).all()
    for retrieval in ("cosine", "csls"):
        best = np.argsort(-scores_by_numpy(source, target, retrieval))[:, :3]
        assert (plain[f"{retrieval} 1"] == best).all() and (fast[f"{retrieval} 1"] == best).all()
        assert np.mean(list(map(np.isin, best, plain[f"{retrieval} 0.9"]))) >= 0.88
        if byte_products.largest_row_code() == 127:  # With 7 bits, it may scan other lists.
            assert (plain[f"{retrieval} 0.9"] == fast[f"{retrieval} 0.9"]).all()


@pytest.mark.parametrize("text", ["", "raise OSError('libcudnn.so')"], ids=["empty", "unloadable"])
def test_a_broken_build_counts_as_none(text):
    script = "from bigalign.kernels.byte_products import *; assert not has_onnxruntime()"
    subprocess.run([sys.executable, "-c", script], env=stand_in(text), check=True)


@pytest.mark.parametrize("dim", [1, 300, 4096])
def test_products_of_bytes_are_exact_in_float32(rng, monkeypatch, dim):
    monkeypatch.setattr(byte_products, "has_onnxruntime", lambda: False)
    queries, rows = rng.integers(1, 256, (20, dim)), rng.integers(-127, 128, (30, dim))
    queries[0], rows[:10] = 255, rng.integers(120, 128, (10, dim))
    found = byte_products.byte_products(queries.astype(np.uint8), rows.astype(np.int8))
    assert (found == (queries - 128) @ rows.T).all()
