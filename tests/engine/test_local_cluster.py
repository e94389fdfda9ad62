import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker, worker_client

import bigalign
from bigalign.arguments.options import RunOptions
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from tests.support import aligned_by_numpy, assert_holds, cli, listing, related, shrunk


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_two_processes_agree_with_threads(cluster, rng):
    source, target = related(rng, 500, dtype=np.float32)
    with shrunk(2000):
        source.save("a.zarr"), target.save("b.vec.gz")
    local = cli("align a.zarr b.vec.gz -o local.zarr --json").json
    remote = cli(
        "align a.zarr b.vec.gz -o remote.vec --json --scheduler", cluster.scheduler_address
    ).json
    with Client(cluster, set_as_default=False) as client:
        assert tasks_run(client) > 5
    assert remote["pairs"] == local["pairs"]
    assert remote["rmse"] == pytest.approx(local["rmse"], rel=1e-3)
    for output in ("local.zarr", "remote.vec"):
        assert_holds(output, aligned_by_numpy(source, target), atol=1e-5)
    assert listing() == ["a.zarr", "b.vec.gz", "local.zarr", "remote.vec"]


def test_a_stage_of_two_tasks_needs_no_stealing_to_use_two_workers(rng):
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
    ):
        run = Run(RunOptions(scheduler=cluster.scheduler_address))
        run.connect()
        run.make_plan(Needs())
        weight = rng.bytes(10**6)
        names = run.map("Naming", lambda _: (get_worker().name, len(weight)), range(2))
        run.close()
    assert len(set(names)) == 2


def test_the_active_client_is_used_for_arrays_too(cluster, rng):
    source, target = related(rng)
    with Client(cluster) as client:
        before = tasks_run(client)
        lazy = bigalign.from_arrays(
            source.words, da.from_array(source.vectors, chunks=50).persist()
        )
        result = bigalign.align(lazy, target.embeddings)
        assert tasks_run(client) > before + 8
        np.testing.assert_allclose(
            result.vectors.compute(), aligned_by_numpy(source, target).vectors
        )


@pytest.mark.parametrize(
    ("settings", "active", "explicit", "on_cluster"),
    [
        ({"scheduler": Client}, False, False, True),
        ({"scheduler": "distributed"}, True, False, True),
        ({"scheduler": "threads"}, True, False, False),
        ({"scheduler": "synchronous"}, False, True, True),
        ({"scheduler": "processes"}, False, True, True),
        ({"scheduler-address": str}, False, False, True),
        ({"scheduler-address": str, "scheduler": "synchronous"}, False, False, False),
    ],
)
def test_which_scheduler_wins(cluster, rng, settings, active, explicit, on_cluster):
    source, target = related(rng)
    address = cluster.scheduler_address
    with Client(cluster, set_as_default=active) as client:
        actual = {Client: client, str: address}
        before = tasks_run(client)
        with dask.config.set({name: actual.get(value, value) for name, value in settings.items()}):
            bigalign.align(
                source.embeddings,
                target.embeddings,
                "out.zarr",
                scheduler=address if explicit else None,
            )
        assert (tasks_run(client) > before) == on_cluster
    assert_holds("out.zarr", aligned_by_numpy(source, target), atol=1e-5)


def test_a_closed_client_is_a_clear_error(cluster, rng):
    source, _ = related(rng)
    with Client(cluster, set_as_default=False) as client:
        pass
    with dask.config.set(scheduler=client), pytest.raises(bigalign.Error, match="was lost"):
        bigalign.convert(source.embeddings, "out.vec")
    assert listing() == []


@pytest.mark.parametrize("has_seceded", [False, True])
def test_tasks_that_fill_the_cluster_can_call_a_verb(cluster, rng, tmp_path, has_seceded):
    source, _ = related(rng, dtype=np.float32)
    source.save("a.zarr")
    address = cluster.scheduler_address

    def convert(name):
        with worker_client() if has_seceded else nullcontext():
            bigalign.convert(tmp_path / "a.zarr", tmp_path / name, scheduler=address)

    with Client(cluster, set_as_default=False) as client:
        workers = enumerate(client.nthreads())
        for future in [client.submit(convert, f"{n}.zarr", workers=[w]) for n, w in workers]:
            future.result(timeout=30)
    assert_holds("0.zarr", source), assert_holds("1.zarr", source)


@pytest.mark.parametrize("name", ["parts/", "out.parquet"])
def test_a_worker_killed_while_it_writes_leaves_no_file(cluster, rng, tmp_path, name):
    source, _ = related(rng, dtype=np.float32)
    source.save("a.zarr")
    Path("fuse").touch()

    def die_at_the_first_rename():
        def hook(event, arguments):
            if event == "os.rename" and ".partial" in str(arguments[0]):
                with suppress(FileNotFoundError):
                    os.remove(tmp_path / "fuse")
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(hook)

    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        client.run(die_at_the_first_rename)
        bigalign.convert("a.zarr", name)
    assert listing() == ["a.zarr", name.rstrip("/")] and not list(Path().rglob("*.tmp"))
    assert_holds(name, source)


def test_an_adaptive_cluster_starts_from_no_workers(rng):
    source, target = related(rng)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        ThreadPoolExecutor(1) as pool,
        LocalCluster(n_workers=0, threads_per_worker=1, protocol="tcp://", **local) as cluster,
        Client(cluster),
    ):
        cluster.adapt(minimum=0, maximum=2, interval="20ms")
        call = pool.submit(
            bigalign.align, source.embeddings, target.embeddings, "o.zarr", workers=2
        )
        assert_holds(call.result(timeout=30), aligned_by_numpy(source, target), atol=1e-5)


def test_waiting_for_workers_ends_with_status_75(cluster, rng):
    related(rng)[0].save("a.zarr")
    with dask.config.set({"bigalign.worker-wait": "0.3s"}):
        done = cli("convert a.zarr -o b.zarr --workers 3 --scheduler", cluster.scheduler_address)
    assert done.status == 75 and "did not have 3 workers" in done.err
    assert listing() == ["a.zarr"]
