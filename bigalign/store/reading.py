"""Reading a store as a `Table`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.errors import Error
from bigalign.location import Location
from bigalign.store.member import DamagedChunk, Member, has_metadata, read_metadata
from bigalign.store.resaved import Resaved
from bigalign.table import Header, Table, float_type, require_finite

FORMAT = 1


def record_of(location: Location) -> dict[str, Any] | None:
    """The group's `bigalign` attribute, or None if the folder is not a store."""
    record = ((read_metadata(location) or {}).get("attributes") or {}).get("bigalign")
    return record if isinstance(record, dict) else None


class Store(Table):
    def __init__(self, location: Location, record: dict[str, Any]) -> None:
        if record.get("format") != FORMAT:
            raise Error(
                f"{location} has store format {record.get('format')!r}, and this bigalign reads "
                f"format {FORMAT}. Upgrade bigalign."
            )
        self.location, self.record = location, record
        weighted = record.get("weighted") or has_metadata(location / "weight")
        self._arrays: dict[str, Member | Resaved] = {
            name: Member.open(location / name)
            or Resaved(location / name, holds_words=name == "word")
            for name in ("vectors", "word", *(["weight"] if weighted else []))
        }
        self.members = {name: a for name, a in self._arrays.items() if isinstance(a, Member)}
        vectors = self._arrays["vectors"]
        if len(vectors.shape) != 2 or len({a.shape[0] for a in self._arrays.values()}) > 1:
            raise DamagedChunk(str(location), "has arrays whose shapes disagree")
        if not vectors.shape[0]:
            raise DamagedChunk(str(location), "has no rows")
        self.header = Header(
            str(location),
            vectors.shape[0],
            vectors.shape[1],
            float_type(vectors.dtype),
            record.get("key_type", "text"),
            weighted,
        )
        self.task_bytes = vectors.array.task_bytes if isinstance(vectors, Resaved) else 0

    @classmethod
    def open(cls, location: Location) -> Store | None:
        """The finished store at this place; None if there is something else."""
        if (record := record_of(location)) is None:
            return None
        if not record.get("complete"):
            raise Error(
                f"{location} is unfinished: the run that writes it has stopped or is still going. "
                "Run the same command again to finish it."
            )
        return cls(location, record)

    @property
    def step(self) -> int:
        vectors = self._arrays["vectors"]
        return (
            vectors.chunk_rows if isinstance(vectors, Member) else vectors.array.step(self.header)
        )

    @property
    def is_as_written(self) -> bool:
        """Whether layout and shape are unchanged. Other tools keep the record when they resave."""
        shape = [len(self), self.header.dim]
        return len(self.members) == len(self._arrays) and self.record.get("shape", shape) == shape

    def fingerprint(self) -> str:
        own = self.record["id"]
        return own if self.is_as_written else f"{own}#{self.location.fingerprint()}"

    def vectors(self, rows: range) -> np.ndarray:
        return require_finite(
            self.header.name, rows, self._arrays["vectors"].read(rows), self.words
        )

    def words(self, rows: range) -> pa.Array:
        return self._arrays["word"].read(rows)

    def weights(self, rows: range) -> np.ndarray:
        return self._arrays["weight"].read(rows) if self.header.weighted else super().weights(rows)

    def faults(self, rows: range) -> list[str]:
        """What is wrong with the chunks that hold these rows."""
        found = []
        for array in self._arrays.values():
            try:
                array.read(rows)
            except DamagedChunk as damage:
                found.append(f"{damage.chunk} {damage.fault}")
        return found

    def missing_chunks(self) -> list[str]:
        """A message for each chunk that a listing lacks. No chunk is read."""
        can_list = not self.location.is_http
        present = {self.location / name for name in self.location.files()} if can_list else ()
        return [
            f"{chunk} is missing"
            for array in self._arrays.values()
            for chunk in array.chunks()
            if not (chunk in present if can_list else chunk.exists())
        ]
