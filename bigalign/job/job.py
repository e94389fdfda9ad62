"""The start of every verb: locate the inputs, claim the outputs, connect, and read the headers."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import MISSING, dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np

from bigalign.arguments.options import (
    CheckOptions,
    FitOptions,
    OutputOptions,
    PathName,
    ReadOptions,
)
from bigalign.arguments.signatures import Verb
from bigalign.engine.running.memory import parse_size
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import sweep
from bigalign.job.claims import Destination, Findings, check_places, lease_all, stored_findings
from bigalign.job.destinations import FileDestination, StoreDestination
from bigalign.job.inputs import WORD_LIST, Input, open_input
from bigalign.job.lists import PAIR_BYTES, Lists
from bigalign.job.origins import Origin, locate
from bigalign.job.outputs import Output, StoreOutput, output_for
from bigalign.lists.dictionary import Dictionary, load_dictionary
from bigalign.messages.errors import Error, UsageError
from bigalign.messages.feedback import recording
from bigalign.results.mapping import Map
from bigalign.storage.faults import explained
from bigalign.storage.files import split_settings
from bigalign.storage.location import Location
from bigalign.version import __version__


@dataclass(frozen=True)
class Job:
    """A verb whose inputs are known by their headers, and whose outputs are its own to write."""

    args: Verb
    run: Run
    inputs: list[Input]
    outputs: list[Output]
    files: list[FileDestination | None]
    map_file: FileDestination | None
    outliers_file: FileDestination | None
    dictionary: Dictionary | None
    lists: Lists
    stored: Findings  # Empty, unless the same command has begun or finished a store.
    provenance: dict[str, Any]
    warnings: list[str]
    last_checks: list[Callable[[], None]]  # Made just before the commit.
    commit: Callable[[], None]  # Publishes every output. Leaving `start` does so at the latest.

    @property
    def is_up_to_date(self) -> bool:
        """Whether the same command has finished every output."""
        stores = [each for each in self.outputs if isinstance(each, StoreOutput)]
        done: list[Destination] = [
            *(each.destination for each in stores),
            *filter(None, self.files),
        ]
        return (
            stores == self.outputs
            and all(each.is_current for each in done)
            and not self.lacks_outliers
        )

    @property
    def lacks_outliers(self) -> bool:
        return bool(self.outliers_file and not self.outliers_file.is_current)

    def save_map(self, mapping: Map) -> Map:
        """Write the map file, if there is one. The map saved and returned gives the rows as they
        are written, --normalize included."""
        mapping = mapping._normalized() if getattr(self.args, "normalize", False) else mapping
        if self.map_file:
            self.map_file.write(mapping._dump())
        return mapping


@contextmanager
def start(
    args: Verb,
    inputs: dict[str, Any],
    outputs: Sequence[PathName | None] = (),
    *,
    files: Sequence[PathName | None] = (),
    map_file: PathName | None = None,
    settings: dict[str, Any] | None = None,
) -> Iterator[Job]:
    """`inputs` are embeddings by their roles. `outputs` take vectors, and None is a lazy one.
    `files` take anything else. A store resumes only with the same arguments, and the same
    further `settings`. After an error nothing is published."""
    run, verb, warnings = Run(args), type(args).__name__.lower(), list[str]()
    writing = args if isinstance(args, OutputOptions) else OutputOptions()
    with explained(), recording(warnings), ExitStack() as cleanup:
        listed = getattr(args, "dictionary", None)
        lists = Lists(parse_size(args.memory))
        dictionary = None if listed is None else load_dictionary(listed, lists.reserve(PAIR_BYTES))
        origins = [locate(given, role) for role, given in inputs.items()]
        fingerprints = [origin.fingerprint() for origin in origins]
        file_names = [*files, getattr(args, "outliers", None), map_file]
        _check_streams(origins, outputs, file_names)
        results = [output_for(run, writing, name) for name in outputs]
        *others, outliers, saved_map = side_files = [
            None if name is None else FileDestination(Location.of(name), run) for name in file_names
        ]
        destinations = [
            *(d for each in results for d in each.destinations),
            *filter(None, side_files),
        ]
        check_places(destinations, _protected(args, origins))
        _choose_scratch(run, args, destinations)

        leases = lease_all(run, destinations, cleanup)
        is_lazy = any(each.location is None for each in results)
        cleanup.push(lambda failed, *_: run.close(keep_scratch=is_lazy and not failed))
        used = _options_used(args, dictionary) | (settings or {})
        stores = {n: r.destination for n, r in enumerate(results) if isinstance(r, StoreOutput)}
        for n, store in stores.items():
            recipe = json.dumps(
                [__version__, verb, _defaults(args) | used, fingerprints, n], sort_keys=True
            )
            digest = hashlib.sha256(recipe.encode()).hexdigest()
            store.claim(args.overwrite, None if None in fingerprints else digest)
        stored = stored_findings(list(stores.values()))
        if saved_map and stored.maps and saved_map.location.exists():
            saved = Map.load(saved_map.location.url)
            saved_map.is_current = np.array_equal(saved.matrix, stored.maps[0].matrix)
        # A finished store lists the reports that were written with it.
        finished = [each.store.record for each in stores.values() if each.store and each.is_current]
        tables = [each for each in (*others, outliers) if each]
        for table in tables if finished else []:
            is_listed = str(table.location) in finished[0].get("files", [])
            table.is_current = is_listed and table.location.exists()
        for file in destinations:
            if not isinstance(file, StoreDestination):
                file.claim(args.overwrite)

        _connect(run, args, origins, destinations)
        dtype = "float64" if writing.dtype == "float64" else "float32"
        opened: list[Input] = []
        for origin, fingerprint, role in zip(origins, fingerprints, inputs, strict=True):
            columns = opened[0].header.columns if role == "update" else None
            hinted = origin.with_likely_key(columns.key) if columns and columns.key else origin
            found = open_input(run, hinted, fingerprint, role, _reading(args, role), dtype)
            opened.append(replace(found, origin=origin))
        provenance = {
            "made_by": f"bigalign {__version__} {verb}",
            "inputs": [each.identity for each in opened],
            "options": used,
            "files": [str(each.location) for each in tables],
        }

        last_checks: list[Callable[[], None]] = []

        @cache
        def commit() -> None:
            while last_checks:
                last_checks.pop(0)()
            for each in opened:
                if each.fingerprint != each.origin.fingerprint():
                    raise Error(f"{each.name} changed while it was read. Run the command again.")
            for lease in leases:
                lease.confirm()
            for destination in destinations:
                destination.publish()

        yield Job(
            args,
            run,
            opened,
            results,
            others,
            saved_map,
            outliers,
            dictionary,
            lists,
            stored,
            provenance,
            warnings,
            last_checks,
            commit,
        )
        commit()


def _reading(args: Verb, role: str) -> ReadOptions:
    options = ReadOptions(**args.changed(ReadOptions))
    return replace(options, limit=None) if role == WORD_LIST else options


def _check_streams(
    origins: list[Origin], outputs: Sequence[object], files: Sequence[object]
) -> None:
    if [str(each.location) for each in origins].count("-") > 1:
        raise UsageError("Only one input can be standard input. Name a file for the other.")
    if outputs.count("-") > 1:
        raise UsageError("Only one output can be standard output. Name a file for the other.")
    if "-" in files:
        raise UsageError("Only vectors can go to standard output. Name a file.")


def _protected(args: Verb, origins: list[Origin]) -> list[Location]:
    """All that the job reads, and no output may replace."""
    named = [getattr(args, each.name) for each in fields(args) if each.metadata.get("reads")]
    paths = [os.fspath(name) for name in named if isinstance(name, str | os.PathLike)]
    places = [Location.of(split_settings(path)[0]) for path in paths]
    return places + [place for each in origins for place in each.places + each.depends_on]


def _defaults(args: Verb) -> dict[str, Any]:
    """Return every option's default, since a changed default makes another run too."""
    return {each.name: each.default for each in fields(args) if each.default is not MISSING}


