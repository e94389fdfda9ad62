"""Running stages of tasks with Dask, in this process or on a cluster."""

from __future__ import annotations

import math
import operator
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from threading import Event, Semaphore
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

import dask
import dask.local
import dask.multiprocessing
import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

from bigalign.arguments.options import RunOptions
from bigalign.engine.running import blas, memory, task
from bigalign.engine.running.budget import Budget
from bigalign.engine.running.owner import new_token
from bigalign.engine.running.scratch import PREFIX, Scratch
from bigalign.files.faults import explained, with_retries
from bigalign.files.location import Location
from bigalign.files.transfers import Traffic, transferring
from bigalign.messages.errors import Error
from bigalign.messages.feedback import listener
from bigalign.model.table import Table, split

if TYPE_CHECKING:
    from bigalign.engine.running.cluster import Cluster

Item = TypeVar("Item")
T = TypeVar("T")

_NO_PROCESSES = (
    "Dask's `scheduler` setting sends tasks to other processes, where --memory can't be kept and a "
    'failed run can\'t be stopped. Set it to "threads", or to a distributed.Client for processes.'
)


@dataclass
class _Stage:
    """The work and its items. It enters a graph once, however many tasks share it."""

    name: str
    work: Callable[[Any], Any]
    items: Sequence[Any]
    sizes: Sequence[int]
    window: int
    blas_threads: int
    # Only for a stage that runs in this process:
    report: Callable[[int], None] | None = None
    slots: Semaphore | None = None  # The caller's scheduler may have more threads than fit.

    def __dask_tokenize__(self) -> str:
        return self.name  # It is unique, and Dask would otherwise hash all that the work refers to.

    def __getstate__(self) -> dict[str, Any]:
        if self.slots:
            raise Error(_NO_PROCESSES)
        return vars(self)


@dataclass(frozen=True)
class _Done:
    result: Any
    traffic: Traffic


def _merged(merge: Callable[[Any, Any], Any], first: _Done, second: _Done) -> _Done:
    return _Done(merge(first.result, second.result), first.traffic + second.traffic)


def _run_task(stage: _Stage, index: int) -> _Done:
    def attempt() -> _Done:
        task.advance(0)
        with transferring(stage.window) as transfers:
            result = stage.work(stage.items[index])
        return _Done(result, transfers.traffic)

    memory.keep_freed_blocks()
    with (
        stage.slots or nullcontext(),
        blas.limited(stage.blas_threads),
        task.running(stage.name, stage.report) as state,
        explained(),
    ):
        result = with_retries(attempt)
        task.advance(max(0, stage.sizes[index] - state.done))
        return result


def _get_interruptibly(
    driver: ThreadPoolExecutor, pool: ThreadPoolExecutor, graph: dict, wanted: list
) -> Any:
    """Compute a graph on a pool, with Dask in the `driver` thread, while this one heeds signals.

    A signal that lands on another thread is handled only when the main one wakes, and Dask's own
    wait lasts until a task ends.
    """
    result = driver.submit(copy_context().run, dask.threaded.get, graph, wanted, pool=pool)
    while not wait([result], timeout=0.2).done:
        pass
    return result.result()


def _dask_scheduler() -> Callable | None:
    """Return the `get` function that the caller has chosen for Dask, or None for threads."""
    setting = dask.config.get("scheduler", None)
    if not setting and "distributed" not in sys.modules:  # Dask would import it, which is slow.
        return None
    try:
        get = dask.base.get_scheduler()
    except (RuntimeError, ValueError) as error:
        raise Error(
            f"Dask's `scheduler` setting, {setting!r}, can't be used: {str(error).rstrip('.')}. "
            "Change it, or pass --scheduler."
        ) from None
    if get is dask.multiprocessing.get:
        raise Error(_NO_PROCESSES)
    return None if get is dask.threaded.get else get


