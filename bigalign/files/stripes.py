"""A temporary file on remote storage, kept as numbered objects of one size.

They go up side by side, like the parts of an upload. But nothing has to begin or complete them,
there can be any number, and a killed worker leaves no unfinished upload to pay for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, cast

import numpy as np

from bigalign.files.location import Location
from bigalign.files.streams import PartWriter
from bigalign.files.transfers import together

_STRIPE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Striped:
    """The objects `location.0`, `location.1` and so on, read as one file."""

    location: Location
    stripe_bytes: int
    is_local = False

    def __str__(self) -> str:
        return str(self.location)

    @property
    def is_object_store(self) -> bool:
        return self.location.is_object_store

    def stripe(self, number: int) -> Location:
        return self.location.plus(f".{number}")

    def read(self, start: int | None, stop: int | None) -> np.ndarray:
        assert stop is not None  # Only its writer knows where the file ends.
        buffer = np.empty(stop - (start or 0), np.uint8)
        return buffer[: self.read_into(buffer, start or 0)]

    def read_into(self, buffer: np.ndarray, start: int) -> int:
        """Fill a buffer of bytes from the file, and return how many there were."""
        reads: list[Callable[[], Any]] = []
        while len(buffer):
            number, offset = divmod(start, self.stripe_bytes)
            piece, buffer = np.split(buffer, [self.stripe_bytes - offset])
            reads.append(partial(self.stripe(number).read_into, piece, offset))
            start += len(piece)
        return sum(together(reads))


class _StripeWriter(PartWriter):
    def __init__(self, file: Striped) -> None:
        super().__init__(file.stripe_bytes)
        self._file = file

    def _request_for(self, number: int, pieces: list[bytes]) -> Callable[[], None]:
        return partial(self._file.stripe(number).write, *pieces)


@contextmanager
def temporary_file(location: Location) -> Iterator[tuple[IO[bytes], Location | Striped]]:
    """Yield a stream to write, and the file that will hold it: on remote storage, a striped one."""
    if location.is_local:
        with location.create(sync="never") as stream:
            yield stream, location
        return
    file = Striped(location, _STRIPE_BYTES)
    writer = _StripeWriter(file)
    yield cast(IO[bytes], writer), file
    writer.send_rest()
