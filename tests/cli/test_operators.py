"""What someone who schedules jobs needs: a dry run, a log, and each stage's cost."""

import re
from pathlib import Path

import numpy as np
import pytest

import bigalign
from tests.support import cli, process, related, shrunk


@pytest.fixture(autouse=True)
def inputs(in_empty_folder):
    source, target = related(np.random.default_rng(0), 500, (40, 40), dtype=np.float32)
    source.save("a.zarr"), target.save("b.vec")
    assert cli("fit a.zarr b.vec -o map.npz").status == cli("convert b.vec -o b.lance").status == 0
    Path("keys.txt").write_text("wörd1\n", "utf-8")
    Path("pairs.txt").write_text("wörd1 wörd1\n", "utf-8")


def everything():
    return {path: path.stat().st_mtime_ns for path in (Path(), *Path().rglob("*"))}


@pytest.mark.parametrize(
    "line",
    [
        "align a.zarr b.vec -o out.zarr --save-map out.npz --scratch scratch",
        "fit a.zarr b.vec -o map.npz",
        "apply map.npz a.zarr -o out.parquet",
        "convert b.vec -o parts/",
        "info a.zarr --verify",
        "average a.zarr b.vec -o out.vec",
        "unify a.zarr b.vec -o hub",
        "track a.zarr b.vec -o out.tsv --report out.html",
        "update b.lance a.zarr --existing replace --batch one --changes out.csv",
        "update b.lance --remove keys.txt --batch one",
        "pool a.zarr -o out.lance",
        "neighbors a.zarr --all -o out.tsv",
        "evaluate translation a.zarr b.vec --map map.npz --test pairs.txt",
        "compare a.zarr b.vec --drift out.tsv",
        "joint a.zarr b.vec -o out.zarr --target-output other.zarr --dim 5",
    ],
    ids=lambda line: line.split()[0],
)
def test_a_dry_run_touches_nothing(line):
    before = everything()
    done = cli(f"{line} --dry-run")
    assert (done.status, everything()) == (0, before), done.err
    assert done.out.startswith("Threads: ") and done.out.endswith("Nothing was written.\n")


def test_a_dry_run_foretells_the_output():
    line = "align a.zarr b.vec -o out.npy --json"
    plan = cli(f"{line} --dry-run").json
    assert cli(line).status == 0
    assert plan["outputs"][0] == {
        "name": "out.npy",
        "bytes": pytest.approx(Path("out.npy").stat().st_size, rel=0.15),
        "exists": False,
    }
    assert plan["remote_bytes"] == 0 and cli(f"{line} --dry-run").json["outputs"][0]["exists"]


def test_a_log_has_a_line_as_each_stage_starts_and_ends():
    log = process("align a.zarr b.vec -o out.zarr").stderr.decode()
    started = re.findall("(?m)^(.*): started$", log)
    assert {"Reading b.vec", "Summing pairs", "Writing out.zarr"} <= set(started)
    assert sorted(started) == sorted(re.findall(r"(?m)^(.*): done in [\d.]+ s$", log))
    assert process("align a.zarr b.vec -o quiet.zarr --quiet").stderr == b""


def test_json_has_each_stages_seconds_and_bytes():
    stages = {each["stage"]: each for each in cli("convert b.vec -o b.bin --json").json["stages"]}
    assert stages["Reading b.vec"]["bytes_read"] == Path("b.vec").stat().st_size
    assert stages["Writing b.bin"]["bytes_written"] == Path("b.bin").stat().st_size
    assert stages["Reading b.vec"]["seconds"] > 0


def test_no_other_user_can_read_scratch_space():
    with shrunk():
        spilled = bigalign.open("b.vec", scratch="shared", memory="100kB")
    modes = {folder.stat().st_mode & 0o777 for folder in Path("shared").iterdir()}
    assert modes == {0o700} and len(spilled) == 500
