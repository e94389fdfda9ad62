"""Reading a store as a `Table`."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.files.downloads import Downloads
from bigalign.files.location import Location
from bigalign.formats.zarr.coordinates import find_keys
from bigalign.formats.zarr.decoding import arrays_in
from bigalign.formats.zarr.member import DamagedChunk, Member, has_metadata, read_metadata
from bigalign.formats.zarr.resaved import Resaved
from bigalign.messages.errors import Error
from bigalign.model.table import (
    WORD_CHUNK_BYTES,
    Header,
    Reading,
    Table,
    batch_marks,
    float_type,
    positions,
    require_finite,
    within,
)

FORMAT = 1
ARRAY_OF: dict[Reading, str] = {"vectors": "vectors", "words": "word", "weights": "weight"}


def record_of(location: Location) -> dict[str, Any] | None:
    """Return the group's `bigalign` attribute, or None if the folder is not a store."""
    record = ((read_metadata(location) or {}).get("attributes") or {}).get("bigalign")
    return record if isinstance(record, dict) else None


def _open_arrays(location: Location, record: dict[str, Any]) -> dict[str, Member | Resaved]:
    weighted = record.get("weighted") or has_metadata(location / "weight")
    return {
        name: Member.open(location / name) or Resaved(location / name, holds_words=name == "word")
        for name in ("vectors", "word", *(["weight"] if weighted else []))
    }


class Store(Table):
    def __init__(
        self, location: Location, record: dict[str, Any], members: dict[str, Member] | None = None
    ) -> None:
        """Open a store's arrays, unless the caller has just created these `members`."""
        if record.get("format") != FORMAT:
            raise Error(
                f"{location} has store format {record.get('format')!r}, and this bigalign reads "
                f"format {FORMAT}. Upgrade bigalign."
            )
        self.location, self.record = location, record
        self._arrays = dict[str, Member | Resaved](members or _open_arrays(location, record))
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
            "weight" in self._arrays,
            batches=batch_marks(record.get("batches", ()), record.get("batch_digests", {})),
            word_bytes=record.get("word_bytes") or self._measured_word_bytes(),
        )
        self.task_bytes = vectors.array.task_bytes if isinstance(vectors, Resaved) else 0
        # Chunks that were laid out without regard to long words are read whole all the same.
        self.task_bytes += 4 * max(0, self.step * self.header.word_bytes - 2 * WORD_CHUNK_BYTES)

    def _measured_word_bytes(self) -> int:
        if (words := self.members.get("word")) is None:
            sample = self._arrays["word"].read(range(min(1000, self._arrays["word"].shape[0])))
            return sample.nbytes // len(sample) + 1
        ends = {0, max(0, words.shape[0] // words.chunk_rows - 1)}
        return max(words.chunk(index).size() or 0 for index in ends) // words.chunk_rows + 1

    @classmethod
    def open(cls, location: Location, settings: dict[str, str] | None = None) -> Store | None:
        """Return the finished store at this place; None if there is something else.

        An input has `settings`, and takes the keys that another tool has added to it.
        """
        if (record := record_of(location)) is None:
            return None
        if not record.get("complete"):
            raise Error(
                f"{location} is unfinished: the run that writes it has stopped or is still going. "
                "Run the same command again to finish it."
            )
        store = cls(location, record)
        if settings is not None and ("key" in settings or store.header.key_type == "position"):
            store._take_added_keys(settings)
        return store

    def _take_added_keys(self, settings: dict[str, str]) -> None:
        arrays = arrays_in(self.location)
        if "word" not in arrays:  # A server that lists nothing.
            return
        if self.header.key_type == "position" and self._has_row_numbers():
            del arrays["word"]
        key = find_keys(self.header.name, settings, arrays["vectors"], arrays)
        if key is None:
            self.header = replace(self.header, key_type="position")
        elif key != "word" or self.header.key_type == "position":
            self._arrays["word"] = Resaved(self.location / key, holds_words=True)
            self.members.pop("word", None)
            self.header = replace(self.header, key_type=arrays[key].key_type)

    def _has_row_numbers(self) -> bool:
        ends = (range(min(len(self), 1000)), range(len(self) - 1, len(self)))
        with suppress(DamagedChunk):  # Whatever reads those rows will report it.
            return all(self.words(rows).equals(positions(rows)) for rows in ends)
        return True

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
        """Return a text that changes when the store is written again or edited in place."""
        return f"{self.record['id']}#{self.chunk_digest()}"

    def chunk_digest(self) -> str:
        """Hash the size and the time or ETag of every chunk. No chunk is read."""
        if self.location.is_http:  # It has no listing.
            found = [
                chunk.fingerprint() for each in self._arrays.values() for chunk in each.chunks()
            ]
        else:
            found = [each.location.fingerprint() for each in self._arrays.values()]
        return hashlib.sha256(repr(found).encode()).hexdigest()[:32]

    def vectors(self, rows: range) -> np.ndarray:
        return require_finite(
            self.header.name, rows, self._arrays["vectors"].read(rows), self.words
        )

    def expect(self, rows: range, reading: Reading = "vectors") -> None:
        if member := self.members.get(ARRAY_OF[reading]):
            member.expect(rows)

    def keep_local_copies(self, folder: Location | None) -> None:
        """Keep each chunk in a folder once it is read, or with None no longer."""
        for name, member in self.members.items():
            if copies := folder and folder / name:
                copies.make_folder()
            self._arrays[name] = self.members[name] = replace(
                member, local_copies=copies, downloads=None
            )

    def download(self, downloads: Downloads, rows: range, reading: Reading = "vectors") -> None:
        """Fetch rows in the background: to the folder of `keep_local_copies`, or else to memory."""
        if member := self.members.get(name := ARRAY_OF[reading]):
            self._arrays[name] = self.members[name] = member.downloading(downloads, rows)

    @property
    def has_random_access(self) -> bool:
        if "vectors" in self.members and self.members["vectors"].local_copies:
            return True
        if "vectors" in self.members and self.location.is_local:
            with suppress(OSError, ValueError):  # Some file systems can't map a file.
                return self.peek(range(1)) is not None
        return False

    def peek(self, rows: range) -> np.ndarray:
        index = rows.start // self.step
        return self.members["vectors"].map_chunk(index)[within(rows, index * self.step)]

    def words(self, rows: range) -> pa.Array:
        return self._arrays["word"].read(rows)

    def weights(self, rows: range) -> np.ndarray:
        return self._arrays["weight"].read(rows) if self.header.weighted else super().weights(rows)

    def faults(self, rows: range) -> list[str]:
        """Check the chunks that hold these rows, and describe each that is damaged."""
        found = []
        for array in self._arrays.values():
            try:
                array.read(rows)
            except DamagedChunk as damage:
                found.append(f"{damage.chunk} {damage.fault}")
        return found

    def missing_chunks(self) -> list[str]:
        """List the store's files, and describe each chunk that is missing."""
        can_list = not self.location.is_http
        present = {self.location / name for name in self.location.files()} if can_list else ()
        return [
            f"{chunk} is missing"
            for array in self._arrays.values()
            for chunk in array.chunks()
            if not (chunk in present if can_list else chunk.exists())
        ]
