"""Slips that users make, and what they are told."""

from pathlib import Path

import numpy as np
import pytest

import bigalign
from tests.support import cli, related


@pytest.fixture(autouse=True)
def pair(in_empty_folder, rng):
    source, target = related(rng, rows=1500, dims=(16, 16))
    source.save("s.zarr"), target.save("t.zarr")
    Path("d.txt").write_text("".join(f"{w} {w}\n" for w in source.shared_with(target)), "utf-8")
    bigalign.align("s.zarr", "t.zarr", "moved.zarr", save_map="map.bin", dictionary="d.txt")
    return source, target


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("apply map.bin t.zarr -o o.zarr", "t.zarr was this map's target"),
        ("neighbors t.zarr s.zarr --map map.bin --word wörd1", "s.zarr was this map's source"),
        ("apply map.bin moved.zarr -o o.zarr", "through this map already"),
        ("apply s.zarr map.bin -o o.zarr", "Name the map first"),
        ("convert map.bin -o o.zarr", "is a map, not an embedding"),
        ("compare s.zarr t.zarr --map map.bin", "Pass --dictionary to compare"),
        ("evaluate translation s.zarr t.zarr --test d.txt", "or pass --map"),
        ("evaluate translation s.zarr t.zarr --test d.txt --limit 99", "--limit leaves"),
        ("update t.zarr s.zarr --existing keep --limit 900 -o o.zarr", "applies to t.zarr too"),
        ("neighbors s.zarr --word nada --limit 10", "within --limit"),
        ("neighbors s.zarr --words perro", "--word takes a word"),
        ("fit s.zarr t.zarr -o m.npz --dict d.txt", "did you mean --dictionary?"),
        ("align s.zarr t.zarr --center -o - --target-output -", "Only one output"),
    ],
)
def test_a_slip_is_named(line, told):
    assert told in cli(line).err


@pytest.mark.parametrize(
    "line",
    [
        "apply map.bin s.zarr -o o.zarr",
        "apply map.bin moved.zarr --inverse -o o.zarr",
        "apply map.bin t.zarr --inverse -o o.zarr",
        "evaluate translation s.zarr t.zarr --map map.bin --test d.txt",
    ],
)
def test_right_use_is_not_warned_of(line):
    assert cli(line, "--json").json["warnings"] == []


def test_info_knows_a_map_under_any_name():
    assert bigalign.info("map.bin").kind == "map"


def test_a_lazy_two_sided_result_warns_at_the_callers_line():
    with pytest.warns(bigalign.DataWarning, match="moves the target too") as caught:
        bigalign.align("s.zarr", "t.zarr", method="whitened")
    assert caught[0].filename == __file__


def test_an_extended_map_counts_every_dictionary():
    extended = cli("fit s.zarr t.zarr --dictionary d.txt --extend map.bin -o m.npz --json").json
    assert extended["pairs"] == extended["dictionary_pairs"] == 2 * 1050


@pytest.mark.filterwarnings("ignore::bigalign.DataWarning")
def test_too_few_seeds_to_hold_out_leave_the_fit_untested(pair):
    seeds = [(word, word) for word in pair[0].shared_with(pair[1])[:8]]
    assert bigalign.fit("s.zarr", "t.zarr", dictionary=seeds, refine=1).held_out.precision is None


def test_a_consensus_reports_the_scale_that_it_applied():
    result = bigalign.average(["s.zarr", "t.zarr"], consensus=True)
    for mapping in result._maps:
        assert mapping.scale == pytest.approx(np.linalg.norm(mapping.matrix, 2), rel=1e-5)
