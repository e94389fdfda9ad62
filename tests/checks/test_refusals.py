"""What is refused by default, what --force lets through, and the honest work that must pass."""

import lance
import numpy as np
import pytest
import zarr

import bigalign
from tests.checks.spaces import DIM, KEYS, ROWS, keyed, off_by
from tests.support import Data, assert_holds, cli, listing, rotation


@pytest.mark.parametrize(
    "line",
    [
        "align a.zarr b.zarr -o out.zarr",
        "align a.zarr b.zarr -o out.zarr --refine 1",
        "fit a.zarr b.zarr -o out.npz",
        "average a.zarr b.zarr -o out.zarr",
        "average a.zarr b.zarr -o out.zarr --consensus",
        "update a.zarr b.zarr -o out.zarr --existing replace",
        "joint a.zarr b.zarr -o out.zarr --target-output out2.zarr --dim 4",
    ],
)
def test_noise_is_refused_unless_forced(rng, line):
    for name in "ab":
        Data(KEYS, rng.normal(size=(ROWS, DIM)) + 1).save(f"{name}.zarr")
    refused = cli(line)
    assert refused.status == 3 and listing() == ["a.zarr", "b.zarr"]
    assert all(part in refused.err for part in ("a.zarr", "too weak to align", "--allow weak-fit"))
    assert "keys" not in refused.err
    forced = cli(f"{line} --force")
    assert forced.status == 0 and "no better than chance" in forced.err


def test_gates_hold_under_force_and_compare_only_measures(rng):
    a, b = rng.normal(size=(2, ROWS, DIM))
    with pytest.raises(bigalign.PoorFit, match="min_precision") as refusal:
        bigalign.average([a, b], consensus=True, force=True, min_precision=0.5)
    assert refusal.value.map.held_out.precision < 0.05
    assert "no better than chance" in bigalign.compare(a, b).warnings[0]


@pytest.mark.parametrize("shifted", [0, 1])
def test_keys_shifted_among_rows_that_are_alike_are_refused(rng, shifted):
    """One side is sorted, as by the alphabet, and the other is in an order of its own."""
    things = rng.normal(size=(3000, DIM))
    things = sum(np.roll(things, n, axis=0) for n in range(4))
    keys, order = np.arange(3000), rng.permutation(3000)
    sides = [keyed(things[order] @ rotation(rng, DIM, DIM), order)]
    assert bigalign.fit(keyed(things, keys), sides[0]).held_out.beats_chance
    sides.insert(shifted, keyed(np.roll(things, 1, axis=0), keys))
    with pytest.raises(
        bigalign.PoorFit,
        match=f"^the {('source', 'target')[shifted]}: keys have slipped.*1 row below",
    ):
        bigalign.fit(*sides)


