"""Dask's `scheduler` setting, for the schedulers that need no cluster."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import dask
import dask.array as da
import dask.multiprocessing
import pytest
from dask.callbacks import Callback

import bigalign
from bigalign.arguments.options import RunOptions
from bigalign.engine.running import task
from bigalign.engine.running.memory import Needs, least_memory
from bigalign.engine.running.run import Run
from tests.support import aligned_by_numpy, assert_holds, cli, listing, process, related, shrunk


@pytest.fixture
def pair(rng):
    return related(rng)


@contextmanager
def recording_threads():
    """The ids of the threads that Dask's local schedulers run tasks on."""
    threads = []
    with Callback(posttask=lambda key, result, graph, state, thread: threads.append(thread)):
        yield threads


def align_and_check(pair):
    source, target = pair
    lazy = bigalign.from_arrays(source.words, da.from_array(source.vectors, chunks=50))
    with shrunk():
        bigalign.align(lazy, target.embeddings, "out.vec", memory="100kB")
    assert_holds("out.vec", aligned_by_numpy(source, target), atol=1e-5)


def test_synchronous_starts_no_pool(pair):
    with dask.config.set(scheduler="synchronous"), recording_threads() as threads:
        align_and_check(pair)
    assert set(threads) == {None}  # What the synchronous scheduler gives as its worker.


def test_threads_leave_the_callers_thread_free(pair):
    with dask.config.set(scheduler="threads"), recording_threads() as threads:
        align_and_check(pair)
    assert threads and not {None, threading.get_ident()} & set(threads)


def test_a_function_gets_every_graph(pair):
    through_it = []

    def get(graph, keys, **options):
        before = len(everywhere)
        results = dask.get(graph, keys, **options)
        through_it.extend(everywhere[before:])
        return results

    with dask.config.set(scheduler=get), recording_threads() as everywhere:
        align_and_check(pair)
    assert len(through_it) == len(everywhere) > 20


def planned(**options):
    run = Run(RunOptions(**options))
    run.connect()
    run.make_plan(Needs())
    return run


@pytest.mark.parametrize(("workers", "threads"), [(None, 1), (2, min(2, dask.system.CPU_COUNT))])
def test_num_workers_applies_unless_workers_is_given(workers, threads):
    with dask.config.set(num_workers=1):
        assert planned(workers=workers).slots == threads


def test_a_thread_pool_runs_no_more_tasks_at_once_than_fit():
    active = []

    def work(item):
        active.append(item)
        time.sleep(0.01)
        seen = len(active), threading.current_thread().name.partition("_")[0]
        active.remove(item)
        return seen

    with ThreadPoolExecutor(8, "mine") as pool, dask.config.set(scheduler=pool):
        run = planned(memory=least_memory(Needs()))
        assert run.map("Working", work, list(range(16))) == [(1, "mine")] * 16


@pytest.mark.skipif(dask.system.CPU_COUNT < 2, reason="needs two tasks at once")
def test_a_failure_waits_for_the_other_tasks_of_a_thread_pool():
    both, ended = threading.Barrier(2, timeout=30), []

    def work(fails):
        both.wait()
        if fails:
            raise bigalign.Error("failed")
        with pytest.raises(task.Stopped):
            for _ in range(1000):
                time.sleep(0.01)
                task.advance(0)
        time.sleep(0.1)
        ended.append(True)

    with ThreadPoolExecutor(2) as pool, dask.config.set(scheduler=pool):
        with pytest.raises(bigalign.Error, match="failed"):
            planned().map("Working", work, [True, False])
        assert ended


def test_other_processes_are_refused(pair):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for scheduler in ("processes", pool, partial(dask.multiprocessing.get, pool=pool)):
            with (
                dask.config.set(scheduler=scheduler),
                pytest.raises(bigalign.Error, match=r'"threads", or to a distributed\.Client'),
            ):
                bigalign.align(pair[0].embeddings, pair[1].embeddings, "out.vec")
            assert listing() == []


@pytest.mark.parametrize("setting", ["thread", "distributed"])
def test_an_unusable_setting_is_named(pair, setting):
    pair[0].save("a.zarr")
    done = process("convert a.zarr -o b.zarr", env=os.environ | {"DASK_SCHEDULER": setting})
    assert done.returncode == 1 and listing() == ["a.zarr"]
    assert done.stderr.decode().startswith(f"error: Dask's `scheduler` setting, '{setting}', can't")


def test_held_out_scores_are_the_same_when_idle_slots_share_the_chunks(rng, monkeypatch):
    monkeypatch.setattr("bigalign.engine.running.run.CPU_COUNT", 8)
    source, target = related(rng, 3000, noise=0.3)
    with shrunk(8000):
        source.save("a.zarr"), target.save("b.zarr")
        one, many = (cli(f"fit a.zarr b.zarr -o {n}.npz --json --workers {n}").json for n in (1, 8))
    assert 0.05 < one["held_out"]["precision"] < 0.95
    assert many["held_out"]["precision"] == one["held_out"]["precision"]
