"""Files as streams: a remote one read ahead or written behind, and a local one counted."""

from __future__ import annotations

import io
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from bigalign.files import transfers
from bigalign.files.transfers import Read

RANGE_BYTES = 2**21
_KEPT_BLOCKS = 4  # A reader of columns goes back and forth between a few places.


class CountedFile(io.FileIO):
    """A local file whose reads count as the running task's traffic."""

    def readinto(self, buffer: Any) -> int:
        transfers.current().count(read=(size := super().readinto(buffer) or 0))
        return size


class RangeReader(io.RawIOBase):
    """Reads a remote file in blocks, and the further ahead the longer it has been read in order.

    `fetch` takes a start and a stop. Nothing beyond `until` is read ahead.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, until: int | None) -> None:
        self._fetch, self._size, self._position = fetch, size, 0
        self._last_block = (min(size, until or size) - 1) // RANGE_BYTES
        self._blocks: dict[int, tuple[bytes, int]] = {}  # Each with the run of blocks that it ends.
        self._transfers = transfers.current()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(22, "Invalid argument")  # As a local file does, which zipfile expects.
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        number, start = divmod(self._position, RANGE_BYTES)
        piece = memoryview(self._block(number))[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _block(self, number: int) -> bytes:
        if number not in self._blocks:
            run = self._blocks.get(number - 1, (b"", 0))[1] + 1
            reach = min(2 * (run - 1), self._transfers.reading_bytes // RANGE_BYTES // 2)
            ahead = range(number + 1, min(number + reach, self._last_block) + 1)
            self._transfers.expect(self, map(self._read_of, [number, *ahead]))
            self._blocks[number] = self._transfers.read(self, self._read_of(number)), run
        self._blocks[number] = self._blocks.pop(number)  # The last is the latest.
        if len(self._blocks) > _KEPT_BLOCKS:
            del self._blocks[next(iter(self._blocks))]
        return self._blocks[number][0]

    def _read_of(self, number: int) -> Read:
        start = number * RANGE_BYTES
        stop = min(self._size, start + RANGE_BYTES)
        return Read(number, stop - start, partial(self._fetch, start, stop))

    def close(self) -> None:
        self._transfers.forget(self)
        super().close()


class PartWriter(io.RawIOBase):
    """Cuts what is written into parts of one size, and sends each once it is full."""

    def __init__(self, part_bytes: int) -> None:
        self._part_bytes = part_bytes
        self._unsent: list[bytes] = []
        self._position, self._parts = 0, 0
        self._transfers = transfers.current()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, content: Any) -> int:
        rest = memoryview(content if len(content) else b"").cast("B")
        size = len(rest)
        while rest:
            room = (self._parts + 1) * self._part_bytes - self._position
            self._unsent.append(bytes(rest[:room]))
            self._position, rest = self._position + len(self._unsent[-1]), rest[room:]
            if len(self._unsent[-1]) == room:
                self._transfers.write_behind(self._next_request(), self._part_bytes)
        return size

    @abstractmethod
    def _request_for(self, number: int, pieces: list[bytes]) -> Callable[[], Any]:
        """Return the request that will send a part."""

    def _next_request(self) -> Callable[[], Any]:
        request = self._request_for(self._parts, self._unsent)
        self._parts, self._unsent = self._parts + 1, []
        return request

    def send_rest(self) -> None:
        """Send the last part, and wait for all."""
        if self._unsent or not self._parts:
            self._next_request()()
        self._transfers.finish_writes()
