"""Lets Zarr read over HTTP through bigalign's client, with its retries, proxies and signed URLs."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store

from bigalign.files.location import Location
from bigalign.messages.errors import Error


class WebStore(Store):
    """A read-only Zarr store behind an HTTP URL."""

    supports_writes = supports_deletes = False
    supports_listing = True  # So that Zarr asks, and the user is told what to do instead.

    def __init__(self, root: Location) -> None:
        super().__init__(read_only=True)
        self._root = root

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WebStore) and other._root == self._root

    def __str__(self) -> str:
        return str(self._root)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        try:
            content = await asyncio.to_thread(_read, self._root / key, byte_range)
        except FileNotFoundError:
            return None
        return prototype.buffer.from_bytes(content)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, part) for key, part in key_ranges]

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread((self._root / key).exists)

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def _refuse_listing(self, prefix: str = "") -> AsyncIterator[str]:
        raise Error(
            f"{self._root}: a group can't be listed over HTTP. Give the URL of one array, run "
            "zarr.consolidate_metadata on the group, or download it."
        )

    list = list_dir = list_prefix = _refuse_listing


def _read(file: Location, part: ByteRequest | None) -> bytes:
    if part is None:
        return file.read()
    if isinstance(part, RangeByteRequest):
        return file.read(part.start, part.end)
    if isinstance(part, OffsetByteRequest):
        return file.read(part.offset)
    return file.read(max(0, (file.size() or 0) - part.suffix))[-part.suffix :]
