"""average, update, pool, and maps made from maps."""

import os
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import bigalign
from tests.support import (
    Data,
    aligned_by_numpy,
    assert_holds,
    budgets,
    chunk_sizes,
    cli,
    plain,
    reference_fit,
    related,
    rotation,
    seeds,
    shrunk,
    unit,
)


def mean_by_numpy(parts, weights, vocabulary="union"):
    words = {
        "union": list(dict.fromkeys(word for part in parts for word in part.words)),
        "shared": [word for word in parts[0].words if all(word in part.words for part in parts)],
        "first": parts[0].words,
    }[vocabulary]
    rows = []
    for word in words:
        having = [
            (p.rows_of([word])[0], w)
            for p, w in zip(parts, weights, strict=True)
            if word in p.words
        ]
        vectors, its_weights = zip(*having, strict=True)
        rows.append(np.average(vectors, axis=0, weights=its_weights))
    return Data(words, np.array(rows))


@given(
    seeds,
    st.lists(st.tuples(st.integers(2, 6), st.floats(0.1, 5)), min_size=2, max_size=4),
    st.sampled_from(["union", "shared", "first"]),
    st.sampled_from([{}, {"shift": True}, {"center": True, "pair_weighting": "norm"}]),
    chunk_sizes,
    budgets,
)
def test_average_equals_numpy(seed, sides, vocabulary, options, chunk_bytes, memory):
    dims, weights = zip(*sides, strict=True)
    first, *others = related(np.random.default_rng(seed), 60, dims)
    others = [Data(other.words[:-9], other.vectors[:-9]) for other in others]
    in_frame = options | {"shift": bool(options), "center": False}
    moved = [aligned_by_numpy(other, first, **in_frame) for other in others]
    expected = mean_by_numpy([first, *moved], weights, vocabulary)
    shared = others[0].shared_with(first)
    _, centre, _ = reference_fit(others[0].rows_of(shared), first.rows_of(shared), **options)
    with shrunk(chunk_bytes):
        inputs = [part.embeddings for part in (first, *others)]
        result = bigalign.average(
            inputs,
            weights=weights,
            vocabulary=vocabulary,
            memory=memory,
            force=True,
            **plain(**options),
        )
        assert_holds(result, Data(expected.words, centre(expected.vectors)), atol=1e-9)


def test_average_as_they_are(rng):
    parts = related(rng, dims=(6, 6, 6), dtype=np.float32)
    parts[2].words = [f"other {word}" for word in parts[2].words]
    for name, part in zip("abc", parts, strict=True):
        part.save(f"{name}.zarr")
    line = "average a.zarr b.zarr c.zarr -o out.zarr --no-align --weights 3,1,1"
    assert cli(line).status == 3 and cli(f"{line} --allow two-spaces").status == 0
    assert_holds("out.zarr", mean_by_numpy(parts, [3, 1, 1]), atol=1e-6)
    assert cli("average a.zarr b.zarr -o o.zarr --json").json["fits"][0]["pairs"] == 84
    assert cli("average a.zarr b.zarr -o p.zarr --weights 1,2,3").status == 2
    matrices = rng.normal(size=(3, 20, 4))
    np.testing.assert_allclose(
        bigalign.average(list(matrices), no_align=True).to_numpy(), matrices.mean(0)
    )


@pytest.mark.parametrize("options", [{}, {"scale": "fit"}, {"shift": True}, {"center": True}])
@pytest.mark.slow
def test_consensus_favours_no_input_and_does_not_shrink(rng, options):
    parts = related(rng, 80, (5, 5, 5), overlap=1, noise=0.8)

    def shape(order, **more):
        result = bigalign.average([parts[n].embeddings for n in order], **options, **more)
        return Data(list(result.words), result.to_numpy()).rows_of(parts[0].words)

    def difference(**more):
        one, other = (unit(pdist(shape(order, **more))) for order in ((0, 1, 2), (2, 0, 1)))
        return np.linalg.norm(one - other)

    assert difference(consensus=True) < 1e-3 < difference() / 3
    simple, agreed = shape((0, 1, 2)), shape((0, 1, 2), consensus=True)
    assert np.linalg.norm(agreed) == pytest.approx(np.linalg.norm(simple), rel=0.01)