class Run:
    """The scheduler, the memory plan and the scratch space of one job."""

    def __init__(self, options: RunOptions) -> None:
        self.seed, self.token = options.seed, new_token()
        self._options = options
        threads = options.workers or dask.config.get("num_workers", None) or CPU_COUNT
        self._cores = min(threads, CPU_COUNT)
        self.budget = Budget.of(options.memory, self._cores)
        self.memory_bytes = self.budget.usual  # Until the job has a plan.
        self._get: Callable | None = None  # The caller's own local scheduler.
        self._scratch: Scratch | None = None
        self.scratch_parent = Location.of(tempfile.gettempdir())
        self.cluster: Cluster | None = None
        self.needs = memory.Needs()
        self.plan = memory.Allowance(1, memory.SMALLEST_GROUP)
        self._spilled = 0
        self._stages, self._stopping = set[str](), Event()  # Shared with its lanes.
        memory.limit_arenas(CPU_COUNT)  # Before an input's library starts its threads.

    def connect(self) -> None:
        """Use `--scheduler`, or else the scheduler that Dask is set to use."""
        address, workers = self._options.scheduler, self._options.workers
        if dask.config.get("scheduler", None) in (None, "distributed", "dask.distributed"):
            address = address or dask.config.get("scheduler-address", None)
        get = None if address else _dask_scheduler()
        client: Any = getattr(get, "__self__", None)
        if address or isinstance(client, getattr(sys.modules.get("distributed"), "Client", ())):
            from bigalign.engine.running.cluster import Cluster

            self.cluster = (
                Cluster.connect(address, workers) if address else Cluster(client, workers, False)
            )
        else:
            self._get = get
            if get is dask.local.get_sync:
                self._cores = 1

    def make_plan(self, needs: memory.Needs) -> None:
        self.needs = needs
        on_client = replace(needs, per_task=0) if self.cluster else needs
        self.memory_bytes = self.budget.for_job(on_client, self._cores)
        memory.keep_freed_blocks()  # For the client's own steps.
        if self.cluster:
            self.plan = self.cluster.plan(self.memory_bytes, needs)
        else:
            self.plan = memory.plan(self.memory_bytes, self._cores, needs)

    def move_scratch(self, parent: Location) -> None:
        """Make scratch space in another folder from now on."""
        self.scratch_parent, self._scratch = parent, None

    def reserve(self, per_task: int) -> bool:
        """Set more memory aside for each task, if groups can spare it. Return whether they can."""
        group = self.plan.largest_group - per_task // memory.GROUP_COPIES
        if has_room := group >= 2 * memory.SMALLEST_GROUP:
            self.plan = replace(self.plan, largest_group=group)
        return has_room

    def give_up_groups(self, most: int) -> int:
        """Shrink the groups, to free up to so many bytes in this process, and return how many."""
        copies = self.plan.threads * memory.GROUP_COPIES
        spare = max(0, min(most // copies, self.plan.largest_group - memory.SMALLEST_GROUP))
        self.plan = replace(self.plan, largest_group=self.plan.largest_group - spare)
        return spare * copies

    def close(self, *, keep_scratch: bool = False) -> None:
        if self._scratch and not keep_scratch:
            self._scratch.remove()
        self._scratch = None
        if self.cluster:
            self.cluster.close()
        memory.release_freed_blocks()  # The caller's process may live on, and run many jobs.

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        return self.cluster.slots if self.cluster else self.plan.threads

    @property
    def spills_remotely(self) -> bool:
        """Whether each task of a shuffle begins and ends by waiting for remote storage."""
        return not self.scratch_parent.is_local

    @property
    def has_room_for_screening(self) -> bool:
        """Whether the libraries of the search in 8 bits fit in memory that groups would take."""
        spare = self.plan.threads * (self.plan.largest_group - memory.SMALLEST_GROUP)
        return self.needs.compiles or memory.GROUP_COPIES * spare >= memory.COMPILER

    def lane_count(self, client_bytes: int) -> int:
        """Return how many steps can run side by side, if each takes this much on the client."""
        if not self.cluster:  # Its tasks are here too.
            client_bytes = max(client_bytes, self.needs.alone)
        return min(
            self.slots, memory.lanes_that_fit(self.memory_bytes, self.needs.fixed, client_bytes)
        )

    @contextmanager
    def lanes(self, count: int) -> Iterator[Callable[[], Run]]:
        """Yield a maker of runs, of which `count` can work at once on their share of this one."""
        self.scratch()  # So that all share one folder.
        plan, share = self.plan, copy(self)
        share._cores = max(1, self._cores // count)
        share.plan = replace(plan, spill_memory=plan.spill_memory // count)
        if not self.cluster:
            share.plan = replace(share.plan, threads=plan.threads // count)
        with blas.limited(max(1, self._cores // count)):
            yield partial(copy, share)

    def stop_lanes(self) -> None:
        """Make every stage of every lane fail, now and from now on."""
        self._stopping.set()
        for stage in list(self._stages):
            self.cluster.cancel(stage) if self.cluster else task.stop_stage(stage)

    def scratch(self, expected_bytes: int | None = None) -> Scratch | None:
        """Return a folder that lasts while something refers to it, or None if the data can stay in
        memory.
        """
        if expected_bytes is not None and self._spilled + expected_bytes < self.plan.spill_memory:
            self._spilled += expected_bytes
            return None
        if self._scratch is None:
            self._scratch = Scratch(self.scratch_parent / f"{PREFIX}{self.token}")
            if not self.cluster and self._scratch.location.is_local:
                # It may hold copies of a private bucket, in a folder that all users share.
                with suppress(OSError):  # Some file systems have no modes.
                    os.chmod(self._scratch.location.url, 0o700)
            if self.cluster:
                # Only on a disk does the new folder have rights of its own.
                own, remedy = self._scratch.location, "Pass --scratch with such a place."
                self.cluster.require_writable(own if own.is_local else own.parent, remedy)
        return self._scratch.child()

    def group_rows(self, table: Table, row_bytes: int, size: int = 0) -> int:
        """Choose how many of a table's rows one task takes, if each is `row_bytes` in a shuffle.

        The groups fill every slot for a whole number of rounds, so that none idles in the last.
        """
        usual = self.plan.group_bytes(len(table) * row_bytes)
        fitting = (
            size or (self.plan.largest_group if self.spills_remotely else usual)
        ) // row_bytes
        if fitting < table.step:
            return max(1, fitting)
        # A task on remote storage begins by waiting, so there fewer are quicker.
        least_rounds = 1 if self.plan.window else 4
        chunks_each = max(1, math.ceil(len(table) / table.step / self.slots))
        rounds = max(least_rounds, math.ceil(chunks_each / (fitting // table.step)))
        return math.ceil(chunks_each / rounds) * table.step

    def groups(self, table: Table, row_bytes: int = 0, least_bytes: int = 0) -> list[range]:
        """Cut a table's rows into one range for each task, of whole chunks where those fit."""
        row_bytes = row_bytes or table.header.row_bytes
        least = least_bytes // row_bytes // table.step * table.step
        return list(split(range(len(table)), max(least, self.group_rows(table, row_bytes))))

    def map(
        self,
        title: str,
        work: Callable[[Item], T],
        items: Sequence[Item],
        sizes: Sequence[int] | None = None,
        *,
        unit: str = "rows",
        here: bool = False,
        window: int | None = None,
    ) -> list[T]:
        """Run `work` on each item as a parallel task, and return the results in order.

        Progress counts `sizes`, by default the lengths of ranges. With `here`, tasks stay in this
        process, for data that only it can reach. A `window` replaces the plan's usual one.
        """
        return self._compute(title, work, items, sizes, unit, None, here, window)

    def fold(
        self,
        title: str,
        work: Callable[[Item], T],
        items: Sequence[Item],
        merge: Callable[[T, T], T],
        sizes: Sequence[int] | None = None,
    ) -> T:
        """Run `work` on each item in parallel, and merge the results pairwise, in order."""
        return self._compute(title, work, items, sizes, "rows", merge, False)[0]

    def call(self, title: str, work: Callable[[], T], size: int = 1, unit: str = "steps") -> T:
        """Run one task where the others run, with every core for its matrix products."""
        return self.map(title, operator.call, [work], [size], unit=unit)[0]

    def compute(self, collections: list[Any]) -> list[Any]:
        """Compute Dask collections, such as the blocks of the caller's array."""
        if self.cluster:
            return self.cluster.compute_collections(collections)
        get = self._get or partial(dask.threaded.get, num_workers=self.plan.threads)
        return list(dask.compute(*collections, scheduler=get))

    def _compute(
        self,
        title: str,
        work: Callable[[Any], Any],
        items: Sequence[Any],
        sizes: Sequence[int] | None,
        unit: str,
        merge: Callable[[Any, Any], Any] | None,
        here: bool,
        window: int | None = None,
    ) -> list[Any]:
        if not items:
            return []
        if sizes is None:
            sizes = [len(item) if isinstance(item, range) else 1 for item in items]
        name = f"{title.partition(' ')[0].lower()}-{uuid4().hex}"  # Never another run's keys.
        idle = 1 if self.cluster else max(1, self.plan.threads // len(items))
        blas_threads = self.helper_threads(len(items))
        stage = _Stage(name, work, items, sizes, (window or self.plan.window) * idle, blas_threads)
        merging = partial(_merged, merge)  # type: ignore[arg-type]
        graph: dict[Any, Any] = {f"stage-{name}": DataNode(f"stage-{name}", stage)}
        leaves = [(name, index) for index in range(len(items))]
        # Without the mark, a short stage's tasks all go to the one worker that has the stage.
        leaf = partial(Task, _data_producer=True)
        graph |= {key: leaf(key, _run_task, TaskRef(f"stage-{name}"), key[1]) for key in leaves}
        wanted: list[Any] = list(leaves)
        while merge and len(wanted) > 1:  # Pair neighbours, level by level.
            pairs = [wanted[index : index + 2] for index in range(0, len(wanted), 2)]
            wanted = []
            for pair in pairs:
                wanted.append((f"merge-{name}", len(graph)) if len(pair) == 2 else pair[0])
                graph.setdefault(wanted[-1], Task(wanted[-1], merging, *map(TaskRef, pair)))
        self._stages.add(name)
        try:
            if self._stopping.is_set():
                raise task.Stopped
            with listener.get().stage(title, sum(sizes) or None, unit) as report:
                if self.cluster and not here:
                    done = self.cluster.compute(name, graph, wanted, sum(sizes), report)
                else:
                    stage.report = report
                    done = self._compute_locally(stage, graph, wanted)
                traffic = sum((each.traffic for each in done), Traffic())
                listener.get().moved(traffic.read, traffic.written)
                return [each.result for each in done]
        finally:
            self._stages.discard(name)

    def _compute_locally(self, stage: _Stage, graph: dict, wanted: list) -> list:
        threads = min(self.plan.threads, self._cores, len(stage.items))
        stage.slots, stage.blas_threads = Semaphore(threads), self._cores // threads
        if memory.is_near(self.memory_bytes):
            memory.release_freed_blocks()
        with (
            memory.thread_pool(threads) as pool,
            ThreadPoolExecutor(1) as driver,
        ):
            get = self._get or partial(_get_interruptibly, driver, pool)
            try:
                return list(get(graph, wanted))
            except BaseException:
                while task.stop_stage(stage.name):  # No task may write after the cleanup.
                    time.sleep(0.01)
                raise

    @contextmanager
    def on_client(self, title: str) -> Iterator[None]:
        """Show progress for a step that runs in this process, without tasks."""
        with blas.limited(self._cores), listener.get().stage(title, None, "steps"):
            yield

    def helper_threads(self, tasks: int, *, here: bool = False) -> int:
        """Return how many threads each task may start, in a stage of only `tasks` tasks."""
        threads = min(self.plan.threads, self._cores) if here else self.plan.threads
        return max(1, min(threads, self.slots // tasks))
