"""Running stages of tasks with Dask, on threads or on a cluster."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

import dask
import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef
from threadpoolctl import ThreadpoolController

from bigalign.engine.running import memory, task
from bigalign.engine.running.owner import new_token
from bigalign.engine.running.scratch import PREFIX, Scratch
from bigalign.faults import explained, with_retries
from bigalign.feedback import listener
from bigalign.location import Location
from bigalign.options import RunOptions
from bigalign.table import Table, split

if TYPE_CHECKING:
    from bigalign.engine.running.cluster import Cluster

Item = TypeVar("Item")
T = TypeVar("T")


@dataclass
class _Stage:
    """The work and its items. It enters a graph once, however many tasks share it."""

    name: str
    work: Callable[[Any], Any]
    items: Sequence[Any]
    sizes: Sequence[int]
    report: Callable[[int], None] | None = None

    def __dask_tokenize__(self) -> str:
        return self.name  # It is unique, and Dask would otherwise hash all that the work refers to.


def _perform(stage: _Stage, index: int) -> Any:
    def attempt() -> Any:
        task.advance(0)
        return stage.work(stage.items[index])

    with task.registered(stage.name) as stop, explained():
        token = task.meter.set(meter := task.Meter(stage.report, stop))
        try:
            result = with_retries(attempt)
            task.advance(max(0, stage.sizes[index] - meter.done))
            return result
        finally:
            task.meter.reset(token)


class Run:
    """The scheduler, the memory plan and the scratch space of one job."""

    def __init__(self, options: RunOptions) -> None:
        self.seed, self.token = options.seed, new_token()
        self._options = options
        self._budget = memory.parse_size(options.memory)
        self._cores = min(options.workers or CPU_COUNT, CPU_COUNT)
        self._blas = _blas()
        self._scratch: Scratch | None = None
        self.scratch_parent = Location.of(tempfile.gettempdir())
        self.cluster: Cluster | None = None
        self.plan = memory.Plan(1, memory.SMALLEST_GROUP)
        self._kept = 0

    def connect(self) -> None:
        """Use `--scheduler`, or the caller's own client, if there is either."""
        configured = dask.config.get("scheduler-address", None)
        if self._options.scheduler or configured or "distributed" in sys.modules:
            from bigalign.engine.running.cluster import Cluster

            self.cluster = Cluster.find(
                self._options.scheduler or configured, self._options.workers
            )

    def make_plan(self, needs: memory.Needs) -> None:
        self.needs = needs
        if self.cluster:
            self.plan = self.cluster.plan(self._budget, needs)
        else:
            self.plan = memory.plan(self._budget, self._cores, needs)

    def close(self, *, keep_scratch: bool = False) -> None:
        if self._scratch and not keep_scratch:
            self._scratch.remove()
        self._scratch = None
        if self.cluster:
            self.cluster.close()

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        return self.cluster.slots if self.cluster else self.plan.threads

    def scratch(self, expected_bytes: int | None = None) -> Scratch | None:
        """A folder that lasts while something refers to it, or None if the data can stay in
        memory."""
        if expected_bytes is not None and self._kept + expected_bytes < self.plan.kept:
            self._kept += expected_bytes
            return None
        if self._scratch is None:
            self._scratch = Scratch(self.scratch_parent / f"{PREFIX}{self.token}")
            if self.cluster:
                remedy = "Pass --scratch with such a place."
                self.cluster.require_writable(self._scratch.location, remedy)
        return self._scratch.child()

    def group_rows(self, table: Table, row_bytes: int) -> int:
        """How many of the table's rows make a group, if each stands for `row_bytes` in a shuffle.
        There are enough groups to keep every slot busy."""
        fitting = self.plan.group_bytes(len(table) * row_bytes) // row_bytes
        if fitting < table.step:
            return max(1, fitting)
        spread = len(table) // (4 * self.slots)
        return max(1, min(fitting, spread) // table.step) * table.step

    def groups(self, table: Table) -> list[range]:
        return list(split(range(len(table)), self.group_rows(table, table.header.row_bytes)))

    def map(
        self,
        title: str,
        work: Callable[[Item], T],
        items: Sequence[Item],
        sizes: Sequence[int] | None = None,
        *,
        unit: str = "rows",
        here: bool = False,
    ) -> list[T]:
        """Each item's result. Progress counts `sizes`, by default the lengths of ranges. With
        `here`, tasks stay in this process, for data that only it can reach."""
        return self._compute(title, work, items, sizes, unit, None, here)

    def fold(
        self,
        title: str,
        work: Callable[[Item], T],
        items: Sequence[Item],
        merge: Callable[[T, T], T],
        sizes: Sequence[int] | None = None,
    ) -> T:
        """The items' results, merged pairwise and in order where they are."""
        return self._compute(title, work, items, sizes, "rows", merge, False)[0]

    def call(self, title: str, work: Callable[[], T], size: int = 1, unit: str = "steps") -> T:
        """One task, beside the data, with every core for its matrix products."""
        return self.map(title, _invoke, [work], [size], unit=unit)[0]

    def compute(self, collections: list[Any]) -> list[Any]:
        """Compute graphs that grow from the caller's own."""
        if self.cluster:
            return self.cluster.compute_collections(collections)
        return list(dask.compute(*collections, scheduler="threads", num_workers=self.plan.threads))

    def _compute(
        self,
        title: str,
        work: Callable[[Any], Any],
        items: Sequence[Any],
        sizes: Sequence[int] | None,
        unit: str,
        merge: Callable[[Any, Any], Any] | None,
        here: bool,
    ) -> list[Any]:
        if not items:
            return []
        if sizes is None:
            sizes = [len(item) if isinstance(item, range) else 1 for item in items]
        name = f"{title.partition(' ')[0].lower()}-{uuid4().hex}"  # Never another run's keys.
        stage = _Stage(name, work, items, sizes)
        graph: dict[Any, Any] = {f"stage-{name}": DataNode(f"stage-{name}", stage)}
        leaves = [(name, index) for index in range(len(items))]
        graph |= {key: Task(key, _perform, TaskRef(f"stage-{name}"), key[1]) for key in leaves}
        wanted: list[Any] = list(leaves)
        while merge and len(wanted) > 1:  # Pair neighbours, level by level.
            pairs = [wanted[index : index + 2] for index in range(0, len(wanted), 2)]
            wanted = []
            for pair in pairs:
                wanted.append((f"merge-{name}", len(graph)) if len(pair) == 2 else pair[0])
                graph.setdefault(wanted[-1], Task(wanted[-1], merge, *map(TaskRef, pair)))
        with listener.get().stage(title, sum(sizes) or None, unit) as report:
            if self.cluster and not here:
                return self.cluster.compute(name, graph, wanted, sum(sizes), report)
            stage.report = report
            return self._on_threads(name, graph, wanted, len(items))

    def _on_threads(self, name: str, graph: dict, wanted: list, tasks: int) -> list:
        threads = min(self.plan.threads, self._cores, tasks)
        # Leaving the pool waits for running tasks, so none writes after its run is cleaned up.
        with self._share_cores(threads), ThreadPoolExecutor(threads) as pool:
            try:
                return list(dask.threaded.get(graph, wanted, pool=pool))
            except BaseException:
                task.stop_stage(name)
                raise

    def _share_cores(self, threads: int) -> Any:
        """Dask doesn't limit BLAS threads. A lower limit of the user's own stands."""
        allowed = [library["num_threads"] for library in self._blas.info()]
        return self._blas.limit(limits=min([self._cores // threads, *allowed]))

    @contextmanager
    def here(self, title: str) -> Iterator[None]:
        """A step that the client does by itself."""
        with self._share_cores(1), listener.get().stage(title, None, "steps"):
            yield

    def helper_threads(self, tasks: int, *, here: bool = False) -> int:
        """The threads that each of so few tasks may use for itself."""
        threads = min(self.plan.threads, self._cores) if here else self.plan.threads
        return max(1, min(threads, self.slots // tasks))


def _invoke(work: Callable[[], T]) -> T:
    return work()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
