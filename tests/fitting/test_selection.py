"""--method auto and contrastive, --robust, and the verdict."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import logsumexp
from scipy.stats import binomtest

import bigalign
from bigalign.fitting.methods import contrastive
from bigalign.fitting.methods.info_nce import Contrast
from tests.support import Data, cli, listing, related, rotation, shrunk, unit

ROWS, DIM = 2000, 24
WORDS = [f"w{n}" for n in range(ROWS)]


def saved(source, target):
    return Data(WORDS, source).save("a.zarr"), Data(WORDS, target).save("b.zarr")


@pytest.fixture
def stretched(rng):
    """A linear map that no rotation comes near, though every row still finds its partner."""
    source = rng.normal(size=(ROWS, 64))
    target = source * np.geomspace(0.3, 3, 64) @ rotation(rng, 64, 64)
    return source, target + 0.05 * rng.normal(size=target.shape)


@pytest.fixture
def translation(rng):
    """Noisy views of the same things, each with strong directions of its own."""
    things = rng.normal(size=(ROWS, DIM))
    views = (things + 0.6 * rng.normal(size=things.shape) for _ in range(2))
    return [v @ rotation(rng, DIM, DIM) * np.geomspace(0.2, 3, DIM) + 1 for v in views]


def test_where_precision_is_saturated_auto_goes_by_recall(stretched):
    plain = cli("fit {} {} -o plain.npz --json".format(*saved(*stretched))).json
    assert plain["held_out"]["precision"] > 0.98 and plain["better"]["method"] == "ridge"
    assert "--method ridge" in str(bigalign.Map.load("plain.npz"))
    auto = cli("align a.zarr b.zarr -o out.zarr --method auto --json").json
    assert auto["method"] == "ridge" and auto["better"] is None
    assert auto["held_out"]["recall"] >= max(each["recall"] for each in auto["tried"]) - 0.002
    assert auto["held_out"]["recall"] > plain["held_out"]["recall"] + 0.2
    by_hand = bigalign.fit("a.zarr", "b.zarr", method="ridge")
    np.testing.assert_allclose(bigalign.open("out.zarr").map.matrix, by_hand.matrix, atol=1e-4)


def test_held_out_scores_equal_numpy(stretched):
    source, target = stretched
    scores = bigalign.fit(source, target).held_out
    held = np.random.default_rng(0).choice(ROWS, ROWS, replace=False)[: ROWS // 10]
    u, _, vt = np.linalg.svd(np.delete(source, held, 0).T @ np.delete(target, held, 0))

    def nearest(queries):
        cosines = queries @ unit(target).T
        cosines[np.arange(len(held)), held] = -np.inf
        return map(set, np.argsort(-cosines)[:, :10])

    common = map(set.intersection, nearest(source[held] @ u @ vt), nearest(target[held]))
    assert scores.recall == pytest.approx(np.mean(list(map(len, common))) / 10)
    interval = binomtest(round(scores.precision * 200), 200).proportion_ci(method="wilson")
    assert scores.precision_interval == pytest.approx(list(interval))


@pytest.mark.slow
def test_auto_moves_the_target_only_where_the_outputs_allow(translation):
    a, b = saved(*translation)
    assert "--method whitened" in str(bigalign.fit(a, b))
    two_sided = bigalign.fit(a, b, method="auto")
    assert two_sided.two_sided and "contrastive" in str(two_sided) and "kept" in str(two_sided)
    assert bigalign.align(a, b, "c.zarr", target_output="d.zarr", method="auto").map.two_sided
    assert not bigalign.fit(a, b, method="auto", fixed_target=True).two_sided
    assert not bigalign.align(a, b, method="auto").map.two_sided
    assert not bigalign.update(b, a, existing="keep", method="auto").map.two_sided


@pytest.mark.parametrize("fixed_target", [False, True])
def test_contrastive_learns_from_unpaired_rows_in_any_order(translation, fixed_target, monkeypatch):
    monkeypatch.setattr(contrastive, "POOL_ROWS", 800)  # The pairs lie past it, as by the alphabet.
    sides, pairs = [Data(WORDS, side).embeddings for side in translation], WORDS[-300:]

    def precision(method):
        mapping = bigalign.fit(*sides, dictionary=pairs, method=method, fixed_target=fixed_target)
        assert mapping.two_sided != fixed_target
        found = bigalign.evaluate(
            "translation", *sides, map=mapping, test=[(w, w) for w in WORDS[:-300]]
        )
        return found.results[0].precision_at["1"]

    assert precision("contrastive") > precision("whitened")


def test_the_contrastive_gradient_is_that_of_info_nce(rng):
    rows, pairs = unit(rng.normal(size=(2, 6, 3))), np.array([[0, 0, 2], [1, 4, 4]])
    listed = np.zeros((6, 6), bool)
    listed[*pairs] = True

    def loss(flat):
        x, y = unit(flat.reshape(rows.shape))
        scores = x @ y.T / 0.1
        wrong = np.where(listed, -np.inf, scores)
        totals = [
            logsumexp([scores[i, j], *w]) for i, j in pairs.T for w in (wrong[i], wrong[:, j])
        ]
        return np.mean(totals) - scores[*pairs].mean()

    sides = list(rows.astype(np.float32))
    contrast = Contrast(sides, pairs, negatives=32)
    weights = contrast.weights(sides, 0.1)
    found = [contrast.gradients(sides, weights, side)(slice(0, 6)) for side in (0, 1)]
    np.testing.assert_allclose(np.ravel(found), approx_fprime(rows.ravel(), loss), atol=1e-4)


def corrupted(rng, kind, share):
    source = rng.normal(size=(ROWS, DIM)) * rng.lognormal(0, 0.3, (ROWS, 1))
    target = 2 * source @ rotation(rng, DIM, DIM) + 0.1 * rng.normal(size=source.shape)
    bad = rng.permutation(ROWS)[: int(share * ROWS)]
    target[bad] = {
        "random": 20 * rng.normal(size=(len(bad), DIM)),
        "direction": target[bad] + 1.5 * rng.normal(size=DIM),
        "rotation": target[bad] @ rotation(rng, DIM, DIM),
        "pairing": target[np.roll(bad, 1)],
        "scale": 3 * target[bad],
    }[kind]
    return source, target, bad


@pytest.mark.parametrize("share", [0.1, 0.4])
@pytest.mark.parametrize("kind", ["random", "direction", "rotation", "pairing", "scale"])
def test_a_robust_fit_equals_the_fit_on_clean_pairs(rng, kind, share):
    source, target, bad = corrupted(rng, kind, share)
    clean = bigalign.fit(np.delete(source, bad, 0), np.delete(target, bad, 0))
    robust = bigalign.fit(source, target)
    assert np.linalg.norm(robust.matrix - clean.matrix) < 0.01 * np.linalg.norm(clean.matrix)
    plain = bigalign.fit(source, target, no_robust=True, force=True)
    assert plain.pairs == ROWS and "left out" not in str(plain)
    assert [plain.outlier_share, robust.outlier_share] == pytest.approx([share] * 2, abs=0.01)


def test_one_broad_population_has_no_outliers(rng, translation, stretched):
    for sides in (translation, stretched, corrupted(rng, "random", 0)[:2]):
        for rows in (60, ROWS):
            a, b = (side[:rows] for side in sides)
            robust = bigalign.fit(a, b)
            assert robust.outlier_share == 0
            np.testing.assert_allclose(
                robust.matrix, bigalign.fit(a, b, no_robust=True).matrix, atol=1e-9
            )


@pytest.mark.parametrize(
    "verb", ["align a.zarr b.zarr", "update b.zarr a.zarr --existing keep", "average b.zarr a.zarr"]
)
def test_outliers_are_listed_and_gate_the_output(rng, verb):
    source, target, bad = corrupted(rng, "pairing", 0.2)
    with shrunk(20_000):
        saved(source, target)
        line = f"{verb} -o out.zarr --robust --outliers bad.csv --memory 2MB --max-outliers"
        refused = cli(f"{line} 0.1")
        assert refused.status == 3 and "20.0%" in refused.err and listing() == ["a.zarr", "b.zarr"]
        assert cli(f"{line} 0.3").status == 0
        listed = pd.read_csv("bad.csv")
        assert set(listed.word) == {WORDS[row] for row in bad} and listed.residual.min() > 1
        assert cli(f"{line} 0.3").status == 0  # A retry finds it all done,
        Path("bad.csv").unlink()
        assert cli(f"{line} 0.3").status == 0  # or makes up for what is missing.
    assert pd.read_csv("bad.csv").equals(listed)


def test_the_dual_keeps_the_ranking_of_inner_products(rng, stretched):
    items, users = stretched[0], rng.normal(size=(20, 64))
    moved = bigalign.align(items, stretched[1] + 1, "items.zarr", method="ridge", shift=True)
    dual = bigalign.apply("items.zarr", users, dual=True).to_numpy()
    change = dual @ moved.to_numpy().T - users @ items.T
    assert np.ptp(change, axis=1).max() < 1e-3 < np.abs(change).mean()
    narrowing = bigalign.fit(items, items[:, :8], method="ridge")
    with pytest.raises(bigalign.Error, match="no dual"):
        bigalign.apply(narrowing, users, dual=True)


def test_a_map_notices_another_space(rng, translation):
    source, target = translation
    mapping = bigalign.fit(source[:1000], target[:1000])
    assert not bigalign.neighbors(source[1000:], target, word="1", map=mapping).warnings
    retrained = source * np.resize([1, -1], DIM)
    with pytest.raises(bigalign.PoorFit, match="not in the space of the map's source"):
        bigalign.apply(mapping, retrained)


def test_compare_sets_scores_against_chance_and_against_rank(rng):
    source = rng.normal(size=(ROWS, DIM)) + 1
    noise = np.geomspace(0.05, 0.5, ROWS)[:, None] * rng.normal(size=source.shape)
    noise[20] *= 5  # A frequent word that moved, though less than rare words do anyway.
    result = bigalign.compare(*saved(source, source + noise), no_align=True, drift="drift.parquet")
    cosines = unit(source) @ unit(source + noise).T
    assert result.chance_cosine == pytest.approx(cosines[~np.eye(ROWS, dtype=bool)].mean(), 1e-4)
    drift = pd.read_parquet("drift.parquet")
    assert drift.word[drift.adjusted.idxmax()] == "w20" and "w20" not in set(drift.word[:100])


def test_details_hold_each_item(rng):
    source, target = related(rng, overlap=1, noise=0.8)
    mapping, words = bigalign.fit(source.embeddings, target.embeddings), source.words[:50]
    test = pd.DataFrame({"from": [*words, "unknown"], "to": [*words, "x"]}, index=range(7, 58))
    sides = source.embeddings, target.embeddings
    result = bigalign.evaluate("translation", *sides, map=mapping, test=test, details="d.csv")
    cosines = mapping.transform(source.vectors[:50]) @ unit(target.vectors).T
    ranks = [
        (row > row[target.words.index(w)]).sum() + 1 for w, row in zip(words, cosines, strict=True)
    ]
    details = pd.read_csv("d.csv")
    assert list(details["rank"][:50].fillna(101)) == [min(rank, 101) for rank in ranks]
    assert list(details.prediction[:50]) == [target.words[n] for n in cosines.argmax(axis=1)]
    assert list(details.iloc[50].isna()) == [False, False, False, True, True]
    interval = binomtest(ranks.count(1), 50).proportion_ci(method="wilson")
    assert result.cross and result.results[0].interval == pytest.approx(list(interval))

    ratings = [(a, b, n) for n, (a, b) in enumerate(zip(words[:9], words[9:18], strict=True))]
    scored = bigalign.evaluate("similarity", sides[0], test=ratings, details="s.parquet").results[0]
    details = pd.read_parquet("s.parquet")
    assert details.gold.corr(details.prediction, "spearman") == pytest.approx(scored.spearman)
    assert scored.interval[0] < scored.spearman < scored.interval[1]
    solved = bigalign.evaluate("analogy", sides[0], test=[words[:4]], details="a.parquet")
    a, b, c = unit(source.vectors[:3])
    nearest = source.words[3 + (unit(source.vectors[3:]) @ (b - a + c)).argmax()]
    assert list(pd.read_parquet("a.parquet").prediction) == [nearest] and not solved.cross
