"""Fits between the example languages, with few known pairs or none."""

import numpy as np
import pytest

import bigalign
from tests.support import ROOT, Data, unit

DATA = ROOT / "examples/data"
PAIRS = [tuple(line.split()) for line in (DATA / "es-en.txt").read_text("utf-8").splitlines()]


@pytest.fixture(scope="module")
def languages():
    opened = (bigalign.open(DATA / f"{name}.vec.gz") for name in ("es", "en"))
    return [Data(list(each.words), each.to_numpy()) for each in opened]


def precision(mapping, es, en, pairs):
    words, answers = zip(*pairs, strict=True)
    scores = (
        unit(mapping.transform(es.rows_of(words)))
        @ unit(mapping.transform(en.vectors, side="target")).T
    )
    return np.mean(
        [en.words[row].lower() for row in scores.argmax(axis=1)] == np.char.lower(answers)
    )


@pytest.mark.slow
def test_auto_learns_from_a_small_dictionary_by_itself(languages):
    sides, few, rest = [each.embeddings for each in languages], PAIRS[::4], PAIRS[1::2]
    plain, auto = (bigalign.fit(*sides, dictionary=few, method=m) for m in ("whitened", "auto"))
    before, after = (1 - precision(each, *languages, rest) for each in (plain, auto))
    assert auto.pairs > 10 * len(few) and after < 2 / 3 * before


@pytest.mark.slow
def test_without_a_dictionary_the_verdict_is_the_margin(languages):
    mapping = bigalign.fit(*(each.embeddings for each in languages), method="auto")
    assert precision(mapping, *languages, PAIRS) > 0.85
    assert "Margin" in str(mapping) and "held-out" not in str(mapping)


def test_a_map_that_fits_only_the_words_spelt_alike_is_refused(languages, rng):
    es, en = languages
    words, vectors = [f"¡{word}" for word in es.words], rng.permuted(es.vectors, axis=1)
    for row in range(4470, 4500):  # A few names, whose vectors do match.
        words[row], vectors[row] = en.words[row], en.vectors[row] + rng.normal(0, 3, 300)
    noise = Data(words, vectors)
    with pytest.raises(bigalign.PoorFit) as refusal:
        bigalign.fit(noise.embeddings, en.embeddings)
    assert refusal.value.check == "dead-map"
