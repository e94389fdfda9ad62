"""One version of a Lance table: what bigalign recorded with it, and which rows have some keys."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.files.faults import redact
from bigalign.files.location import Location
from bigalign.messages.errors import Error, TryLater, UsageError, quote
from bigalign.messages.extras import optional_library
from bigalign.model.compound_keys import JOINT, key_parts
from bigalign.model.keys import words_of
from bigalign.model.table import BatchMark, batch_fields, batch_marks
from bigalign.tabular.records import batches_in

OUR_FOLDER = "_bigalign"  # In the table's. It holds the maps, which are too large for a manifest.
_PROPERTY = "bigalign"  # Of a transaction.
RECORD_KEY = "bigalign.record"  # Of the schema, whose copy outlives a clean-up of old versions.
LIBRARY_MEGABYTES = 170  # Lance's code, caches and buffers, which it keeps once it has them.
_CACHE_BYTES = 16 * 2**20  # A job may have several versions open, and each has two caches.
BUFFER_BYTES = 16 * 2**20  # Of a scan.
_SCANNED_KEYS = 2**10
_KEEPS_ROWS = ("CreateIndex", "Rewrite", "UpdateConfig", "BaseOperation")


def library(location: Location) -> Any:
    return optional_library("lance", "lance", f"The Lance table {location}")


def is_lance(folder: Location) -> bool:
    return not folder.is_read_only and any(
        name.endswith(".manifest") for name in (folder / "_versions").children()
    )


@contextmanager
def lance_errors(location: Location) -> Iterator[None]:
    """Turn Lance's exceptions into errors that name the table. Lance has retried already."""
    try:
        yield
    except (OSError, ValueError, RuntimeError, pa.ArrowException) as error:
        if getattr(error, "errno", None):
            raise
        cause = re.sub(r",? (location: )?\S+\.rs:\d+:\d+", "", str(error)).rstrip(". ")
        if re.search(r"(?i)commit conflict|incompatible transaction|already exists", cause):
            raise overtaken(location) from None
        raise Error(
            redact(f"{location}: {cause}. Check the table and its storage, and try again.")
        ) from None


def overtaken(location: Location) -> Error:
    return TryLater(
        f"Another writer committed to {location} first, so this run committed nothing. "
        "Run the command again."
    )


@dataclass(frozen=True)
class Record:
    """What bigalign stores with each version that it commits."""

    batches: list[str] = field(default_factory=list)  # All that the version holds.
    maps: list[str] = field(default_factory=list)  # Files in OUR_FOLDER.
    summary: dict[str, Any] = field(default_factory=dict)
    made_by: str | None = None
    verdict: str | None = None
    batch_digests: dict[str, str] = field(default_factory=dict)
    follows: int | None = None  # The version that the commit was made on.
    is_map_lost: bool = False  # The commit that had the version's map was cleaned up.

    @property
    def marks(self) -> tuple[BatchMark, ...]:
        return batch_marks(self.batches, self.batch_digests)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Record:
        return cls(**{k: v for k, v in json.loads(text).items() if k in cls.__dataclass_fields__})

    @classmethod
    def of(cls, transaction: Any) -> Record | None:
        """Return the record of a Lance transaction, or None if another tool made it."""
        found = transaction and (transaction.transaction_properties or {}).get(_PROPERTY)
        return cls.from_json(found) if found else None


def is_blob(column: pa.Field) -> bool:
    """Return whether Lance stores a column's values out of line."""
    is_marked = (column.metadata or {}).get(b"lance-encoding:blob") == b"true"
    return is_marked or (
        isinstance(column.type, pa.BaseExtensionType) and "lance.blob" in column.type.extension_name
    )


def _map_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:32]}.npz"


def save_maps(location: Location, maps: list[bytes]) -> list[str]:
    """Write maps into the table's folder, and return the names of their files."""
    names = list(map(_map_name, maps))
    for name, content in zip(names, maps, strict=True):
        (location / OUR_FOLDER).make_folder()
        (location / OUR_FOLDER / name).write(content, sync="now")
    return names


def commit(location: Location, operation: Any, record: Record) -> Version:
    """Commit an operation with its record, on top of the version that the record follows."""
    lance = library(location)
    # If a clean-up takes the transaction, this file still shows that there may have been one.
    (location / OUR_FOLDER).make_folder()
    (location / OUR_FOLDER / f"after-{record.follows}").write(b"", sync="now")
    properties = {_PROPERTY: record.to_json()}
    with lance_errors(location):
        committed = lance.LanceDataset.commit(
            location.url,
            lance.Transaction(record.follows, operation, transaction_properties=properties),
            storage_options=location.object_store_options(),
            max_retries=0,
        )
    return Version(location, str(committed.version))


