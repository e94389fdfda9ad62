"""Reference values computed in plain NumPy, on real vectors."""

import shutil

import pytest
from scipy.stats import spearmanr

import bigalign
from tests.support import unit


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