def replayed(base, weights, new, existing, new_weight):
    words, rows, weights = list(base.words), list(base.vectors), list(weights)
    for word, row in zip(new.words, aligned_by_numpy(new, base).vectors, strict=True):
        if word not in words:
            words.append(word), rows.append(row), weights.append(new_weight)
            continue
        at = words.index(word)
        if existing == "replace":
            rows[at], weights[at] = row, new_weight
        elif existing == "blend":
            both, shares = np.array([rows[at], row]), [weights[at], new_weight]
            length = np.average(np.linalg.norm(both, axis=1), weights=shares)
            rows[at], weights[at] = (
                length * unit(np.average(both, axis=0, weights=shares)),
                sum(shares),
            )
    return Data(words, np.array(rows)), weights


@settings(max_examples=20)
@given(
    seeds,
    st.lists(
        st.tuples(st.sampled_from(["blend", "keep", "replace"]), st.floats(0.1, 5)),
        min_size=1,
        max_size=4,
    ),
    chunk_sizes,
    budgets,
)
@pytest.mark.slow
def test_a_chain_of_updates_equals_a_numpy_replay(seed, steps, chunk_bytes, memory):
    base, *updates = related(np.random.default_rng(seed), 60, (4, 4, 5, 3, 4))
    weights = [1] * 60
    with shrunk(chunk_bytes):
        base.save("0.zarr", dtype="float64", overwrite=True)
        for n, (new, (existing, weight)) in enumerate(zip(updates, steps, strict=False)):
            new = Data(new.words[:40], new.vectors[:40])
            options = {"existing": existing, "new_weight": weight, "memory": memory} | plain(
                force=True
            )
            result = bigalign.update(
                f"{n}.zarr", new.embeddings, f"{n + 1}.zarr", overwrite=True, **options
            )
            base, weights = replayed(base, weights, new, existing, weight)
            assert_holds(result, base, atol=1e-8)
            np.testing.assert_allclose(zarr.open_array(f"{n + 1}.zarr/weight")[:], weights)


@pytest.mark.slow
def test_fifty_noisy_updates_keep_the_length(rng):
    first = rng.normal(size=(100, 12))
    words = [str(n) for n in range(100)]
    Data(words, first).save("0.zarr")
    for n in range(50):
        new = Data(words, (first + rng.normal(size=first.shape)) @ rotation(rng, 12, 12))
        last = bigalign.update(f"{n}.zarr", new.embeddings, f"{n + 1}.zarr", existing="blend")
    lengths = [np.linalg.norm(rows, axis=1).mean() for rows in (last.to_numpy(), first)]
    assert lengths[0] == pytest.approx(lengths[1], rel=0.05)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_an_update_links_untouched_chunks_and_leaves_the_base_alone(rng, dtype):
    base = related(rng, dtype=dtype)[0]
    new = Data([*base.words[:20], "fresh"], base.vectors[:21] @ rotation(rng, 6, 6))
    with shrunk():
        base.save("base.zarr", dtype=dtype), new.save("new.vec")
        before = {
            path: path.read_bytes() for path in Path("base.zarr").rglob("*") if path.is_file()
        }
        done = cli("update base.zarr new.vec -o out.zarr --existing blend --json").json
    assert (done["shared"], done["added"], done["dtype"]) == (20, 1, dtype)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert bigalign.open("out.zarr").to_numpy()[20:120].tobytes() == base.vectors[20:].tobytes()
    linked = [
        os.path.samefile(*(f"{s}.zarr/vectors/c/{n}/0" for s in ("base", "out"))) for n in (0, 2)
    ]
    assert linked == [False, True]
    assert cli("update base.zarr new.vec -o o.zarr --existing keep --center").status == 2


