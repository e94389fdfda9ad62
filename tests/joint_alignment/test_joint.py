from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from sklearn.manifold import trustworthiness

import bigalign
from bigalign.joint_alignment.latent import latent_coefficients
from tests.support import (
    Data,
    chunk_sizes,
    cli,
    listing,
    literal_lra,
    related,
    seeds,
    shrunk,
    unit,
)


def as_data(embeddings):
    return Data(list(embeddings.words), embeddings.to_numpy())


def assert_same_but_for_signs(ours, expected):
    np.testing.assert_allclose(ours, expected * np.sign((ours * expected).sum(0)), atol=1e-5)


@given(
    seeds,
    st.tuples(st.integers(3, 8), st.integers(3, 8)),
    st.floats(0.2, 0.9),
    st.sampled_from([12, 60]),
    chunk_sizes,
    st.booleans(),
)
def test_the_streamed_form_equals_dense_lra(seed, dims, mu, rows, chunk_bytes, listed):
    source, target = related(np.random.default_rng(seed), rows, dims, noise=0.3)
    shared, dim = source.shared_with(target), max(dims) - 1
    with shrunk(chunk_bytes), pytest.MonkeyPatch.context() as patch:
        patch.setattr("bigalign.joint_alignment.aligner._MEASURING", 0)
        options = {
            "dim": dim,
            "mu": mu,
            "memory": "100kB",
            "dictionary": shared if listed else None,
        }
        result = bigalign.joint(source.embeddings, target.embeddings, force=True, **options)
        first, second = as_data(result), as_data(result.target)
    assert (first.words, second.words) == (source.words, target.words)
    ours = np.vstack([first.rows_of(shared), second.rows_of(shared)])
    expected, _ = literal_lra(source.rows_of(shared), target.rows_of(shared), dim, mu)
    assert subspace_angles(ours, expected).max() < 1e-6
    np.testing.assert_allclose(ours.T @ ours, len(ours) * np.eye(dim), atol=1e-6)
    for side, before, after in (("source", source, first), ("target", target, second)):
        unpaired = [word for word in before.words if word not in shared]
        np.testing.assert_allclose(
            after.rows_of(unpaired), result.map.transform(before.rows_of(unpaired), side=side)
        )


def test_trustworthiness_and_continuity_equal_scikit_learns(rng):
    source, target = related(rng, 150, (8, 6), noise=0.3)
    result = bigalign.joint(source.embeddings, target.embeddings, dim=3)
    assert result.sizes == [2, 5, 10, 20, 50]
    for side, before, after in (("source", source, result), ("target", target, result.target)):
        spaces = before.vectors, after.to_numpy()
        for ours, order in ((result.trustworthiness, spaces), (result.continuity, spaces[::-1])):
            assert ours[side] == pytest.approx(
                [trustworthiness(*order, n_neighbors=k) for k in result.sizes]
            )


def test_pairs_that_are_not_one_to_one_get_the_dense_form(rng):
    source, target = related(rng, 40, noise=0.3)
    pairs = [
        *zip(source.words[:20], target.words[:20], strict=True),
        (source.words[0], target.words[1]),
    ]
    with pytest.warns(bigalign.DataWarning, match="aren't one-to-one.*only the paired words"):
        result = bigalign.joint(
            source.embeddings, target.embeddings, dictionary=pairs, dim=3, force=True
        )
    correspondence = np.eye(20)
    correspondence[0, 1] = 1
    expected, _ = literal_lra(
        source.vectors[:20], target.vectors[:20], 3, correspondence=correspondence
    )
    assert list(result.words) == source.words[:20] and result.map is None
    assert_same_but_for_signs(np.vstack([result.to_numpy(), result.target.to_numpy()]), expected)


def test_too_many_dimensions_go_dense_or_are_refused(rng):
    small, large = rng.normal(size=(2, 30, 4)), rng.normal(size=(2, 20_000, 4))
    with pytest.warns(bigalign.DataWarning, match="fewer than 21 eigenvalues"):
        assert bigalign.joint(*small, dim=20, force=True).dim == 20
    with pytest.raises(bigalign.Error, match="dense form has no map"):
        bigalign.joint(*small, dim=20, save_map="map.npz", force=True)
    with pytest.raises(bigalign.Error, match=r"eigenvalues.*40,000 rows doesn't fit.*memory="):
        bigalign.joint(*large, dim=20, force=True)
    assert listing() == []
    for name, rows in zip("ab", small, strict=True):
        np.save(name, rows)
    line = "joint a.npy b.npy -o a.zarr --target-output b.zarr --dim 20 --force"
    assert cli(line).status == 0 and "has no map" in cli(f"{line} --save-map map.npz").err


