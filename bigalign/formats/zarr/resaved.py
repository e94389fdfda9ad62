"""A store's array after another tool has saved it again, in a layout of its own."""

from __future__ import annotations

from typing import Any

from bigalign.files.location import Location
from bigalign.formats.zarr.decoding import Undecodable, arrays_in
from bigalign.formats.zarr.member import DamagedChunk


class Resaved:
    """Reads one array of a bigalign store that another tool has saved again in its own layout.

    As in a `Member`, a missing chunk is an error, where Zarr would give the fill value.
    """

    def __init__(self, location: Location, *, holds_words: bool) -> None:
        self.location, self._holds_words = location, holds_words
        self.array = arrays_in(location)[location.name]
        self.array.require_unpacked(str(location))
        self.shape, self.dtype = self.array.shape, self.array.dtype

    def chunks(self) -> list[Location]:
        return [self.location / key for key in self.array.keys(range(self.shape[0]))]

    def read(self, rows: range) -> Any:
        span = f"(rows {rows.start} to {rows[-1]})"
        chunks = [self.location / key for key in self.array.keys(rows)]
        for chunk in chunks:
            if not chunk.exists():
                raise DamagedChunk(
                    f"{chunk} {span}", "is missing, or was saved without write_empty_chunks=True"
                )
        try:
            return self.array.words(rows) if self._holds_words else self.array.numbers(rows)
        except Undecodable as error:
            place = chunks[0] if len(chunks) == 1 else f"A chunk of {self.location}"
            raise DamagedChunk(f"{place} {span}", f"can't be decoded ({error})") from None
