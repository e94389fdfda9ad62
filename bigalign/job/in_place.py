"""Changing a Lance table where it lies: one commit, at the cost of the rows that it changes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.algorithms.merge import merge_needs
from bigalign.algorithms.update import Updated
from bigalign.arguments.options import ReadOptions, flag
from bigalign.arguments.signatures import Update
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.owner import new_token
from bigalign.engine.tables import Appended
from bigalign.formats import lance as versions
from bigalign.formats.lance import Version, is_lance
from bigalign.job.batches import holds_batch, mark_of, with_mark
from bigalign.job.changes import table_writer
from bigalign.job.commits import maintain, record_for
from bigalign.job.job import start
from bigalign.job.lease import Lease
from bigalign.job.outputs import LanceOutput
from bigalign.job.plan import Lineage, Plan, make_plan, read_back
from bigalign.job.removal import Removal, keys_to_remove
from bigalign.messages.errors import Error, UsageError
from bigalign.model.table import Header, Table
from bigalign.results.embeddings import Embeddings, Written
from bigalign.results.mapping import Map, maps_in
from bigalign.sinks.fragments import delete_rows, find_rows, write_table
from bigalign.sources.lance import LanceRowsSource, LanceSource
from bigalign.sources.staging import ingest
from bigalign.storage.faults import explained
from bigalign.storage.files import require_present, split_settings
from bigalign.storage.location import Location

Apply = Callable[[Plan, Update, Table, Table | None, pa.Array], tuple[Updated, list[Map]]]
_BYSTANDERS = 1000  # Rows read beside those named, by which new rows' lengths are judged.


@contextmanager
def locked(table: Any, remedy: str) -> Iterator[tuple[Version, Lease]]:
    """The table's version, which no other bigalign run commits after until this one ends."""
    if not isinstance(table, str | os.PathLike):
        raise UsageError(f"Only a Lance table has versions, and it is named by its path. {remedy}")
    path, settings = split_settings(os.fspath(table))
    location = Location.of(path)
    with explained():
        if not (path != "-" and location.is_folder() and is_lance(location)):
            require_present(location)
            raise UsageError(f"{location} is not a Lance table, so it has no versions. {remedy}")
        if fixed := settings.keys() & {"version", "limit", "words"}:
            raise UsageError(f"{location} is changed whole, as it is now. Drop #{min(fixed)}=.")
        lease = Lease(location, new_token(), location.parent)
        try:
            yield Version(location, settings), lease
        finally:
            lease.release()


def header_of(version: Version) -> Header:
    return LanceSource(version, ReadOptions(), np.dtype("float32")).header


def result_at(
    version: Version, number: int, header: Header, maps: list[Map], summary: dict[str, Any]
) -> Embeddings:
    settings = version.settings | {"version": str(number)}
    path = f"{version.location.url}#" + ",".join(map("=".join, settings.items()))
    return Embeddings(
        Written(header, path, partial(read_back, path, header.dtype.type)), maps, summary
    )


