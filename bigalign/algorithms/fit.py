"""Fitting a map, and whether the result will do."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from bigalign.algorithms.pairing import Pairing, PairRule, join_pairs
from bigalign.algorithms.refine import refine
from bigalign.algorithms.robust import find_outliers, sample_rows
from bigalign.algorithms.selection import best_of, better_than, candidate_options, try_solvers
from bigalign.algorithms.solver import Evidence, Solver, reduce, rows_to_hold
from bigalign.engine.operations.drift_table import SortedDrift, sort_drift
from bigalign.engine.operations.gather import Filtered, Pairs
from bigalign.engine.running.run import Run
from bigalign.engine.tables import head
from bigalign.errors import PoorFit
from bigalign.feedback import warn
from bigalign.formats.dictionary import Dictionary
from bigalign.geometry.affine import unit
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.sums import Sums
from bigalign.mapfile import Contents
from bigalign.mapping import Map
from bigalign.options import FitOptions, names_file
from bigalign.table import Table
from bigalign.verdict import Statistics, concerns


@dataclass(frozen=True)
class Fit:
    map: Map
    outliers: SortedDrift | None  # If there are any, and the options ask for a list.


def fit_map(
    run: Run,
    source: Table,
    target: Table,
    options: FitOptions,
    dictionary: Dictionary | None = None,
    pairing: Pairing | None = None,
    previous: Map | None = None,
) -> Fit:
    """`pairing` spares a join, if the caller has made the right one. With `previous`, the fit is
    on that map's pairs as well."""
    dims, old = (source.header.dim, target.header.dim), previous._contents if previous else None
    solvers = [Solver(run, each, dims) for each in candidate_options(options)]

    # 1. Join: which rows pair.
    rule = PairRule(dictionary, options.ignore_case, options.fit_top)
    if options.unsupervised:
        pairing = None
    elif pairing is None or pairing.rule != rule:
        pairing = replace(join_pairs(run, source, target, rule), only_fitted=True)
    refined = None
    if options.induces_pairs or pairing is None:
        refined = refine(run, solvers[-1], head(source, rule.top), target, pairing, options.refine)
        pairing = refined.pairing

    # 2. Gather: bring each pair's two rows to one task.
    gathered = pairing.gathered

    # 3. Reduce: the pairs' moments, and for a robust fit those of the pairs that agree.
    test = refined.test if refined else None
    hold = rows_to_hold(pairing) if test is None else np.unique(test[0].source_rows)
    sampled, old_sums = sample_rows(options, dims), old.sums if old else None
    evidence = whole = reduce(run, gathered, solvers, hold, sampled, old_sums)
    consensus = find_outliers(run, options, whole) if options.robust else None
    if consensus:
        evidence = reduce(
            run, Filtered(gathered, consensus.agrees), solvers, hold, sampled, old_sums
        )

    # 4. Solve: without the held-out pairs, to be tested on them, and then with them.
    test = None if refined and refined.lacks_test else test or evidence.held
    contents = _solve(run, solvers, options, evidence, test, old)

    if not options.robust:
        consensus = find_outliers(run, options, whole, contents.solution)
    share, listed = consensus.outlier_share if consensus else 0.0, None
    if consensus and options.robust:
        share = (whole.count - evidence.count) / (whole.count - (old_sums or Sums()).count)
    if consensus and options.outliers is not None:
        listed = sort_drift(run, Filtered(gathered, consensus.disagrees), contents.solution)
    statistics = replace(
        contents.statistics,
        source_share=pairing.words[0] / len(source),
        target_share=pairing.words[1] / len(target),
        dictionary_pairs=_dictionary_pairs(pairing, old),
        seed_pairs=refined.seed_pairs if refined else None,
        agreement=refined.agreement if refined else None,
        outlier_share=share,
        robust=options.robust,
    )
    used = contents.options | {"dictionary": dictionary and dictionary.name, "seed": run.seed}
    sums = None if refined else contents.sums
    return Fit(Map(replace(contents, options=used, statistics=statistics, sums=sums)), listed)


def _solve(
    run: Run,
    solvers: list[Solver],
    options: FitOptions,
    evidence: Evidence,
    test: Pairs | None,
    old: Contents | None,
) -> Contents:
    """With nothing to test on, the first and simplest solver stands."""
    solver, settings = solvers[0], old.statistics.settings if old else {}
    held_out, tried, better = HeldOut(), [], None
    if test and evidence.sums[solver.summation].count:
        candidates = try_solvers(run, solvers, evidence, test)
        best = best_of(candidates)
        solver, settings, held_out = best.solver, best.settings, best.held_out
        if options.method == "auto":
            tried = [each.trial for each in candidates]
        else:
            better = better_than(run, best, options, evidence, test)

    sums, held = evidence.sums[solver.summation], evidence.held
    sums += solver.summation(held[0].vectors, held[1]) if held else Sums()
    solution, settings = solver.solve(sums, evidence.gathered, None, settings)
    statistics = Statistics(
        pairs=sums.count,
        scale=solution.scale,
        rmse=solver.rmse(sums, solution, None if old else evidence.gathered),
        held_out=held_out,
        settings=settings,
        method=solver.options.method,
        tried=tried,
        better=better,
    )
    sample = evidence.sample or held
    return Contents(
        solution.normalized() if old and old.solution.source.normalize_output else solution,
        {f.name: getattr(solver.options, f.name) for f in fields(FitOptions) if not names_file(f)},
        statistics,
        old.inputs if old else [],
        None if solver.method.descends else sums,
        [unit(side).mean(axis=0) for side in (sample[0].vectors, sample[1])] if sample else [],
    )


def _dictionary_pairs(pairing: Pairing, old: Contents | None) -> int | None:
    """Like the pairs, it counts every batch."""
    listed = len(pairing.rule.dictionary) if pairing.rule.dictionary else None
    before = old.statistics.dictionary_pairs if old else 0
    return None if listed is None or before is None else before + listed


def check_fit(mapping: Map, options: FitOptions) -> Map:
    """Warn of what is doubtful in a fit, and refuse one that misses the options' gates."""
    for concern in concerns(mapping._contents.statistics, *mapping.matrix.shape):
        warn(concern)
    least, precision = options.min_precision, mapping.held_out.precision
    most, share = options.max_outliers, mapping.outlier_share or 0
    if least and (precision is None or precision < least):
        found = "can't be measured on so few pairs" if precision is None else f"is {precision:.1%}"
        miss = f"Held-out P@1 {found}, and --min-precision asks for {least:.1%}."
    elif most is not None and share > most:
        miss = f"{share:.1%} of the pairs disagree, and --max-outliers allows {most:.1%}."
    else:
        return mapping
    raise PoorFit(f"{miss} Nothing was written.", mapping)
