"""Scores that depend on length, for rows whose products leave the range of their type."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import bigalign
from bigalign.searching import approximate
from tests.support import Data, shrunk

BY_LENGTH = pytest.mark.parametrize("retrieval", ["dot", "euclidean"])
SCALES = pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e20), ("f4", 1e37), ("f4", 1e-25), ("f2", 1e4), ("f8", 1e100)]
)


def scaled(rng, dtype, scale, count=200):
    return Data(
        [f"w{n}" for n in range(count)], (rng.normal(size=(count, 8)) * scale).astype(dtype)
    )


def nearness(retrieval, queries, rows):
    queries, rows = queries.astype(float), rows.astype(float)
    return queries @ rows.T if retrieval == "dot" else -cdist(queries, rows)


def assert_finds_the_nearest(data, retrieval, least_share=1, **options):
    found = bigalign.neighbors(data.embeddings, all=True, k=3, retrieval=retrieval, **options)
    scores = nearness(retrieval, data.vectors, data.vectors)
    np.fill_diagonal(scores, -np.inf)
    rows = np.reshape([int(each.neighbor[1:]) for each in found.results], (-1, 3))
    hits = list(map(np.isin, rows, np.argsort(-scores)[:, :3]))
    assert np.mean(hits) >= least_share
    expected = np.take_along_axis(scores, rows, 1).ravel() * (1 if retrieval == "dot" else -1)
    np.testing.assert_allclose([each.score for each in found.results], expected, rtol=1e-4)


@BY_LENGTH
@SCALES
def test_neighbors(rng, retrieval, dtype, scale):
    assert_finds_the_nearest(scaled(rng, dtype, scale), retrieval)


def test_long_rows_that_come_late_in_a_scan(rng):
    data = scaled(rng, "f4", 1e10)
    data.vectors[150:152] *= np.float32(1e22)
    with shrunk():
        assert_finds_the_nearest(data, "dot", workers=2)


@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_an_approximate_search(rng, monkeypatch, scale):
    monkeypatch.setattr(approximate, "LEAST_QUERIES", 100)
    monkeypatch.setattr(approximate, "LEAST_ROWS", 100)
    assert_finds_the_nearest(scaled(rng, "f4", scale, 1000), "dot", 0.85, recall=0.9)


@BY_LENGTH
@SCALES
def test_evaluate(rng, retrieval, dtype, scale):
    data = scaled(rng, dtype, scale)
    words, rows = data.words, data.vectors.astype(float)
    scores = nearness(retrieval, rows[:1], rows)[0]
    ranks = scores.argsort().argsort()
    ratings = [(words[0], word, rank) for word, rank in zip(words, ranks, strict=True)]
    near = nearness(retrieval, rows[1:31] - rows[:30] + rows[2:32], rows)
    for n in range(30):
        near[n, n : n + 3] = -np.inf
    questions = [(*words[n : n + 3], words[best]) for n, best in enumerate(near.argmax(axis=1))]
    similarity, analogy = (
        bigalign.evaluate(kind, data.embeddings, test=test, retrieval=retrieval).results[0]
        for kind, test in (("similarity", ratings), ("analogy", questions))
    )
    assert (similarity.spearman, analogy.accuracy) == (pytest.approx(1), 1)


@BY_LENGTH
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_lengths_beyond_float64_are_refused(rng, retrieval, scale):
    given = scaled(rng, "f8", scale).embeddings
    with pytest.raises(bigalign.Error, match=r"overflow or vanish.*cosine"):
        bigalign.neighbors(given, word="w0", retrieval=retrieval)
    with pytest.raises(bigalign.Error, match="overflow or vanish"):
        bigalign.evaluate("similarity", given, test=[("w0", "w1", 1)], retrieval="dot")
    assert len(bigalign.neighbors(given, word="w0").results) == 10
