"""What happens inside a task: progress, stopping early, retries and helper threads."""

from __future__ import annotations

import errno
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from bigalign.errors import Error
from bigalign.location import explain, is_storage_error

T = TypeVar("T")

RETRY_DELAYS = (0.2, 1.0, 3.0, 10.0)
_LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG)
_LASTING_KINDS = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)


class Stopped(Exception):
    """The run has ended, so this task's result isn't wanted."""


@dataclass
class Meter:
    """A task's line to its run. It reaches the client only from the same process."""

    report: Callable[[int], None] = lambda amount: None
    stop: threading.Event = field(default_factory=threading.Event)
    done: int = 0


meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


def advance(amount: int) -> None:
    """Report progress from inside a task. This is also where a task notices a stopped run."""
    if (current := meter.get()) is not None:
        if current.stop.is_set():
            raise Stopped
        current.done += amount
        current.report(amount)


def with_retries(work: Callable[..., T], *arguments: Any) -> T:
    """Run a repeatable step, again after a storage error that may pass."""
    delays = iter(RETRY_DELAYS)
    while True:
        try:
            return work(*arguments)
        except Exception as error:
            if isinstance(error, Error | BrokenPipeError) or not is_storage_error(error):
                raise
            lasting = isinstance(error, _LASTING_KINDS) or getattr(error, "errno", 0) in _LASTING
            if lasting or (delay := next(delays, None)) is None:
                raise explain(error) from error
        time.sleep(delay)
        advance(0)


def in_order(calls: Iterable[Callable[[], T]], threads: int) -> Iterator[T]:
    """The calls' results in order, a few computed ahead. This lets a task that must read or
    write one stream use every core for the numbers in it."""
    if threads == 1:
        yield from (call() for call in calls)
        return
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for call in calls:
            pending.append(pool.submit(call))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