class Version:
    """A Lance table's version by number or tag, or else its latest. Commits don't change it."""

    def __init__(self, location: Location, wanted: str | None = None) -> None:
        self.location = location
        self.dataset = self._open(None)
        self.number = self.latest = self.dataset.version
        if wanted is not None and not re.fullmatch(r"[0-9]{1,18}", wanted):
            wanted = self._tagged(wanted)
        if wanted is not None and int(wanted) != self.latest:
            if int(wanted) not in self.numbers:
                raise Error(
                    f"{location} has no version {wanted}. Its latest is {self.latest}, and "
                    "`bigalign info` lists the others."
                )
            self.number, self.dataset = int(wanted), self._open(int(wanted))

    def _tagged(self, tag: str) -> str:
        with lance_errors(self.location):
            tags = self.dataset.tags.list()
        if tag not in tags:
            others = "".join(f", or the tag {quote(each)}" for each in sorted(tags)[:10])
            raise UsageError(
                f"{self}: {quote(tag)} is no version and no tag. Give a number up to "
                f"{self.latest}{others}."
            )
        return str(tags[tag]["version"])

    def __str__(self) -> str:
        return str(self.location)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the open dataset, which a worker opens with its own credentials."""
        return {name: value for name, value in vars(self).items() if name != "dataset"}

    @cached_property
    def dataset(self) -> Any:
        return self._open(self.number)

    def _open(self, number: int | None) -> Any:
        with lance_errors(self.location):
            return library(self.location).dataset(
                self.location.url,
                number,
                storage_options=self.location.object_store_options(),
                index_cache_size_bytes=_CACHE_BYTES,
                metadata_cache_size_bytes=_CACHE_BYTES,
            )

    @cached_property
    def schema(self) -> pa.Schema:
        """The table's schema, with blobs as the plain bytes that a scan gives."""
        stored = self.dataset.schema
        fields = [pa.field(f.name, pa.large_binary()) if is_blob(f) else f for f in stored]
        return pa.schema(fields, stored.metadata)

    @cached_property
    def numbers(self) -> list[int]:
        """The numbers of the table's versions that have not been cleaned up."""
        with lance_errors(self.location):
            return sorted(each["version"] for each in self.dataset.version_refs())

    @cached_property
    def fingerprint(self) -> str:
        """The version's number and transaction, which tells apart two tables of one path."""
        return f"{self.number}:{getattr(self._transaction(self.number), 'uuid', '')}"

    def _transaction(self, number: int) -> Any:
        with lance_errors(self.location):
            return self.dataset.read_transaction(number)

    @cached_property
    def record(self) -> Record:
        """The record of the last bigalign commit that this version builds on."""
        number, kept = self.number, set(self.numbers)
        while number in kept:
            transaction = self._transaction(number)
            if found := Record.of(transaction):
                return found
            if (kind := _kind(transaction)) == "Overwrite":
                return Record(**batch_fields(batches_in(self.dataset.schema)))
            number = transaction.operation.version if kind == "Restore" else number - 1
        return self._record_before_gap(number)

    def _record_before_gap(self, missing: int) -> Record:
        """Find the record although the versions from `missing` down were cleaned up."""
        if copy := (self.dataset.schema.metadata or {}).get(RECORD_KEY.encode()):
            record = Record.from_json(copy)
            names = (
                re.fullmatch(r"after-(\d+)", n) for n in (self.location / OUR_FOLDER).children()
            )
            tried = [int(name[1]) for name in names if name and int(name[1]) < missing]
            if max(tried, default=None) == record.follows:
                return record
        else:  # Release 0.1 made no copy.
            earlier = (self._transaction(n) for n in reversed(self.numbers) if n < missing)
            marks = batch_fields(batches_in(self.dataset.schema))
            record = next(filter(None, map(Record.of, earlier)), Record(**marks))
        return Record(**batch_fields(record.marks), is_map_lost=bool(record.made_by))

    def maps(self) -> list[bytes]:
        """Read the files of the maps that were committed with these rows."""
        files = [self.location / OUR_FOLDER / name for name in self.record.maps]
        if self.record.is_map_lost or not all(file.exists() for file in files):
            raise Error(
                f"{self}: the map of version {self.number} was deleted, or its commit was cleaned "
                "up. Use another version's, or a file from --save-map."
            )
        return [file.read() for file in files]

    def faults(self) -> list[str]:
        """Check this version's data files, maps and indexes, and describe what is damaged."""
        found = []
        for name in self.record.maps:
            file = self.location / OUR_FOLDER / name
            if not (file.exists() and _map_name(file.read()) == name):
                found.append(f"The map {file} is missing or damaged. Restore it from a backup.")
        for index in self.dataset.describe_indices():
            try:
                with lance_errors(self.location):
                    self.dataset.stats.index_stats(index.name)
            except Error:
                found.append(
                    f"The index {index.name!r} is missing or damaged. Drop and rebuild it."
                )
        return found

    def history(self) -> list[dict[str, Any]]:
        with lance_errors(self.location):
            versions = self.dataset.versions()
        found = []
        for each in versions:
            transaction = self._transaction(each["version"])
            kind = _kind(transaction)
            record = (kind not in _KEEPS_ROWS and Record.of(transaction)) or Record()
            found.append(
                {
                    "version": each["version"],
                    "time": each["timestamp"].astimezone().isoformat(timespec="seconds"),
                    "operation": "maintenance" if kind in _KEEPS_ROWS else kind.lower(),
                    "rows": int(each["metadata"]["total_rows"]),
                    "batch": record.summary.get("batch"),
                    "summary": record.summary,
                    "verdict": record.verdict,
                }
            )
        return found

    def find(self, key: list[str], words: pa.Array) -> pa.Table:
        """Return `id`, `address` and its key's `place` for each row that has one of these keys."""
        shaped = words.filter(pc.equal(pc.count_substring(words, JOINT), len(key) - 1))
        parts = key_parts(shaped if len(key) > 1 else words, key).items()
        tests = (_is_among(self.dataset.schema.field(name), own.unique()) for name, own in parts)
        wanted, found = " AND ".join(filter(None, tests)) or None, []
        with lance_errors(self.location):
            scanner = self.dataset.scanner(
                key,
                wanted,
                batch_size=_SCANNED_KEYS,
                batch_readahead=2,
                io_buffer_size=BUFFER_BYTES,
                with_row_id=True,
                with_row_address=True,
            )
            for batch in scanner.to_batches():
                found.append(_having(pa.table(batch), key, words))
            return pa.concat_tables(
                found or [_having(scanner.projected_schema.empty_table(), key, words)]
            )

    def first_rows(self, key: list[str], count: int | None) -> pa.Table:
        """Return the `id` and `address` of the first rows that have a key."""
        with lance_errors(self.location):
            has_key = " AND ".join(f"`{name}` IS NOT NULL" for name in key)
            rows = self.dataset.to_table(
                [], has_key, limit=count, with_row_id=True, with_row_address=True
            )
        return pa.table({"id": rows["_rowid"], "address": rows["_rowaddr"]})

    def latest_before_restoring(self) -> int:
        """Return the latest version, or the one before if the latest has just restored this one.

        So a `restore` that is run again finds the same changes, which its first try may have lost.
        """
        number = found = self.latest
        while number - 1 in self.numbers:
            kind, number = _kind(transaction := self._transaction(number)), number - 1
            if kind == "Restore" and transaction.operation.version == self.number:
                found = number
            elif kind not in _KEEPS_ROWS:
                break
        return found

    def cleans_up_by_itself(self) -> bool:
        """Return whether the table is set to delete old versions in any writer's commit."""
        with lance_errors(self.location):
            return "lance.auto_cleanup.interval" in self._open(None).config()

    def tag(self, name: str) -> None:
        """Give this version a tag, which keeps it from every clean-up."""
        with lance_errors(self.location):
            if name not in self.dataset.tags.list():
                self.dataset.tags.create(name, self.number)

    def with_column(self, column: pa.Field) -> Version:
        """Commit a column of nulls on top of this version, and return the new version."""
        with lance_errors(self.location):
            dataset = self._open(self.number)
            dataset.add_columns(column)
        if dataset.version != self.number + 1:
            raise overtaken(self.location)
        return Version(self.location, str(dataset.version))

    def require_latest(self) -> None:
        """Refuse to go on if another writer has committed since the table was opened."""
        with lance_errors(self.location):
            if self.dataset.latest_version != self.latest:
                raise overtaken(self.location)


def _kind(transaction: Any) -> str:
    return type(transaction.operation).__name__ if transaction else "Unknown"


def _is_among(column: pa.Field, words: pa.Array) -> str | None:
    """Return a filter for these values, or None if their type has no literals and needs a scan."""
    if pa.types.is_integer(column.type):
        bounds = np.iinfo(column.type.to_pandas_dtype())
        digits = words.filter(pc.match_substring_regex(words, r"^-?\d{1,20}$")).to_pylist()
        literals = [str(n) for n in map(int, digits) if bounds.min <= n <= bounds.max]
    elif column.type in (pa.string(), pa.large_string()):
        literals = ["'" + word.replace("'", "''") + "'" for word in words.to_pylist()]
    else:
        return None
    return f"`{column.name}` IN ({','.join(literals)})" if literals else "false"


def _having(rows: pa.Table, key: list[str], words: pa.Array) -> pa.Table:
    places = pc.index_in(words_of(rows, key), words).cast(pa.int64())
    found = pa.table({"place": places, "id": rows["_rowid"], "address": rows["_rowaddr"]})
    # This copies them. A column of Lance's would keep its whole batch alive, with all the keys.
    return found.take(np.flatnonzero(places.is_valid()))
