"""The maps of `unify`: the hub's own, and each other input's into the hub's space."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any
from uuid import uuid4

from bigalign.arguments.options import CheckedFit, FitOptions
from bigalign.checks.refusal import all_passed, catching_refusals, refuse
from bigalign.engine.pairing.bundle import Bundle
from bigalign.engine.running import memory
from bigalign.engine.running.lanes import side_by_side
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.staging import checkpoint
from bigalign.engine.sketching import sketches_of
from bigalign.engine.tables.views import mapped
from bigalign.fitting.fit_map import Fitted, fit_map
from bigalign.fitting.fit_needs import fit_needs
from bigalign.fitting.job_map import write_outliers
from bigalign.formats.shared.sink import Sink
from bigalign.geometry.affine import IDENTITY, Affine, Solution
from bigalign.job.inputs import Input
from bigalign.job.outcome import JOINT, space_after
from bigalign.job.plan import Plan
from bigalign.lists.dictionary import Dictionary
from bigalign.messages.errors import PoorFit
from bigalign.messages.finding import Finding
from bigalign.model.table import Header, Table
from bigalign.results.derived_maps import (
    fitted_on,
    onto_moved_target,
    with_solution,
    without_moments,
)
from bigalign.results.mapping import Map
from bigalign.unifying.consensus import consensus_needs, find_consensus
from bigalign.unifying.founding import FOUNDERS, found_hub, founding_needs
from bigalign.unifying.routes import in_order_of_fitting, other_language
from bigalign.unifying.saved_maps import SavedMaps


class _TwoSided(CheckedFit):
    """The options of a fit that may move the hub."""

    can_move_target = True


@dataclass(frozen=True, eq=False)
class Spoke:
    """An input that is fitted onto the hub."""

    name: str
    input: Input
    output: Sink
    dictionary: Dictionary | None
    to: str | None = None  # The member that it is fitted onto, if not the hub.


def unify_needs(options: CheckedFit, hub: Header, spokes: Sequence[Spoke]) -> Needs:
    """Return the memory of the costliest fit, with every input's map and dictionary."""
    headers = [each.input.header for each in spokes]
    kinds = [replace(options, dictionary=each.dictionary) for each in spokes]
    fits = [fit_needs(kind, each, hub) for kind, each in zip(kinds, headers, strict=True)]
    held = sum(8 * each.dim * hub.dim + memory.MB for each in headers)  # With two sketches.
    held += sum(each.dictionary.bytes for each in spokes if each.dictionary)
    needs = replace(reduce(operator.or_, fits), held=max(each.held for each in fits))
    if _seeks_consensus(options, spokes):
        needs |= consensus_needs([hub, *headers], hub.dim)
    return needs | founding_needs(options, hub, headers[:FOUNDERS]) | Needs(held)


def _seeks_consensus(options: FitOptions, spokes: Sequence[Spoke]) -> bool:
    """Return whether the inputs are rotated by shared words, so that each can learn from all."""
    is_by_words = not (options.induces_pairs or any(e.dictionary or e.to for e in spokes))
    return len(spokes) > 1 and is_by_words and options.method == "orthogonal"


