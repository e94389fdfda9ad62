"""Maps that the verbs make from a fitted one."""

from dataclasses import replace
from typing import Any

from bigalign.geometry import chains
from bigalign.geometry.affine import Affine, Solution
from bigalign.results.mapping import Map


def dual_map(mapping: Map) -> Map:
    """Return the map for the other tower of a two-tower model."""
    solution = mapping.solution
    sides = chains.dual(solution.source), chains.dual(solution.target)
    return Map.unfitted(Solution(*sides, 1 / solution.scale))


def normalizing(mapping: Map) -> Map:
    """Return a map that also gives its results unit length."""
    return Map(replace(mapping.contents, solution=mapping.solution.normalized()))


def with_solution(mapping: Map, solution: Solution) -> Map:
    """Return a map with another transform, which its moments no longer give."""
    statistics = replace(mapping.contents.statistics, scale=solution.scale)
    return Map(replace(mapping.contents, solution=solution, statistics=statistics, sums=None))


def without_moments(mapping: Map) -> Map:
    """Return a map that takes far less memory, and can't be extended."""
    return with_solution(mapping, mapping.solution)


def onto_moved_target(mapping: Map, transform: Affine, target_map: Map) -> Map:
    """Return a map as one `transform`, onto its target as `target_map` leaves that."""
    own, moved = with_solution(mapping, Solution(transform)).contents, target_map.contents
    return Map(
        replace(
            own,
            options=own.options | {"fixed_target": True},
            inputs=[own.inputs[0], moved.inputs[1]],
            sketches=[own.sketches[0], moved.sketches[1]],
        )
    )


def fitted_on(mapping: Map, *inputs: dict[str, Any]) -> Map:
    """Return a map that records the identities of its inputs."""
    return Map(replace(mapping.contents, inputs=[*mapping.contents.inputs, *inputs]))
