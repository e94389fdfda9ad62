"""Fetching remote files in the background, ahead of the tasks that read them."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from bigalign.files.location import Location

_AT_ONCE = 24


class Downloads:
    """Downloads in the order in which they were added, each known by the file that it stands for.

    One that fails gives nothing, and the task that wants the file fetches it again.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._futures: dict[Location, Future] = {}

    def add(self, file: Location, download: Callable[[], Any]) -> None:
        if file not in self._futures:
            self._futures[file] = self._pool.submit(download)

    def __contains__(self, file: Location) -> bool:
        return file in self._futures

    def wait_for(self, file: Location) -> Any:
        """Return what a file's download gave, once it has ended, or else None."""
        with suppress(Exception):
            return self._futures[file].result()
        return None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._futures.clear()

    def __reduce__(self) -> Any:
        return Downloads, ()
