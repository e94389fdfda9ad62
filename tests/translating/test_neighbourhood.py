"""What the induced pairs near a word say about its candidates, against plain NumPy."""

import numpy as np
import pytest

import bigalign
from bigalign.arguments.options import RunOptions
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import in_memory
from bigalign.fitting.methods.induction import induced_pairs
from bigalign.translating.neighbourhood import Neighbourhood
from tests.support import unit


@pytest.mark.parametrize("frequent_rows", [5, 60])
def test_a_word_is_described_by_its_twenty_nearest_other_frequent_words(rng, frequent_rows):
    source, target = (unit(rng.normal(size=(80, 8))).astype("f4") for _ in range(2))
    frequent, ids = [source[:frequent_rows], target[:frequent_rows]], rng.integers(80, size=(80, 4))
    induced, queries, run = induced_pairs(*frequent), in_memory(source), Run(RunOptions())
    run.make_plan(Needs())
    neighbourhood = Neighbourhood(run, queries, list(map(in_memory, frequent)), induced)
    found = neighbourhood.around(queries, range(80), in_memory(target), ids)

    partner = dict(zip(*induced.rows, strict=True))
    for word, vector in enumerate(source):
        near = [row for row in np.argsort(-frequent[0] @ vector) if row != word][:20]
        pairs = [(source[row], target[partner[row]]) for row in near if row in partner]
        residual = sum((b - a for a, b in pairs), np.zeros(8)) / (len(pairs) + 1)
        quality = sum(a @ b - induced.cosine for a, b in pairs) / (len(pairs) + 1)
        own = found.closeness[word], found.paired_share[word], found.pair_quality[word]
        expected = [(source[near] @ vector).mean(), len(pairs) / 20, quality]
        np.testing.assert_allclose(np.ravel(own), expected, atol=1e-5)
        np.testing.assert_allclose(found.agreement[word], target[ids[word]] @ residual, atol=1e-5)


def test_a_target_of_zeros_gives_no_translation(rng):
    source = bigalign.from_arrays(["a", "b", "c"], rng.normal(size=(3, 8)))
    target = bigalign.from_arrays(["x", "y", "z"], np.zeros((3, 8)))
    assert bigalign.translate(source, target, word="a", force=True).results == []
