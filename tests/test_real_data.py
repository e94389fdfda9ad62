"""Reference values computed in plain NumPy, on real vectors."""

import shutil

import numpy as np
import pytest
from gensim.models import KeyedVectors
from scipy.linalg import subspace_angles
from scipy.stats import spearmanr

import bigalign
from bigalign.lists.testsets import load_similarity
from tests.support import Data, literal_lra, unit


@pytest.fixture(scope="module")
def stores(real_vectors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    yield lambda name: bigalign.convert(real_vectors / f"{name}.bin", folder / f"{name}.zarr")
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("source", "options", "pairs", "scale", "rmse"),
    [
        ("en", {}, 134_028, 0.25372, 7.2548),
        ("en", {"scale": "fit"}, 134_028, 0.12168, 6.2400),
        ("en", {"scale": "none"}, 134_028, 1, 25.396),
        ("en", {"shift": True}, 134_028, 0.25912, 7.1373),
        ("en", {"center": True}, 134_028, 0.25912, 7.1373),
        ("en", {"shift": True, "scale": "fit"}, 134_028, 0.11828, 6.0908),
        ("en", {"shift": True, "scale": "fit", "pair_weighting": "norm"}, 134_028, 0.10439, 6.1135),
        ("en", {"scale": "fit", "pair_weighting": "cosine"}, 134_028, 0.14269, 6.2816),
        ("en", {"fit_top": 10_000}, 7_128, 0.12386, 4.5231),
        ("en-50d", {}, 196_747, 1.6190, 8.1496),
        ("en-news", {}, 24_057, 6.5534, 4.9378),
    ],
)
def test_monolingual_fits(stores, source, options, pairs, scale, rmse):
    fitted = bigalign.fit(stores(source), stores("en-lower"), **options)
    assert fitted.pairs == pairs
    assert (fitted.scale, fitted.rmse) == pytest.approx((scale, rmse), rel=5e-5)


SIMILARITY = ("rg-65.txt", "mc-30.txt", "wordsim-353.tsv", "simlex-999.txt", "men.txt")


def spearman_by_scipy(embeddings, path):
    rows = [line.split("\t") for line in path.read_text().lower().splitlines()]
    rows = [row for row in rows if not row[0].startswith(("#", "word1"))]
    vectors = dict(
        zip(reversed(list(embeddings.words)), unit(embeddings.to_numpy())[::-1], strict=True)
    )
    covered = [row for row in rows if row[0] in vectors and row[1] in vectors]
    scores = [float(row[3 if "simlex" in path.name else 2]) for row in covered]
    return len(covered), spearmanr(scores, [vectors[row[0]] @ vectors[row[1]] for row in covered])[
        0
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.837, 0.865, 0.757, 0.440, 0.813]),
        ({"center": True, "pair_weighting": "norm"}, [0.846, 0.850, 0.757, 0.447, 0.813]),
    ],
)
def test_ensemble(stores, real_tests, options, expected):
    mean = bigalign.average([stores("en-lower"), stores("en-news")], vocabulary="shared", **options)
    mean = bigalign.from_arrays(list(mean.words), mean.to_numpy())
    found = [spearman_by_scipy(mean, real_tests / "similarity" / name) for name in SIMILARITY]
    assert [count for count, _ in found] == [53, 26, 318, 982, 2510]
    assert [score for _, score in found] == pytest.approx(expected, abs=0.003)


def translation(real_vectors, real_tests, language, retrieval="csls", source=None, **options):
    """P@1 in percent into the first 200,000 English words, fitted on MUSE's training split."""
    source, pairs = source or real_vectors / f"{language}.bin", real_tests / "dictionaries"
    target = bigalign.open(real_vectors / "en.bin", limit=200_000)
    options = {"dictionary": pairs / f"{language}-en.train.txt"} | options
    mapping = bigalign.fit(source, target, **options)
    test = pairs / f"{language}-en.test.txt"
    (result,) = bigalign.evaluate(
        "translation", source, target, test=test, map=mapping, retrieval=retrieval
    ).results
    assert result.covered == {"es": 1065, "fr": 1053}[language]
    return 100 * result.precision_at["1"]


@pytest.mark.parametrize(
    ("language", "retrieval", "expected"),
    [("es", "cosine", 72.7), ("es", "csls", 76.0), ("fr", "cosine", 68.9)],
)
def test_orthogonal_translation(real_vectors, real_tests, language, retrieval, expected):
    assert translation(real_vectors, real_tests, language, retrieval) == pytest.approx(
        expected, abs=0.3
    )


def test_scores_equal_gensims(real_vectors, real_tests):
    path, options = real_vectors / "en.bin", {"limit": 12_000}
    theirs = KeyedVectors.load_word2vec_format(path, binary=True, **options)
    for ignore_case in (False, True):
        test = real_tests / "similarity/wordsim-353.tsv"
        (ours,) = bigalign.evaluate(
            "similarity", path, test=test, ignore_case=ignore_case, **options
        ).results
        _, (spearman, _), missing = theirs.evaluate_word_pairs(test, case_insensitive=ignore_case)
        assert (ours.spearman, ours.coverage) == pytest.approx(
            (spearman, 1 - missing / 100), abs=1e-3
        )
        test = real_tests / "analogy/questions-words.txt"
        (ours,) = bigalign.evaluate(
            "analogy", path, test=test, ignore_case=ignore_case, **options
        ).results
        accuracy, sections = theirs.evaluate_word_analogies(test, case_insensitive=ignore_case)
        assert ours.accuracy == pytest.approx(accuracy, abs=1e-3)
        assert ours.syntactic.covered == sum(
            len(part["correct"]) + len(part["incorrect"])
            for part in sections
            if part["section"].startswith("gram")
        )


def test_published_similarity_files_are_read_whole(real_tests):
    read = {path.name: load_similarity(path) for path in (real_tests / "similarity").iterdir()}
    assert {name: len(ratings) for name, ratings in read.items()} == {
        "mc-30.txt": 30,
        "men.txt": 3000,
        "rg-65.txt": 65,
        "semeval17-en-es.txt": 978,
        "simlex-999.txt": 999,
        "wordsim-353.csv": 353,
        "wordsim-353.tsv": 353,
    }
    assert read["simlex-999.txt"][0].score == 1.58


def test_joint_equals_dense_lra_on_real_words(real_vectors):
    opened = (
        bigalign.open(real_vectors / f"{name}.bin", limit=3000) for name in ("en", "en-lower")
    )
    source, target = (Data(list(side.words), side.to_numpy().astype(float)) for side in opened)
    words = source.shared_with(target)[:1000]
    x, y = source.rows_of(words), target.rows_of(words)
    result = bigalign.joint(Data(words, x).embeddings, target.embeddings)
    ours = np.vstack(
        [result.to_numpy(), Data(target.words, result.target.to_numpy()).rows_of(words)]
    )
    assert len(words) == 1000 and result.map is not None
    assert subspace_angles(ours, literal_lra(x, y, 50)[0]).max() < 1e-6
