"""Runs of unify that meet in one folder leave one space in it."""

import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.servers import wait_until
from tests.support import aligned_by_numpy, assert_holds, cli, related, slowly


@pytest.fixture
def parts(rng):
    made = dict(zip("abcd", related(rng, 400, (6,) * 4, overlap=1), strict=True))
    for name, each in made.items():
        each.save(f"{name}.zarr", dtype="float64")
    return made


@contextmanager
def paused(line, once_there_is):
    """Hold a real run still for a block, and then let it finish."""
    with slowly(line) as run:
        wait_until(Path(once_there_is).exists)
        run.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            run.send_signal(signal.SIGCONT)
        errors = run.communicate(timeout=120)[1]
    assert run.returncode == 0, errors


def stores():
    return sorted(each.name for each in Path("hub").iterdir())


def test_a_run_that_makes_the_space_has_the_folder_to_itself(parts):
    with paused("unify a.zarr b.zarr -o hub", "hub/b.zarr.lock"):
        for line in ("unify c.zarr d.zarr -o hub", "unify c.zarr --add -o hub"):
            done = cli(line)
            assert done.status == 75 and "hub is being written by process" in done.err
    assert stores() == ["a.zarr", "b.zarr"]
    assert "from another run" in cli("unify c.zarr d.zarr -o hub").err


def test_additions_go_side_by_side_and_keep_their_hub(parts):
    assert cli("unify a.zarr b.zarr -o hub").status == 0
    with paused("unify c.zarr --add -o hub --no-shift --no-robust", "hub/c.zarr"):
        done = cli("unify b.zarr a.zarr -o hub --overwrite")
        assert done.status == 75 and "hub/c.zarr is being written" in done.err
        assert cli("unify d.zarr --add -o hub --no-shift --no-robust").status == 0
    assert stores() == ["a.zarr", "b.zarr", "c.zarr", "d.zarr"]
    for name in "cd":
        assert_holds(f"hub/{name}.zarr", aligned_by_numpy(parts[name], parts["a"]), atol=1e-4)
