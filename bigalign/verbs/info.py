from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from bigalign.arguments.signatures import InfoArgs
from bigalign.files.faults import explained
from bigalign.files.input_file import is_pipe, split_settings
from bigalign.files.location import Location
from bigalign.formats.zarr.member import DamagedChunk
from bigalign.formats.zarr.store import Store, record_of
from bigalign.messages.errors import counted
from bigalign.model.table import Header
from bigalign.verbs import verb


@dataclass(frozen=True)
class Info:
    kind: str  # "store", "map", or the format of a file.
    rows: int | None = None
    dim: int | None = None
    dtype: str | None = None
    key_type: str | None = None
    complete: bool = True
    problems: list[str] = field(default_factory=list)  # Empty when all is well.
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@verb(InfoArgs)
def info(args: InfoArgs) -> Info:
    """Describe a store, a map or a vector file. An unfinished or damaged store is described too,
    with its `problems`.

    A file is read to its end. Of a store only the listing is, unless `verify` asks for every
    checksum. A Lance table's `details` list its versions.
    """
    if isinstance(args.path, str | os.PathLike) and not args.dry_run:
        with explained():
            location = Location.of(args.path)
            if location.is_folder() and (record := record_of(location)):
                return _of_store(location, record, args)
            path, settings = split_settings(os.fspath(args.path))
            if (path.endswith(".npz") and not settings) or _is_map(Location.of(path)):
                return _of_map(args.path)
    return _of_file(args)


def _described(kind: str, header: Header, **more: Any) -> Info:
    return Info(
        kind,
        header.rows,
        header.dim,
        header.integer_type or header.dtype.name,
        header.key_type,
        **more,
    )


def _of_store(location: Location, record: dict[str, Any], args: InfoArgs) -> Info:
    complete = bool(record.get("complete"))
    shown = ("format", "id", "made_by", "inputs", "options")
    details: dict[str, Any] = {name: record[name] for name in shown if name in record}
    unfinished = "The store is unfinished. Run the command that writes it again to finish it."
    try:
        store = Store(location, record)
    except DamagedChunk as damage:
        problems = [str(damage) if complete else unfinished]
        return Info("store", complete=complete, problems=problems, details=details)
    details |= {"chunk_rows": store.step, "weighted": store.header.weighted}
    if not complete:
        problems = [f"{unfinished} It lacks {counted(len(store.missing_chunks()), 'chunk')}."]
    else:
        problems = _verified(store, args) if args.verify else store.missing_chunks()
    return _described("store", store.header, complete=complete, problems=problems, details=details)


# The imports below are late because a store's description needs neither Dask nor the formats.


def _verified(store: Store, args: InfoArgs) -> list[str]:
    from bigalign.job.job import start
    from bigalign.job.plan import make_plan

    with start(args, {"input": args.path}) as job:
        plan = make_plan(job, read_once=job.inputs)
        found = plan.run.map("Verifying", store.faults, list(store.steps()))
    return [fault for faults in found for fault in faults]


def _is_map(location: Location) -> bool:
    from bigalign.maps.mapfile import holds_map

    is_file = not is_pipe(location) and location.exists() and not location.is_folder()
    return is_file and holds_map(location)


def _of_map(path: str | os.PathLike[str]) -> Info:
    from bigalign.results.mapping import Map

    mapping = Map.load(path)
    details = {
        "source_dim": len(mapping.matrix),
        "two_sided": mapping.two_sided,
        "inputs": mapping.contents.inputs,
        "options": {name: value for name, value in mapping.options.items() if value},
        "verdict": str(mapping),
    }
    return Info("map", dim=mapping.dim, dtype=mapping.matrix.dtype.name, details=details)


def _of_file(args: InfoArgs) -> Info:
    from bigalign.job.job import start
    from bigalign.job.plan import make_plan

    with start(args, {"input": args.path}) as job:
        (given,) = job.inputs
        details = given.source.details()
        header = (
            given.header
            if details and not (args.verify or args.dry_run)
            else make_plan(job).read(given).header
        )
        found = {"details": details or {}, "problems": given.source.verify() if args.verify else []}
        return _described(given.source.format, header, warnings=job.warnings, **found)