@given(
    seeds,
    st.integers(2, 6),
    st.sampled_from(
        [{"no_shift": True}, {"center": True}, {"shift": True, "pair_weighting": "norm"}]
    ),
)
def test_a_fit_extended_in_batches_equals_one_fit(seed, target_dim, options):
    source, target = related(np.random.default_rng(seed), dims=(4, target_dim))
    extend = None
    for n, batch in enumerate((slice(50), slice(50, 60), slice(60, None))):
        part = Data(source.words[batch], source.vectors[batch]).embeddings
        extended = bigalign.fit(
            part, target.embeddings, f"{n}.npz", extend=extend, overwrite=True, **options
        )
        extend = f"{n}.npz"
    whole = bigalign.fit(source.embeddings, target.embeddings, **options)
    assert (extended.pairs, extended.rmse) == (whole.pairs, pytest.approx(whole.rmse))
    np.testing.assert_allclose(
        extended.transform(source.vectors), whole.transform(source.vectors), atol=1e-9
    )


def test_an_extension_must_fit_its_old_map(rng):
    a, b, c = (part.embeddings for part in related(rng, dims=(4, 4, 5)))
    old = bigalign.fit(a, b, shift=True)
    for arguments, message in (
        ({"target": b, "extend": old}, "fitted with shift=True"),
        ({"target": b, "extend": old, "shift": True, "scale": "fit"}, "with scale='match'"),
        ({"target": c, "extend": old, "shift": True}, "has 5 dimensions"),
        ({"target": b, "extend": old.inverse()}, "no moments"),
    ):
        with pytest.raises(bigalign.Error, match=message):
            bigalign.fit(a, **arguments)


def test_maps_invert_and_compose(rng):
    a, b, c = related(rng, dims=(4, 6, 6))
    first = bigalign.fit(a.embeddings, b.embeddings, "ab.npz", shift=True)
    second = bigalign.fit(b.embeddings, c.embeddings, shift=True)
    first.then(second).save("ac.npz")
    moved = second.transform(first.transform(a.vectors))
    assert_holds(bigalign.apply("ac.npz", a.embeddings), Data(a.words, moved), atol=1e-12)
    Data(a.words, moved).save("moved.vec")
    assert cli("apply ac.npz moved.vec -o back.vec --inverse").status == 0
    assert_holds("back.vec", a, atol=1e-5)
    centred = bigalign.fit(b.embeddings, c.embeddings, center=True)
    for side in ("source", "target"):
        there = centred.transform(b.vectors, side=side)
        np.testing.assert_allclose(centred.inverse().transform(there, side=side), b.vectors)
    normalising = bigalign.align(a.embeddings, b.embeddings, normalize=True).map
    for refused, message in (
        (bigalign.fit(b.embeddings, a.embeddings).inverse, "drops dimensions"),
        (normalising.inverse, "unit length"),
        (lambda: normalising.then(second), "unit length between"),
        (lambda: first.then(centred), "two-sided"),
        (lambda: second.then(first), "6 dimensions"),
    ):
        with pytest.raises(bigalign.Error, match=message):
            refused()


@given(seeds, chunk_sizes, budgets)
def test_pooling_equals_the_all_pairs_fit_of_lemma_3(seed, chunk_bytes, memory):
    rng = np.random.default_rng(seed)
    words = [f"w{n}" for n in range(25)]
    sides = []
    for part in related(rng, 25, (4, 4), overlap=1):
        picks = rng.permutation(np.concatenate([np.arange(25), rng.zipf(1.5, 200) % 25]))
        sides.append(
            Data([words[n] for n in picks], part.vectors[picks] + rng.normal(size=(225, 4)))
        )
    b, a = ([side.vectors[np.array(side.words) == word] for word in words] for side in sides)
    cross = sum(
        sum(np.outer(x, y) for x in xs for y in ys) / (len(xs) * len(ys))
        for xs, ys in zip(b, a, strict=True)
    )
    u, singular, vt = np.linalg.svd(cross)
    scale = singular.sum() / sum((xs.mean(0) ** 2).sum() for xs in b)
    with shrunk(chunk_bytes):
        options = {"dtype": "float64", "overwrite": True, "memory": memory}
        pooled = [
            bigalign.pool(side.embeddings, f"{n}.zarr", **options) for n, side in enumerate(sides)
        ]
    np.testing.assert_allclose(
        bigalign.fit(*pooled, force=True, **plain(scale="fit")).matrix, scale * u @ vt, atol=1e-9
    )
    order = list(dict.fromkeys(sides[0].words))
    assert list(pooled[0].words) == order
    assert zarr.open_array("0.zarr/weight")[:].tolist() == [sides[0].words.count(w) for w in order]
