"""Reference values computed in plain NumPy, on real vectors."""

import shutil

import pytest

import bigalign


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
