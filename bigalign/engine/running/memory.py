"""The memory model: how many tasks run at once, and how much each may hold."""

import ctypes
import math
import os
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import psutil
import pyarrow as pa

from bigalign.messages.errors import Error, UsageError, byte_size

MB = 10**6
LIBRARIES = 200 * MB  # Python with NumPy, Arrow and Dask.
COMPILER = 130 * MB  # Numba and onnxruntime, once a compiled kernel is used.
STREAM = 70 * MB  # The chunks that a task is reading, mapping and writing.
GROUP_COPIES = 2  # A group of rows in a shuffle, and what is made from it.
SMALLEST_GROUP = 17 * MB
_AMPLE_GROUP = 64 * MB  # Larger groups are no faster, unless ranges would get small.
_AMPLE_RANGE, _LEAST_RANGE = 2 * MB, MB
_LEAST_WINDOW, _AMPLE_WINDOW = 20 * MB, 160 * MB  # For a chunk's ranges; for six chunks in flight.
_WINDOW_SHARE = 0.4  # Of what a task has to spare.
_SPILL_SHARE = 0.05  # Of the budget, for shuffles small enough to skip the disk.
_REUSED_BLOCK = 32 * 2**20  # The most that glibc allows.
_RETURNED_BLOCK = 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From malloc.h.
_MARKER_BYTES = 2**16  # Freeing a smaller block never makes glibc shrink an arena.
_arena_markers: deque[bytearray] = deque(maxlen=64)


@dataclass(frozen=True)
class Needs:
    """What a job takes beyond streaming its chunks, in bytes."""

    held: int = 0  # For the whole run.
    per_task: int = 0
    alone: int = 0  # At the peak of a step that runs by itself, such as an SVD.
    compiles: bool = False  # Whether it uses a compiled kernel.
    is_remote: bool = False  # Whether its tasks read or write remote storage.
    spilled: int = 0  # To scratch space, at most.

    @property
    def fixed(self) -> int:
        return LIBRARIES + self.compiles * COMPILER + self.held

    def __or__(self, other: "Needs") -> "Needs":
        """Return the needs of a job that does both in turn."""
        per_task, alone = max(self.per_task, other.per_task), max(self.alone, other.alone)
        return Needs(
            self.held + other.held,
            per_task,
            alone,
            self.compiles or other.compiles,
            self.is_remote or other.is_remote,
            self.spilled + other.spilled,
        )


@dataclass(frozen=True)
class Allowance:
    threads: int
    largest_group: int
    spill_memory: int = 0  # Bytes of spills that may stay in memory.
    window: int = 0  # Bytes that each task may have on their way from and to remote storage.

    @property
    def writing_window(self) -> int:
        """The window of a task that makes nothing from its group but the chunks that it sends."""
        return self.window and self.window + min(self.largest_group, _AMPLE_WINDOW)

    def group_bytes(self, total: int) -> int:
        """Choose the size of the groups in a shuffle.

        Each pair of groups exchanges a range of about group²/total bytes.
        """
        return min(self.largest_group, max(_AMPLE_GROUP, math.isqrt(total * _AMPLE_RANGE)))

    def receiving_bytes(self, total: int) -> int:
        """Choose the size of the groups that receive a shuffle from groups of the largest size."""
        wanted = total * _LEAST_RANGE // self.largest_group
        return min(self.largest_group, max(_AMPLE_GROUP, wanted))


@cache
def keep_freed_blocks() -> None:
    """Make glibc reuse chunk-sized blocks in this process, and not return them to the system.

    Fresh pages are slow to touch. Under the settings that Dask gives its workers, they take half
    of a job's time.
    """
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, _REUSED_BLOCK)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 2 * _REUSED_BLOCK)


@contextmanager
def returning_freed_blocks(budget: int) -> Iterator[None]:
    """Make glibc give large blocks back at once, if this process is near its budget.

    That is slower, but suits a library whose blocks have all sizes, so that few get reused.
    """
    if not is_near(budget):
        yield
        return
    release_freed_blocks()
    for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        _call_glibc("mallopt", threshold, _RETURNED_BLOCK)
    try:
        yield
    finally:
        keep_freed_blocks.cache_clear()
        keep_freed_blocks()


def limit_arenas(cores: int) -> None:
    """Keep glibc to an arena for each core, unless the user has chosen a number.

    It would make eight times as many for Lance's many threads, and can't return the end of any.
    """
    if "MALLOC_ARENA_MAX" not in os.environ:
        _call_glibc("mallopt", _M_ARENA_MAX, cores)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def is_near(budget: int) -> bool:
    return psutil.Process().memory_info().rss > budget / 2


def thread_pool(threads: int) -> ThreadPoolExecutor:
    """Return a pool whose freed memory `release_freed_blocks` can return, once the pool has ended.

    Each new thread takes the next of glibc's arenas, and a notebook has many. `malloc_trim` leaves
    their ends, and only freeing a block in one cuts its end off. So each thread leaves a block.
    """
    return ThreadPoolExecutor(
        threads, initializer=lambda: _arena_markers.append(bytearray(_MARKER_BYTES))
    )


def release_freed_blocks() -> None:
    """Return freed memory to the system, which allocators otherwise keep for each thread."""
    if _arena_markers:
        _call_glibc("mallopt", _M_TRIM_THRESHOLD, 0)
        _arena_markers.clear()
        _call_glibc("mallopt", _M_TRIM_THRESHOLD, 2 * _REUSED_BLOCK)
    _call_glibc("malloc_trim", 0)
    pa.default_memory_pool().release_unused()


def parse_size(size: str | int) -> int:
    from dask.utils import parse_bytes

    try:
        parsed = parse_bytes(size)
    except (ValueError, TypeError, AttributeError, OverflowError):
        parsed = 0
    if parsed <= 0:
        raise UsageError(f"--memory is {size!r}; give a size such as 500MB or 4GB.")
    return parsed


def least_memory(needs: Needs, threads: int = 1) -> int:
    task = STREAM + needs.per_task + needs.is_remote * _LEAST_WINDOW + GROUP_COPIES * SMALLEST_GROUP
    exact = (needs.fixed + max(needs.alone, threads * task)) / (1 - _SPILL_SHARE)
    return math.ceil(exact / (10 * MB)) * 10 * MB


def lanes_that_fit(budget: int, fixed: int, each: int) -> int:
    """Return how many steps of `each` bytes fit side by side, and at least one."""
    return max(1, int(budget * (1 - _SPILL_SHARE) - fixed) // max(1, each))


def plan(budget: int, cores: int, needs: Needs) -> Allowance:
    if budget < (least := least_memory(needs)):
        raise Error(
            f"This job needs {byte_size(least)} of memory, and --memory is {byte_size(budget)}. "
            f"Pass --memory {least // MB}MB or more."
        )
    threads = max(count for count in range(1, cores + 1) if least_memory(needs, count) <= budget)
    spill_memory = int(budget * _SPILL_SHARE)
    share = (budget - spill_memory - needs.fixed) // threads
    spare = share - STREAM - needs.per_task
    window = needs.is_remote * min(_AMPLE_WINDOW, max(_LEAST_WINDOW, int(spare * _WINDOW_SHARE)))
    return Allowance(threads, (spare - window) // GROUP_COPIES, spill_memory, window)
