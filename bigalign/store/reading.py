"""A store as a table."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.errors import Error
from bigalign.location import Location
from bigalign.store.member import METADATA, DamagedChunk, Member, read_metadata
from bigalign.table import Header, Table, require_finite

FORMAT = 1


def record_of(location: Location) -> dict[str, Any] | None:
    """The `bigalign` attribute, which is what makes a folder a store."""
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
        self.members = {
            name: member
            for name in ("vectors", "word", "weight")
            if (member := Member.open(location / name))
        }
        for name in ("vectors", "word", *(["weight"] if record.get("weighted") else [])):
            if name not in self.members:
                raise DamagedChunk(str(location / name / METADATA), "is missing")
        vectors = self.members["vectors"]
        if len(vectors.shape) != 2 or len({m.shape[0] for m in self.members.values()}) > 1:
            raise DamagedChunk(str(location), "has arrays whose shapes disagree")
        self.header = Header(
            str(location),
            vectors.shape[0],
            vectors.shape[1],
            np.dtype(vectors.data_type),
            record.get("key_type", "text"),
            "weight" in self.members,
        )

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
        return self.members["vectors"].chunk_rows

    def vectors(self, rows: range) -> np.ndarray:
        return require_finite(
            self.header.name, rows, self.members["vectors"].read(rows), self.words
        )

    def words(self, rows: range) -> pa.Array:
        return self.members["word"].read(rows)

    def weights(self, rows: range) -> np.ndarray:
        return self.members["weight"].read(rows) if self.header.weighted else super().weights(rows)

    def faults(self, rows: range) -> list[str]:
        """What is wrong with the chunks that hold these rows."""
        found = []
        for member in self.members.values():
            try:
                member.read(rows)
            except DamagedChunk as damage:
                found.append(f"{damage.chunk} {damage.fault}")
        return found

    def missing_chunks(self) -> list[str]:
        """The same as far as a listing tells, without reading any chunk."""
        present = {(self.location / name).url for name in self.location.files()}
        return [
            f"{member.chunk(index)} is missing"
            for member in self.members.values()
            for index in range(-(-len(self) // member.chunk_rows))
            if member.in_our_layout and member.chunk(index).url not in present
        ]
