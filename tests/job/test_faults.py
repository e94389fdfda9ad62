"""Signals, full disks and damaged stores, with real processes on this machine."""

import json
import os
import resource
import signal
import subprocess
import threading
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

import pytest

import bigalign
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance
from bigalign.formats.zarr.member import Member
from tests.servers import wait_until
from tests.support import (
    aligned_by_numpy,
    assert_holds,
    cli,
    listing,
    process,
    related,
    shrunk,
    slowly,
)

LINE = "align a.vec b.zarr -o out.zarr --memory 30kB"


@pytest.fixture
def expected(rng):
    source, target = related(rng, 1000, dtype="float32")
    with shrunk():
        source.save("a.vec"), target.save("b.zarr")
    return aligned_by_numpy(source, target)


def chunks(store):
    return {path: path.stat().st_mtime_ns for path in Path(store).glob("vectors/c/*/0")}


def midway(line, store="out.zarr"):
    running = slowly(line)
    wait_until(lambda: len(chunks(store)) >= 8 or running.poll() is not None)
    return running


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_stopped_run_resumes_and_keeps_its_chunks(expected, number):
    running = midway(LINE)
    running.send_signal(signal.SIGSTOP)  # So that it can't finish meanwhile.
    assert "is being written by process" in cli(LINE).err
    running.send_signal(number), running.send_signal(signal.SIGCONT)
    _, printed = running.communicate()
    if number == signal.SIGKILL:
        assert any(name.startswith("bigalign-scratch") for name in listing())
    else:
        assert (running.returncode, "Traceback" in printed) == (128 + number, False)
        assert listing() == ["a.vec", "b.zarr", "out.zarr"]
        assert printed.endswith("Stopped. Run the same command again to go on.\n")
    assert cli("info out.zarr").status == 1

    before = chunks("out.zarr")
    cut = min(before)  # As a power loss can leave it.
    cut.write_bytes(cut.read_bytes()[:50])
    with shrunk():
        resumed = cli(LINE)
    assert resumed.status == 0 and "Resumed out.zarr" in resumed.err
    assert sum(chunks("out.zarr")[path] == written for path, written in before.items()) >= 5
    assert_holds("out.zarr", expected, atol=1e-5)
    assert listing() == ["a.vec", "b.zarr", "out.zarr"]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("convert a.vec -o out.vec", ""),
        ("info a.vec", ""),
        ("convert a.vec -o out.zarr", ""),  # Nothing is written before the file has been read.
        (
            "convert b.zarr -o out.zarr --overwrite",
            " Run the same command without --overwrite to go on.",
        ),
    ],
)
def test_only_what_resumes_is_said_to(rng, monkeypatch, line, advice):
    source, target = related(rng)
    source.save("a.vec"), target.save("b.zarr")
    monkeypatch.setattr(Run, "_compute_locally", lambda *_: signal.raise_signal(signal.SIGTERM))
    done = cli(line)
    assert (done.status, done.err) == (128 + signal.SIGTERM, f"error: Stopped.{advice}\n")


def test_a_signal_that_lands_on_a_tasks_thread_stops_the_run(rng, monkeypatch):
    related(rng)[0].save("a.zarr")
    outlived = []

    def long_task(*_):
        time.sleep(0.2)  # The main thread is then asleep.
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        for _ in range(1000):
            advance(0)
            time.sleep(0.01)
        outlived.append(True)

    monkeypatch.setattr(Member, "write_chunk", long_task)
    done = cli("convert a.zarr -o out.zarr --dtype float16 --workers 1")
    assert (done.status, outlived) == (128 + signal.SIGTERM, [])


@pytest.mark.parametrize("change", ["option", "input"])
@pytest.mark.slow
def test_another_command_does_not_resume(expected, change):
    running = midway(LINE + " --scale none" * (change == "option"))
    running.kill(), running.communicate()
    os.utime("a.vec") if change == "input" else None
    before = chunks("out.zarr")
    with shrunk():
        assert "Resumed" not in cli(LINE).err
    assert not before.items() & chunks("out.zarr").items()
    assert_holds("out.zarr", expected, atol=1e-5)


