"""A Lance table as an output: workers write its fragments, and the client commits them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from bigalign.engine.running.run import Run
from bigalign.formats import lance as versions
from bigalign.formats.lance import OUR_FOLDER, Record, Version, is_lance, lance_errors
from bigalign.formats.records import output_columns
from bigalign.job.destinations import FileDestination, exists_error
from bigalign.messages.errors import Error
from bigalign.messages.feedback import warn
from bigalign.model.table import BatchMark, Header, Table, batch_fields
from bigalign.results.mapping import maps_in
from bigalign.sinks.fragments import FRAGMENT_BYTES, write_table
from bigalign.storage.location import Location

MOST_UNINDEXED = 24  # Fragments. Each update adds one, which later ones must scan for their keys.
_MOST_DELETED = 0.25  # Of a table's rows, which a full read still pays for.


def record_for(
    location: Location,
    batches: tuple[BatchMark, ...],
    provenance: dict[str, Any],
    maps: list[bytes],
) -> Record:
    verdict = "\n".join(map(str, maps_in(maps, location))) or None
    names = versions.save_maps(location, maps)
    return Record(
        maps=names,
        summary=provenance["summary"],
        made_by=provenance["made_by"],
        verdict=verdict,
        **batch_fields(batches),
    )


class LanceDestination(FileDestination):
    def __init__(self, location: Location, run: Run) -> None:
        super().__init__(location, run)
        self._run, self._is_new = run, False
        self.version = 0  # The latest.

    def claim(self, overwrite: bool) -> None:
        location = self.location
        versions.library(location)
        is_folder = location.is_folder()
        if is_folder and is_lance(location):
            if not overwrite:
                raise exists_error(location)
            self.version = Version(location).number
        elif not location.exists() or (
            is_folder and (location.is_empty() or (location / OUR_FOLDER / "begun").exists())
        ):
            self._is_new = True
        else:
            raise Error(
                f"{location} exists and is not a Lance table, so it is never replaced. Move it, "
                "or choose another name."
            )

    def write_table(self, table: Table, provenance: dict[str, Any], maps: list[bytes]) -> None:
        location, self._header = self.location, table.header
        if self._is_new:  # So that the next run knows what a killed one left.
            (location / OUR_FOLDER).make_folder()
            (location / OUR_FOLDER / "begun").write(b"")
        schema, mode = (
            output_columns(table.header).schema,
            "create" if self._is_new else "overwrite",
        )
        fragments = write_table(self._run, table, location, mode, schema)
        with lance_errors(location):
            self._operation = versions.library(location).LanceOperation.Overwrite(schema, fragments)
        self._record = record_for(location, table.header.batches, provenance, maps)

    def publish(self) -> None:
        committed = versions.commit(self.location, self.version, self._operation, self._record)
        self.version = maintain(self._run, committed, self._header)

    def abandon(self) -> None:
        if self._is_new and not is_lance(self.location):
            self.location.remove()


def maintain(run: Run, version: Version, header: Header) -> int:
    """Index the key and compact, if either is due. Gives the version that then has the rows."""
    key = (header.columns or output_columns(header)).key
    if key is None:
        return version.number
    try:
        with lance_errors(version.location):
            dataset = version.dataset
            index = next((i for i in dataset.describe_indices() if i.field_names == [key]), None)
            indexed = {n for each in index.segments for n in each.fragment_ids} if index else ()
            fragments = dataset.get_fragments()
            deleted = sum(each.num_deletions for each in fragments)
        unindexed = sum(each.fragment_id not in indexed for each in fragments)
        least = max(_MOST_DELETED * header.rows, FRAGMENT_BYTES // header.row_bytes)
        compacts = bool(index) and (unindexed > MOST_UNINDEXED or deleted > least)
        if index and not compacts:
            return version.number
        rows = max(1, FRAGMENT_BYTES // header.row_bytes) if compacts else None
        work = partial(_maintain, version, key, index.name if index else f"{key}_idx", rows)
        return run.call(f"{'Compacting' if compacts else 'Indexing'} {version.name}", work)
    except Error as error:  # The rows are committed, so the run has not failed.
        warn(f"The rows are committed, and the next update will index them. {error.message}")
        return version.number


def _maintain(version: Version, key: str, name: str, fragment_rows: int | None) -> int:
    location, record = version.location, version.record
    with lance_errors(location):
        if fragment_rows:
            version.dataset.optimize.compact_files(
                target_rows_per_fragment=fragment_rows,
                num_threads=1,
                batch_size=max(1, fragment_rows // 32),
            )
        latest = Version(location)
        if latest.record != record:
            return version.number  # Another writer has gone on.
        dataset = latest.dataset
        old = [each for each in dataset.describe_indices() if each.name == name]
        fragments = [each.fragment_id for each in dataset.get_fragments()]
        index = dataset.create_index_uncommitted(
            key, "BTREE", name, replace=True, fragment_ids=fragments
        )
        replaced = [replace(index, uuid=segment.uuid) for each in old for segment in each.segments]
        operation = versions.library(location).LanceOperation.CreateIndex([index], replaced)
    latest.require_latest()
    # With the record repeated, the latest version still has it after a cleanup of older ones.
    return versions.commit(location, latest.number, operation, record).number
