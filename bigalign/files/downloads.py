"""Fetching remote files in the background, ahead of the tasks that read them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

_AT_ONCE = 24  # One that goes to a disk holds a megabyte.


class Downloads:
    """Downloads in the order in which they were added, each known by the file that it stands for.

    One that fails gives nothing, and the task that wants the file fetches it again.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._futures: dict[Hashable, Future] = {}
        self._last_reads = set[Hashable]()

    def add(self, file: Hashable, download: Callable[[], Any]) -> None:
        if file not in self._futures:
            self._futures[file] = self._pool.submit(download)

    def wait_for(self, file: Hashable) -> Any:
        """Return what a file's download gave, once it has ended, or else None."""
        with suppress(Exception):
            is_last = file in self._last_reads
            return (self._futures.pop(file) if is_last else self._futures[file]).result()
        return None

    def release_once_read(self, files: Iterable[Hashable]) -> None:
        """Keep these only until they are next asked for."""
        self._last_reads |= self._futures.keys() & files

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._futures.clear()

    def __reduce__(self) -> Any:
        return Downloads, ()
