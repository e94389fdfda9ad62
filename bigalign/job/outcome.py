"""What a verb keeps beside its rows: maps, a summary, and the space that the rows are in."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bigalign.formats.zarr import store_writing
from bigalign.formats.zarr.zarr_writer import StoreSink
from bigalign.maps import mapfile
from bigalign.results.mapping import Map

JOINT = "joint:"  # Starts the name of a space that a two-sided map made.


@dataclass(frozen=True)
class Outcome:
    """What a verb finds beside its rows. A store keeps it, for the run that resumes it."""

    maps: list[Map] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    space: dict[str, Any] | None = None  # Of the rows written, if it is not the first input's.


def stored_outcome(sinks: list[StoreSink]) -> Outcome:
    """Return the maps and summary that the same command stored before.

    Kept chunks and new ones must go through the same maps, so a store with others starts again.
    """
    begun = [
        (each, each.store, store_writing.stored_maps(each.store)) for each in sinks if each.store
    ]
    if not begun:
        return Outcome()
    (_, store, maps), *others = sorted(begun, key=lambda found: not found[0].is_current)
    for other, _, its_maps in others:
        if its_maps != maps:
            other.store, other.is_current = None, False
    return Outcome(
        [Map(mapfile.parse(each, store.location)) for each in maps], store.record.get("summary", {})
    )


def space_after(mapping: Map) -> dict[str, Any]:
    """Return a store's record of the space that this map leads to, and of those that it left."""
    contents = mapping.contents
    if len(contents.inputs) < 2:
        return {}
    source, target = (each.get("space") for each in (contents.inputs[0], contents.inputs[-1]))
    name = target
    if contents.solution.target.matrix is not None:
        fit = [contents.inputs, contents.options, mapping.pairs, f"{mapping.scale:.3g}"]
        name = JOINT + hashlib.sha256(json.dumps(fit).encode()).hexdigest()[:32]
    # A map that hardly turns anything may be a correction within one space.
    dim = len(mapping.matrix)
    turns = (
        dim != mapping.dim
        or np.trace(mapping.matrix) < np.linalg.norm(mapping.matrix) * dim**0.5 / 2
    )
    left = {source} if turns else set()
    return {"name": name, "left": sorted((left | {target}) - {name, None})}
