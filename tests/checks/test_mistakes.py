"""Each mistake is named by its own check, with the keys concerned."""

import re
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import bigalign
from bigalign.arguments.options import CheckName
from tests.checks.spaces import DIM, KEYS, ROWS, finding_of, keyed, off_by
from tests.support import ROOT, Data, cli, rotation, shrunk, unit


def night(old, new, **options):
    return bigalign.update(keyed(old), keyed(new), existing="replace", **options)


@pytest.mark.parametrize("slip", [1, -3, 50])
@pytest.mark.parametrize("stretch", [slice(0, 3000), slice(1200, 1500)])
def test_a_slip_is_named_with_its_size(rng, slip, stretch):
    old = rng.normal(size=(3000, DIM))
    new = (old + 0.5 * rng.normal(size=old.shape)) @ rotation(rng, DIM, DIM)
    new[stretch] = np.roll(new[stretch], slip, axis=0)
    order = rng.permutation(3000)
    finding = finding_of(bigalign.fit, keyed(new), keyed(old[order], [f"w{n}" for n in order]))
    assert (finding.check, finding.inputs) == ("slipped-keys", ("the source",))
    assert re.search(f"{abs(slip)} rows? {'below' if slip > 0 else 'above'}", finding.cause)
    assert stretch.start <= int(finding.keys[-1][1:]) < stretch.stop


@pytest.mark.parametrize("rows", [ROWS, 30_000])
@pytest.mark.parametrize("side", [0, 1])
def test_a_reordered_stretch_is_named_with_its_rows(rng, rows, side):
    old = rng.normal(size=(rows, DIM))
    order, keys = rng.permutation(rows), np.arange(rows)
    sides = [(old + 0.1 * rng.normal(size=old.shape)) @ rotation(rng, DIM, DIM), old[order]]
    start, stop = rows // 2, rows // 2 + rows // 30
    sides[side][start:stop] = sides[side][start:stop][::-1].copy()
    with shrunk(100_000):
        finding = finding_of(bigalign.fit, keyed(sides[0], keys), keyed(sides[1], order))
    named = re.search(r"rows ([\d,]+) to ([\d,]+)", finding.cause).groups()
    assert finding.inputs == (("the source", "the target")[side],)
    assert [int(n.replace(",", "")) for n in named] == pytest.approx(
        [start + 1, stop], abs=rows / 500
    )


def test_a_stretch_of_noise_is_left_out_and_blames_no_key(rng, old, new):
    new[:120] = rng.normal(size=(120, DIM))
    assert off_by(bigalign.align(new, old).to_numpy()[120:], old[120:]) < 0.06


def test_held_out_precision_counts_the_pairs_that_were_left_out(rng):
    old = rng.normal(size=(3000, DIM))
    new, broken = old @ rotation(rng, DIM, DIM), np.arange(3000) % 5 < 2
    new[broken] = rng.normal(size=(1200, DIM))
    with pytest.raises(bigalign.PoorFit) as refusal:
        bigalign.fit(new, old, min_precision=0.9, force=True)
    (finding,) = refusal.value.findings
    assert (finding.check, finding.limit) == ("min-precision", 0.9)
    assert finding.measured == pytest.approx(0.6, abs=0.08) and refusal.value.map.pairs == 1800


@pytest.mark.parametrize("filler", ["mean", "constant"])
def test_a_filler_is_told_from_twins(old, new, filler):
    new[5:200:13] = new.mean(axis=0) if filler == "mean" else 1
    finding = finding_of(night, old, new)
    assert (finding.check, finding.measured) == ("filler-rows", 15)
    assert finding.keys == ("w5", "w18", "w31", "w44", "w57")


@pytest.mark.parametrize("kinds", [None, 10])
def test_rows_that_the_pairs_leave_arbitrary_are_not_written(rng, kinds):
    rows, anchors = rng.normal(size=(ROWS, 64)), 200 if kinds else 20
    if kinds:
        rows[:200] = rows[rng.integers(kinds, size=200)] + 0.01 * rng.normal(size=(200, 64))
    source = keyed((rows + 0.03 * rng.normal(size=rows.shape)) @ rotation(rng, 64, 64))
    finding = finding_of(bigalign.align, source, keyed(rows[:anchors]))
    assert finding.check == "arbitrary-rows" and "--refine" in finding.way_out
    assert finding.measured == pytest.approx(1 - (kinds or anchors) / 64, abs=0.05)
    mapping = bigalign.fit(source, keyed(rows[:anchors]))
    assert finding_of(bigalign.apply, mapping, source).check == "arbitrary-rows"
    shared = bigalign.average([keyed(rows[:anchors]), source], vocabulary="shared")
    assert off_by(shared.to_numpy(), rows[:anchors]) < 0.05


