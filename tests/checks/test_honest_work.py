"""Honest jobs that look odd. Each must pass, and do as well as SciPy."""

import numpy as np
import pytest
from gensim.models import Word2Vec

import bigalign
from tests.checks.spaces import DIM, KEYS, ROWS, by_scipy, keyed, off_by
from tests.support import rotation, unit


@pytest.mark.parametrize("count", [3, 5, 9])
def test_a_night_of_a_few_unchanged_rows_is_not_called_mixed_up(count):
    for seed in range(8):
        rows = np.random.default_rng(seed).normal(size=(200, 64)) + 1
        keys = [f"k{n}" for n in range(200)]
        base, night = (bigalign.from_arrays(keys[:n], rows[:n]) for n in (200, count))
        updated = bigalign.update(base, night, existing="replace")
        np.testing.assert_allclose(updated.to_numpy(), rows, atol=1e-4)


def twins_among_new_items(rng):
    """As a factorisation gives all films that one user alone has rated."""
    old = rng.normal(size=(ROWS, DIM))
    old[100:130] = old[100] + 0.02 * rng.normal(size=(30, DIM))
    new = np.vstack(
        [old + 0.05 * rng.normal(size=old.shape), np.tile(rng.normal(size=DIM), (40, 1))]
    )
    new[100:130] = new[100]
    return old, new


def continued_training(rng):
    old = rng.normal(size=(ROWS, DIM))
    return old, old + 0.6 * rng.normal(size=old.shape) * (np.arange(ROWS) % 5 < 2)[:, None]


def noisy_tail(rng):
    """Two rows in three are short, and hardly more than their random start."""
    signal = rng.normal(size=(1500, DIM)) * np.where(np.arange(1500) < 500, 1, 0.02)[:, None]
    return tuple(signal + 0.1 * rng.normal(size=signal.shape) for _ in range(2))


def sorted_by_category(rng):
    old = np.repeat(rng.normal(size=(3, DIM)), ROWS // 3, axis=0) + 0.1 * rng.normal(
        size=(ROWS, DIM)
    )
    return old, old + 0.4 * rng.normal(size=old.shape)


def graph_of_communities(rng):
    community = np.repeat(np.arange(5), 70)
    chances = np.where(community[:, None] == community, 0.3, 0.02)

    def embedded():
        edges = np.triu(rng.random(chances.shape) < chances, 1).astype(float)
        values, vectors = np.linalg.eigh(edges + edges.T)
        return vectors[:, -8:] * np.sqrt(values[-8:])

    return embedded(), embedded()


def path_in_a_plane(rng):
    time = np.linspace(0, 1, 1000)[:, None]
    old = np.sin(time * [7, 17] + [1, 2])
    return old, old + 0.05 * np.sin(time * [5, 3])


def many_unused_tokens(rng):
    old = rng.normal(size=(ROWS, DIM))
    new = old + 0.3 * rng.normal(size=old.shape)
    old[:350], new[:350] = old[0] + 0.03 * rng.normal(size=(2, 350, DIM))
    return old, new


def fewer_pairs_than_dimensions(rng):
    old = rng.normal(size=(120, 200))
    return old, old + 0.02 * rng.normal(size=old.shape)


def one_hot_rows(rng):
    old = np.eye(12)[rng.integers(12, size=ROWS)]
    return old, old


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "trained",
    [
        twins_among_new_items,
        continued_training,
        noisy_tail,
        sorted_by_category,
        graph_of_communities,
        path_in_a_plane,
        many_unused_tokens,
        fewer_pairs_than_dimensions,
        one_hot_rows,
    ],
)
def test_a_night_passes_and_loses_little_to_scipy(trained, seed):
    rng = np.random.default_rng(seed)
    old, new = trained(rng)
    new = new @ rotation(rng, *[new.shape[1]] * 2)
    updated = bigalign.update(keyed(old), keyed(new), existing="replace").to_numpy()
    plain = new[: len(old)] @ by_scipy(new[: len(old)], old)
    assert len(updated) == len(new)
    ours, theirs = (
        np.linalg.norm(each - old, axis=1).mean() for each in (updated[: len(old)], plain)
    )
    assert ours < 1.05 * theirs + 1e-6


