import warnings
from functools import partial
from pathlib import Path
from unicodedata import normalize

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.transform import Rotation

import bigalign
from bigalign.engine.pairing import join
from bigalign.formats.zarr.store import Store
from tests.support import (
    Data,
    aligned_by_numpy,
    assert_holds,
    budgets,
    chunk_sizes,
    listing,
    plain,
    reference_fit,
    related,
    rotation,
    seeds,
    shrunk,
)

dims = st.tuples(st.integers(1, 7), st.integers(1, 7))
closed_forms = st.builds(
    lambda frame, **options: frame | options,
    frame=st.sampled_from([{}, {"shift": True}, {"center": True}]),
    scale=st.sampled_from(["match", "fit", "none"]),
    pair_weighting=st.sampled_from(["uniform", "norm", "cosine"]),
)


@given(seeds, dims, st.floats(0.2, 1), closed_forms, chunk_sizes, budgets, st.booleans())
def test_every_closed_form_equals_numpy(seed, dims, overlap, options, chunk_bytes, memory, proper):
    source, target = related(np.random.default_rng(seed), 150, dims, overlap)
    options |= {"no_reflection": proper and dims[0] == dims[1]}
    shared = source.shared_with(target)
    b, a = source.rows_of(shared), target.rows_of(shared)
    move, move_target, scale = reference_fit(b, a, **options)
    with shrunk(chunk_bytes):
        result = bigalign.align(
            source.embeddings, target.embeddings, memory=memory, force=True, **plain(**options)
        )
        assert_holds(result, Data(source.words, move(source.vectors)), atol=1e-9)
    fitted = result.map
    assert fitted.pairs == len(shared)
    assert fitted.scale == pytest.approx(scale)
    assert fitted.rmse == pytest.approx(np.sqrt(((move(b) - move_target(a)) ** 2).sum(1).mean()))
    np.testing.assert_allclose(fitted.transform(a, side="target"), move_target(a), atol=1e-9)


def test_no_reflection_gives_the_best_proper_rotation_of_a_mirror_image(rng):
    source = rng.normal(size=(200, 3)) * [3, 2, 0.5]
    target = source * [1, 1, -1] @ Rotation.random(random_state=0).as_matrix()
    options = plain(scale="none")
    assert np.linalg.det(bigalign.fit(source, target, **options).matrix) == pytest.approx(-1)
    proper = bigalign.fit(source, target, no_reflection=True, **options)
    expected, _ = Rotation.align_vectors(target, source)
    np.testing.assert_allclose(proper.matrix, expected.as_matrix().T, atol=1e-9)


@given(seeds, st.integers(1, 7), chunk_sizes, budgets)
def test_rotation_equals_scipy(seed, dim, chunk_bytes, memory):
    source, target = related(np.random.default_rng(seed), dims=(dim, dim), dtype=np.float32)
    shared = source.shared_with(target)
    expected, _ = orthogonal_procrustes(source.rows_of(shared), target.rows_of(shared))
    with shrunk(chunk_bytes):
        paths = source.save("a.zarr", overwrite=True), target.save("b.vec", overwrite=True)
        fitted = bigalign.fit(*paths, scale="none", memory=memory)
    np.testing.assert_allclose(fitted.matrix, expected, atol=2e-5)


def test_a_small_budget_spills_several_partitions_and_changes_nothing(rng, monkeypatch):
    source, target = related(rng, 400)
    whole = bigalign.fit(source.embeddings, target.embeddings)
    matched, match = [], join._match

    def watched(scattered, scratch, *rest):
        matched.append(scratch)
        return match(scattered, scratch, *rest)

    monkeypatch.setattr(join, "_match", watched)
    with shrunk():
        parted = bigalign.fit(source.embeddings, target.embeddings, memory="30kB", scratch=".")
    assert len(matched) > 5 and all(matched)
    np.testing.assert_allclose(parted.matrix, whole.matrix, atol=1e-12)
    assert parted.held_out.precision == whole.held_out.precision
    assert parted.held_out.cosine == pytest.approx(whole.held_out.cosine)
    assert listing() == []


def test_a_planted_similarity_is_recovered(rng):
    target = rng.normal(size=(3000, 300))
    source = 3.7 * target @ rotation(rng, 300, 300) + rng.normal(size=300)
    result = bigalign.align(source, target, shift=True, scale="fit")
    assert result.map.rmse < 1e-10
    assert result.map.scale == pytest.approx(1 / 3.7)
    np.testing.assert_allclose(result.to_numpy(), target, atol=1e-10)