@pytest.mark.parametrize(("within", "noise"), [(0, 0), (0.01, 0.3), (0.1, 0.6), (0.5, 0.3)])
def test_a_table_sorted_by_category_is_honest(rng, within, noise):
    things = np.repeat(rng.normal(size=(ROWS // 20, DIM)), 20, axis=0)
    things += within * rng.normal(size=things.shape)
    noisy = things + noise * rng.normal(size=things.shape)
    assert bigalign.fit(noisy @ rotation(rng, DIM, DIM), things).held_out.beats_chance
    with pytest.raises(bigalign.PoorFit):
        bigalign.fit(rng.normal(size=things.shape), things)


def test_few_pairs_pass_only_if_they_show_something(rng):
    toy = rng.normal(size=(8, 3))
    assert bigalign.fit(toy @ rotation(rng, 3, 3), toy).rmse < 1e-9
    with pytest.raises(bigalign.PoorFit, match="more pairs"):
        bigalign.fit(*rng.normal(size=(2, 5, 20)))
    flat = rng.normal(size=(ROWS, 10)) @ rng.normal(size=(10, 100))
    moved = bigalign.align(keyed(flat @ rotation(rng, 100, 100)), keyed(flat[:50]))
    assert off_by(moved.to_numpy(), flat) < 1e-6


def test_swapped_columns_are_refused(old, new):
    ours = KEYS[:50] + [f"s{n}" for n in range(50, ROWS)]
    sides, swapped = (keyed(new, ours), keyed(old)), list(zip(KEYS, ours, strict=True))
    with pytest.raises(bigalign.PoorFit, match="swapped"):
        bigalign.fit(*sides, dictionary=swapped)
    assert bigalign.fit(*sides, dictionary=swapped, force=True).pairs == 50


@pytest.mark.parametrize("weighting", ["uniform", "norm", "cosine"])
@pytest.mark.parametrize("factors", [(300, 1), (1, 300), (300, 300), (1, 1 / 300), (20, 1)])
@pytest.mark.parametrize(("rows", "noise"), [(300, 1), (20_000, 0.05)])
@pytest.mark.slow
def test_no_single_row_moves_the_map(rng, rows, noise, factors, weighting):
    target = rng.normal(size=(rows, 16))
    source = (target + noise * rng.normal(size=target.shape)) @ rotation(rng, 16, 16)
    clean = [bigalign.fit(source[:n], target[:n], pair_weighting=weighting) for n in (-1, rows)]
    source[-1] *= factors[0]
    target[-1] *= factors[1]
    fitted = bigalign.fit(source, target, pair_weighting=weighting)
    assert min(off_by(fitted.matrix, each.matrix) for each in clean) < 0.01


@pytest.mark.parametrize("share", [0.3, 0.6, 0.8, 0.95, 1])
def test_the_share_of_mixed_up_ids_is_true(rng, old, new, share):
    mixed = rng.permutation(ROWS)[: int(share * ROWS)]
    new[mixed] = new[np.roll(mixed, 1)]
    assert bigalign.fit(new, old, force=True).outlier_share == pytest.approx(share, abs=0.06)


def test_an_offset_is_taken_where_it_matters(rng, old, new):
    assert not bigalign.fit(new, old).offset.any()
    cone = old + 12 * rotation(rng, DIM, DIM)[0]
    for method in ("orthogonal", "auto"):
        moved = bigalign.align(new, cone, method=method)
        assert off_by(moved.to_numpy(), cone) < 0.05 and "offset was added" in str(moved.map)
    assert not bigalign.fit(new, cone, no_shift=True).offset.any()
    first = bigalign.fit(keyed(new[:300]), keyed(cone))
    assert bigalign.fit(keyed(new[300:], KEYS[300:]), keyed(cone), extend=first).offset.any()


def spoilt(kind, new):
    keys, rows = list(KEYS), new.copy()
    if kind == "disagree":
        rows[::3] = np.roll(rows[::3], 1, axis=0)
    elif kind == "slipped":
        rows[400:] = np.roll(rows[400:], 1, axis=0)
    elif kind == "times as long":
        rows[7] *= 50
    elif kind == "as short":
        rows[7] /= 50
    elif kind == "identical":
        rows[-15:] = rows[0][::-1]
    elif kind == "two different vectors":
        keys[9] = keys[3]
    else:
        keys[25:] = [f"new{n}" for n in range(25, ROWS)]
    return keyed(rows, keys)


@pytest.mark.parametrize(
    "cause",
    [
        "disagree",
        "slipped",
        "times as long",
        "as short",
        "identical",
        "two different vectors",
        "can't fix",
    ],
)
def test_a_bad_night_commits_nothing(old, new, cause):
    Data(KEYS, old).save("t.lance")
    night = {"in_place": True, "existing": "replace", "changes": "c.parquet"}
    version = lance.dataset("t.lance").version
    with pytest.raises(bigalign.PoorFit, match=cause):
        bigalign.update("t.lance", spoilt(cause, new), **night)
    assert lance.dataset("t.lance").version == version and listing() == ["t.lance"]
    assert bigalign.update("t.lance", spoilt(cause, new), force=True, **night).summary["changed"]


def test_what_the_base_has_too_is_no_fault(rng, old):
    old[:30], old[40] = old[0], 20 * old[40]
    rows = np.vstack([old, old[:5], old[50:51]]) @ rotation(rng, DIM, DIM)
    keys = [*KEYS, *"abcde", "w50"]
    updated = bigalign.update(keyed(old), keyed(rows, keys), existing="replace")
    assert_holds(updated, Data(keys[:-1], np.vstack([old, old[:5]])), atol=1e-9)


def test_rows_that_moved_a_little_beside_frozen_ones_are_no_fault(rng, old):
    tuned = old + 0.05 * rng.normal(size=old.shape) * (np.arange(ROWS) % 5 < 2)[:, None]
    updated = bigalign.update(keyed(old), keyed(tuned), existing="replace")
    assert_holds(updated, Data(KEYS, tuned), atol=1e-9)


def test_a_limit_of_the_user_s_own_replaces_the_quarter(old, new):
    night = keyed(old), spoilt("disagree", new)
    moved = bigalign.update(*night, existing="keep", max_outliers=0.4)
    assert moved.map.outlier_share == pytest.approx(1 / 3)


@pytest.mark.parametrize("suffix", ["lance", "parquet", "zarr"])
def test_a_batch_name_stands_for_its_data(old, new, suffix):
    base = Data(KEYS[:500], old[:500]).save(f"t.{suffix}")

    def night(base, rows, output, keys=KEYS, **more):
        where = {"in_place": True} if suffix == "lance" else {"output": f"{output}.{suffix}"}
        rows = keyed(rows, keys)
        return bigalign.update(base, rows, existing="replace", batch="monday", **where, **more)

    assert night(base, new[:550], "one").summary["applied"]
    done = base if suffix == "lance" else f"one.{suffix}"
    for start, output in ((base, "one"), (done, "two")):
        for other in ({"rows": new}, {"rows": new[:550], "remove": ["w1"]}):
            with pytest.raises(bigalign.PoorFit, match="'monday' already, with other data"):
                night(start, output=output, **other)
        assert not night(start, new[549::-1], output, KEYS[549::-1]).summary["applied"]
    assert len(night(done, new, "three", force=True)) == ROWS


def test_a_limit_may_cut_new_but_not_base(old, new):
    Data(KEYS, old).save("a.zarr"), Data(KEYS, new).save("b.zarr")
    line = "--existing replace -o out.zarr"
    assert cli(f"update a.zarr b.zarr {line} --limit 300").status == 3
    assert cli(f"update a.zarr b.zarr#limit=300 {line} --json").json["rows"] == ROWS


@pytest.mark.parametrize("centred", [False, True])
def test_a_map_refuses_rows_of_another_space(rng, old, centred):
    old = old - old.mean(axis=0) * centred
    new = old @ rotation(rng, DIM, DIM)
    moved = bigalign.align(keyed(new), keyed(old))
    for rows in (old, old - old.mean(axis=0), moved.to_numpy(), old @ rotation(rng, DIM, DIM)):
        with pytest.raises(bigalign.PoorFit, match="space of the map's"):
            bigalign.apply(moved.map, keyed(rows))
    assert_holds(bigalign.apply(moved.map, keyed(old), inverse=True), Data(KEYS, new), atol=1e-9)
    assert len(bigalign.apply(moved.map, keyed(old), force=True)) == ROWS


def test_without_shared_keys_a_map_knows_a_part_of_its_space_from_another(rng):
    topics = rng.normal(size=(12, 64))
    rows = np.repeat(topics - topics.mean(axis=0), 150, axis=0) + rng.normal(size=(1800, 64))
    turn = rotation(rng, 64, 64)
    mapping = bigalign.fit(rows[::2], rows[::2] @ turn)
    for part in (rows[1::2], rows[1:150:2], rows[1:2]):  # Unseen rows; one topic; one query.
        np.testing.assert_allclose(
            bigalign.apply(mapping, part[::-1]), part[::-1] @ turn, atol=1e-9
        )
    with pytest.raises(bigalign.PoorFit, match="another model"):
        bigalign.apply(mapping, rng.permutation(rows) @ rotation(rng, 64, 64))


def test_neighbors_refuses_stores_whose_records_set_them_apart(rng, old, new):
    for name, rows in (("en", old), ("es", new), ("fr", old @ rotation(rng, DIM, DIM))):
        Data(KEYS, rows).save(f"{name}.zarr")
    for name in ("es", "fr"):
        cli(f"align {name}.zarr en.zarr -o {name}1.zarr")
        both = f"-o {name}2.zarr --target-output en-{name}.zarr"
        cli(f"align {name}.zarr en.zarr {both} --method whitened")
    cli("convert es2.zarr -o copy.zarr")
    cli("align fr.zarr en-es.zarr -o fr3.zarr --method whitened --fixed-target")

    def status(pair):
        return cli("neighbors {}.zarr {}.zarr --word w1".format(*pair.split())).status

    assert [*map(status, ["es1 en", "es1 fr1", "es2 en-es", "copy en-es", "fr3 es2"])] == [0] * 5
    assert [*map(status, ["es1 es", "es2 en", "en copy", "es2 fr2", "es1 es2"])] == [3] * 5


@pytest.mark.parametrize("edited", ["in.zarr", "out.zarr"])
def test_a_store_that_was_edited_in_place_is_not_up_to_date(old, edited):
    line = f"convert {Data(KEYS, old).save('in.zarr')} -o out.zarr"
    assert cli(line).status == 0 and "up to date" in cli(line).err
    zarr.open_array(f"{edited}/vectors")[3] = 1
    assert cli(line).status == 1 and "--overwrite" in cli(line).err


def test_another_version_is_another_run(old, monkeypatch):
    line = f"convert {Data(KEYS, old).save('in.zarr')} -o out.zarr"
    assert cli(line).status == 0
    monkeypatch.setattr("bigalign.job.recipe.__version__", "9.9")
    assert "exists" in cli(line).err
