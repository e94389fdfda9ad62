"""Top-k where most candidates pass the threshold, against a full sort."""

import tracemalloc

import numpy as np
import pytest

from bigalign.geometry import best


@pytest.mark.parametrize("k", [1, 5, 70])
@pytest.mark.parametrize("levels", [1, 3, 10_000])
def test_a_merge_in_strips_equals_a_sort(rng, monkeypatch, k, levels):
    monkeypatch.setattr(best, "_MOST_CANDIDATES", 300)
    scores, ids = rng.integers(levels, size=(40, 600)).astype(np.float32), rng.permutation(600)
    scores[7] = 1
    found = best.Best(len(scores), k)
    found.offer_all((scores[:, n : n + 100], ids[n : n + 100]) for n in range(0, 600, 100))
    order = np.lexsort((np.broadcast_to(ids, scores.shape), -scores))[:, :k]
    assert (found.ids == ids[order]).all()
    assert (found.scores == np.take_along_axis(scores, order, 1)).all()


@pytest.mark.parametrize("tied_queries", [1, 2048])
def test_ties_take_little_more_memory_than_their_tile(rng, tied_queries):
    scores, found = rng.random((2048, 2048), np.float32), best.Best(2048, 10)
    scores[:tied_queries] = 1
    tracemalloc.start()
    try:
        found.offer_all([(scores, np.arange(2048))])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * scores.nbytes and (found.ids[0] == np.arange(10)).all()
