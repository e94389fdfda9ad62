"""Fitting a map: pair, reduce, test a trial solve on held-out pairs, and solve on all."""

from __future__ import annotations

import math
from dataclasses import replace

from bigalign.engine import holdout
from bigalign.engine.memory import Needs
from bigalign.engine.reduce import reduce_pairs, squared_error
from bigalign.errors import Error, PoorFit
from bigalign.feedback import warn
from bigalign.geometry.affine import Solution, working_type
from bigalign.geometry.methods import METHODS, summation_for
from bigalign.geometry.sums import Sums
from bigalign.jobs.inputs import Input
from bigalign.jobs.job import Job
from bigalign.jobs.pairing import Match, Pairing, by_position, pair_up
from bigalign.mapfile import Contents
from bigalign.mapping import Map
from bigalign.verdict import Statistics, concerns

_HELD_OUT_SHARE = 0.1
_SVD_MATRICES = 7
# A squared error below this share of the rows' own squares has lost its fourth digit to rounding.
_ERROR_FLOOR = {4: 2e-3, 8: 1e-9}


def fit_needs(job: Job, source: Input, target: Input) -> Needs:
    """Check that the two can be fitted, and say what memory that takes."""
    dims = source.header.dim, target.header.dim
    if not job.dictionary:
        by_position(source.header, target.header)
    if job.fitting.no_reflection and dims[0] != dims[1]:
        raise Error(
            f"--no-reflection needs equal dimensions, and {source.name} has {dims[0]} while "
            f"{target.name} has {dims[1]}. Drop the option."
        )
    sums, matrix = summation_for(job.fitting, *dims).bytes(*dims), 8 * dims[0] * dims[1]
    # A task holds its accumulator, a batch's products in float32, and their sum.
    return Needs(held=matrix, per_task=5 * sums // 2, alone=2 * sums + _SVD_MATRICES * matrix)


def fit_inputs(job: Job, match: Match, old: Contents | None = None) -> Map:
    """The job's one map, with the verdict's warnings given."""
    (mapping,) = job.remembered(lambda: [fit_tables(job, match, old)])
    return judged(job, mapping, *(side.header.dim for side in match.sides))


def fit_tables(job: Job, match: Match, old: Contents | None = None) -> Map:
    """With `old`, the fit is on that map's pairs as well."""
    options = job.fitting
    pairing = pair_up(job.run, match, job.dictionary, options.fit_top, options.ignore_case)
    contents = fit_pairs(job, pairing, (len(match.source), len(match.target)), old)
    solution = contents.solution
    if (job.verb == "align" and job.writing.normalize) or (
        old and old.solution.source.normalize_output
    ):
        solution = solution.normalized()
    inputs = [side.identity for side in match.sides if isinstance(side, Input)]
    return Map(replace(contents, solution=solution, inputs=[*(old.inputs if old else []), *inputs]))


def fit_pairs(
    job: Job, pairing: Pairing, rows: tuple[int, int], old: Contents | None = None
) -> Contents:
    run, options, gathered = job.run, job.fitting, pairing.gathered
    source, target = gathered.source.header, gathered.target.header
    summation = summation_for(options, source.dim, target.dim)

    def solve(sums: Sums) -> Solution:
        with run.here("Solving"):
            return METHODS[options.method].solve(sums.moments, options)

    hold = gathered.sample[: int(pairing.source_words * _HELD_OUT_SHARE)]
    reduced = reduce_pairs(run, gathered, summation, hold)
    sums, held_out = reduced.sums + ((old and old.sums) or Sums()), holdout.HeldOut()
    if reduced.held_out:
        arrivals, targets = pairs = reduced.held_out_pairs()
        if sums.count:
            held_out = holdout.score(run, gathered.target, pairs, solve(sums))
        sums += summation(arrivals.vectors, targets)
    del reduced
    if sums.plain is None:
        raise Error(
            f"Every pair of {source.name} and {target.name} has a row of zeros, so there is "
            "nothing to fit. Check the vectors."
        )
    if not math.isfinite(sums.moments.source.spread + sums.moments.target.spread):
        raise Error(
            f"{source.name} or {target.name} has values too large to square in float32. Scale "
            "them down, or convert both with --dtype float64."
        )
    solution = solve(sums)

    error, magnitude = sums.plain.mean_squared_error(solution)
    floor = magnitude * _ERROR_FLOOR[working_type(source.dtype, target.dtype).itemsize]
    if error < floor and old is None:  # An old map's rows are gone.
        error = squared_error(run, gathered, solution) / sums.count
    shares = pairing.source_words / rows[0], pairing.target_words / rows[1]
    statistics = Statistics(
        sums.count, solution.scale, math.sqrt(error), held_out, *shares, pairing.listed
    )
    used = vars(options) | {"dictionary": job.dictionary and job.dictionary.name, "seed": run.seed}
    return Contents(solution, used, statistics, sums=sums)


def judged(job: Job, mapping: Map, source_dim: int, target_dim: int) -> Map:
    for concern in concerns(mapping._contents.statistics, source_dim, target_dim):
        warn(concern)
    least, precision = job.fitting.min_precision, mapping.held_out.precision
    if least and (precision is None or precision < least):
        found = "can't be measured on so few pairs" if precision is None else f"is {precision:.1%}"
        raise PoorFit(
            f"Held-out P@1 {found}, and --min-precision asks for {least:.1%}. Nothing was written.",
            mapping,
        )
    return mapping
