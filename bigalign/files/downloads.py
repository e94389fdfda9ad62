"""Copying remote files to this machine in the background, ahead of the tasks that read them."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from bigalign.files.location import Location

_CONNECTIONS = 24  # Each holds a megabyte.


class Downloads:
    """Downloads in the order in which they were added. One that fails only leaves no copy."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_CONNECTIONS)
        self._futures: dict[Location, Future] = {}

    def add(self, file: Location, copy: Location) -> None:
        self._futures[copy] = self._pool.submit(file.download_to, copy)

    def wait_for(self, copy: Location) -> None:
        """Wait until a copy is there, or has failed or been given up."""
        if (future := self._futures.get(copy)) and not future.cancelled():
            wait([future])

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def __reduce__(self) -> Any:
        return Downloads, ()
