from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from bigalign.algorithms.fit import fit_tables, judged
from bigalign.algorithms.merge import merge_needs, refuse_fit_options, with_new_words
from bigalign.algorithms.pairing import Match
from bigalign.embeddings import Embeddings
from bigalign.engine.operations.join import Matches, join
from bigalign.engine.operations.merge import Merged, Weighted
from bigalign.engine.operations.reduce import spread_of
from bigalign.engine.operations.select import Selected
from bigalign.engine.running.memory import Needs
from bigalign.engine.shuffling.staging import checkpoint
from bigalign.engine.tables import View, mapped
from bigalign.errors import Error, UsageError
from bigalign.feedback import warn
from bigalign.geometry import blending
from bigalign.geometry.affine import IDENTITY, Affine, Solution
from bigalign.geometry.chains import followed_by
from bigalign.job.inputs import Input
from bigalign.job.job import Job, PathName
from bigalign.mapping import Map
from bigalign.options import check_choice, check_positive
from bigalign.table import Table

_MOST_ROUNDS = 50
_SETTLED = 1e-3  # The change in a map, relative to its size, below which the consensus stands.


def average(
    inputs: Sequence[Any],
    output: PathName | None = None,
    *,
    weights: Sequence[float] | None = None,
    vocabulary: str = "union",
    no_align: bool = False,
    consensus: bool = False,
    **options: Any,
) -> Embeddings:
    """Align each of a list of embeddings onto the first, and take each word's weighted mean over
    those that have it. `vocabulary` is "union", "shared" or "first".

    `consensus` aligns all of them to their common mean instead. Takes the fit, output, input and
    run options. Without `output` the result is lazy.
    """
    if not isinstance(inputs, list | tuple) or len(inputs) < 2:
        raise UsageError("average takes a list of two or more embeddings.")
    weights = [1.0] * len(inputs) if weights is None else list(weights)
    if len(weights) != len(inputs):
        raise UsageError(
            f"--weights has {len(weights)} for {len(inputs)} inputs. Give one for each."
        )
    for weight in weights:
        check_positive("weights", weight)
    check_choice("vocabulary", vocabulary, ("union", "shared", "first"))
    weights = list(map(float, weights))
    job = Job(
        "average",
        options,
        weights=weights,
        vocabulary=vocabulary,
        no_align=no_align,
        consensus=consensus,
    )
    _check_usage(job, no_align, consensus)
    first, *others = parts = [job.input(given, f"input {n}") for n, given in enumerate(inputs, 1)]
    result = job.output(output)

    with job:
        needs = Needs()
        for part in parts:
            result.expect(part, whole=part is first and vocabulary != "shared", columns=None)
        for other in others:
            needs |= merge_needs(job, other, first, no_align=no_align)
        job.plan(needs)
        ensemble = _Ensemble(job, parts, weights)
        if not no_align:
            maps = job.remembered(ensemble.consensus if consensus else ensemble.fits)
            for part, mapping in zip(parts[-len(maps) :], maps, strict=True):
                judged(job, mapping, part.header.dim, first.header.dim)
        job.summary = {"aligned": [part.name for part in parts[len(parts) - len(job.maps) :]]}

        def averaged() -> Table:
            table = ensemble.mean(job.maps, vocabulary)
            if job.fitting.center:
                table = mapped(table, job.maps[0]._solution.target)
            result.vet(table)
            return View(table, weighted=False, columns=None)

        result.write(averaged)
    return result.result()


def _check_usage(job: Job, no_align: bool, consensus: bool) -> None:
    fitting = job.fitting
    if replace(fitting, center=False).two_sided:
        raise UsageError(f"An average needs one space for all inputs. {fitting.one_sided_advice}")
    if no_align:
        refuse_fit_options(job, "--no-align")
    if consensus and (
        no_align or job.dictionary or fitting.induces_pairs or fitting.method != "orthogonal"
    ):
        raise UsageError(
            "--consensus rotates inputs by their shared words. Drop --no-align, --dictionary, "
            "--method, --refine and --unsupervised."
        )


