import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power

import bigalign
from bigalign.arguments.options import FitOptions
from bigalign.fitting.methods import induction, rcsls, ridge, whitened
from bigalign.geometry.sums import Summation
from tests.support import (
    Data,
    assert_holds,
    budgets,
    chunk_sizes,
    cli,
    listing,
    related,
    rotation,
    seeds,
    shrunk,
    unit,
)

dims = st.tuples(st.integers(2, 6), st.integers(2, 6))


def rmse(moved, fixed):
    return np.sqrt(((moved - fixed) ** 2).sum(1).mean())


@given(seeds, dims, st.booleans(), chunk_sizes, budgets)
def test_ridge_equals_numpy(seed, dims, shift, chunk_bytes, memory):
    source, target = related(np.random.default_rng(seed), dims=dims, noise=0.5)
    with shrunk(chunk_bytes):
        options = {"method": "ridge", "scale": "none", "shift": shift, "memory": memory}
        options |= {"no_shift": not shift, "no_robust": True, "force": True}
        fitted = bigalign.fit(source.embeddings, target.embeddings, **options)
    b, a = (side.rows_of(source.shared_with(target)) for side in (source, target))
    x, y = b - shift * b.mean(0), a - shift * a.mean(0)
    gamma = fitted.contents.statistics.settings["penalty"] * (x**2).sum() / dims[0]
    stacked = np.vstack([x, np.sqrt(gamma) * np.eye(dims[0])]), np.vstack([y, np.zeros(dims)])
    expected = x @ np.linalg.lstsq(*stacked)[0] + shift * a.mean(0)
    np.testing.assert_allclose(fitted.transform(b), expected, atol=1e-8)
    assert fitted.rmse == pytest.approx(rmse(expected, a))


@pytest.mark.parametrize("noise", [0.1, 3, 20])
def test_the_ridge_penalty_has_the_least_held_out_error(rng, noise):
    source = rng.normal(size=(150, 40)) * np.geomspace(1, 0.01, 40)
    target = source @ rng.normal(size=(40, 30)) + noise * rng.normal(size=(150, 30))
    x, y, gram = source[:100], target[:100], source[:100].T @ source[:100]
    maps = (
        np.linalg.solve(gram + each * np.trace(gram) / 40 * np.eye(40), x.T @ y)
        for each in ridge.PENALTIES
    )
    best = np.argmin([np.linalg.norm(source[100:] @ each - target[100:]) for each in maps])
    sums, options = Summation(grams=(True, False))(x, y), FitOptions(method="ridge")
    chosen = ridge.choose_penalty(sums, options, source[100:], target[100:])
    assert chosen == {"penalty": ridge.PENALTIES[best]}


def test_the_ridge_penalty_follows_the_noise(rng):
    def penalty(noise):
        source = rng.normal(size=(200, 100))
        target = source @ rng.normal(size=(100, 30)) + noise * rng.normal(size=(200, 30))
        return bigalign.fit(source, target, method="ridge").contents.statistics.settings["penalty"]

    assert ridge.PENALTIES[0] <= penalty(0) < 1e-6 < 0.1 < penalty(20) < ridge.PENALTIES[-1]


@given(seeds, dims, st.booleans(), chunk_sizes, budgets)
def test_whitened_equals_numpy(seed, dims, fixed_target, chunk_bytes, memory):
    source, target = related(np.random.default_rng(seed), dims=dims, noise=0.5)
    with shrunk(chunk_bytes):
        options = {"method": "whitened", "fixed_target": fixed_target, "memory": memory}
        options |= {"no_robust": True, "force": True}
        bigalign.fit(source.embeddings, target.embeddings, "map.npz", overwrite=True, **options)
    fitted = bigalign.Map.load("map.npz")
    b, a = (side.rows_of(source.shared_with(target)) for side in (source, target))
    x, y = (unit(rows) - unit(rows).mean(0) for rows in (b, a))

    def power(rows, exponent):
        covariance, (n, d) = rows.T @ rows / len(rows), rows.shape
        shrunken = covariance + np.eye(d) * np.trace(covariance) * whitened.SHRINKAGE / n
        return fractional_matrix_power(shrunken, exponent)

    u, s, vt = np.linalg.svd(
        power(x, -0.5) @ x.T @ y @ power(y, -0.5) / len(x), full_matrices=False
    )
    if fixed_target:
        moved = (x @ power(x, -0.5) @ u @ vt @ power(y, 0.5) + unit(a).mean(0)) * rmse(a, 0)
        np.testing.assert_allclose(fitted.transform(b), moved, atol=1e-6)
        assert not fitted.two_sided and fitted.rmse == pytest.approx(rmse(moved, a), rel=1e-5)
        return
    moved, fixed = (
        rows
        @ power(rows, -0.5)
        @ w
        @ np.diag(s**whitened.AGREEMENT_POWER)
        @ w.T
        @ power(rows, whitened.RESTORING_POWER)
        @ w
        for rows, w in ((x, u), (y, vt.T))
    )
    moved *= rmse(fixed, 0) / rmse(moved, 0)
    # An SVD leaves signs open, which products between the sides don't depend on.
    np.testing.assert_allclose(
        fitted.transform(b) @ fitted.transform(a, side="target").T, moved @ fixed.T, atol=1e-6
    )
    assert fitted.rmse == pytest.approx(rmse(moved, fixed), rel=1e-5)


