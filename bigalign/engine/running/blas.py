"""Limits on the threads of matrix products, which Dask leaves at one for each core.

Tasks that all use every core spin while they wait for each other, and take several times as long.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def limited(threads: int) -> AbstractContextManager:
    """Limit this process's threads within a block. A lower limit of the user's own stands."""
    allowed = [library["num_threads"] for library in _libraries().info()]
    return _libraries().limit(limits=min([threads, *allowed]))


class SharedLimit:
    """A limit for tasks that overlap: the first to begin sets it, and the last to end lifts it."""

    def __init__(self) -> None:
        self._tasks, self._lock, self._limit = 0, Lock(), ExitStack()

    @contextmanager
    def held(self, threads: int) -> Iterator[None]:
        with self._lock:
            if not self._tasks:
                self._limit.enter_context(limited(threads))
            self._tasks += 1
        try:
            yield
        finally:
            with self._lock:
                self._tasks -= 1
                if not self._tasks:
                    self._limit.close()


of_worker = SharedLimit()