def _into_target_frame(mapping: Map) -> Affine:
    """Each centred fit has a centre of its own. Without it, all share the target's frame."""
    solution = mapping._solution
    centre = solution.target.offset
    return (
        solution.source if centre is None else followed_by(solution.source, Affine(None, -centre))
    )


class _Ensemble:
    def __init__(self, job: Job, parts: list[Input], weights: list[float]) -> None:
        self._job, self._parts, self._weights = job, parts, weights
        # The first fit and the first merge move the same rows, so they share the work.
        self._first_match = Match(job.run, parts[1], parts[0])

    def fits(self) -> list[Map]:
        first, _, *rest = self._parts
        later = (Match(self._job.run, part, first) for part in rest)
        return [fit_tables(self._job, match) for match in chain([self._first_match], later)]

    def mean(self, maps: Sequence[Map], vocabulary: str) -> Table:
        """A running weighted mean, one input at a time. The maps belong to the last inputs."""
        job, run = self._job, self._job.run
        transforms = [IDENTITY] * (len(self._parts) - len(maps)) + list(
            map(_into_target_frame, maps)
        )
        first = self._shared() if vocabulary == "shared" else self._parts[0].table
        total: Table = Weighted(mapped(first, transforms[0]), self._weights[0])
        for n, part in enumerate(self._parts[1:], 1):
            if n > 1:  # Or a task would hold a group of rows from every input at once.
                total = checkpoint(run, total)
            match = (
                self._first_match if n == 1 and vocabulary != "shared" else Match(run, part, total)
            )
            if match.count:
                total = Merged(
                    total, match.gathered, transforms[n], self._weights[n], blending.mean
                )
            if vocabulary == "union":
                total = with_new_words(job, total, match, transforms[n], self._weights[n])
        return total

    def _shared(self) -> Table:
        table = self._parts[0].table
        for part in self._parts[1:] if table.header.key_type != "position" else []:
            table = Selected(self._job.run, join(self._job.run, table, part.table), Matches.paired)
            if not len(table):
                raise Error(f"No word of {part.name} is in all the inputs. Use --vocabulary union.")
        return table

    def consensus(self) -> list[Map]:
        """Generalised Procrustes: fit every input onto the mean, take the mean again, and repeat.
        A mean is shorter than its parts, so each round restores the length of the first."""
        job, options = self._job, self._job.fitting

        def mean_of(maps: list[Map]) -> tuple[Table, np.ndarray, float]:
            mean = checkpoint(job.run, self.mean(maps, "union"))
            return mean, *spread_of(job.run, mean, centred=options.shift or options.center)

        mean, _, first_spread = mean_of(self.fits())
        maps: list[Map] = []
        for _ in range(_MOST_ROUNDS):
            before = maps
            maps = [fit_tables(job, Match(job.run, part, mean)) for part in self._parts]
            mean, centre, spread = mean_of(maps)
            factor = (
                1.0 if options.scale == "none" or not spread else (first_spread / spread) ** 0.5
            )
            restore = Affine(factor * np.eye(len(centre)), centre * (1 - factor))
            mean, maps = mapped(mean, restore), [_rescaled(each, restore, factor) for each in maps]
            if before and all(map(_is_settled, maps, before)):
                return maps
        warn(f"The consensus had not settled after {_MOST_ROUNDS} rounds. The inputs agree little.")
        return maps


def _rescaled(mapping: Map, restore: Affine, factor: float) -> Map:
    solution = mapping._solution
    source = followed_by(followed_by(_into_target_frame(mapping), restore), solution.target)
    rescaled = Solution(source, solution.target, solution.scale * factor)
    statistics = replace(mapping._contents.statistics, scale=rescaled.scale)
    return Map(replace(mapping._contents, solution=rescaled, statistics=statistics, sums=None))


def _is_settled(mapping: Map, before: Map) -> bool:
    change = np.linalg.norm(mapping.matrix - before.matrix)
    return bool(change <= _SETTLED * np.linalg.norm(mapping.matrix))