def update_in_place(args: Update, apply: Apply) -> Embeddings:
    """`apply` is the update itself, which sees only the rows that it may change."""
    with locked(args.base, "Name an output, with -o.") as (version, lease):
        for name in ("limit", "format", "dtype", "digits", "replace_spaces"):
            if getattr(args, name) is not None:
                raise UsageError(f"An update in place keeps the table's form. Drop {flag(name)}.")
        batch = None if args.batch is None else str(args.batch)
        if args.scratch is None:
            args = replace(args, scratch=version.location.parent.url)
        sides = {"base": args.base} | ({} if args.new is None else {"update": args.new})
        removal = Removal(args.remove)
        if batch in version.record.batches and holds_batch(
            header_of(version), args, sides, removal
        ):
            summary = {"batch": batch, "applied": False, "version": version.number}
            return result_at(version, version.number, header_of(version), [], summary)
        with start(args, sides, files=[args.changes], map_file=args.save_map) as job:
            (base, *new), (changes,), run = job.inputs, job.files, job.run
            header, key = base.header, _key_of(version, base.header)
            listed = removal.listed(job, base)
            output = LanceOutput(run, args, version.location)
            plan = make_plan(
                replace(job, inputs=[replace(base, header=replace(header, rows=0)), *new]),
                merge_needs(args, new[0].header, header) if new else Needs(),
                Lineage(output, base, "some rows"),
                *(Lineage(output, each, "every word") for each in new),
            )
            plan = replace(plan, job=job)  # Only the disk's check was to leave the table out.
            write_changes = table_writer(job, changes) if changes else None
            if args.existing == "blend":
                output.needs_weights("the next update needs for its running mean")

            fresh = plan.read(new[0], extras=True) if new else None
            keys = keys_to_remove(run, listed, version, fresh, key)
            doomed = find_rows(run, version, key, keys)
            named = doomed + (find_rows(run, version, key, fresh) if fresh else [])
            assert isinstance(base.reader, LanceSource)
            base.reader.file = version
            old = ingest(run, LanceRowsSource(base.reader, _rows_to_read(version, args, named)))
            updated, maps = apply(plan, args, old, fresh, keys)

            written = output.finished(Appended(updated.changed, updated.added), header.dtype)
            gone = _column(doomed + find_rows(run, version, key, written, once=True), "address")
            if not (rows := header.rows - len(gone) + len(written)):
                raise Error(f"--remove names every row of {base.name}. Check the keys.")
            if write_changes:
                write_changes(output.finished(updated.changes(), header.dtype))
            operation = _operation(plan, version, written, gone)
            summary = updated.summary | {"left": rows - len(written)}
            summary |= {"batch": batch, "applied": True}
            batches = with_mark(header.batches, mark_of(run, args, fresh, removal))
            header = replace(header, rows=rows, batches=batches)
            provenance, dumps = job.provenance | {"summary": summary}, [m._dump() for m in maps]
            record = record_for(version.location, header.batches, provenance, dumps)

            lease.confirm()
            version.require_latest()
            job.commit()  # Files first: once the batch is committed, no retry would write them.
            committed = versions.commit(version.location, version.number, operation, record)
            number = maintain(run, committed, header)
            return result_at(version, number, header, maps, summary | {"version": committed.number})


def _key_of(version: Version, header: Header) -> str:
    columns = header.columns
    if not columns or columns.key is None or columns.schema.names != version.dataset.schema.names:
        raise Error(
            f"{version} needs a key and a vector in columns of their own to be updated in place. "
            "Name the key with #key=NAME, or an output with -o."
        )
    return columns.key


def _column(found: list[pa.Table], name: str) -> np.ndarray:
    return np.concatenate([np.empty(0, np.uint64), *(each[name].to_numpy() for each in found)])


def _rows_to_read(version: Version, args: Update, named: list[pa.Table]) -> np.ndarray:
    """Their ids, in the table's order."""
    if args.dictionary is not None or args.ignore_case or args.induces_pairs:
        return _column([version.first_rows(None)], "id")  # Any row may pair.
    found = [*named, version.first_rows(_BYSTANDERS)]
    return _column(found, "id")[np.unique(_column(found, "address"), return_index=True)[1]]


def _operation(plan: Plan, version: Version, written: Table, gone: np.ndarray) -> Any:
    """Lance would merge two updates of different fragments, though each was computed without the
    other. One that lists every fragment as updated conflicts with any other."""
    dataset, location = version.dataset, version.location
    fragments = {each.fragment_id: each.metadata for each in dataset.get_fragments()}
    fragments |= delete_rows(plan.run, version, gone)
    return versions.library(location).LanceOperation.Update(
        removed_fragment_ids=[number for number, left in fragments.items() if left is None],
        updated_fragments=[left for left in fragments.values() if left is not None],
        new_fragments=write_table(plan.run, written, location, "append", dataset.schema),
    )


def restore_version(table: Any, number: int, made_by: str) -> Embeddings:
    with locked(table, "Convert it to .lance to keep some.") as (latest, lease):
        location = latest.location
        old = Version(location, latest.settings | {"version": str(number)})
        header, maps = header_of(old), maps_in(old.maps(), location)
        record = replace(old.record, summary={"restored": number}, made_by=made_by)
        lease.confirm()
        latest.require_latest()
        operation = versions.library(location).LanceOperation.Restore(number)
        new = versions.commit(location, latest.number, operation, record).number
        return result_at(old, new, header, maps, record.summary | {"version": new})