def test_the_rcsls_loss_and_gradient_equal_the_papers_formula(rng):
    x, y, xs, ys = (unit(rng.normal(size=(n, d))) for n, d in ((20, 5), (20, 4), (60, 5), (70, 4)))
    matrix, step = rng.normal(size=(2, 5, 4))

    def loss(w):
        near = [np.sort(scores)[:, -10:].mean() for scores in (x @ w @ ys.T, y @ (xs @ w).T)]
        return sum(near) - 2 * (x @ w * y).sum(1).mean()

    value, gradient = rcsls.loss_and_gradient(matrix, (x, y), (xs, ys))
    assert value == pytest.approx(loss(matrix))
    assert np.vdot(gradient, step) == pytest.approx(
        (loss(matrix + 1e-7 * step) - value) / 1e-7, rel=1e-4
    )


def test_mutual_neighbours_equal_brute_force(rng):
    x, y = (unit(rng.normal(size=(n, 8))).astype(np.float32) for n in (2500, 2200))
    cosines = x @ y.T
    scores = (
        2 * cosines - np.sort(cosines)[:, -10:].mean(1)[:, None] - np.sort(cosines, 0)[-10:].mean(0)
    )
    expected = [
        (row, best) for row, best in enumerate(scores.argmax(1)) if scores[:, best].argmax() == row
    ]
    assert list(zip(*induction.mutual_neighbours(x, y), strict=True)) == expected


@pytest.fixture
def languages(rng):
    """Clustered, as words are, with no spelling in common."""
    centres = rng.normal(size=(12, 30)) * np.linspace(2, 0.3, 30)
    things = centres[rng.zipf(1.4, 500) % 12] + 0.7 * rng.normal(size=(500, 30))
    order = rng.permutation(500)
    noisy = things + 0.05 * rng.normal(size=things.shape)
    source = Data([f"s{n}" for n in order], noisy[order] @ rotation(rng, 30, 30))
    return source, Data([f"t{n}" for n in range(500)], things)


@pytest.mark.parametrize(
    "options",
    [
        {"unsupervised": True},
        {"unsupervised": True, "method": "whitened"},
        {
            "refine": 2,
            "dictionary": {f"s{n}": f"t{n}" for n in range(15)},
            "method": "whitened",
            "fixed_target": True,
        },
        {"refine": 1, "dictionary": {f"s{n}": f"t{n}" for n in range(100)}, "method": "rcsls"},
    ],
)
def test_pairs_are_found_from_few_or_none(languages, options):
    source, target = (side.embeddings for side in languages)
    fitted = bigalign.fit(source, target, **options)
    found = bigalign.neighbors(source, target, all=True, k=1, map=fitted).results
    assert np.mean([each.word[1:] == each.neighbor[1:] for each in found]) > 0.98
    np.testing.assert_array_equal(bigalign.fit(source, target, **options).matrix, fitted.matrix)
    with pytest.raises(bigalign.Error, match="no moments"):
        bigalign.fit(source, target, extend=fitted, **options)


def test_unrelated_spaces_are_not_passed_off_as_aligned(rng):
    for name in "ab":
        np.save(name, rng.normal(size=(500, 30)))
    done = cli("align a.npy b.npy -o out.npy --unsupervised")
    assert done.status == 3 and "did not converge" in done.err
    assert listing() == ["a.npy", "b.npy"]


def test_a_whitened_alignment_needs_a_place_for_its_target(rng):
    source, target = related(rng, dims=(4, 6))
    source.save("a.vec"), target.save("b.vec")
    line = "align a.vec b.vec -o a2.zarr --method whitened"
    refused = cli(line)
    assert (
        refused.status == 2 and "--target-output" in refused.err and "--fixed-target" in refused.err
    )
    assert cli(f"{line} --target-output b2.zarr --save-map m.npz").status == 0
    moved = bigalign.Map.load("m.npz").transform(target.vectors, side="target")
    assert_holds("b2.zarr", Data(target.words, moved), atol=1e-5)
