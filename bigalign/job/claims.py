"""All the places that a job writes to: claimed together, and published together or not at all."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from bigalign.engine.running.run import Run
from bigalign.job.destinations import FileDestination, StoreDestination
from bigalign.job.lease import Lease
from bigalign.messages.errors import Error
from bigalign.results.mapping import Map, maps_of
from bigalign.storage.location import Location
from bigalign.store.writing import stored_maps

Destination = FileDestination | StoreDestination


@dataclass(frozen=True)
class Findings:
    """What a verb finds beside its rows. A store keeps it, for the run that resumes it."""

    maps: list[Map] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    space: dict[str, Any] | None = None  # Of the rows written, if it is not the first input's.


def check_places(destinations: list[Destination], protected: list[Location]) -> None:
    taken: list[Location] = []
    for place in (destination.location for destination in destinations):
        place.require_writable()
        for others, problem in ((protected, "an input"), (taken, "another output")):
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


def lease_all(run: Run, destinations: list[Destination], cleanup: ExitStack) -> list[Lease]:
    leases = []
    for destination in destinations:
        leases.append(Lease(destination.location, run.token, run.scratch_parent))
        cleanup.callback(leases[-1].release)
        cleanup.callback(destination.abandon)

    def note_resuming(kind: object, stop: BaseException | None, traceback: object) -> None:
        if stop and not isinstance(stop, Exception):  # Ctrl-C or a signal.
            notes = (each.how_to_resume for each in destinations)
            if note := next(filter(None, notes), None):
                stop.add_note(note)

    cleanup.push(note_resuming)
    return leases


def stored_findings(stores: list[StoreDestination]) -> Findings:
    """What the same command found before. Chunks that are kept and chunks still to be written must
    go through the very same maps, so a store that holds others is begun afresh."""
    begun = [(each, each.store, stored_maps(each.store)) for each in stores if each.store]
    if not begun:
        return Findings()
    (_, store, contents), *others = sorted(begun, key=lambda found: not found[0].is_current)
    for other, _, its_contents in others:
        if its_contents != contents:
            other.store, other.is_current = None, False
    return Findings(maps_of(store), store.record.get("summary", {}))
