"""Whether rows lie in the space that a map or a search expects, by records and by sketches."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from bigalign.arguments.checks import refuse
from bigalign.engine.fitting.sketching import sketch_of
from bigalign.geometry.sketch import relation
from bigalign.job.job import Job
from bigalign.model.table import Table
from bigalign.results.mapping import Map
from bigalign.sources.inputs import Input
from bigalign.store.reading import Store

JOINT = "joint:"  # Starts the name of a space that a two-sided map made.


def space_after(mapping: Map) -> dict[str, Any]:
    """Return a store's record of the space that this map leads to, and of those that it left."""
    contents = mapping._contents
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


def require_one_space(job: Job, inputs: list[Input]) -> None:
    """Refuse inputs whose records show that they are not in one space."""

    def are_apart(one: Input, other: Input) -> bool:
        names = one.space.get("name") or "", other.space.get("name") or ""
        are_joint = all(name.startswith(JOINT) for name in names)
        return names[1] in one.space.get("left", ()) or (are_joint and names[0] != names[1])

    for other in inputs[1:]:
        if are_apart(inputs[0], other) or are_apart(other, inputs[0]):
            fault = (
                f"{inputs[0].name} and {other.name} are not in one space, by their records of the "
                "maps that they went through. Use outputs of one map or one unify, or the unmapped "
                "inputs with --map."
            )
            refuse([fault], job.args)


def require_side(job: Job, mapping: Map, side: str, given: Input, table: Table) -> None:
    """Refuse an input that is not in the space of the map's `side`. `table` has its rows."""
    if fault := next(_mix_ups(job, mapping, side, given, table), None):
        refuse([f"{given.name} {fault}"], job.args, mapping)


def _mix_ups(job: Job, mapping: Map, side: str, given: Input, table: Table) -> Iterator[str]:
    contents, other = mapping._contents, "target" if side == "source" else "source"
    in_order = 1 if side == "source" else -1
    check_sides = "Check the order of the inputs, or with `apply` its --side and --inverse."

    transform = contents.solution.source if side == "source" else contents.solution.target
    if isinstance(given.contents, Store) and not transform.is_identity:
        applied = (each.matrix for each in given.source.maps())
        if any(np.array_equal(matrix, mapping.matrix) for matrix in applied):
            yield "has been through this map already. Use it as it is."

    fitted_on = [each.get("fingerprint") for each in contents.inputs][::in_order]
    if given.fingerprint and len(fitted_on) > 1:
        if given.fingerprint == fitted_on[0]:
            return
        if given.fingerprint == fitted_on[-1]:
            yield f"was this map's {other}, and is used here as its {side}. {check_sides}"

    if contents.sketches:
        found = relation(sketch_of(job.run, table), *contents.sketches[::in_order])
        if found == "opposite":
            yield f"is in the space of the map's {other} already, not its {side}. {check_sides}"
        elif found == "other":
            yield (
                f"is not in the space of the map's {side}: it is from another model, or was mapped "
                "already. Fit a map on this embedding, or for a model's other tower use --dual."
            )