def test_a_tiny_error_in_float32_is_measured_rather_than_cancelled(rng):
    source, target = related(rng, 2000, (30, 30), 1, noise=1e-4, dtype=np.float32)
    result = bigalign.align(source.embeddings, target.embeddings)
    actual = np.sqrt(((result.to_numpy() - target.rows_of(source.words)) ** 2).sum(1).mean())
    assert result.map.rmse == pytest.approx(actual, rel=1e-3)


def test_a_real_fit_gets_no_warning(rng):
    source, target = related(rng, 40)
    with warnings.catch_warnings(action="error"):
        assert bigalign.fit(source.embeddings, target.embeddings).held_out.precision == 1


@pytest.mark.slow
def test_a_chain_of_noisy_alignments_keeps_its_length(rng):
    first = space = rng.normal(size=(300, 16))
    for _ in range(100):
        retrained = (first + 0.2 * rng.normal(size=first.shape)) @ rotation(rng, 16, 16)
        space = bigalign.align(retrained, space).to_numpy()
    assert np.linalg.norm(space) == pytest.approx(np.linalg.norm(first), rel=1e-6)


def test_zero_rows_and_repeats_stay_in_the_output_and_out_of_the_fit(rng):
    source, target = related(rng, overlap=1)
    expected = aligned_by_numpy(Data(source.words[1:], source.vectors[1:]), target)
    source.vectors[0] = 0
    source = Data([*source.words, source.words[5]], np.vstack([source.vectors, np.ones(6)]))
    target = Data([*target.words, source.words[6]], np.vstack([target.vectors, np.ones(6)]))
    result = bigalign.align(source.embeddings, target.embeddings)
    assert (result.map.pairs, len(result)) == (119, 121)
    np.testing.assert_allclose(result.to_numpy()[1:-1], expected.vectors, atol=1e-9)
    assert not result.to_numpy()[0].any()


def test_fit_top_uses_the_first_source_rows(rng):
    source, target = related(rng)
    expected = aligned_by_numpy(Data(source.words[:40], source.vectors[:40]), target)
    result = bigalign.align(source.embeddings, target.embeddings, fit_top=40)
    assert len(result) == 120
    np.testing.assert_allclose(result.to_numpy()[:40], expected.vectors, atol=1e-9)


def test_ignore_case_pairs_the_first_row_and_keeps_the_case(rng):
    source, target = related(rng)
    shouted = [word.upper() for word in source.words] + [source.words[0]]
    loud = Data(shouted, np.vstack([source.vectors, np.ones(6)]))
    result = bigalign.align(loud.embeddings, target.embeddings, ignore_case=True)
    assert list(result.words) == shouted
    np.testing.assert_allclose(result.to_numpy()[:-1], aligned_by_numpy(source, target).vectors)


@given(seeds, chunk_sizes, budgets, st.integers(8, 100))
def test_a_dictionary_may_pair_many_with_many(seed, chunk_bytes, memory, translations):
    rng = np.random.default_rng(seed)
    source, target = related(rng, dims=(4, 3))
    pairs = {
        (rng.choice(source.words), rng.choice(target.words[:translations])) for _ in range(600)
    }
    left, right = zip(*sorted(pairs), strict=True)
    move, _, _ = reference_fit(source.rows_of(left), target.rows_of(right))
    listed = [*sorted(pairs), min(pairs), ("absent", right[0])]
    with shrunk(chunk_bytes):
        budget = (
            bigalign.engine.running.memory.parse_size(memory) + 100_000
        )  # The dictionary's share.
        result = bigalign.align(
            source.embeddings,
            target.embeddings,
            dictionary=listed,
            memory=budget,
            force=True,
            **plain(),
        )
        assert_holds(result, Data(source.words, move(source.vectors)), atol=1e-8)
    assert result.map.pairs == len(pairs)


def test_dask_in_dask_out(rng):
    source, target = related(rng)
    lazy = bigalign.from_arrays(source.words, da.from_array(source.vectors, chunks=(17, 4)))
    with shrunk():
        result = bigalign.align(lazy, target.embeddings)
        expected = aligned_by_numpy(source, target).vectors
        for vectors in (result.vectors, result.map.transform(lazy.vectors)):
            assert isinstance(vectors, da.Array)
            np.testing.assert_allclose(vectors.compute(), expected, atol=1e-9)


