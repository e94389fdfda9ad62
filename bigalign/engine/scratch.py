"""Temporary folders that go away by themselves."""

from __future__ import annotations

import weakref
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

from bigalign.engine.owner import died_here
from bigalign.location import Location

PREFIX = "bigalign-scratch-"


@dataclass(eq=False)
class Scratch:
    """Removed once nothing in this process refers to it, so that a lazy result keeps the data it
    needs, and no more. Pickled copies don't own it."""

    location: Location
    parent: Scratch | None = None

    def __post_init__(self) -> None:
        self.location.make_folder()
        weakref.finalize(self, _remove, self.location)

    def child(self) -> Scratch:
        return Scratch(self.location / uuid4().hex[:8], self)

    def new_file(self) -> Location:
        """Every attempt at a task writes a file of its own."""
        return self.location / uuid4().hex[:16]

    def remove(self) -> None:
        _remove(self.location)


def sweep(parent: Location) -> None:
    """Remove what killed runs on this host left behind."""
    with suppress(Exception):
        for name in parent.children():
            if name.startswith(PREFIX) and died_here(name.removeprefix(PREFIX)):
                _remove(parent / name)


def _remove(location: Location) -> None:
    with suppress(Exception):  # A later run sweeps up what can't be removed now.
        location.remove()
