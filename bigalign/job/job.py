"""The start and end of every verb: find the inputs, claim the outputs, and commit them together."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from bigalign.arguments.options import FitOptions, OutputOptions, PathName, ReadOptions
from bigalign.arguments.signatures import Verb
from bigalign.engine.running.list_memory import PAIR_BYTES, Lists
from bigalign.engine.running.owner import own_cleanup
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import sweep
from bigalign.files.downloads import Downloads
from bigalign.files.faults import explained
from bigalign.files.input_file import split_settings
from bigalign.files.location import Location
from bigalign.files.survey import consulting
from bigalign.files.transfers import map_together, together
from bigalign.formats.registry import sink_for, sink_in_place
from bigalign.formats.shared.draft import DraftFile
from bigalign.formats.shared.sink import Output
from bigalign.formats.zarr.zarr_writer import StoreSink
from bigalign.job.inputs import Input
from bigalign.job.lease import Lease
from bigalign.job.outcome import Outcome, stored_outcome
from bigalign.job.recipe import options_used, recipe_of
from bigalign.lists.dictionary import load_dictionary
from bigalign.maps.mapfile import require_map_name
from bigalign.messages.errors import Error, TryLater, UsageError
from bigalign.messages.feedback import recording
from bigalign.results.derived_maps import normalizing
from bigalign.results.mapping import Map, as_map
from bigalign.version import __version__

MakeDraft = Callable[[Location, str], DraftFile]  # From a place and the run's token.


@contextmanager
def start(
    args: Verb, inputs: Mapping[str, Any], outputs: Sequence[PathName | None] = (), **more: Any
) -> Iterator[Job]:
    """Run a block as a job, and commit its outputs unless the block raises.

    It takes the arguments of `locked`.
    """
    with locked(args, inputs, outputs, **more) as job:
        job.claim()
        job.open_inputs()
        yield job
        job.commit()


@contextmanager
def locked(
    args: Verb,
    inputs: Mapping[str, Any],
    outputs: Sequence[PathName | None] = (),
    *,
    files: Sequence[PathName | None] = (),
    map_file: PathName | None = None,
    reads: Sequence[Any] = (),
    digests: Mapping[str, str] | None = None,
    in_place: bool = False,
    draft: MakeDraft = DraftFile,
) -> Iterator[Job]:
    """Yield a job that has found its inputs and locked its outputs, and clean up after it.

    `inputs` are embeddings by their roles. `outputs` take vectors, and None is a lazy one; with
    `in_place`, the first input is the output. `files` take anything else, each through a `draft`.
    No output may replace a path in `reads`, which the verb reads itself, and `digests` stand for
    such files in the recipe.
    """
    warnings: list[str] = []
    with explained(), recording(warnings), own_cleanup() as cleanup:
        job = Job(args, inputs, warnings=warnings, digests=digests or {})
        job.name_outputs(outputs, files, map_file, reads=reads, in_place=in_place, draft=draft)
        job.lock(cleanup)
        yield job


class Job:
    """A running verb, whose inputs have headers and whose outputs are its own to write."""

    def __init__(
        self,
        args: Verb,
        inputs: Mapping[str, Any],
        *,
        warnings: list[str],
        digests: Mapping[str, str],
    ) -> None:
        self.args, self.run, self.warnings = args, Run(args), warnings
        self.lists = Lists(self.run.budget.most)
        self.dictionary, self.map, digests = None, None, dict(digests)
        if (pairs := args.files_read.get("dictionary")) is not None:
            self.dictionary = load_dictionary(pairs, self.lists.reserve(PAIR_BYTES))
            digests["dictionary"] = self.dictionary.fingerprint()
        if (mapping := args.files_read.get("map")) is not None:
            self.map = as_map(mapping)
            digests["map"] = hashlib.sha256(self.map.to_bytes()).hexdigest()
        finding = [
            partial(Input, given, role, args.frame_columns) for role, given in inputs.items()
        ]
        is_remote = any(isinstance(each, str) and "://" in each for each in inputs.values())
        self.inputs = together(finding) if is_remote else [find() for find in finding]
        if [str(each.source.location) for each in self.inputs].count("-") > 1:
            raise UsageError("Only one input can be standard input. Name a file for the other.")
        self._used = options_used(args, digests)
        self.recipe = recipe_of(args, self._used, [each.fingerprint for each in self.inputs])
        self.stored = Outcome()  # Empty, unless the same command has begun or finished a store.
        self.last_checks: list[Callable[[], None]] = []  # Made just before the commit.
        self.how_to_resume: str | None = None  # In place of its outputs' advice.
        self._writing = OutputOptions(**args.changed(OutputOptions))
        self.downloads = Downloads()
        self._leases: list[Lease] = []
        self._is_committed = False

    def name_outputs(
        self,
        outputs: Sequence[PathName | None],
        files: Sequence[PathName | None],
        map_file: PathName | None,
        *,
        reads: Sequence[Any],
        in_place: bool,
        draft: MakeDraft,
    ) -> None:
        """Make the sinks and side files, and refuse places that overlap an input or each other."""
        names = [*files, self.args.changed(FitOptions).get("outliers"), map_file]
        if outputs.count("-") > 1:
            raise UsageError("Only one output can be standard output. Name a file for the other.")
        if "-" in names:
            raise UsageError("Only vectors can go to standard output. Name a file.")
        self.outputs = [sink_for(self.run, self._writing, name) for name in outputs]
        drafts = [None if n is None else draft(Location.of(n), self.run.token) for n in names]
        *self.files, self.outliers_file, self.map_file = drafts
        if self.map_file:
            require_map_name(self.map_file.location)
        self._reports = list(filter(None, drafts[:-1]))
        self._side_files = list(filter(None, drafts))
        _require_apart(
            self.places, self._places_read(reads), list(map(Location.of, self.args.folders_made))
        )
        if in_place:
            self.outputs = [sink_in_place(self.run, self._writing, self.inputs[0].source)]

    @property
    def _written(self) -> list[Output]:
        return [*self.outputs, *self._side_files]

    @property
    def places(self) -> list[Location]:
        """Every file and folder that the job writes."""
        return [place for each in self._written for place in each.places]

    def _places_read(self, reads: Sequence[Any]) -> list[Location]:
        given = [*self.args.files_read.values(), *reads]
        paths = [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]
        places = [Location.of(split_settings(path)[0]) for path in paths]
        places += [place for each in self.inputs for place in each.places + each.behind_result]
        if "-" in map(str, [*places, *(each.source.location for each in self.inputs)]):
            places.append(Location.of("/dev/stdin"))  # The file behind a shell's `<`.
        return places

    def lock(self, cleanup: ExitStack) -> None:
        """Choose the scratch folder and lock each output. `cleanup` undoes both."""
        run, places = self.run, self.places
        if self.args.scratch is not None:
            run.scratch_parent = Location.of(self.args.scratch)
            run.scratch_parent.require_writable()
        elif places and places[0].is_local:
            run.scratch_parent = places[0].parent
        if self.args.dry_run:
            cleanup.push(self._close)
            return
        if self.args.scratch is not None:
            run.scratch_parent.make_folder()
        sweep(run.scratch_parent)
        for place in places:
            self._leases.append(Lease(place, run.token, run.scratch_parent))
            cleanup.callback(self._leases[-1].release)
        for each in self._written:
            cleanup.callback(each.abort)
        cleanup.push(self._close)

    def _close(self, kind: object, stop: BaseException | None, traceback: object) -> None:
        self.downloads.close()
        is_lazy = any(each.location is None for each in self.outputs)
        self.run.close(keep_scratch=is_lazy and stop is None)
        offered = self.how_to_resume, *(each.how_to_resume for each in self._written)
        advice = next(filter(None, offered), None)
        if advice and stop and not isinstance(stop, Exception):  # Ctrl-C or a signal.
            stop.add_note(advice)

    def claim(self) -> None:
        """Refuse outputs that exist, unless --overwrite or this same command accounts for them."""
        if not self.args.dry_run:
            remote = [place for place in self.places if not place.is_local]
            with consulting(map_together(Location.survey, remote)):
                self._claim()

    def _claim(self) -> None:
        overwrite, recipe = self.args.overwrite, self.recipe
        for number, sink in enumerate(self.outputs):
            sink.claim(overwrite, recipe and f"{recipe}:{number}")
        stores = [each for each in self.outputs if isinstance(each, StoreSink)]
        if self.args.outputs_share_maps:
            self.stored = stored_outcome(stores)
        if self.map_file and self.stored.maps and self.map_file.location.exists():
            saved = Map.load(self.map_file.location.url)
            self.map_file.is_current = np.array_equal(saved.matrix, self.stored.maps[0].matrix)
        # A finished store lists the reports that were written with it.
        records = [each.store.record for each in stores if each.store and each.is_current]
        for report in self._reports:
            is_listed = any(str(report.location) in each.get("files", []) for each in records)
            report.is_current = is_listed and report.location.exists()
        for file in self._side_files:
            file.claim(overwrite, recipe)

    def open_inputs(self) -> None:
        """Connect to the workers, and read each input's header."""
        self._connect()
        options = ReadOptions(**self.args.changed(ReadOptions))
        dtype = "float64" if self._writing.dtype == "float64" else "float32"
        for each in self.inputs:
            likely_key = self.inputs[0].key_column if each.role in ("update", "anchor") else None
            each.open(self.run, options, dtype, likely_key)
            _require_same_order(self.inputs[0], each)

    def _connect(self) -> None:
        run, written = self.run, self.places
        run.connect()
        if cluster := run.cluster:
            places = [place for each in self.inputs for place in each.places]
            steps = [partial(cluster.require_readable, places, "Put the input in such a place.")]
            steps += [
                partial(cluster.require_writable, folder, "Put the output in such a place.")
                for folder in {place.parent for place in written if not self.args.dry_run}
            ]
            together([*steps, partial(self.use_remote_scratch, places)])

    def use_remote_scratch(self, inputs: Sequence[Location] = ()) -> None:
        """Put scratch space beside a remote output, or with no output beside a remote input."""
        places = self.places[:1] or inputs
        remote = [place for place in places if not (place.is_local or place.is_read_only)]
        if remote and self.args.scratch is None:
            self.run.move_scratch(remote[0].parent)
            if not self.args.dry_run:
                sweep(self.run.scratch_parent)

    @property
    def provenance(self) -> dict[str, Any]:
        """The record of this job that a store or a Lance table keeps."""
        return {
            "made_by": f"bigalign {__version__} {self.args.verb()}",
            "inputs": [each.identity for each in self.inputs],
            "options": self._used,
            "files": [str(each.location) for each in self._reports],
        }

    @property
    def is_up_to_date(self) -> bool:
        """Whether the same command has finished every output."""
        return all(each.is_current for each in (*self.outputs, *self._reports))

    @property
    def lacks_outliers(self) -> bool:
        """Whether the file of --outliers is still to be written."""
        return bool(self.outliers_file and not self.outliers_file.is_current)

    def save_map(self, mapping: Map) -> Map:
        """Fold --normalize into a map, write it to the map file if there is one, and return it."""
        mapping = normalizing(mapping) if self._writing.normalize else mapping
        if self.map_file:
            self.map_file.write(mapping.to_bytes())
        return mapping

    def commit(self) -> None:
        """Check that the inputs and locks are unchanged, and make every output visible, once."""
        if self._is_committed:
            return
        for check in self.last_checks:
            check()
        unchanged: list[Callable[[], None]] = [
            partial(_require_unchanged, each) for each in self.inputs
        ]
        together([*unchanged, *(lease.confirm for lease in self._leases)])
        for file in self._side_files:  # They appear only after the vectors.
            file.prepare()
        try:
            for sink in self.outputs:
                sink.commit()
        except TryLater:
            for file in self._side_files:
                file.withdraw()
            raise
        self.finish()

    def finish(self) -> None:
        """Do what follows the commit of the vectors, which a killed run may have left undone."""
        self._is_committed = True
        for file in self._side_files:
            file.commit()
        for sink in self.outputs:
            sink.maintain()


def _require_same_order(first: Input, other: Input) -> None:
    """Refuse two keys of the same columns in different orders, which would pair the wrong rows."""
    own, its = (each.header.columns.keys if each.header.columns else [] for each in (first, other))
    if own != its and set(own) == set(its):
        raise Error(
            f"The key of {first.name} is {first.key_column}, and that of {other.name} is "
            f"{other.key_column}. Give both #key={first.key_column}."
        )


def _require_unchanged(given: Input) -> None:
    if given.has_changed():
        raise TryLater(f"{given.name} changed while it was read. Run the command again.")


def _require_apart(
    written: list[Location], read: list[Location], to_be_made: list[Location]
) -> None:
    """Refuse an output that can't be written, or that would replace an input or another output."""
    for number, place in enumerate(written):
        place.require_writable()
        for others, problem in ((read, "an input"), (written[:number], "another output")):
            if any(
                place.holds(other) or other.holds(place) or place.plus(".partial").holds(other)
                for other in others
            ):
                raise Error(
                    f"The output {place} is, holds or lies in {problem}. Choose another name."
                )
        if place.is_local and not place.parent.is_folder() and place.parent not in to_be_made:
            raise Error(
                f"{place} can't be written: there is no folder {place.parent}. Create it first."
            )
