"""Slips that users make, and what they are told."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

import bigalign
from tests.support import Data, aligned_by_numpy, assert_holds, cli, listing, related, unit

SWAPPED = (
    "{} was this map's {}, and is used here as its {}. Check the order of the inputs, or with "
    "`apply` its --side and --inverse."
)
T_AS_SOURCE = SWAPPED.format("t.zarr", "target", "source")


@pytest.fixture(autouse=True)
def pair(in_empty_folder, rng):
    source, target = related(rng, rows=1500, dims=(16, 16))
    source.save("s.zarr"), target.save("t.zarr")
    Path("d.txt").write_text("".join(f"{w} {w}\n" for w in source.shared_with(target)), "utf-8")
    bigalign.align("s.zarr", "t.zarr", "moved.zarr", save_map="map.bin", dictionary="d.txt")
    return source, target


@pytest.fixture
def matrix(pair):
    """The map's matrix, by NumPy."""
    source, target = pair
    return np.linalg.lstsq(source.vectors, aligned_by_numpy(source, target).vectors)[0]


def succeeds(line, *warnings):
    """The JSON result of a command that must exit with 0 and exactly these warnings."""
    done = cli(line, "--json")
    assert (done.status, done.json["warnings"]) == (0, list(warnings))
    assert done.err.splitlines() == [f"warning: {warning}" for warning in warnings]
    return done.json


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        (
            "apply s.zarr map.bin -o o.zarr",
            1,
            "s.zarr is a folder that holds 0 maps. Name a map file first, or a store that align, "
            "apply or update wrote.",
        ),
        (
            "convert map.bin -o o.zarr",
            1,
            "map.bin is a map, not an embedding. Give it as MAP, or to Map.load.",
        ),
        (
            "neighbors s.zarr --word nada --limit 10",
            1,
            "s.zarr doesn't have 'nada'. Only the rows within --limit were searched.",
        ),
        (
            "neighbors s.zarr --words perro",
            1,
            "perro: no such file. --words takes a file, and --word takes a word.",
        ),
        (
            "fit s.zarr t.zarr -o m.npz --dict d.txt",
            2,
            "unrecognized arguments: --dict d.txt (did you mean --dictionary?)",
        ),
        (
            "align s.zarr t.zarr --center -o - --target-output -",
            2,
            "Only one output can be standard output. Name a file for the other.",
        ),
    ],
)
def test_a_refused_command_says_why_and_writes_nothing(line, status, message):
    before = listing()
    done = cli(line)
    assert (done.status, done.out, listing()) == (status, "", before)
    assert done.err.partition("error: ")[2] == f"{message}\n"


@pytest.mark.parametrize(
    ("given", "power", "warnings"),
    [
        ("s.zarr", 1, []),
        ("moved.zarr --inverse", -1, []),
        ("t.zarr --inverse", -1, []),
        ("t.zarr --force", 1, [T_AS_SOURCE]),
        (
            "moved.zarr --force",
            1,
            ["moved.zarr has been through this map already. Use it as it is."],
        ),
    ],
)
def test_apply_maps_the_right_input_and_a_forced_one(matrix, given, power, warnings):
    succeeds(f"apply map.bin {given} -o o.zarr", *warnings)
    before = bigalign.open(given.split()[0])
    expected = before.to_numpy() @ np.linalg.matrix_power(matrix, power)
    assert_holds("o.zarr", Data(before.words, expected), atol=1e-4)


def test_a_search_with_its_sides_swapped(pair, matrix):
    source, target = pair
    line = "neighbors t.zarr s.zarr --map map.bin --word wörd1 --force"
    found = succeeds(line, T_AS_SOURCE, SWAPPED.format("s.zarr", "source", "target"))["results"]
    scores = unit(source.vectors) @ unit(target.rows_of(["wörd1"])[0] @ matrix)
    assert [(each["neighbor"], each["score"]) for each in found] == [
        (source.words[row], pytest.approx(scores[row], abs=1e-5))
        for row in np.argsort(-scores)[:10]
    ]


