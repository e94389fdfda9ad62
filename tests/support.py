"""Small data, independent references, and ways to make small data behave like large."""

import io
import json
import os
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.linalg import block_diag

import bigalign
from bigalign.cli import main
from bigalign.engine.running import memory

# Modules load lazily. One that first loaded inside `shrunk` would keep its tiny constants.
for name in dir(bigalign):
    getattr(bigalign, name)

MODULES = [module for name, module in sys.modules.items() if name.startswith("bigalign.")]
# Other sizes under the same names.
OWN_SIZES = {
    ("bigalign.searching.approximate", "BLOCK_BYTES"),
    ("bigalign.formats.fasttext", "SEGMENT_BYTES"),
}
COMMAND = [sys.executable, "-m", "bigalign"]
ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests/fixtures"


@contextmanager
def shrunk(chunk_bytes=400):
    """Scale chunks, blocks and the memory model down, so that `memory` can be a few kilobytes
    and a hundred rows take many chunks, partitions and spills."""
    sizes = {
        "CHUNK_BYTES": chunk_bytes,
        "BLOCK_BYTES": chunk_bytes,
        "SEGMENT_BYTES": 3 * chunk_bytes,
    }
    with pytest.MonkeyPatch.context() as patch:
        for module, name in product(MODULES, sizes):  # Some are imported by value.
            if hasattr(module, name) and (module.__name__, name) not in OWN_SIZES:
                patch.setattr(module, name, sizes[name])
        for name in ("LIBRARIES", "COMPILER", "STREAM"):
            patch.setattr(memory, name, 0)
        patch.setattr(memory, "MB", 1)
        patch.setattr(memory, "SMALLEST_GROUP", 400)
        patch.setattr(memory, "_AMPLE_RANGE", 1)
        patch.setattr(memory, "_LEAST_WINDOW", 400)
        yield


seeds = st.integers(0, 2**32 - 1)
chunk_sizes = st.sampled_from([150, 400, 1500, 2**24])
budgets = st.sampled_from(["30kB", "100kB", "1GB"])


@dataclass
class Data:
    words: list
    vectors: np.ndarray

    @property
    def embeddings(self):
        return bigalign.from_arrays(self.words, self.vectors)

    def save(self, path, **options):
        bigalign.convert(self.embeddings, path, **options)
        return path

    def rows_of(self, words):
        return self.vectors[[self.words.index(word) for word in words]]

    def shared_with(self, other):
        return [word for word in dict.fromkeys(self.words) if word in other.words]


def rotation(rng, rows, columns):
    return np.linalg.qr(rng.normal(size=(max(rows, columns),) * 2))[0][:rows, :columns]


def related(rng, rows=120, dims=(6, 6), overlap=0.7, noise=0.05, dtype=np.float64):
    """Embeddings of the same things, whose vocabularies overlap and have unrelated orders."""
    shared = int(rows * overlap)
    things = rng.normal(size=(shared + len(dims) * rows, max(dims))) + 0.3
    made = []
    for side, dim in enumerate(dims):
        own = shared + side * rows + np.arange(rows - shared)
        ids = rng.permutation(np.concatenate([np.arange(shared), own]))
        vectors = things[ids] @ rotation(rng, max(dims), dim) * rng.uniform(0.5, 2)
        vectors += noise * rng.normal(size=vectors.shape)
        made.append(Data([f"wörd{i}" for i in ids], vectors.astype(dtype)))
    return made


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def plain(**options):
    """The paper's closed form with these options: every pair, and no offset unless asked for."""
    return {"no_robust": True, "no_shift": not {"shift", "center"} & options.keys()} | options


def reference_fit(
    b, a, scale="match", shift=False, center=False, pair_weighting="uniform", no_reflection=False
):
    """The paper's closed forms in plain NumPy: functions that move each side, and the scale."""
    b, a = b.astype(float), a.astype(float)
    product = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    w = {"uniform": np.ones(len(a)), "norm": product, "cosine": 1 / product}[pair_weighting]
    b_mean, a_mean = (np.average(x, axis=0, weights=w) * (shift or center) for x in (b, a))
    b, a = b - b_mean, a - a_mean
    u, _, vt = np.linalg.svd((b.T * w) @ a, full_matrices=False)
    if no_reflection and np.linalg.det(u @ vt) < 0:
        u[:, -1] *= -1
    moved = b @ u @ vt
    s = {
        "none": 1,
        "fit": w @ (moved * a).sum(1) / (w @ (moved**2).sum(1)),
        "match": np.sqrt(w @ (a**2).sum(1) / (w @ (moved**2).sum(1))),
    }[scale]
    return lambda x: s * (x - b_mean) @ u @ vt + a_mean * shift, lambda y: y - a_mean * center, s


def aligned_by_numpy(source, target, **options):
    shared = source.shared_with(target)
    move, _, _ = reference_fit(source.rows_of(shared), target.rows_of(shared), **options)
    return Data(source.words, move(source.vectors))


def assert_holds(embeddings, data, atol=0.0):
    """That an embedding, or the file at a path, has exactly these words and these vectors."""
    if not isinstance(embeddings, bigalign.Embeddings):
        embeddings = bigalign.open(embeddings)
    assert list(embeddings.words) == list(data.words)
    np.testing.assert_allclose(embeddings.to_numpy(), data.vectors, rtol=0, atol=atol)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def cli(line, *more):
    """Run a command in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())


def process(line, **options):
    """Run a command in a process of its own."""
    return subprocess.run([*COMMAND, *line.split()], capture_output=True, timeout=120, **options)


def slowly(line):
    """Start a command with tiny chunks, which it takes a few seconds to write."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "tests.slowly", *line.split()]
    return subprocess.Popen(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def listing():
    return sorted(path.name for path in Path().iterdir())


def literal_lra(x, y, dim, mu=0.8, correspondence=None):
    """Boucher et al.'s algorithm, line for line: the stacked rows, and all eigenvalues."""
    blocks = []
    for rows in (x, y):
        u, singular, _ = np.linalg.svd(rows, full_matrices=False)
        u, singular = u[:, singular > 1], singular[singular > 1]
        residual = np.eye(len(rows)) - u @ np.diag(1 - singular**-2) @ u.T
        blocks.append(residual.T @ residual)
    c = np.eye(len(x)) if correspondence is None else correspondence
    adjacency = np.block([[np.zeros((len(x),) * 2), c], [c.T, np.zeros((len(y),) * 2)]])
    laplacian = np.diag(adjacency.sum(1)) - adjacency
    values, vectors = np.linalg.eigh((1 - mu) * block_diag(*blocks) + 2 * mu * laplacian)
    return vectors[:, 1 : dim + 1] * np.sqrt(len(vectors)), values