class Hub:
    """Fits the spokes onto a hub. Without an `output` the hub is an earlier run's, and stays."""

    def __init__(
        self,
        plan: Plan,
        options: CheckedFit,
        given: Input,
        output: Sink | None,
        spokes: list[Spoke],
        members: Mapping[str, Table],
    ) -> None:
        self._members = members  # Those that the folder holds already, beside the hub.
        self._plan, self._run, self._given, self._output = plan, plan.run, given, output
        self._spokes, self._saved = spokes, SavedMaps(plan.job)
        self._may_move = options.method != "orthogonal" and not options.fixed_target
        self._options = replace(options, fixed_target=options.method != "orthogonal")
        self._joint_space = JOINT + (plan.job.recipe or uuid4().hex)[:32]
        self._own = self._saved.load(output) if output else None  # The hub's map, once known.

    @property
    def _moves(self) -> bool:
        return bool(self._own and self._own.normalize_input)

    def _identity(self, moves: bool) -> dict[str, Any]:
        """Return how maps record the hub. If it moves, its rows are no longer the input's."""
        moved = {"fingerprint": None, "space": self._joint_space}
        return self._given.identity | (moved if moves else {})

    def maps(self) -> list[Map]:
        """Return a map for each of the job's outputs, fitting those that no earlier run has."""
        known = {each: self._saved.load(each.output) for each in self._spokes}
        is_whole = all(known.values()) and (self._own or not self._output)
        is_joint = bool(self._output) and _seeks_consensus(self._options, self._spokes)
        if not is_whole or self._plan.job.lacks_outliers:
            is_afresh = is_joint or self._plan.job.lacks_outliers
            wanted = [each for each in self._spokes if is_afresh or not known[each]]
            try:
                fitted = self._fit(wanted, is_joint, known)
            except PoorFit:
                self._saved.remove()
                raise
            known = {each: mapping or fitted[each] for each, mapping in known.items()}
        return list(filter(None, [self._own, *known.values()]))

    def forget_saved_maps(self) -> None:
        self._saved.remove()

    def space_after(self, mapping: Map) -> dict[str, Any]:
        """Return an output's record of the common space, and of those that it is not in."""
        left = {*space_after(mapping).get("left", ()), *self._given.space.get("left", ())}
        left |= {self._given.space["name"]} if self._moves else set()
        name = self._identity(self._moves)["space"]
        return {"name": name, "left": sorted(left - {name, None})}

    def _fit(
        self, spokes: list[Spoke], is_joint: bool, known: Mapping[Spoke, Map | None]
    ) -> dict[Spoke, Map]:
        run, plan = self._run, self._plan
        hub, *tables = plan.read_all([self._given, *(each.input for each in spokes)])
        refuse((self._misdirected(each, hub, spokes) for each in spokes), self._options)
        done: dict[Spoke, Fitted] = {}
        if self._output and not self._own:
            self._own, done = self._found(hub) if self._may_move else (self._own_map(hub), {})
            if not is_joint:
                self._saved.save(self._output, self._own)
            for spoke, fit in done.items():
                self._saved.save(spoke.output, fit.map)
        rest = [each for each in spokes if each not in done and not each.to]
        if rest and self._own and self._moves:
            move = replace(self._own.solution.source, normalize_output=False)
            hub = checkpoint(run, mapped(hub, move))

        onto = self._identity(self._moves)
        later = self._fit_each("Fitting", rest, hub, self._options, onto, saves=not is_joint)
        done |= zip(rest, later, strict=True)
        done |= self._fit_onto_members(
            spokes, {**known, **{s: f.map for s, f in done.items()}}, onto
        )
        fits = [done[each] for each in spokes]
        write_outliers(plan, fits, [each.name for each in spokes])
        maps = [fit.map for fit in fits]
        if is_joint and self._own:
            bundle = Bundle(run, [hub, *tables], ignore_case=self._options.ignore_case)
            found = find_consensus(run, bundle, [None, *((0, fit) for fit in fits)], self._options)
            maps = list(map(with_solution, [self._own, *maps], found))
            for output, mapping in zip(plan.job.outputs, maps, strict=True):
                self._saved.save(output, mapping)
            self._own = maps.pop(0)
        return dict(zip(spokes, maps, strict=True))

    def _fit_onto_members(
        self, spokes: list[Spoke], maps: dict[Spoke, Map | None], onto: dict[str, Any]
    ) -> dict[Spoke, Fitted]:
        """Fit each spoke that has a `to` onto that member's rows, as the hub's space has them."""
        by_name, done = {each.name: each for each in self._spokes}, {}
        routes = {each.name: each.to for each in spokes if each.to}
        for name in in_order_of_fitting(routes, [*by_name, *self._members]):
            spoke, member = by_name[name], by_name.get(routes[name])
            if member and (its_map := maps[member]):
                rows = mapped(self._plan.read(member.input), its_map.solution.source)
                rows = checkpoint(self._run, rows)
            else:
                rows = self._members[routes[name]]
            (done[spoke],) = self._fit_each("Fitting", [spoke], rows, self._options, onto, True)
            maps[spoke] = done[spoke].map
        return done

    def _misdirected(self, spoke: Spoke, hub: Table, among: list[Spoke]) -> Finding | None:
        """Find that a spoke's dictionary leads to another member, though nothing says so."""
        if not spoke.dictionary or spoke.to:
            return None
        others = {e.name: self._plan.read(e.input) for e in among if e is not spoke} | {
            **self._members
        }
        return other_language(self._run, spoke.name, spoke.dictionary, hub, others)

    def _found(self, hub: Table) -> tuple[Map, dict[Spoke, Fitted]]:
        """Return the hub's map, and the fits of the first inputs that were trained with it."""
        changes: Any = self._options.changed(CheckedFit) | {"fixed_target": False}
        options = _TwoSided(**changes)
        spokes = [each for each in self._spokes if not each.to][:FOUNDERS]
        tables = self._plan.read_all([each.input for each in spokes])
        fits = self._fit_each("Shaping the hub", spokes, hub, options, self._given.identity)
        founders = list(zip(tables, (each.dictionary for each in spokes), fits, strict=True))
        transform, moves = found_hub(self._run, hub, founders, options)
        own = self._own_map(hub, transform)
        return own, {
            spokes[n]: replace(fits[n], map=onto_moved_target(fits[n].map, move, own))
            for n, move in moves.items()
        }

    def _own_map(self, hub: Table, transform: Affine = IDENTITY) -> Map:
        dense = replace(transform, matrix=transform.dense_matrix(hub.header.dim))
        sketches = sketches_of(self._run, hub, mapped(hub, transform))
        inputs = [self._given.identity, self._identity(transform.normalize_input)]
        return Map.unfitted(Solution(dense), inputs, sketches)

    def _fit_each(
        self,
        title: str,
        spokes: list[Spoke],
        hub: Table,
        options: CheckedFit,
        onto: dict[str, Any],
        saves: bool = False,
    ) -> list[Fitted]:
        """Fit and check the spokes side by side, and refuse all the bad ones at once."""

        def fit(run: Run, spoke: Spoke) -> Fitted:
            table = self._plan.read(spoke.input)
            fitted = fit_map(run, table, hub, options, spoke.dictionary, writes_unpaired=True)
            mapping = fitted_on(fitted.map, spoke.input.identity, onto)
            mapping = without_moments(mapping)
            if saves:
                self._saved.save(spoke.output, mapping)
            return replace(fitted, map=mapping)

        attempt = catching_refusals(fit)
        return all_passed(side_by_side(self._run, title, attempt, spokes, self._client_bytes))

    @cached_property
    def _client_bytes(self) -> int:
        """What one fit holds on the client. Gradient steps are taken on a worker."""
        closed_form = partial(CheckedFit, method="whitened", robust=self._options.robust)
        return max(
            fit_needs(
                closed_form(dictionary=each.dictionary), each.input.header, self._given.header
            ).alone
            for each in self._spokes
        )
