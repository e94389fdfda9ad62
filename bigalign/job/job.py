"""What every verb does around its algorithm: check, claim, plan, and at the end publish."""

from __future__ import annotations

import hashlib
import io
import json
import os
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

import bigalign
from bigalign import mapfile
from bigalign.engine.running import memory
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import sweep
from bigalign.errors import Error, UsageError, byte_size
from bigalign.faults import explained
from bigalign.feedback import recording
from bigalign.formats.dictionary import load_dictionary
from bigalign.formats.source import split_settings
from bigalign.job.destinations import FileDestination, StoreDestination
from bigalign.job.inputs import Input
from bigalign.job.lease import Lease
from bigalign.job.outputs import Output, output_for
from bigalign.location import Location
from bigalign.mapping import Map
from bigalign.options import (
    FitOptions,
    OutputOptions,
    ReadOptions,
    RunOptions,
    SearchOptions,
    check_names,
    picked,
)
from bigalign.store.writing import stored_maps

PathName = str | os.PathLike[str]
Destination = TypeVar("Destination", bound=FileDestination | StoreDestination)
_DICTIONARY_COPIES = 6  # Its words, their hash tables, and the row numbers found for them.


class Job:
    """Declare inputs and outputs, then do the work inside `with job:`. Leaving the block
    publishes every output, or after an error none."""

    def __init__(self, verb: str, options: dict[str, Any], **settings: Any) -> None:
        """`settings` are the verb's own arguments, as far as they decide the result."""
        check_names(verb, options)
        self.verb, self.settings = verb, settings
        self.fitting = FitOptions(**picked(FitOptions, options))
        self.searching = SearchOptions(**picked(SearchOptions, options))
        self.reading = ReadOptions(**picked(ReadOptions, options))
        self.writing = OutputOptions(**picked(OutputOptions, options))
        self.running = RunOptions(**picked(RunOptions, options))
        self.run = Run(self.running)
        self.maps: list[Map] = []
        self.summary: dict[str, Any] = {}
        self.warnings: list[str] = []
        self.keeps_scratch = False  # Set when a lazy result will read from it.
        self._inputs: list[Input] = []
        self._outputs: list[Output] = []
        self._prints = False
        self._destinations: list[FileDestination | StoreDestination] = []
        self._protected: list[Location] = []
        self._map_file: FileDestination | None = None
        self._leases: list[Lease] = []
        self._cleanup = ExitStack()
        given = self.fitting.dictionary
        with explained(), recording(self.warnings):
            self.dictionary = None if given is None else load_dictionary(given)
        self.protect(given)

    def input(self, given: Any, role: str = "input", reading: ReadOptions | None = None) -> Input:
        precision = np.dtype("float64" if self.writing.dtype == "float64" else "float32")
        with explained():
            self._inputs.append(
                found := Input(given, role, self.run, reading or self.reading, precision)
            )
        if [str(each.location) for each in self._inputs].count("-") > 1:
            raise UsageError("Only one input can be standard input. Name a file for the other.")
        self._protected += found.places + found.read_in_place
        return found

    @property
    def read_in_place(self) -> list[Location]:
        return [place for each in self._inputs for place in each.read_in_place]

    def protect(self, given: object) -> None:
        """Keep outputs off a file that the job reads, if `given` names one."""
        if isinstance(given, str | os.PathLike):
            self._protected.append(Location.of(split_settings(os.fspath(given))[0]))

    def output(self, name: PathName | None) -> Output:
        if name == "-":
            if self._prints:
                raise UsageError(
                    "Only one output can be standard output. Name a file for the other."
                )
            self._prints = True
        self._outputs.append(output_for(self, name))
        return self._outputs[-1]

    def file(self, name: PathName | None) -> FileDestination | None:
        if name == "-":
            raise UsageError("Only vectors can go to standard output. Name a file.")
        return None if name is None else self.add(FileDestination(Location.of(name), self.run))

    def map_file(self, name: PathName | None) -> None:
        """Save the job's first map there."""
        self._map_file = self.file(name)

    def add(self, destination: Destination) -> Destination:
        self._destinations.append(destination)
        return destination

    def options_used(self) -> dict[str, Any]:
        """Everything but the inputs that decides the result."""
        groups = (self.fitting, self.reading, self.writing)
        used = {name: value for group in groups for name, value in vars(group).items()}
        if self.dictionary:
            used["dictionary"] = self.dictionary.fingerprint()
        # Defaults are left out, so that a later release with more options knows the same run.
        defaults = {k: v for group in groups for k, v in vars(type(group)()).items()}
        used = {name: value for name, value in used.items() if value != defaults[name]}
        return used | self.settings | {"seed": self.running.seed}

    def _recipe(self, destination: StoreDestination) -> str | None:
        """Equal for two runs exactly when they would write the same into this store."""
        fingerprints = [each.fingerprint for each in self._inputs]
        role = [output.location for output in self._outputs].index(destination.location)
        described = json.dumps([self.verb, self.options_used(), fingerprints, role], sort_keys=True)
        return None if None in fingerprints else hashlib.sha256(described.encode()).hexdigest()

    def provenance(self, destination: StoreDestination) -> dict[str, Any]:
        return {
            "made_by": f"bigalign {bigalign.__version__} {self.verb}",
            "inputs": [each.identity for each in self._inputs],
            "options": self.options_used(),
            "summary": self.summary,
            "recipe": self._recipe(destination),
        }

    def _stores(self) -> list[StoreDestination]:
        return [each for each in self._destinations if isinstance(each, StoreDestination)]

    def __enter__(self) -> Job:
        with explained(), ExitStack() as cleanup:
            cleanup.enter_context(recording(self.warnings))
            self._check_places()
            self._choose_scratch()
            for destination in self._destinations:
                lease = Lease(destination.location, self.run.token, self.run.scratch_parent)
                cleanup.callback(lease.release)
                cleanup.callback(destination.abandon)
                self._leases.append(lease)
            cleanup.callback(lambda: self.run.close(keep_scratch=self.keeps_scratch))
            self._claim()
            self._connect()
            self._cleanup = cleanup.pop_all()
        return self

    def _check_places(self) -> None:
        taken: list[Location] = []
        for place in (destination.location for destination in self._destinations):
            for others, problem in ((self._protected, "an input"), (taken, "another output")):
                if any(
                    place.holds(other) or other.holds(place) or place.plus(".partial").holds(other)
                    for other in others
                ):
                    raise Error(
                        f"The output {place} is, holds or lies in {problem}. Choose another name."
                    )
            if place.is_local and not place.parent.is_folder():
                raise Error(
                    f"{place} can't be written: there is no folder {place.parent}. Create it first."
                )
            taken.append(place)

    def _choose_scratch(self) -> None:
        if self.running.scratch is not None:
            self.run.scratch_parent = Location.of(self.running.scratch)
            self.run.scratch_parent.make_folder()
        elif self._destinations:
            self.run.scratch_parent = self._destinations[0].location.parent
        sweep(self.run.scratch_parent)

    def _claim(self) -> None:
        overwrite = self.running.overwrite
        for destination in self._stores():
            destination.claim(overwrite, self._recipe(destination))
        self._recall()
        for other in self._destinations:
            if isinstance(other, FileDestination):
                other.claim(overwrite)

    def _recall(self) -> None:
        """Take over the maps that the same command fitted before: chunks that are kept and chunks
        still to be written must go through the very same ones."""
        begun = [(each, stored_maps(each.store)) for each in self._stores() if each.store]
        if not begun:
            return
        (destination, contents), *others = sorted(begun, key=lambda found: not found[0].is_current)
        assert destination.store is not None
        self.maps = [
            Map(mapfile.load(io.BytesIO(each), str(destination.location))) for each in contents
        ]
        self.summary = destination.store.record.get("summary", {})
        for other, its_contents in others:
            if its_contents != contents:
                other.store, other.is_current = None, False
        if self._map_file and self.maps and self._map_file.location.exists():
            saved = Map.load(self._map_file.location.url)
            self._map_file.is_current = np.array_equal(saved.matrix, self.maps[0].matrix)

    def _connect(self) -> None:
        self.run.connect()
        if cluster := self.run.cluster:
            places = [place for each in self._inputs for place in each.places]
            for place in places:
                cluster.require_readable(place, "Put the input in such a place.")
            for folder in {destination.location.parent for destination in self._destinations}:
                cluster.require_writable(folder, "Put the output in such a place.")
            remote = [place for place in places if not place.is_local]
            if remote and self.running.scratch is None and not self._destinations:
                self.run.scratch_parent = remote[0].parent
                sweep(self.run.scratch_parent)

    def plan(self, needs: Needs | None = None) -> None:
        """Refuse now what wouldn't fit in memory or on disk."""
        compiles = any(each.is_compiled for each in self._inputs)
        compiles |= any(each.is_text for each in self._outputs)
        reading = max(each.task_bytes for each in self._inputs)
        dictionary = self.dictionary.bytes * _DICTIONARY_COPIES if self.dictionary else 0
        self.run.make_plan(
            Needs(compiles * memory.COMPILER + dictionary, reading) | (needs or Needs())
        )

        wanted = [(self.run.scratch_parent, sum(each.scratch_bytes for each in self._inputs))]
        wanted += [
            (each.location.parent, each.expected_bytes) for each in self._outputs if each.location
        ]
        on_device: Counter[int] = Counter()
        for folder, size in wanted:
            if folder.is_local and size:
                on_device[device := os.stat(folder.url).st_dev] += size
                if on_device[device] > (free := shutil.disk_usage(folder.url).free):
                    raise Error(
                        f"The disk that holds {folder} has {byte_size(free)} free, and this job "
                        f"needs about {byte_size(on_device[device])}. Free some space, or move the "
                        "output or --scratch to another disk."
                    )

    def remembered(self, fit: Callable[[], list[Map]]) -> list[Map]:
        """The job's maps: fitted now, or taken from the run that this one resumes."""
        self.maps = self.maps or fit()
        return self.maps

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with explained(), self._cleanup:
            if error is not None:
                self.keeps_scratch = False
                raise error
            if self._map_file:
                contents = self.maps[0]._contents
                if self.writing.normalize:
                    contents = replace(contents, solution=contents.solution.normalized())
                self._map_file.write(mapfile.dump(contents))
            for each in self._inputs:
                if each.fingerprint != each.current_fingerprint():
                    raise Error(f"{each.name} changed while it was read. Run the command again.")
            for lease in self._leases:
                lease.confirm()
            for destination in self._destinations:
                destination.publish()