def test_a_comparison_without_the_maps_dictionary(pair, matrix):
    result = succeeds(
        "compare s.zarr t.zarr --map map.bin",
        "The map was fitted with the dictionary d.txt, and words are paired here by their "
        "spelling. Pass --dictionary to compare translations.",
    )
    source, target = (side.rows_of(pair[0].shared_with(pair[1])) for side in pair)
    rmse = np.sqrt(((source @ matrix - target) ** 2).sum(axis=1).mean())
    assert (result["pairs"], result["rmse"]) == (1050, pytest.approx(rmse, rel=1e-4))


@pytest.mark.parametrize(
    ("options", "covered", "precision", "warnings"),
    [
        ("--map map.bin", 1050, 1, []),
        (
            "--limit 99",
            3,
            0,
            ["d.txt: only 0% of it is covered. Perhaps --limit leaves its words out."],
        ),
    ],
)
def test_a_translation_test_explains_a_poor_score(options, covered, precision, warnings):
    result = succeeds(f"evaluate translation s.zarr t.zarr --test d.txt {options}", *warnings)
    assert result["results"] == [
        {
            "test": "d.txt",
            "items": 1050,
            "covered": covered,
            "coverage": covered / 1050,
            "interval": pytest.approx(
                list(binomtest(covered * precision, covered).proportion_ci(method="wilson")),
                abs=1e-4,
            ),
            "precision_at": dict.fromkeys(("1", "5", "10"), precision),
        }
        | dict.fromkeys(("mean_confidence", "confident_share", "confident_precision"))
    ]


def test_a_translation_test_across_two_spaces(pair):
    line = "evaluate translation {} t.zarr --test {} --json"
    assert cli(line.format("s.zarr", "d.txt")).json["check"] == "two-spaces"
    # Without shared keys there is no evidence but the score.
    Data([f"x{word}" for word in pair[0].words], pair[0].vectors).save("x.zarr")
    Path("x.txt").write_text("".join(f"x{w} {w}\n" for w in pair[0].shared_with(pair[1])), "utf-8")
    scored = cli(line.format("x.zarr", "x.txt")).json
    assert scored["warnings"] == ["x.txt: next to nothing is right. Align the two, or pass --map."]
    assert scored["results"][0]["precision_at"]["1"] == 0


def test_an_update_whose_limit_cuts_the_base(pair):
    succeeds(
        "update t.zarr s.zarr --existing keep --limit 900 -o o.zarr --force",
        "The limit would cut t.zarr too. Limit NEW alone, as NEW#limit=N.",
    )
    new, base = (Data(side.words[:900], side.vectors[:900]) for side in pair)
    added = [word for word in new.words if word not in base.words]
    vectors = np.vstack([base.vectors, aligned_by_numpy(new, base).rows_of(added)])
    assert_holds("o.zarr", Data(base.words + added, vectors), atol=1e-4)


def test_info_knows_a_map_under_any_name():
    info = bigalign.info("map.bin")
    assert (info.kind, info.dim, info.complete, info.problems) == ("map", 16, True, [])


def test_a_lazy_two_sided_result_warns_at_the_callers_line():
    with pytest.warns(bigalign.DataWarning, match="moves the target too") as caught:
        bigalign.align("s.zarr", "t.zarr", method="whitened")
    assert caught[0].filename == __file__


def test_an_extended_map_counts_every_dictionary(matrix):
    extended = succeeds("fit s.zarr t.zarr --dictionary d.txt --extend map.bin -o m.npz")
    assert extended["pairs"] == extended["dictionary_pairs"] == 2 * 1050
    np.testing.assert_allclose(bigalign.Map.load("m.npz").matrix, matrix, atol=1e-5)


@pytest.mark.filterwarnings("ignore::bigalign.DataWarning")
def test_too_few_seeds_to_hold_out_leave_the_fit_untested(pair):
    seeds = [(word, word) for word in pair[0].shared_with(pair[1])[:8]]
    assert bigalign.fit("s.zarr", "t.zarr", dictionary=seeds, refine=1).held_out.precision is None


def test_a_consensus_reports_the_scale_that_it_applied():
    mapping = bigalign.average(["s.zarr", "t.zarr"], consensus=True).map
    assert mapping.scale == pytest.approx(np.linalg.norm(mapping.matrix, 2), rel=1e-5)
