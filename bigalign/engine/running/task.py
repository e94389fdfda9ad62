"""What happens inside a task: progress, stopping early, and helper threads."""

from __future__ import annotations

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import TypeVar

from bigalign.engine.running import blas
from bigalign.engine.running.memory import thread_pool

T = TypeVar("T")


class Stopped(Exception):
    """The run has ended, so this task's result isn't wanted."""


@dataclass
class TaskState:
    """A running task's progress and stop signal. Only a task in the client's process reports."""

    report: Callable[[int], None] | None
    stop: threading.Event
    done: int = 0


_current: ContextVar[TaskState | None] = ContextVar("task", default=None)


def advance(amount: int) -> None:
    """Report progress from inside a task. This is also where a task notices a stopped run."""
    if (current := _current.get()) is not None:
        if current.stop.is_set():
            raise Stopped
        current.done += amount
        if current.report:
            current.report(amount)


@contextmanager
def in_order(calls: Iterable[Callable[[], T]], threads: int) -> Iterator[Iterator[T]]:
    """Yield an iterator over the calls' results, while threads compute the next few.

    This lets a task that must read or write one stream use every core for the numbers in it.
    """

    def results(pool: ThreadPoolExecutor) -> Iterator[T]:
        pending: deque[Future[T]] = deque()
        for call in calls:
            pending.append(pool.submit(copy_context().run, call))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    with thread_pool(threads) as pool:
        yield results(pool) if threads > 1 else (call() for call in calls)


@contextmanager
def spread_over(threads: int) -> Iterator[Callable[..., Iterable]]:
    """Yield a `map` that runs on so many threads, each of which takes its own matrix products."""
    if threads == 1:
        yield map
        return
    with blas.limited(1), thread_pool(threads) as pool:
        yield pool.map


@dataclass
class _RunningTasks:
    stop: threading.Event = field(default_factory=threading.Event)
    tasks: int = 0


# The stages that have tasks in this process.
_stages: defaultdict[str, _RunningTasks] = defaultdict(_RunningTasks)
_stages_lock = threading.Lock()


@contextmanager
def running(name: str, report: Callable[[int], None] | None) -> Iterator[TaskState]:
    """Register this thread's task with its stage, for `advance` and `stop_stage`."""
    with _stages_lock:
        stage = _stages[name]
        stage.tasks += 1
    token = _current.set(state := TaskState(report, stage.stop))
    try:
        yield state
    finally:
        _current.reset(token)
        with _stages_lock:
            stage.tasks -= 1
            if not stage.tasks and not stage.stop.is_set():
                del _stages[name]


def stop_stage(stage: str) -> int:
    """Tell a stage's tasks here to stop, as Dask can't, and return how many still run."""
    with _stages_lock:
        _stages[stage].stop.set()
        return _stages[stage].tasks
