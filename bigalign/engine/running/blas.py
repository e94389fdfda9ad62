"""A limit on the threads of matrix products, which Dask leaves at one for each core.

Tasks that each use every core spin while they wait for each other, and take several times as long.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from threadpoolctl import LibController, OpenBLASController, get_cached_controller


class _Limits:
    """The limits that a process's threads ask for now. The lowest holds, or the user's own."""

    def __init__(self) -> None:
        self._lock, self._asked = Lock(), list[int]()
        self._own: dict[LibController, int] = {}

    def add(self, threads: int) -> None:
        with self._lock:
            if not self._asked:
                libraries = get_cached_controller().select(user_api="blas").lib_controllers
                self._own = {library: library.num_threads for library in libraries}
            self._asked.append(threads)
            self._apply()

    def remove(self, threads: int) -> None:
        with self._lock:
            self._asked.remove(threads)
            self._apply()

    def _apply(self) -> None:
        # threadpoolctl heeds only the thread that last set a limit, and ours come from many.
        OpenBLASController.clear_controlling_thread(force=True)
        for library, own in self._own.items():
            library.set_num_threads(min([own, *self._asked]))
        OpenBLASController.clear_controlling_thread()


_limits: dict[int, _Limits] = {}  # By process, to outlast a fork.


@contextmanager
def limited(threads: int) -> Iterator[None]:
    """Limit the threads of matrix products within a block. Blocks may nest and overlap."""
    limits = _limits.setdefault(os.getpid(), _Limits())
    limits.add(threads)
    try:
        yield
    finally:
        limits.remove(threads)
