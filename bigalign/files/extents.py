"""Parts of files that are read whole: a store's chunks, a shuffle's segments, a matrix's rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bigalign.files import transfers
from bigalign.files.downloads import Downloads
from bigalign.files.location import Location
from bigalign.files.stripes import Striped
from bigalign.files.transfers import Read, together

_RANGE_BYTES = 5 * 10**6  # Smaller ranges arrive little sooner, and each costs processor time.
_CACHED_BYTES = 2**19
_SPARE_BYTES = 64  # Beyond an estimated size, so that a file's end shows without another request.


@dataclass(frozen=True)
class Extent:
    """`size` bytes of a file from `start`. If it goes `to_end`, the size is only an estimate.

    Extents of one `stream` are read in the order in which they are expected.
    """

    stream: Hashable
    file: Location | Striped
    start: int
    size: int
    to_end: bool = False
    downloads: Downloads | None = None  # Which may have the whole file in memory.

    def read(self, extend: Callable[[Any, int], int] = lambda _, __: 0) -> tuple[np.ndarray, int]:
        """Return the bytes, as an array, and a checksum that `extend` adds each piece to."""
        if isinstance(self.file, Location) and self.file.is_local:
            return self._read_here(self.file.url, extend)
        content = transfers.current().read(self.stream, self.as_read())
        return content, extend(content.data, 0)

    def _read_here(self, path: str, extend: Callable[[Any, int], int]) -> tuple[np.ndarray, int]:
        """An array's huge pages fill faster than a `bytes`, and a piece is summed while cached."""
        with open(path, "rb") as file:
            left = max(0, file.seek(0, 2) - file.seek(self.start))
            content, checksum = np.empty(left if self.to_end else min(left, self.size), np.uint8), 0
            for at in range(0, len(content), _CACHED_BYTES):
                piece = content[at : at + _CACHED_BYTES].data
                checksum = extend(piece[: file.readinto(piece)], checksum)
        transfers.current().count(read=len(content))
        return content, checksum

    def as_read(self) -> Read:
        return Read((self.file, self.start, self.size), self.size, self._downloaded_or_fetched)

    def _downloaded_or_fetched(self) -> np.ndarray:
        if not self.downloads or (content := self.downloads.wait_for(self.file)) is None:
            return self.fetch()
        transfers.current().count(read=len(content))
        return content

    def fetch(self) -> np.ndarray:
        """Fetch a large extent in ranges side by side, each straight into its place."""
        file, start, count = self.file, self.start, self.size // _RANGE_BYTES
        if count < 2 or not file.is_object_store:
            stop = None if self.to_end else start + self.size
            return np.frombuffer(file.read(start or None, stop), np.uint8)
        content = transfers.current().buffer(self.size + _SPARE_BYTES * self.to_end)
        edges = [len(content) * n // count for n in range(count + 1)]
        filled = sum(
            together(partial(file.read_into, content[a:b], start + a) for a, b in pairwise(edges))
        )
        if self.to_end and filled == len(content):
            return np.append(content, np.frombuffer(file.read(start + filled, None), np.uint8))
        return content[:filled]


def expect(extents: Iterable[Extent]) -> None:
    """Say that the running task will read these in order, so that remote ones come early."""
    if (own := transfers.current()).window:
        streams: dict[Hashable, list[Read]] = {}
        for each in extents:
            if not each.file.is_local:
                streams.setdefault(each.stream, []).append(each.as_read())
        for stream, reads in streams.items():
            own.expect(stream, reads)
