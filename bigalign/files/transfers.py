"""Reading ahead and writing behind, so that a task never waits for one request at a time.

Remote storage takes tens of milliseconds to answer, and one connection is slower than a disk. So
a task says what it will read, and hands over what it has to write. Both then go on in threads,
within a window of bytes that the memory plan has set aside.
"""

from __future__ import annotations

import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

_MOST_AT_ONCE = 40  # Requests of one kind from one task. A large one may split into more.
# Of the window of a task that also writes. An object is read in ranges, so reads need less of it.
_READING_SHARE = 1 / 3
_UNUSED_BUFFERS = 2
_SLACK_BYTES = 2**18  # Lets a buffer serve again for a slightly larger read.
_PASSED_BY = 4  # Helper threads read out of order, but a read this far behind won't come.


@dataclass
class Traffic:
    """The bytes that were read from files and written to them."""

    read: int = 0
    written: int = 0

    def __add__(self, other: Traffic) -> Traffic:
        return Traffic(self.read + other.read, self.written + other.written)


class Read(NamedTuple):
    """Some bytes that will be wanted, and the way to get them."""

    key: Hashable
    size: int
    fetch: Callable[[], Any]


@dataclass
class _Stream:
    """Reads that will be wanted in their order."""

    started: dict[Hashable, tuple[int, Future]] = field(default_factory=dict)
    waiting: dict[Hashable, Read] = field(default_factory=dict)

    @property
    def held_bytes(self) -> int:
        return sum(size for size, _ in self.started.values())


class Transfers:
    """One task's open requests. With a `window` of 0, every request is made when it is needed."""

    def __init__(self, window: int) -> None:
        self.traffic, self.window = Traffic(), window
        self.reading_bytes = window  # Until the task writes.
        self._streams: defaultdict[Hashable, _Stream] = defaultdict(_Stream)
        self._writes: deque[tuple[int, Future]] = deque()
        self._pool = ThreadPoolExecutor(2 * _MOST_AT_ONCE)  # It starts threads on demand.
        self._unused: deque[memoryview] = deque(maxlen=_UNUSED_BUFFERS)
        self._lock = Lock()

    def buffer(self, size: int) -> np.ndarray:
        """Return an array of bytes, if possible in the memory of one that is no longer used.

        Fresh memory is slow to touch, and glibc seldom reuses a large block across threads.
        """
        with self._lock:
            memory = self._unused.pop() if self._unused else None
        if memory is None or not size <= len(memory) <= size + 2 * _SLACK_BYTES:
            memory = np.empty(size + _SLACK_BYTES, np.uint8).data
        weakref.finalize(
            array := np.frombuffer(memory, np.uint8, size), self._unused.append, memory
        )
        return array

    def count(self, *, read: int = 0, written: int = 0) -> None:
        with self._lock:
            self.traffic += Traffic(read, written)

    def expect(self, stream: Hashable, reads: Iterable[Read]) -> None:
        """Add reads to a stream, and start as many as the window holds."""
        if self.window:
            with self._lock:
                own = self._streams[stream]
                own.waiting |= {each.key: each for each in reads if each.key not in own.started}
                self._start_reads()

    def read(self, stream: Hashable, read: Read) -> Any:
        """Return what a read gives, which may have arrived already."""
        future = None
        with self._lock:
            if own := self._streams.get(stream):
                order = [*own.started, *own.waiting]
                passed = order[: order.index(read.key)] if read.key in order else []
                for key in passed[:-_PASSED_BY]:
                    own.started.pop(key, None)
                for key in (*passed, read.key):
                    own.waiting.pop(key, None)
                _, future = own.started.pop(read.key, (0, None))
                self._start_reads()
        return future.result() if future else read.fetch()

    def forget(self, stream: Hashable) -> None:
        """Give up what a stream has not yet delivered."""
        with self._lock:
            self._streams.pop(stream, None)

    def _start_reads(self) -> None:
        streams = [each for each in self._streams.values() if each.started or each.waiting]
        room = self.reading_bytes - sum(each.held_bytes for each in streams)
        while ready := [s for s in streams if s.waiting and len(s.started) < _MOST_AT_ONCE]:
            stream = min(ready, key=lambda each: each.held_bytes)
            read = next(iter(stream.waiting.values()))
            if read.size > room:
                return
            del stream.waiting[read.key]
            stream.started[read.key] = read.size, self._submit(read.fetch)
            room -= read.size

    def expect_writes(self) -> None:
        """Leave room in the window for writes, which would otherwise wait for reads to drain."""
        self.reading_bytes = int(self.window * _READING_SHARE)

    def write_behind(self, write: Callable[[], Any], size: int) -> None:
        """Start a write of so many bytes, once earlier ones have left room for it."""
        self.expect_writes()
        with self._lock:
            reading = [each for each in self._streams.values() if each.started or each.waiting]
            held = max(sum(e.held_bytes for e in reading), self.reading_bytes * bool(reading))
        room = self.window - held - size
        while self._writes and (
            len(self._writes) >= _MOST_AT_ONCE or sum(each for each, _ in self._writes) > room
        ):
            self._writes.popleft()[1].result()
        if room < 0:
            write()
        else:
            self._writes.append((size, self._submit(write)))

    def finish_writes(self) -> None:
        """Wait for every write, and raise the error of the first that failed."""
        writes = [future for _, future in self._writes]
        self._writes.clear()
        for error in list(map(Future.exception, writes)):
            if error:
                raise error

    def _submit(self, work: Callable[[], Any]) -> Future:
        return self._pool.submit(copy_context().run, work)

    def close(self) -> None:
        """Drop the requests that haven't begun, and wait for the others."""
        self._pool.shutdown(cancel_futures=True)


_current: ContextVar[Transfers | None] = ContextVar("transfers", default=None)


def current() -> Transfers:
    """Return the running task's transfers. Outside a task, nothing is done ahead or behind."""
    return _current.get() or Transfers(0)


@contextmanager
def transferring(window: int) -> Iterator[Transfers]:
    """Let a block read ahead and write behind. It ends only when all its writes have."""
    token = _current.set(transfers := Transfers(window))
    try:
        yield transfers
        transfers.finish_writes()
    finally:
        _current.reset(token)
        transfers.close()


def together(calls: Iterable[Callable[[], T]]) -> list[T]:
    """Make requests that don't depend on each other at once, and return their results in order."""
    if len(calls := list(calls)) < 2:
        return [call() for call in calls]
    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        futures = [pool.submit(copy_context().run, call) for call in calls]
        try:
            return [future.result() for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)


def map_together(request: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Make a request for each item, all at once."""
    return together(partial(request, item) for item in items)
