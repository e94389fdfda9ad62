import os
import pty
import re
import shutil
import subprocess
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
import pytest

import bigalign
from bigalign.cli import console, main
from tests.support import (
    COMMAND,
    Data,
    aligned_by_numpy,
    assert_holds,
    cli,
    listing,
    process,
    related,
)


@pytest.fixture
def pair(rng):
    source, target = related(rng, dtype=np.float32)
    source.save("a.vec"), target.save("b.bin")
    return source, target


def test_align_prints_a_verdict_and_writes_every_row(pair):
    done = cli("align a.vec b.bin -o out.vec.gz")
    assert (done.status, done.err) == (0, "")
    assert "84 pairs: 70.0% of the source's words and 70.0% of the target's" in done.out
    assert "P@1 100.0%" in done.out
    assert_holds("out.vec.gz", aligned_by_numpy(*pair), atol=1e-5)
    assert listing() == ["a.vec", "b.bin", "out.vec.gz"]


def test_fit_then_apply_equals_a_two_sided_align(pair):
    assert cli("align a.vec b.bin -o a2.zarr --center").status == 2
    aligned = cli("align a.vec b.bin -o a2.zarr --target-output b2.zarr --center --json").json
    fitted = cli("fit a.vec b.bin -o map.npz --center --json").json
    for key in ("pairs", "scale", "rmse", "held_out", "warnings"):
        assert fitted[key] == aligned[key]
    for side, name, expected in (("source", "a.vec", "a2.zarr"), ("target", "b.bin", "b2.zarr")):
        assert cli(f"apply map.npz {name} -o {side}.bin --side {side}").status == 0
        assert_holds(
            f"{side}.bin",
            Data(bigalign.open(expected).words, bigalign.open(expected).to_numpy()),
            1e-6,
        )


def test_info_describes_files_stores_and_maps(pair):
    cli("align a.vec b.bin -o out.zarr --save-map map.npz --dtype float16 --limit 100")
    for path, expected in (("a.vec", [120, 6, "float32"]), ("out.zarr", [100, 6, "float16"])):
        described = cli(f"info {path} --json").json
        assert [described[key] for key in ("rows", "dim", "dtype")] == expected
    assert "RMSE" in cli("info map.npz").out


def test_a_poor_fit_stops_a_pipeline_before_it_writes(pair, rng):
    Data(pair[0].words, rng.normal(size=(120, 6))).save("noise.vec")
    done = cli("align a.vec noise.vec -o out.zarr --save-map map.npz --min-precision 0.5 --json")
    assert done.status == 3 and done.json["held_out"]["precision"] < 0.5
    assert done.json["held_out"]["beats_chance"] is False
    assert listing() == ["a.vec", "b.bin", "noise.vec"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("align a.vex b.bin -o out.zarr", 1, "a.vex: no such file.*'a.vec'"),
        ("align a.vec b.bin -o b.bin --overwrite", 1, "b.bin is, holds or lies in an input"),
        ("align a.vec b.bin -o link.vec --overwrite", 1, "an input"),
        ("align a.vec b.bin -o o.vec --target-output o.vec", 1, "another output"),
        ("align a.vec b.bin -o wide.vec", 1, "wide.vec exists.*--overwrite"),
        ("align a.vec b.bin -o no/out.zarr", 1, "no folder no"),
        ("align a.vec b.bin -o /proc/out.zarr", 1, "/proc/out.zarr"),
        ("align a.vec b.bin -o out.dat", 2, "--format"),
        ("align a.vec b.bin -o out.zarr --memory 50MB", 1, r"needs \d+ MB.*--memory \d+MB"),
        ("align a.vec b.bin -o out.zarr --memory lots", 2, "500MB"),
        ("align a.vec b.bin -o out.zarr --shift --center", 2, "Choose one"),
        ("align a.vec b.bin -o out.zarr --fit-top 0", 2, "at least 1"),
        ("align a.vec b.bin -o out.bin --dtype float16", 2, "only float32"),
        ("align a.vec wide.vec -o out.zarr", 1, "share no words"),
        ("align a.vec wide.vec -o out.zarr --no-reflection", 1, "equal dimensions"),
        ("apply map.npz wide.vec -o out.zarr", 1, "wide.vec has 9 dimensions.* has 6"),
        ("apply a.vec a.vec -o out.zarr", 1, "a.vec is not a bigalign map"),
        ("convert wide.vec -o out.vec", 1, "row 1: the word 'new york'.*--replace-spaces _"),
        (
            "convert wide.vec -o out.vec --replace-spaces _ --dtype float16",
            1,
            "too large for float16",
        ),
        ("convert . -o ../out.vec", 1, "is a folder"),
    ],
)
def test_mistakes_get_one_clear_line_and_leave_nothing(pair, line, status, message):
    Path("wide.vec").write_text(f"paris{' 1e9' * 9}\nnew york{' 1' * 9}\n")
    Path("link.vec").symlink_to("a.vec")
    bigalign.fit("a.vec", "b.bin", "map.npz")
    before = listing()
    done = cli(line)
    assert (done.status, done.out, listing()) == (status, "", before)
    assert re.fullmatch(f"error: .*{message}.*\n", done.err)


def test_the_memory_that_a_refusal_names_is_enough(pair):
    needed = re.search(r"--memory (\d+MB)", cli("fit a.vec b.bin -o m.npz --memory 10MB").err)[1]
    assert cli(f"fit a.vec b.bin -o m.npz --memory {needed}").status == 0


def test_too_little_disk_is_refused_before_any_work():
    rows = shutil.disk_usage(".").free // 4096
    huge = np.broadcast_to(np.float32(1), (rows, 4096))
    with pytest.raises(bigalign.Error, match=r"free, and this job needs about"):
        bigalign.convert(huge, "out.zarr")
    assert listing() == []


def test_python_names_a_misspelt_option(pair):
    with pytest.raises(bigalign.Error, match="Did you mean 'center'"):
        bigalign.fit("a.vec", "b.bin", centre=True)


def test_a_terminal_gets_bars_with_rate_and_time_left(pair):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "align", "a.vec", "b.bin", "-o", "out.zarr"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen(command, stderr=terminal, stdout=subprocess.DEVNULL, env=environment):
        os.close(terminal)
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
    assert re.search(rb"Writing out\.zarr.*100%, [\d,]+ rows/s, 0:00:00 left", shown)


def test_a_log_gets_plain_lines_from_within_a_long_stage(capsys, monkeypatch):
    monkeypatch.undo()  # Other tests hide these lines.
    monkeypatch.setattr(console, "LOG_SECONDS", 0.05)
    with console.Console(quiet=False).stage("Reading \x1b[31m", 10, "rows") as advance:
        advance(5)
        time.sleep(0.5)
    started, within = capsys.readouterr().err.splitlines()[:2]
    assert started == r"Reading \x1b[31m: started"
    assert re.fullmatch(r"Reading \\x1b\[31m: 50%, [\d.]+ rows/s, 0:00:0\d left", within)


def test_a_console_with_a_code_page_gets_escapes(rng):
    related(rng)[0].save("a.bin")
    done = process("convert a.bin -o λ.bin", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0 and rb"\u03bb.bin" in done.stdout


def test_a_closed_pipe_needs_no_signal_that_windows_lacks(monkeypatch):
    def write_to_a_closed_pipe(**options):
        raise BrokenPipeError

    monkeypatch.delattr("signal.SIGPIPE")
    monkeypatch.setattr(bigalign, "info", write_to_a_closed_pipe)
    with open("out", "w") as out, redirect_stdout(out):
        assert main(["info", "a.bin"]) == 141