def test_word2vec_on_a_small_corpus_aligns(rng):
    topics = rng.dirichlet(np.full(400, 0.05), size=12) / np.arange(1, 401) ** 0.5
    texts = [
        [f"w{n}" for n in rng.choice(400, 60, p=p / p.sum())] for p in np.tile(topics, (40, 1))
    ]
    old, new = (Word2Vec(texts, vector_size=24, workers=1, seed=seed).wv for seed in (1, 2))
    moved = bigalign.align(new, old).to_numpy()
    plain = new.vectors @ by_scipy(new.vectors, old.vectors)
    assert off_by(moved, old.vectors) < 1.05 * off_by(plain, old.vectors)


@pytest.mark.parametrize(("noise", "bad_share"), [(0.1, 0.85), (1, 0.5), (1, 0.8)])
def test_the_good_pairs_of_a_bad_dictionary_give_their_map(rng, noise, bad_share):
    target, turn = rng.normal(size=(3000, DIM)), rotation(rng, DIM, DIM)
    source = (target + noise * rng.normal(size=target.shape)) @ turn
    partners = np.arange(3000)
    bad = rng.permutation(3000)[: int(bad_share * 3000)]
    partners[bad] = np.roll(bad, 1)
    pairs = [(f"w{row}", f"w{partner}") for row, partner in enumerate(partners)]
    fitted = bigalign.fit(keyed(source), keyed(target), dictionary=pairs)
    ours, plain = fitted.matrix / fitted.scale, unit(by_scipy(source, target[partners]))
    assert off_by(ours, turn.T) < off_by(plain, turn.T) and fitted.outlier_share > bad_share - 0.1


def test_a_dictionary_may_have_slipped_in_part(old, new):
    pairs = list(zip(KEYS, KEYS[1:400] + KEYS[:1] + KEYS[400:], strict=True))
    fitted = bigalign.fit(keyed(new), keyed(old), dictionary=pairs)
    assert off_by(fitted.matrix, by_scipy(new[400:], old[400:])) < 0.01


def test_a_map_serves_another_topic_of_its_space(rng):
    shape = np.geomspace(2, 0.3, 48)[:, None] * rotation(rng, 48, 48)
    numbers, adverbs = rng.normal(size=(2, ROWS, 48)) @ shape + 2.5 * rng.normal(size=(2, 1, 48))
    turn = rotation(rng, 48, 48)
    mapping = bigalign.fit(keyed(numbers @ turn), keyed(numbers))
    moved = bigalign.apply(mapping, keyed(adverbs @ turn, [f"x{key}" for key in KEYS]))
    assert off_by(moved.to_numpy(), adverbs) < 1e-9


def test_a_map_that_hardly_turns_serves_keys_that_only_its_target_has(rng, old):
    tuned = old + 0.2 * rng.normal(size=old.shape)
    mapping = bigalign.fit(keyed(tuned[:300]), keyed(old))
    assert (
        off_by(bigalign.apply(mapping, keyed(tuned[300:], KEYS[300:])).to_numpy(), old[300:]) < 0.25
    )


def test_two_towers_keep_their_rankings_both_ways(rng, old):
    users = old + 0.4 * rng.normal(size=DIM) + 0.3 * rng.normal(size=old.shape)
    items, turn = rng.normal(size=(200, DIM)) + 1, rotation(rng, DIM, DIM)
    moved = bigalign.align(keyed(users @ turn), keyed(old))
    dual = bigalign.apply(moved.map, keyed(items @ turn, [f"i{n}" for n in range(200)]), dual=True)
    np.testing.assert_allclose(moved.to_numpy() @ dual.to_numpy().T, users @ items.T, atol=1e-6)


def test_noisy_rows_in_one_space_are_taken_as_they_are(rng, old):
    noisy = old + 2 * rng.normal(size=old.shape)
    mean = bigalign.average([keyed(old), keyed(noisy)], no_align=True)
    np.testing.assert_allclose(mean.to_numpy(), (old + noisy) / 2)


def test_outliers_stay_in_the_fit_unless_held_out_pairs_gain(rng):
    target = rng.normal(size=(4000, 8))
    source = target + 0.2 * rng.normal(size=target.shape)
    source[:8] = -target[:8]
    fitted = bigalign.fit(source, target)
    assert fitted.pairs == 4000 and "left out" not in str(fitted)
    np.testing.assert_allclose(fitted.matrix, by_scipy(source, target), atol=1e-9)