def test_a_killed_replacement_leaves_the_old_store_and_resumes(expected):
    old = bigalign.convert("b.zarr", "out.zarr").to_numpy()
    running = midway(LINE + " --overwrite", "out.zarr.partial")
    running.kill(), running.communicate()
    assert (bigalign.open("out.zarr").to_numpy() == old).all()
    with shrunk():
        assert "Resumed" in cli(LINE).err
    assert_holds("out.zarr", expected, atol=1e-5)
    assert listing() == ["a.vec", "b.zarr", "out.zarr"]


def test_a_writer_elsewhere_counts_as_dead_after_a_minute(expected):
    token = "00000000-77-12345678"
    Path(f"bigalign-scratch-{token}").mkdir(), Path(f"out.vec.{token}.partial").touch()
    for silence, status in ((50, 75), (70, 0)):
        Path("out.vec.lock").write_text(
            json.dumps({"bigalign": token, "host": "node7", "heartbeat": time.time() - silence})
        )
        done = cli("convert a.vec -o out.vec")
        assert (done.status, "'node7'" in done.err) == (status, bool(status))
    assert listing() == ["a.vec", "b.zarr", "out.vec"]


@pytest.mark.slow
def test_an_input_that_changes_during_the_run_is_noticed(expected):
    running = midway(LINE)
    os.utime("a.vec")
    assert "a.vec changed while it was read" in running.communicate()[1]
    assert cli("info out.zarr").status == 1


def test_a_file_that_can_grow_no_further(expected):
    Path("out.vec").write_text("old")
    done = process(
        "convert b.zarr -o out.vec --overwrite --quiet",
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
    )
    assert done.returncode == 1 and done.stderr.startswith("error:") and "too large" in done.stderr
    assert Path("out.vec").read_text() == "old" and listing() == ["a.vec", "b.zarr", "out.vec"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_failed_write_leaves_no_thread_behind(rng):
    rows = bigalign.from_arrays(list(map(str, range(2000))), rng.normal(size=(2000, 8)))
    before = set(threading.enumerate())
    with suppress(OSError), open("/dev/full", "w") as full, redirect_stdout(full):
        try:
            bigalign.convert(rows, "-", workers=2)
        except bigalign.Error as error:  # It holds the failed task's frames.
            failure, left = error, set(threading.enumerate()) - before
    assert "No space left" in str(failure) and all(thread.daemon for thread in left)


@pytest.fixture
def small_disk():
    os.mkdir("disk")
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "none", "disk"], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount")
    yield
    subprocess.run(["umount", "disk"], check=True)


@pytest.mark.slow
def test_a_disk_that_fills_up_midway(expected, small_disk):
    line = LINE.replace("out.zarr", "disk/out.zarr") + " --scratch ."
    running = midway(f"{line} --quiet", "disk/out.zarr")
    subprocess.run(
        ["dd", "if=/dev/zero", "of=disk/filler", "bs=4k", "count=2000"], capture_output=True
    )
    _, printed = running.communicate()
    assert running.returncode == 1 and printed.count("\n") == 1 and "No space left" in printed
    os.remove("disk/filler")
    with shrunk():
        assert "Resumed" in cli(line).err
    assert_holds("disk/out.zarr", expected, atol=1e-5)


DAMAGES = {
    "missing": Path.unlink,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "flipped": lambda path: path.write_bytes(
        bytes([path.read_bytes()[0] ^ 1]) + path.read_bytes()[1:]
    ),
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("chunk", ["vectors/c/5/0", "word/c/5"])
def test_a_damaged_chunk_is_named(expected, damage, chunk):
    DAMAGES[damage](Path("b.zarr", chunk))
    for line in ("align a.vec b.zarr -o out.zarr", "convert b.zarr -o out.zarr"):
        done = cli(line)
        assert done.status == 1 and f"b.zarr/{chunk} (rows 80 to 95)" in done.err
    assert cli("info out.zarr").status == 1


def test_verify_lists_every_damaged_chunk(expected):
    assert cli("info b.zarr --verify").status == 0
    damaged = [f"b.zarr/{name}" for name in ("vectors/c/1/0", "word/c/1", "vectors/c/62/0")]
    for name, damage in zip(damaged, DAMAGES.values(), strict=True):
        damage(Path(name))
    assert len(cli("info b.zarr --json").json["problems"]) == 1
    done = cli("info b.zarr --verify --json")
    assert done.status == 1 and [problem.split()[0] for problem in done.json["problems"]] == damaged