def _options_used(args: Verb, dictionary: Dictionary | None) -> dict[str, Any]:
    """Return the options that differ from their defaults, as a store records them."""
    used = args.changed(FitOptions) | args.changed(ReadOptions) | args.changed(OutputOptions)
    used |= args.changed(CheckOptions)
    used.pop("outliers", None)
    if dictionary:
        used["dictionary"] = dictionary.fingerprint()
    return used | args.own_settings() | {"seed": args.seed}


def _choose_scratch(run: Run, args: Verb, destinations: list[Destination]) -> None:
    if args.scratch is not None:
        run.scratch_parent = Location.of(args.scratch)
        run.scratch_parent.require_writable()
        run.scratch_parent.make_folder()
    elif destinations:
        run.scratch_parent = destinations[0].location.parent
    sweep(run.scratch_parent)


def _connect(run: Run, args: Verb, origins: list[Origin], destinations: list[Destination]) -> None:
    run.connect()
    if cluster := run.cluster:
        places = [place for each in origins for place in each.places]
        for place in places:
            cluster.require_readable(place, "Put the input in such a place.")
        for folder in {destination.location.parent for destination in destinations}:
            cluster.require_writable(folder, "Put the output in such a place.")
        remote = [place for place in places if not (place.is_local or place.is_read_only)]
        if remote and args.scratch is None and not destinations:
            run.scratch_parent = remote[0].parent
            sweep(run.scratch_parent)