@pytest.mark.parametrize("noise", [0.05, 1.5])
@pytest.mark.parametrize(
    "line",
    [
        "update a.zarr b.zarr -o out.zarr --existing replace --no-align",
        "average a.zarr b.zarr -o out.zarr --no-align",
        "track a.zarr b.zarr --no-align",
        "neighbors a.zarr b.zarr --word w1",
        "evaluate translation a.zarr b.zarr --test d.txt",
    ],
)
def test_inputs_in_two_spaces_are_not_taken_as_aligned(rng, old, line, noise):
    Data(KEYS, old).save("a.zarr")
    Data(KEYS, (old + noise * rng.normal(size=old.shape)) @ rotation(rng, DIM, DIM)).save("b.zarr")
    Path("d.txt").write_text("w1 w1\n")
    refused = cli(f"{line} --json")
    (finding,) = refused.json["findings"]
    assert (refused.status, refused.json["check"]) == (3, "two-spaces")
    assert set(finding["inputs"]) == {"a.zarr", "b.zarr"} and finding["measured"] < finding["limit"]
    assert cli(f"{line} --allow weak-fit").status == 3
    assert cli(f"{line} --allow weak-fit --allow two-spaces").status == 0


@pytest.mark.parametrize("dim", [3, DIM])
@pytest.mark.parametrize("dual", [False, True])
def test_rows_go_through_a_map_once(rng, dim, dual):
    old = rng.normal(size=(ROWS, dim)) + 0.5
    moved = bigalign.align(keyed(np.roll(old, 1, axis=1)), keyed(old))
    assert (
        finding_of(bigalign.apply, moved.map, keyed(moved.to_numpy()), dual=dual).check
        == "mapped-twice"
    )


def test_the_other_tower_goes_through_the_dual_once(rng, old, new):
    mapping = bigalign.fit(keyed(new), keyed(old))
    users = keyed(rng.normal(size=(50, DIM)), [f"u{n}" for n in range(50)])
    bigalign.apply(mapping, users, "users.zarr", dual=True)
    assert finding_of(bigalign.apply, mapping, "users.zarr", dual=True).check == "mapped-twice"


@pytest.mark.parametrize("stem", ["w", "other"])
@pytest.mark.parametrize("rescaled", [unit, lambda rows: 100 * rows])
def test_rescaled_rows_are_refused_only_by_a_map_with_an_offset(old, new, stem, rescaled):
    rows = keyed(rescaled(new), [f"{stem}{n}" for n in range(ROWS)])
    assert (
        finding_of(bigalign.apply, bigalign.fit(keyed(new), keyed(old + 3)), rows).check
        == "row-length"
    )
    moved = bigalign.apply(bigalign.fit(keyed(new), keyed(old)), rows).to_numpy()
    assert off_by(unit(moved), unit(old)) < 0.06


def test_an_offset_that_nobody_asked_for_never_meets_the_dual(rng, old, new):
    sides, items = (keyed(new), keyed(old + 3)), rng.normal(size=(20, DIM))
    assert finding_of(bigalign.apply, bigalign.fit(*sides), items, dual=True).check == "dual-offset"
    rotated = bigalign.fit(*sides, no_shift=True)
    dual = bigalign.apply(rotated, items, dual=True).to_numpy()
    np.testing.assert_allclose(rotated.transform(new) @ dual.T, new @ items.T, atol=1e-9)


def test_a_control_must_be_about_as_noisy_as_its_eras(rng, old):
    def series(noise):
        return [
            keyed((old + noise * rng.normal(size=old.shape)) @ rotation(rng, DIM, DIM))
            for _ in "abc"
        ]

    assert finding_of(bigalign.track, series(0.5), control=series(0.1)).check == "quiet-control"
    assert bigalign.track(series(0.5), control=series(0.5)).significant <= 1


@pytest.mark.parametrize("verb", [bigalign.average, bigalign.unify, bigalign.track])
def test_every_weak_input_is_named(rng, old, new, verb):
    parts = old, rng.normal(size=old.shape), new, old, rng.normal(size=old.shape)
    with pytest.raises(bigalign.PoorFit) as refusal:
        verb([Data(KEYS, rows).save(f"{n}.zarr") for n, rows in enumerate(parts)])
    assert all({"1.zarr", "4.zarr"} & set(each.inputs) for each in refusal.value.findings)
    assert {name for each in refusal.value.findings for name in each.inputs} > {"1.zarr", "4.zarr"}


def test_an_unknown_check_is_a_usage_error(old):
    with pytest.raises(bigalign.UsageError, match="weak-fit"):
        bigalign.fit(old, old, allow=["weak"])


def test_the_manual_explains_every_check():
    page = (ROOT / "docs/checks.md").read_text()
    assert [name for name in get_args(CheckName) if f"`{name}`" not in page] == []
