"""The search in 8 bits, against brute force in float64."""

import subprocess
import sys

import numpy as np
import onnx.parser
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bigalign
from bigalign.geometry import screening, topk
from tests.searching.test_search import RETRIEVALS, scores_by_numpy
from tests.support import ROOT, Data, seeds

GRAPH = """<ir_version: 7, opset_import: ["" : 13]>
products (uint8[M, K] queries, int8[N, K] rows) => (int32[M, N] products) <uint8 zero = {128}> {
    columns = Transpose(rows)
    products = MatMulInteger(queries, columns, zero)
}"""
SHAPES = {
    "plain": lambda rng, rows: rows,
    "cone": lambda rng, rows: rows + 30,
    "one strong dimension": lambda rng, rows: rows * np.append(40, np.ones(rows.shape[1] - 1)),
    "lengths": lambda rng, rows: rows * rng.lognormal(0, 3, (len(rows), 1)),
    "signs": lambda rng, rows: np.sign(rows),
    "few distinct": lambda rng, rows: rows[rng.integers(3, size=len(rows))],
    "near twins": lambda rng, rows: rows[0] + 1e-3 * rows,
    "zeros": lambda rng, rows: rows * (rng.random((len(rows), 1)) < 0.7),
    "tiny": lambda rng, rows: rows * 1e-17,
    "huge": lambda rng, rows: rows * 1e16,
}


def test_the_graph_is_this_one():
    stored = onnx.load(ROOT / "bigalign/kernels/byte_products.onnx")
    assert stored.graph == onnx.parser.parse_model(GRAPH).graph


@pytest.mark.parametrize("shape", SHAPES)
@given(seeds, st.sampled_from([1, 7, 60]), st.sampled_from([33, 300]), st.sampled_from([63, None]))
def test_no_better_row_is_ruled_out(shape, seed, k, dim, largest):
    rng = np.random.default_rng(seed)
    both = SHAPES[shape](rng, rng.normal(size=(1400, dim))).astype(np.float32)
    queries, rows = both[:100], both[100:]
    sizes = np.outer(*(np.linalg.norm(each.astype(float), axis=1) for each in (queries, rows)))
    penalty = (rng.random(len(rows)) * np.median(sizes) * rng.choice([0, 0.1])).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        if largest:  # As on a processor without VNNI.
            patch.setattr(screening, "largest_row_code", lambda: largest)
        ranker = topk.Ranker(queries, k, screens=True)
        for part in np.array_split(np.arange(len(rows)), 2):
            ranker.offer(rows[part], part, penalty[part])
    scores, found = queries.astype(float) @ rows.T.astype(float) - penalty, ranker.best
    slack = 3e-6 * (sizes + penalty)
    kept, their_slack = (np.take_along_axis(each, found.ids, 1) for each in (scores, slack))
    assert (abs(found.scores - kept) <= their_slack).all()
    assert all(len(set(ids)) == k for ids in found.ids.tolist())
    np.put_along_axis(scores, found.ids, -np.inf, 1)
    assert (scores - slack <= (kept + their_slack).min(axis=1, keepdims=True)).all()


@pytest.mark.parametrize(("shape", "is_whole"), [("plain", True), ("cone", True), ("ties", False)])
def test_the_bound_is_used_where_it_helps_and_ties_go_to_the_lower_row(rng, shape, is_whole):
    rows = rng.normal(size=(6000, 64)).astype(np.float32)
    rows = SHAPES[shape](rng, rows) if is_whole else np.sign(rows[:1]).repeat(6000, axis=0)
    rows, best = rows / np.linalg.norm(rows, axis=1, keepdims=True), topk.Best(100, 3)
    done = screening.CodedQueries(rows[-100:]).offer(best, rows, np.arange(6000), None, None)
    assert (done == 6000) if is_whole else (done <= 1024 and (best.ids == [0, 1, 2]).all())


@pytest.mark.parametrize("retrieval", RETRIEVALS)
@pytest.mark.parametrize("recall", [1, 0.9])
def test_a_large_search_gives_numpys_answers(rng, monkeypatch, retrieval, recall):
    monkeypatch.setattr(topk, "LEAST_SCREENED_WORK", 1)
    monkeypatch.setattr("bigalign.searching.approximate.LEAST_ROWS", 100)
    monkeypatch.setattr("bigalign.searching.approximate.LEAST_QUERIES", 100)
    source, target = (
        Data([f"w{n}" for n in range(rows)], rng.normal(size=(rows, 40)).astype(np.float32))
        for rows in (600, 1500)
    )
    options = {"all": True, "k": 3, "retrieval": retrieval, "recall": recall}
    found = bigalign.neighbors(source.embeddings, target.embeddings, **options).to_pandas()
    best = np.argsort(-scores_by_numpy(source.vectors, target.vectors, retrieval))[:, :3]
    ids = found.neighbor.str[1:].astype(int).to_numpy().reshape(-1, 3)
    assert np.mean(list(map(np.isin, best, ids))) >= (1 if recall == 1 else 0.88)


def test_onnxruntimes_telemetry_is_off_before_it_loads():
    script = """
import os, sys
class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            sys.exit(os.environ.get("ORT_DISABLE_TELEMETRY") != "1")
sys.meta_path.insert(0, Watch())
os.environ.pop("ORT_DISABLE_TELEMETRY")
from bigalign.kernels.byte_products import largest_row_code
largest_row_code()
sys.exit(1)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


@pytest.mark.parametrize("recall", [1, 0.9])
@pytest.mark.parametrize(("k", "is_screened"), [(2, True), (400, False)])
def test_long_lists_of_results_are_not_screened(rng, monkeypatch, recall, k, is_screened):
    monkeypatch.setattr(topk, "LEAST_SCREENED_WORK", 1)
    monkeypatch.setattr("bigalign.searching.approximate.LEAST_ROWS", 100)
    monkeypatch.setattr("bigalign.searching.approximate.LEAST_QUERIES", 100)
    lengths, offer = set(), screening.CodedQueries.offer

    def watched(self, best, *others):
        lengths.add(best.ids.shape[1])
        return offer(self, best, *others)

    monkeypatch.setattr(screening.CodedQueries, "offer", watched)
    queries, rows = (rng.normal(size=(count, 64)).astype(np.float32) for count in (300, 2000))
    topk.top_k(queries, rows, k)
    bigalign.neighbors(rows, vectors=queries, k=k, recall=recall)
    assert (k in lengths) == is_screened
