"""Temporary folders, removed when they are no longer referenced."""

from __future__ import annotations

import os
import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from threading import RLock, Thread
from uuid import uuid4

from bigalign.engine.running.owner import is_dead_local_process
from bigalign.files.location import Location

PREFIX = "bigalign-scratch-"
# A folder and its parent are never deleted at the same time. Each process has a lock of its own,
# since a forked child would wait for ever on one that was held at the fork.
_removing: defaultdict[int, RLock] = defaultdict(RLock)


class Scratch:
    """A folder for temporary files.

    Removed once nothing in this process refers to it, so that a lazy result keeps the data it
    needs, and no more. Pickled copies don't own it, and nor does a forked child.
    """

    def __init__(self, location: Location, parent: Scratch | None = None) -> None:
        self.location = location
        location.make_folder()
        remove = _remove if parent is None else parent._remove_in_background
        self._finalizer = weakref.finalize(self, _remove_if_owner, os.getpid(), remove, location)
        self._finalizer.atexit = parent is None  # A folder's removal covers those within it.

    def child(self) -> Scratch:
        return Scratch(self.location / uuid4().hex[:8], self)

    def new_file(self) -> Location:
        """Return an unused file name, so that every attempt at a task writes a file of its own."""
        return self.location / uuid4().hex[:16]

    def remove(self) -> None:
        self._finalizer()

    def _remove_in_background(self, folder: Location) -> None:
        """Deleting gigabytes takes seconds, which the next stage can use."""
        if self._finalizer.alive:
            # The collector may call this inside `threading`, whose locks only a daemon avoids.
            Thread(target=_remove, args=(folder,), daemon=True).start()

    def __getstate__(self) -> dict[str, Location]:
        return {"location": self.location}


def sweep(parent: Location) -> None:
    """Remove what killed runs on this host left behind."""
    with suppress(Exception):
        for name in parent.children():
            if name.startswith(PREFIX) and is_dead_local_process(name.removeprefix(PREFIX)):
                _remove(parent / name)


def _remove_if_owner(owner: int, remove: Callable[[Location], None], location: Location) -> None:
    if os.getpid() == owner:
        remove(location)


def _remove(location: Location) -> None:
    with (
        _removing[os.getpid()],
        suppress(Exception),
    ):  # A later run sweeps up what can't be removed now.
        location.remove()
