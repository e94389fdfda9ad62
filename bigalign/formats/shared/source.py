"""`Source`, the protocol of everything that can be named as an input."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bigalign.arguments.options import ReadOptions
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.files.location import Location
from bigalign.formats.shared.reader import Reader
from bigalign.maps import mapfile
from bigalign.model.table import Table


@dataclass(frozen=True, kw_only=True)
class Request:
    """How a job wants a source to be read."""

    run: Run
    options: ReadOptions
    settings: dict[str, str]  # The source's own, and hints from the job's other inputs.
    precision: np.dtype  # That text is parsed into.
    keys_only: bool = False  # The input may be a list with no vectors.


class Source(ABC):
    """An input before it is opened. Making one is cheap, and it stays on the client."""

    format: str  # As `info` shows it.
    has_versions: ClassVar[bool] = False  # Whether its path may end in #version=N.
    takes: tuple[str, ...] = ("key", "vector")  # The settings that choose its parts, once open.
    library_megabytes = 0  # That its library holds, for the whole run.

    def __init__(self, location: Location | None, settings: dict[str, str]) -> None:
        self.location, self.settings = location, settings  # Settings follow `#` in a path.
        self.copies: list[Scratch | None] = []  # Made by `open`, and kept until the rows are read.

    @staticmethod
    def recognises(folder: Location) -> bool:
        """Return whether a folder holds this format."""
        return False

    @abstractmethod
    def fingerprint(self) -> str | None:
        """Return text that changes whenever the rows do, or None if there is no such text."""

    @abstractmethod
    def open(self, request: Request) -> Table | Reader:
        """Read the header, and return it with the way to the rows.

        A `Table` is read in place by row range. A `Reader` is copied to scratch space once.
        """

    def maps(self) -> list[mapfile.Contents]:
        """Load the maps that bigalign stored with these rows."""
        return []

    def verify(self) -> list[str]:
        """Check what is stored beside the rows, for `info --verify`, and return the faults."""
        return []

    def details(self) -> dict[str, Any] | None:
        """Return what `info` adds to the header, or None to have `info` read all the rows."""
        return None
