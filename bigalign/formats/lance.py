"""One version of a Lance table: what it records, which rows have some keys, and the next commit."""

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

from bigalign.formats.records import batches_in
from bigalign.messages.errors import Error, UsageError
from bigalign.model.keys import as_words
from bigalign.model.table import BatchMark, batch_fields, batch_marks
from bigalign.storage.faults import redact
from bigalign.storage.files import InputFile
from bigalign.storage.location import Location

OUR_FOLDER = "_bigalign"  # In the table's. It holds the maps, which are too large for a manifest.
_PROPERTY = "bigalign"
_CACHE_BYTES = 64 * 2**20
_KEEPS_ROWS = ("CreateIndex", "Rewrite", "UpdateConfig", "BaseOperation")


def library(location: Location) -> Any:
    try:
        import lance
    except ImportError:
        raise Error(
            f"{location}: Lance tables need pylance. Install it with "
            "`pip install 'bigalign[lance]'`."
        ) from None
    return lance


def is_lance(location: Location) -> bool:
    return not location.is_read_only and any(
        name.endswith(".manifest") for name in (location / "_versions").children()
    )


@contextmanager
def lance_errors(location: Location) -> Iterator[None]:
    """Lance has retried what is transient, and raises plain types whatever went wrong."""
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
    return Error(
        f"Another writer committed to {location} first, so this run committed nothing. "
        "Run the command again."
    )


@dataclass(frozen=True)
class Record:
    """What a commit of ours says of its version, as a property of the transaction."""

    batches: list[str] = field(default_factory=list)  # All that the version holds.
    maps: list[str] = field(default_factory=list)  # Files in OUR_FOLDER.
    summary: dict[str, Any] = field(default_factory=dict)
    made_by: str | None = None
    verdict: str | None = None
    batch_digests: dict[str, str] = field(default_factory=dict)

    @property
    def marks(self) -> tuple[BatchMark, ...]:
        return batch_marks(self.batches, self.batch_digests)

    @classmethod
    def of(cls, transaction: Any) -> Record | None:
        found = (getattr(transaction, "transaction_properties", None) or {}).get(_PROPERTY)
        known = cls.__dataclass_fields__
        return cls(**{k: v for k, v in json.loads(found).items() if k in known}) if found else None


def save_maps(location: Location, maps: list[bytes]) -> list[str]:
    names = [f"{hashlib.sha256(content).hexdigest()[:32]}.npz" for content in maps]
    for name, content in zip(names, maps, strict=True):
        (location / OUR_FOLDER).make_folder()
        (location / OUR_FOLDER / name).write(content, sync="now")
    return names


def commit(location: Location, after: int, operation: Any, record: Record) -> Version:
    lance = library(location)
    properties = {_PROPERTY: json.dumps(asdict(record))}
    with lance_errors(location):
        committed = lance.LanceDataset.commit(
            location.url,
            lance.Transaction(after, operation, transaction_properties=properties),
            storage_options=location.object_store_options(),
            max_retries=0,
        )
    return Version(location, {"version": str(committed.version)})


class Version(InputFile):
    """The one that `#version=` names, or else the latest. Later commits don't change it."""

    def __init__(self, location: Location, settings: dict[str, str] | None = None) -> None:
        self.location, self.settings = location, settings or {}
        self.label, self.name, self.member, self.is_pipe = str(location), location.name, None, False
        wanted = self.settings.get("version")
        if wanted is not None and not re.fullmatch(r"[0-9]{1,18}", wanted):
            raise UsageError(f"{location}: #version={wanted} is not a version's number.")
        self.dataset = self._open(None)
        self.number = self.latest = self.dataset.version
        if wanted is not None and int(wanted) != self.latest:
            if int(wanted) not in self.numbers:
                raise Error(
                    f"{location} has no version {wanted}. Its latest is {self.latest}, and "
                    "`bigalign info` lists the others."
                )
            self.number, self.dataset = int(wanted), self._open(int(wanted))

    def __getstate__(self) -> dict[str, Any]:
        """A worker opens the table with its own credentials."""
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
    def numbers(self) -> list[int]:
        """Of all the table's versions that have not been cleaned up."""
        with lance_errors(self.location):
            return sorted(each["version"] for each in self.dataset.version_refs())

    @cached_property
    def fingerprint(self) -> str:
        """The transaction tells apart two tables that had the same path."""
        return f"{self.number}:{getattr(self._transaction(self.number), 'uuid', '')}"

    def _transaction(self, number: int) -> Any:
        with lance_errors(self.location):
            return self.dataset.read_transaction(number)

    @cached_property
    def record(self) -> Record:
        """Its own, or what still holds of an earlier one after other tools' commits."""
        number, has_same_rows = self.number, True
        while number == self.number or number in self.numbers:
            transaction = self._transaction(number)
            if found := Record.of(transaction):
                return found if has_same_rows else Record(**batch_fields(found.marks))
            kind = _kind(transaction)
            if kind == "Overwrite":
                break
            has_same_rows &= kind in (*_KEEPS_ROWS, "Restore")
            earlier = (each for each in self.numbers if each < number)
            number = transaction.operation.version if kind == "Restore" else max(earlier, default=0)
        return Record(**batch_fields(batches_in(self.dataset.schema)))

    def maps(self) -> list[bytes]:
        return [(self.location / OUR_FOLDER / name).read() for name in self.record.maps]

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

    def find(self, key: str, words: pa.Array) -> pa.Table:
        """The `word`, `id` and `address` of each row that has one of these keys."""
        kind, wanted = self.dataset.schema.field(key).type, None
        if pa.types.is_integer(kind):
            bounds = np.iinfo(kind.to_pandas_dtype())
            digits = words.filter(pc.match_substring_regex(words, r"^-?\d{1,20}$")).to_pylist()
            numbers = [str(n) for n in map(int, digits) if bounds.min <= n <= bounds.max]
            wanted = f"`{key}` IN ({','.join(numbers)})" if numbers else "false"
        elif kind in (pa.string(), pa.large_string()):
            quoted = (word.replace("'", "''") for word in words.to_pylist())
            wanted = f"`{key}` IN ('" + "','".join(quoted) + "')"
        found = []  # Keys of other types have no literals in a filter, so their column is scanned.
        with lance_errors(self.location):
            scanner = self.dataset.scanner([key], wanted, with_row_id=True, with_row_address=True)
            for batch in scanner.to_batches():
                found.append(_having(pa.table(batch), key, words))
            return pa.concat_tables(
                found or [_having(scanner.projected_schema.empty_table(), key, words)]
            )

    def first_rows(self, count: int | None) -> pa.Table:
        """Their `id` and `address`."""
        with lance_errors(self.location):
            rows = self.dataset.to_table([], limit=count, with_row_id=True, with_row_address=True)
        return pa.table({"id": rows["_rowid"], "address": rows["_rowaddr"]})

    def require_latest(self) -> None:
        with lance_errors(self.location):
            if self.dataset.latest_version != self.number:
                raise overtaken(self.location)


def _kind(transaction: Any) -> str:
    return type(transaction.operation).__name__ if transaction else "Unknown"


def _having(rows: pa.Table, key: str, words: pa.Array) -> pa.Table:
    found = pa.table(
        {"word": as_words(rows[key]), "id": rows["_rowid"], "address": rows["_rowaddr"]}
    )
    return found.filter(pc.is_in(found["word"], words))
