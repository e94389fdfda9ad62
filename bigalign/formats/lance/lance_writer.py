"""A Lance table, to which each job commits one version."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import OutputOptions
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import Appended
from bigalign.files.compression import by_name
from bigalign.files.location import Location
from bigalign.formats.lance.fragments import (
    check_rows,
    delete_rows,
    find_rows,
    merge_rows,
    write_fragments,
)
from bigalign.formats.lance.upkeep import keep_fit_to_serve
from bigalign.formats.lance.versions import (
    LIBRARY_MEGABYTES,
    OUR_FOLDER,
    RECORD_KEY,
    Record,
    Version,
    commit,
    is_lance,
    library,
    save_maps,
)
from bigalign.formats.shared.sink import Sink, exists_error, foreign_error
from bigalign.formats.shared.weights import weighted_if_needed
from bigalign.maps import mapfile
from bigalign.maps.verdict import verdict
from bigalign.messages.errors import UsageError
from bigalign.model.changes import Changes
from bigalign.model.table import Header, Table, batch_fields
from bigalign.tabular.records import stored_columns
from bigalign.tabular.weight_column import WEIGHT, has_weights

_PRIMARY_KEY = {"lance-schema:unenforced-primary-key": "true"}
_KEY_TEXT = pa.string(), pa.large_string()


class LanceSink(Sink):
    """Makes a new table, or replaces all the rows of one."""

    location: Location
    holds_integers = True
    default_dtype = "float32"
    library_megabytes = LIBRARY_MEGABYTES

    def __init__(self, run: Run, options: OutputOptions, location: Location) -> None:
        super().__init__(run, options, location)
        self.refuse_digits(location)
        if location.label == "-" or by_name(location.name)[1]:
            raise UsageError(f"{location}: a Lance table is a folder. End its name in .lance.")
        self._latest, self._is_new = 0, False
        self._staged: tuple[Any, Record] | None = None
        self.header: Header | None = None  # Of the table, for `maintain`.

    def claim(self, overwrite: bool, recipe: str | None) -> None:
        location = self.location
        library(location)
        is_folder = location.is_folder()
        if is_folder and is_lance(location):
            if not overwrite:
                raise exists_error(location)
            self._latest = Version(location).number
        elif not location.exists() or (
            is_folder and (location.is_empty() or (location / OUR_FOLDER / "begun").exists())
        ):
            self._is_new = True
        else:
            raise foreign_error(location, "a Lance table")

    def write(self, table: Table, record: dict[str, Any], maps: list[bytes], link: bool) -> None:
        location, mode = self.location, "create" if self._is_new else "overwrite"
        if self._is_new:  # So that the next run knows what a killed one left.
            (location / OUR_FOLDER).make_folder()
            (location / OUR_FOLDER / "begun").write(b"")
        table = weighted_if_needed(self.run, table)
        ours, columns = self._record(table.header, record, maps), stored_columns(table.header)
        schema = _with_primary_key(columns.schema, columns.keys)
        fragments = write_fragments(self.run, table, location, mode, schema)
        schema = schema.with_metadata(schema.metadata | {RECORD_KEY: ours.to_json()})
        self._staged = library(location).LanceOperation.Overwrite(schema, fragments), ours

    def _record(self, header: Header, record: dict[str, Any], maps: list[bytes]) -> Record:
        self.header, fits = header, (mapfile.parse(each, self.location) for each in maps)
        return Record(
            maps=save_maps(self.location, maps),
            summary=record["summary"],
            made_by=record["made_by"],
            verdict="\n".join(verdict(fit.statistics) for fit in fits) or None,
            follows=self._latest,
            **batch_fields(header.batches),
        )

    def commit(self) -> None:
        assert self._staged is not None
        self.version = commit(self.location, *self._staged).number

    def adopt(self, header: Header, batch: str | None) -> None:
        latest = Version(self.location)
        own = [each["version"] for each in latest.history() if each["batch"] == batch]
        self.header, self.version = header, max(own, default=latest.number)

    def maintain(self) -> None:
        if self.header:
            keep_fit_to_serve(self.run, self.location, self.header)

    def abort(self) -> None:
        if self._is_new and not is_lance(self.location):
            self.location.remove()

    def path_to_read(self, header: Header) -> str:
        return f"{self.location.url}#version={self.version}"


class LanceInPlace(LanceSink):
    """Changes some rows of the table that the job reads, or brings back an old version."""

    def __init__(self, run: Run, options: OutputOptions, read: Version) -> None:
        super().__init__(run, options, read.location)
        self._read, self._latest = read, read.latest
        self._awaits_column: tuple[Changes, Table, Record] | None = None

    def claim(self, overwrite: bool, recipe: str | None) -> None:
        """Accept the table, which loses nothing to a new version."""

    def apply(
        self, changes: Changes, record: dict[str, Any], maps: list[bytes], link: bool
    ) -> None:
        upserts: Table = Appended(changes.changed, changes.reweighted, changes.added)
        upserts = weighted_if_needed(self.run, upserts)
        ours = self._record(changes.table.header, record, maps)
        if upserts.header.weighted and not has_weights(self._read.schema):
            # The column takes a commit of its own, so it waits until only a race can fail.
            check_rows(self.run, upserts, self._read)
            self._awaits_column = changes, upserts, ours
        else:
            self._staged = self._merged(changes, upserts, self._read), ours

    def _merged(self, changes: Changes, upserts: Table, version: Version) -> Any:
        """Write the files of an update to this version, and return the operation to commit."""
        run, columns = self.run, changes.table.header.columns
        assert columns and columns.key
        key = columns.keys
        gone = [
            find_rows(run, version, key, rows)["address"].to_numpy()
            for rows in (changes.changed, changes.reweighted, changes.removed)
        ]
        # One `merge_insert` would hold all rows in memory, and can delete by key only through a
        # scan. So each piece has its own, and one commit joins their new fragments and deletions.
        merges = merge_rows(run, upserts, version, key) if len(upserts) else []
        left = delete_rows(run, version, np.concatenate(gone))
        return replace(
            merges[0] if merges else library(self.location).LanceOperation.Update(),
            removed_fragment_ids=[number for number, rest in left.items() if rest is None],
            updated_fragments=[rest for rest in left.values() if rest is not None],
            new_fragments=[fragment for merge in merges for fragment in merge.new_fragments],
            inserted_rows_filter=_filter_that_always_conflicts(self.location),
        )

    def restore(self, header: Header, made_by: str) -> int:
        """Prepare a new version that equals the one that the job reads, and return its number."""
        number, self.header = self._read.number, header
        record = replace(
            self._read.record, summary={"restored": number}, made_by=made_by, follows=self._latest
        )
        self._staged = library(self.location).LanceOperation.Restore(number), record
        return number

    def commit(self) -> None:
        self._read.require_latest()
        if self._awaits_column:
            changes, upserts, ours = self._awaits_column
            wider = self._read.with_column(WEIGHT)
            operation = self._merged(changes, upserts, wider)
            self._staged = operation, replace(ours, follows=wider.number)
            wider.require_latest()
        super().commit()


def _with_primary_key(schema: pa.Schema, key: list[str]) -> pa.Schema:
    """Declare the key to Lance, so that another writer's `merge_insert` notices a night's rows."""
    kinds = [schema.field(name).type for name in key]
    is_allowed = all(pa.types.is_integer(kind) or kind in _KEY_TEXT for kind in kinds)

    def declared(column: pa.Field) -> pa.Field:
        own = {k: v for k, v in (column.metadata or {}).items() if b"primary-key" not in k}
        if column.name in key and is_allowed:
            return column.with_nullable(False).with_metadata(own | _PRIMARY_KEY)
        return column.with_metadata(own) if column.metadata else column

    return pa.schema(map(declared, schema), schema.metadata)


def _filter_that_always_conflicts(location: Location) -> Any:
    """Return a filter of inserted keys that Lance can compare with no other transaction's.

    Lance lays a commit over another writer's insert, which can leave a key with two rows, unless
    the commit has such a filter. It makes one only for a table with a primary key.
    """
    schema = pa.schema([pa.field(name, pa.int32(), False, _PRIMARY_KEY) for name in "abcd"])
    table = library(location).write_dataset(schema.empty_table(), "memory://")
    merge = table.merge_insert(schema.names).when_not_matched_insert_all()
    return merge.execute_uncommitted(pa.table([[0]] * 4, schema=schema))[
        0
    ].operation.inserted_rows_filter
