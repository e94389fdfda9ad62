"""Rows of zeros, and rows near the ends of the number range."""

from pathlib import Path

import numpy as np
import pytest

import bigalign
from tests.support import Data, aligned_by_numpy, assert_holds, cli, related, unit

SCALES = [1e20, 1e-25]


def scaled(data, factor):
    return Data(data.words, (data.vectors * factor).astype(np.float32))


@pytest.mark.parametrize("factor", SCALES)
def test_extreme_rows_keep_their_directions(rng, factor):
    data, _ = related(rng, dtype=np.float32)
    mixed = scaled(data, np.where(np.arange(120) % 2, factor, 1)[:, None]).embeddings
    directions = Data(data.words, unit(data.vectors))
    assert_holds(bigalign.convert(mixed, normalize=True), directions, atol=1e-6)
    blended = bigalign.update(mixed, mixed, existing="blend", no_align=True)
    np.testing.assert_allclose(blended.to_numpy(), mixed.to_numpy(), rtol=1e-5)
    found = bigalign.neighbors(mixed, word=data.words[1], k=3).results
    cosines = np.sort(directions.vectors @ directions.vectors[1])[::-1]
    np.testing.assert_allclose([each.score for each in found], cosines[1:4], atol=1e-5)


@pytest.mark.parametrize("weighting", ["uniform", "norm", "cosine"])
@pytest.mark.parametrize("factor", SCALES)
def test_a_fit_on_extreme_rows_equals_numpy(rng, factor, weighting):
    source, target = (scaled(side, factor) for side in related(rng))
    result = bigalign.align(source.embeddings, target.embeddings, pair_weighting=weighting)
    assert_holds(result, aligned_by_numpy(source, target, pair_weighting=weighting), 1e-4 * factor)
    assert 0.01 < result.map.rmse / factor < 1


def test_float16_does_not_turn_a_row_into_zeros():
    rows = bigalign.from_arrays(["a", "none", "tiny"], np.array([[1, 0], [0, 0], [1e-9, -1e-10]]))
    with pytest.raises(bigalign.Error, match=r"row 2 \(word 'tiny'\).*too small for float16"):
        bigalign.convert(rows, "out.npy", dtype="float16")
    assert len(bigalign.convert(rows, "out.npy", dtype="float16", limit=2)) == 2


@pytest.fixture
def gapped():
    """`b` is missing from the first, and `c` from the second."""
    first = Data(list("abcd"), np.array([[1.0, 0], [0, 0], [0, 2], [-3, -1]]))
    return first.embeddings, bigalign.from_arrays(list("abc"), np.array([[3.0, 0], [4, 4], [0, 0]]))


def test_zeros_have_no_weight_in_a_mean(gapped):
    expected = Data(list("abcd"), [[2, 0], [4, 4], [0, 2], [-3, -1]])
    assert_holds(bigalign.average(gapped, no_align=True), expected)
    assert_holds(bigalign.update(*gapped, existing="blend", no_align=True), expected, 1e-12)
    assert list(bigalign.update(*gapped, existing="replace", no_align=True)["c"]) == [0, 2]
    assert list(bigalign.average(gapped, no_align=True, vocabulary="shared").words) == ["a"]
    instances = bigalign.from_arrays(list("xxy"), np.array([[0.0, 0], [2, 4], [0, 0]]))
    assert_holds(bigalign.pool(instances), Data(["x", "y"], [[2, 4], [0, 0]]))


def test_an_offset_gives_a_missing_word_no_vector(rng):
    source, target = related(rng)
    source.vectors[5] = 0
    moved = bigalign.align(source.embeddings, target.embeddings, shift=True).to_numpy()
    assert list(np.flatnonzero(~moved.any(axis=1))) == [5]


@pytest.mark.parametrize("retrieval", ["cosine", "euclidean", "csls", "inverted-softmax"])
def test_zeros_are_neither_queries_nor_neighbours(gapped, retrieval):
    found = bigalign.neighbors(gapped[0], all=True, retrieval=retrieval).results
    pairs = {(each.word, each.neighbor) for each in found}
    assert pairs == {(a, b) for a in "acd" for b in "acd" if a != b}
    asked = bigalign.neighbors(gapped[0], word=["a", "b"], retrieval=retrieval)
    assert asked.unknown == ["b"] and "rows of zeros" in asked.warnings[0]


def test_zeros_are_not_covered(gapped):
    Path("test.txt").write_text("a\tb\t1\na\tc\t2\na\td\t0\nc\td\t1\n")
    assert bigalign.evaluate("similarity", gapped[0], test="test.txt").results[0].covered == 3


def test_two_held_out_words_are_too_few_to_judge(rng):
    source, target = related(rng, rows=24, overlap=1, noise=0)
    outcome = cli(f"fit {source.save('a.vec')} {target.save('b.vec')} -o map.npz")
    assert "oo few" in outcome.out and "chance" not in outcome.out + outcome.err


@pytest.mark.parametrize("name", ["a.vec", "a.zarr", "a.parquet"])
def test_one_side_takes_a_limit_of_its_own(rng, name):
    source, target = related(rng)
    result = bigalign.align(f"{source.save(name)}#limit=50", target.save("b.vec"), limit=100)
    first = Data(source.words[:50], source.vectors[:50])
    expected = aligned_by_numpy(first, Data(target.words[:100], target.vectors[:100]))
    assert_holds(result, expected, atol=1e-4)
    assert cli(f"info {name}#limit=ten").status == 2
