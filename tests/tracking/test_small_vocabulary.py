"""A change is judged against words of like frequency, even among few words."""

import json
from pathlib import Path

import numpy as np

import bigalign
from tests.support import Data


def test_a_frequent_word_that_moved_outranks_the_noise_of_rare_ones(rng):
    words, ranks = [f"w{n}" for n in range(200)], rng.permutation(200) + 1
    noise, (moved,) = 0.015 * np.sqrt(ranks), np.flatnonzero(ranks == 6)
    early = rng.normal(size=(200, 10))
    late = early + noise[:, None] * rng.normal(size=early.shape)
    late[moved] += 0.27 * np.resize([1, -1], 10)  # As far as the rarest words move by chance.
    Data(words, early).save("a.vec"), Data(words, late).save("b.vec")
    Path("c.json").write_text(json.dumps(dict(zip(words, (90_000 // ranks).tolist(), strict=True))))
    found = bigalign.track(["a.vec#counts=c.json", "b.vec#counts=c.json"])
    assert found.top[0].word == words[moved]
