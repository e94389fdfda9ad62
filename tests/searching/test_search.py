"""neighbors and evaluate."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import bigalign
from bigalign.geometry import topk
from bigalign.lists.testsets import Rating, load_analogies, load_similarity
from bigalign.searching import exact as search
from tests.support import Data, chunk_sizes, cli, related, seeds, shrunk, unit

RETRIEVALS = ["cosine", "dot", "euclidean", "csls", "inverted-softmax"]


def scores_by_numpy(source, target, retrieval, density_rows=None):
    cosines = unit(source) @ unit(target).T
    reference = cosines[:density_rows]
    if retrieval == "csls":
        near_source, near_target = (
            np.sort(cosines)[:, -10:].mean(1),
            np.sort(reference, 0)[-10:].mean(0),
        )
        return 2 * cosines - near_source[:, None] - near_target
    if retrieval == "inverted-softmax":
        return np.exp(30 * cosines) / np.exp(30 * reference).sum(0)
    if retrieval == "dot":
        return source @ target.T
    return cosines if retrieval == "cosine" else -cdist(source, target)


@pytest.mark.parametrize("retrieval", RETRIEVALS)
@settings(max_examples=20)
@given(
    seeds,
    chunk_sizes,
    st.sampled_from([16, 2048]),
    st.integers(1, 12),
    st.sampled_from([5, 50, 1000]),
    st.booleans(),
)
def test_neighbors_equal_brute_force(retrieval, seed, chunk_bytes, tile, k, density_rows, ask_all):
    source, target = related(np.random.default_rng(seed), 70, (5, 5))
    asked = source.words if ask_all else source.words[::-8]
    query = {"all": True} if ask_all else {"word": asked}
    with shrunk(chunk_bytes), pytest.MonkeyPatch.context() as patch:
        for module in (topk, search):
            patch.setattr(module, "TILE_ROWS", tile)
        found = bigalign.neighbors(
            source.embeddings,
            target.embeddings,
            k=k,
            allow="two-spaces",
            retrieval=retrieval,
            density_rows=density_rows,
            **query,
        ).results
    scores = scores_by_numpy(source.vectors, target.vectors, retrieval, density_rows)
    lines = scores[[source.words.index(word) for word in asked]]
    rows = np.reshape([target.words.index(each.neighbor) for each in found], (-1, k))
    best = np.sort(lines)[:, : -k - 1 : -1]
    assert [each.word for each in found] == np.repeat(asked, k).tolist()
    assert all(len(set(its_rows)) == k for its_rows in rows)
    # By score, since two probabilities can both round to 1.
    np.testing.assert_allclose(np.take_along_axis(lines, rows, axis=1), best, rtol=1e-12)
    reported = np.reshape([each.score for each in found], (-1, k))
    np.testing.assert_allclose(reported, -best if retrieval == "euclidean" else best, atol=1e-9)


@pytest.mark.parametrize("retrieval", RETRIEVALS)
@pytest.mark.parametrize("chunk_bytes", [100, 2**24])
def test_ties_break_by_row_and_a_word_is_not_its_own_neighbor(retrieval, chunk_bytes):
    words = [f"w{n}" for n in range(90)]
    words[6] = words[33] = "w3"
    with shrunk(chunk_bytes):
        data = Data(words, np.tile(np.eye(3), (30, 1))).embeddings
        found = bigalign.neighbors(data, word="w3", k=4, retrieval=retrieval).results
    assert [each.neighbor for each in found] == ["w0", "w9", "w12", "w15"]


def test_neighbors_on_the_command_line(rng):
    source, target = related(rng, overlap=1)
    target.words[target.words.index("wörd9")] = "tab\tand\x1b[31m"
    source.save("a.zarr"), target.save("b.zarr")
    cli("fit a.zarr b.zarr -o map.npz --center")
    Path("words.txt").write_text("\ufeffwörd9\r\n\r\nword17\r\nwörd3 \r\n")
    done = cli("neighbors a.zarr b.zarr --map map.npz --words words.txt -k 1")
    assert [line.split("\t")[:2] for line in done.out.splitlines()] == [
        ["wörd9", "tab\\tand\\x1b[31m"],
        ["wörd3", "wörd3"],
    ]
    assert "'word17' (did you mean 'wörd17'" in done.err
    assert cli("neighbors a.zarr --word wröd3").status == 1
    assert cli("neighbors a.zarr b.zarr --map map.npz --all -k 2 -o table.tsv").status == 0
    assert len(Path("table.tsv").read_text().splitlines()) == 240
    both = cli("neighbors a.zarr b.zarr --map map.npz --word wörd3 --both -k 8 --json").json[
        "results"
    ]
    assert (both[0]["neighbor"], both[0]["side"]) == ("wörd3", "target")
    assert {each["side"] for each in both[1:]} == {"source", "target"}


def test_cross_similarity_takes_one_word_from_each_side(rng):
    source, target = related(rng)
    pairs, scores = list(zip(source.words[:30], target.words[:30], strict=True)), rng.random(30)
    lines = [f"{a}\t{b}\t{score}\n" for (a, b), score in zip(pairs, scores, strict=True)]
    Path("t.txt").write_text("".join(lines) + "no\tsuch\t1\n" * 10)
    (result,) = bigalign.evaluate(
        "similarity", source.embeddings, target.embeddings, test="t.txt", allow="two-spaces"
    ).results
    cosines = (unit(source.vectors[:30]) * unit(target.vectors[:30])).sum(1)
    assert (result.spearman, result.coverage) == pytest.approx(
        (spearmanr(scores, cosines)[0], 0.75)
    )


def test_cross_analogies_are_asked_in_the_source_and_answered_in_the_target():
    axes = np.eye(4)
    Data(["man", "king", "Woman"], np.array([axes[0], axes[0] + axes[2], axes[1]])).save("a.vec")
    Data(["woman", "reina", "rey"], np.array([axes[1], axes[1] + axes[2], axes[3]])).save("b.vec")
    Path("t.txt").write_text(
        ": family\nman king woman reina\nman king woman absent\n: gram1\nman king woman rey\n"
    )
    done = cli("evaluate analogy a.vec b.vec --test t.txt --ignore-case")
    assert done.out.splitlines() == [
        "A cross test: each item's last word comes from TARGET, and the rest from SOURCE.",
        "t.txt: accuracy 50.0% (95% interval 9.5% to 90.5%); coverage 66.7% (2 of 3)",
        "  semantic: accuracy 100.0% (95% interval 20.7% to 100.0%); coverage 50.0% (1 of 2)",
        "  syntactic: accuracy 0.0% (95% interval 0.0% to 79.3%); coverage 100.0% (1 of 1)",
    ]
    uncovered = cli("evaluate analogy a.vec b.vec --test t.txt --json").json
    assert (
        uncovered["results"][0]["accuracy"] is None and "--ignore-case" in uncovered["warnings"][0]
    )


def test_translation_counts_words_and_accepts_any_translation(rng):
    source, target = related(rng)
    order = np.argsort(-scores_by_numpy(source.vectors, target.vectors, "cosine"))
    ranks = [(0, 0), (0, 50), (1, 3), (2, 7), (3, 10)]
    lines = [f"{source.words[row]} {target.words[order[row, rank]]}\n" for row, rank in ranks]
    Path("t.txt").write_text("".join(lines) + f"{source.words[4]} absent\n")
    (result,) = bigalign.evaluate(
        "translation", source.embeddings, target.embeddings, test=["t.txt"], allow="two-spaces"
    ).results
    assert (result.coverage, result.precision_at) == (0.8, {"1": 0.25, "5": 0.5, "10": 0.75})


def test_an_answer_found_by_ignoring_case_counts_as_right():
    source, target = Data(["two", "way"], np.eye(2)), Data(["iki", "οδοσ"], np.eye(2))
    Path("t.txt").write_text("two İKİ\nway ΟΔΟΣ\n")
    (result,) = bigalign.evaluate(
        "translation",
        source.embeddings,
        target.embeddings,
        test="t.txt",
        allow="two-spaces",
        ignore_case=True,
    ).results
    assert (result.coverage, result.precision_at["1"]) == (1, 1)


@pytest.mark.parametrize(
    "text",
    [
        "a b 1.5\nc d 2\n",
        "\ufeffRatings\r\n\r\nWord 1;Word 2;Score\r\na;b;1,5\r\nc;d;2\r\n;;\r\n",
        'id,w1,w2,sd,score\n1,a,b,0.1,"1,5"\n2,c,d,0.2,2\n',
        "# a comment here\na\tb\tN\t1.5\nc\td\tV\t2\n",
    ],
)
def test_similarity_files_as_people_type_them(text):
    Path("t.txt").write_bytes(text.encode())
    assert load_similarity("t.txt") == [Rating("a", "b", 1.5), Rating("c", "d", 2)]


@pytest.mark.parametrize(
    ("load", "text", "message"),
    [
        (
            load_similarity,
            "a b 1\nnew york city 2\nc d 3\n",
            "line 2: expected two words and a score",
        ),
        (load_similarity, "a,b,n/a\nc,d,2\ne,f,3\n", "line 1: expected two words and a score"),
        (load_similarity, "a,b,\nc,d,2\ne,f,3\n", "line 1: expected two words and a score"),
        (load_similarity, '"a\nb",c,1\nd,e,2\nf,g\n', "line 4: expected two words and a score"),
        (load_similarity, "a,b,1,5\nc,d,2,25\n", "decimal commas"),
        (load_analogies, ": s\na b c d\ne f g h\ne f g\n", "line 4: expected four words"),
    ],
)
def test_test_files_that_are_unclear(load, text, message):
    Path("t.txt").write_text(text)
    with pytest.raises(bigalign.Error, match=message):
        load("t.txt")