@pytest.mark.parametrize("bound", [{"size": 30}, {"radius": 0.5}])
def test_local_alignment_equals_dense_lra_on_the_neighbourhoods(rng, bound):
    sides = related(rng, 200, noise=0.3)
    result = bigalign.joint(*(side.embeddings for side in sides), around="wörd1", dim=4, **bound)
    near = []
    for side in sides:
        distances = 1 - unit(side.vectors) @ unit(side.rows_of(["wörd1"])[0])
        inside = (
            distances < bound["radius"]
            if "radius" in bound
            else distances <= np.sort(distances)[29]
        )
        near.append(Data(np.array(side.words)[inside].tolist(), side.vectors[inside]))
    assert [list(result.words), list(result.target.words)] == [each.words for each in near]
    assert set(near[0].words) != set(near[1].words)
    correspondence = np.equal.outer(near[0].words, near[1].words).astype(float)
    expected, _ = literal_lra(near[0].vectors, near[1].vectors, 4, correspondence=correspondence)
    assert_same_but_for_signs(np.vstack([result.to_numpy(), result.target.to_numpy()]), expected)


def test_latent_words_are_distinct_seeded_sums_inside_both_neighbourhoods(rng):
    shared = list(rng.normal(size=(2, 20, 6)) + 1)
    arguments = shared, [rows[0] for rows in shared], [0.3, 0.4], 50
    coefficients = latent_coefficients(*arguments, seed=1)
    assert len(np.unique(coefficients, axis=0)) == 50 and set(coefficients.ravel()) == {-1, 0, 1}
    for rows, radius in zip(shared, (0.3, 0.4), strict=True):
        assert (1 - unit(coefficients @ rows) @ unit(rows[0])).max() <= radius
    assert np.array_equal(coefficients, latent_coefficients(*arguments, seed=1))
    assert not np.array_equal(coefficients, latent_coefficients(*arguments, seed=2))


def test_joint_on_the_command_line(rng):
    for name, side in zip("ab", related(rng, 200, noise=0.3), strict=True):
        side.save(f"{name}.zarr")
    line = "joint a.zarr b.zarr -o a2.zarr --target-output b2.zarr --dim 2"
    first, again = cli(f"{line} --save-map m.npz"), cli(f"{line} --report r.html")
    assert (
        "trustworthiness of A" in first.out and again.out == first.out and "up to date" in again.err
    )
    assert Path("r.html").read_text().count("<svg") == 2
    assert cli("apply m.npz b.zarr --side target -o c.zarr").status == 0

    local = f"{line} --overwrite --json --around wörd1"
    plain = cli(f"{local} --size 40").json
    before = bigalign.open("a2.zarr").to_numpy()
    dense = cli(f"{local} --size 40 --latent 100").json
    assert (plain["rows"], dense["rows"], dense["latent"]) == (40, 40, 100)
    assert not np.allclose(before, bigalign.open("a2.zarr").to_numpy())
    assert "sampling ended" in cli(f"{local} --size 3 --latent 500").json["warnings"][0]
    assert "did you mean 'wörd1'" in cli(f"{line} --overwrite --around word1").err


def test_a_dictionary_gives_the_second_neighbourhood_its_centre(rng):
    source, target = related(rng, 200, noise=0.3)
    local = {"around": "wörd1", "size": 30, "dim": 4}
    by_spelling = bigalign.joint(source.embeddings, target.embeddings, **local)
    translated = Data([f"{word}-en" for word in target.words], target.vectors)
    pairs = {word: f"{word}-en" for word in source.shared_with(target)}
    result = bigalign.joint(source.embeddings, translated.embeddings, dictionary=pairs, **local)
    assert list(result.target.words) == [f"{word}-en" for word in by_spelling.target.words]
    np.testing.assert_allclose(result.to_numpy(), by_spelling.to_numpy(), atol=1e-6)
