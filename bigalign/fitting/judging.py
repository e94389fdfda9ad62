"""Handing a fit's pairs to their checks."""

from __future__ import annotations

import numpy as np

from bigalign.arguments.options import FitOptions
from bigalign.checks import limits
from bigalign.checks.pairs import Judgement, judge_pairs
from bigalign.checks.sample import PairSample
from bigalign.engine.pairing.gather import Gathered
from bigalign.engine.running.run import Run
from bigalign.fitting.pair_rules import Pairing
from bigalign.fitting.robust import sample_rows, screen
from bigalign.fitting.solver import Evidence, Solver, reduce, rows_to_hold
from bigalign.geometry.affine import Solution
from bigalign.geometry.validation import Validation


def judge(
    run: Run, whole: Evidence, validation: Validation, options: FitOptions, are_listed: bool
) -> Judgement:
    """Judge the pairs of one pass, by where `validation` has put them."""
    most = limits.MOST_MIXED_UP_IN_UPDATE if options.is_update else limits.MOST_MIXED_UP
    tables = whole.gathered.source, whole.gathered.target
    sample = PairSample(run, tables, whole.fetched, validation)
    return judge_pairs(sample, most if options.max_outliers is None else None, are_listed)


def judge_by_earlier_map(
    run: Run, whole: Evidence, earlier: Solution, options: FitOptions, are_listed: bool
) -> Judgement:
    """Judge new pairs by a map that was fitted without any of them."""
    source, target = whole.fetched
    if len(source) < limits.LEAST_SHARED_KEYS:  # Too few to doubt it.
        return Judgement()
    every = np.ones(len(source), bool)
    validation = Validation.of(earlier, source.vectors, target, every, every)
    return judge(run, whole, validation, options, are_listed)


def judge_alone(run: Run, pairing: Pairing, are_listed: bool) -> Judgement:
    """Judge pairs that won't be fitted as they are, by a rotation fitted for the purpose."""
    options, dims = FitOptions(shift=True), (pairing.source.header.dim, pairing.target.header.dim)
    solver, hold = Solver(run, options, dims), rows_to_hold(pairing)

    def summed(gathered: Gathered) -> Evidence:
        return reduce(run, gathered, [solver], hold, sample_rows(options, dims))

    whole = summed(pairing.gathered)
    validation = screen(run, options, solver, whole, summed).validation
    return judge(run, whole, validation, options, are_listed)