def test_a_saved_map_is_what_the_format_says(rng):
    source, target = related(rng, dims=(7, 4))
    result = bigalign.align(
        source.embeddings,
        target.embeddings,
        center=True,
        normalize=True,
        save_map="map.npz",
        no_robust=True,
    )
    with np.load("map.npz", allow_pickle=False) as saved:
        by_hand = source.vectors @ saved["matrix"] + saved["offset"]
        assert (saved["format"], saved["normalize_output"]) == (1, True)
        target_mean = -saved["target_offset"]
    by_hand /= np.linalg.norm(by_hand, axis=1, keepdims=True)
    np.testing.assert_allclose(target_mean, target.rows_of(source.shared_with(target)).mean(0))
    for moved in (result, bigalign.apply("map.npz", source.embeddings)):
        assert_holds(moved, Data(source.words, by_hand), atol=1e-12)
    assert bigalign.Map.load("map.npz").held_out == result.map.held_out


def test_embeddings_look_up_words(rng):
    source, _ = related(rng, dtype=np.float32)
    with shrunk():
        opened = bigalign.open(source.save("a.zarr"))
    assert (len(opened), opened.dim, opened.words[-1]) == (120, 6, source.words[-1])
    assert opened.words[10:90:7] == source.words[10:90:7]
    assert source.words[77] in opened and "absent" not in opened
    np.testing.assert_array_equal(opened[source.words[77]], source.vectors[77])
    with pytest.raises(KeyError, match="absent"):
        opened["absent"]


def test_numpy_values_serve_as_options(rng):
    source = target = rng.normal(size=(30, 3))
    options = {"dtype": source.dtype, "shift": np.True_, "fit_top": np.int64(20)}
    assert bigalign.align(source, target, "a.zarr", **options).dtype == np.float64
    assert bigalign.neighbors("a.zarr", word=np.int64(3), words=np.arange(2), k=1).words == 3


def test_rows_picked_in_place_give_the_same_fit_and_are_verified(rng, monkeypatch):
    source, target = related(rng, 2000)
    peek, peeks = Store.peek, []
    monkeypatch.setattr(Store, "peek", lambda store, rows: peeks.append(rows) or peek(store, rows))
    with shrunk(2000):
        source.save("a.zarr", dtype="float64"), target.save("b.zarr", dtype="float64")
        result = bigalign.align("a.zarr", "b.zarr", memory="100kB")
        assert len(peeks) > 10
        assert_holds(result, aligned_by_numpy(source, target), atol=1e-9)
        chunk = Path("a.zarr/vectors/c/7/0")
        chunk.write_bytes(b"\1" + chunk.read_bytes()[1:])
        with pytest.raises(bigalign.Error, match="checksum"):
            bigalign.fit("a.zarr", "b.zarr", memory="100kB")


@pytest.mark.parametrize("options", [{}, {"ignore_case": True}, {"method": "whitened"}])
def test_a_dictionary_fit_from_text_equals_one_from_stores(rng, options):
    """From text, only the target's first rows and the dictionary's are kept."""
    source, target = related(rng, 30_000, (3, 3), overlap=1)
    spell = str.upper if options.get("ignore_case") else partial(normalize, "NFD")
    pairs = [(word, spell(word)) for word in target.words[::100]]
    with shrunk(50_000):
        text, stores = (
            bigalign.fit(source.save(f"a.{x}"), target.save(f"b.{x}"), dictionary=pairs, **options)
            for x in ("vec.gz", "zarr")
        )
    assert text.pairs == 300 and str(text) == str(stores)
    np.testing.assert_allclose(text.matrix, stores.matrix, atol=1e-5)


def test_a_two_sided_map_shows_the_targets_matrix_and_offset(rng):
    source, target = related(rng)
    assert bigalign.fit(source.embeddings, target.embeddings).target_matrix is None
    centred = bigalign.fit(source.embeddings, target.embeddings, center=True)
    mean = target.rows_of(source.shared_with(target)).mean(axis=0)
    moved = target.vectors @ centred.target_matrix + centred.target_offset
    np.testing.assert_allclose(moved, target.vectors - mean, atol=1e-9)
