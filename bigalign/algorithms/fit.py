"""Fitting a map on the pairs of two tables, and measuring how good it is."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from bigalign.algorithms.pairing import Pairing, PairRule, join_pairs
from bigalign.algorithms.refine import refine
from bigalign.algorithms.robust import PairTest, sample_rows, screen
from bigalign.algorithms.selection import best_of, better_than, candidate_options, try_solvers
from bigalign.algorithms.solver import Evidence, Solver, reduce, rows_to_hold
from bigalign.algorithms.worth import judge, judge_by
from bigalign.arguments.checks import refuse
from bigalign.arguments.options import FitOptions, names_file
from bigalign.engine.comparing.drift_table import sort_drift
from bigalign.engine.fitting.sketching import sketch_of
from bigalign.engine.pairing.gather import Pairs
from bigalign.engine.pairing.lookup import fetch_vectors
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.sorting import Ranked
from bigalign.engine.tables import head
from bigalign.geometry.affine import Solution, share_outside_span
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.sums import Sums
from bigalign.lists.dictionary import Dictionary
from bigalign.model.table import Table
from bigalign.results.mapfile import Contents
from bigalign.results.mapping import Map
from bigalign.results.verdict import Statistics

_LEAST_OFFSET_GAIN = 0.2  # Word vectors gain under a tenth, and sentence vectors over a quarter.
_UNPAIRED_ROWS = 500


@dataclass(frozen=True)
class Fitted:
    map: Map
    outliers: Ranked | None  # If there are any, and the options ask for a list.
    admits: PairTest | None = None  # Which pairs were kept, if any were left out.


def fit_map(
    run: Run,
    source: Table,
    target: Table,
    options: FitOptions,
    dictionary: Dictionary | None = None,
    pairing: Pairing | None = None,
    previous: Map | None = None,
) -> Fitted:
    """Pair two tables' rows, fit the map between them, and test it on held-out pairs.

    `pairing` spares a join, if the caller has made the right one. With `previous`, the fit is on
    that map's pairs as well.
    """
    dims, old = (source.header.dim, target.header.dim), previous._contents if previous else None
    solvers = [Solver(run, each, dims) for each in candidate_options(options)]

    # 1. Join: which rows pair.
    rule = PairRule(dictionary, options.ignore_case, options.fit_top)
    if options.unsupervised:
        pairing = None
    elif pairing is None or pairing.rule != rule:
        pairing = replace(join_pairs(run, source, target, rule), only_fitted=True)
    if pairing and pairing.swapped:
        refuse([pairing.swapped], options)
    refined = None
    if options.induces_pairs or pairing is None:
        refined = refine(run, solvers[-1], head(source, rule.top), target, pairing, options.refine)
        pairing = refined.pairing

    # 2. Gather: bring each pair's two rows to one task.
    gathered = pairing.gathered

    # 3. Reduce: the moments of the pairs that agree.
    test = refined.test if refined else None
    hold = rows_to_hold(pairing) if test is None else np.unique(test[0].source_rows)
    summed = partial(
        reduce,
        run,
        solvers=solvers,
        hold=hold,
        sample_rows=sample_rows(options, dims),
        old=old.sums if old else None,
    )
    screened = screen(run, options, solvers[0], summed(gathered), summed)
    evidence = screened.evidence

    # 4. Solve: without the held-out pairs, to be tested on them, and then with them.
    test = None if refined and refined.lacks_test else test or evidence.held
    contents, trial = _solve(run, solvers, options, evidence, test, old)
    if refined:
        worth = refined.worth
    elif old and old.statistics.pairs >= evidence.count:
        worth = judge_by(run, evidence, old.solution)
    else:
        worth = judge(run, evidence, trial)

    def with_mixed_up(share: float) -> float:
        """Add the pairs that no boundary parts from the rest, and only their ranks give away."""
        mixed_up = worth.mixed_up_share if worth else 0
        if options.no_robust and share > mixed_up / 2:  # They are the same pairs.
            return share
        return share + (1 - share) * mixed_up

    statistics = replace(
        contents.statistics,
        held_out=replace(
            contents.statistics.held_out,
            decoy_wins=worth.decoy_wins if worth else None,
            beats_chance=worth.beats_chance if worth else None,
        ),
        source_share=pairing.words[0] / len(source),
        target_share=pairing.words[1] / len(target),
        dictionary_pairs=_dictionary_pairs(pairing, old),
        seed_pairs=refined.seed_pairs if refined else None,
        agreement=refined.agreement if refined else None,
        outlier_share=with_mixed_up(screened.outlier_share),
        distant_share=with_mixed_up(screened.distant_share),
        robust=not (options.no_robust or (worth and worth.mixed_up_share)),
        arbitrary_share=None if old else _arbitrary_share(run, source, evidence),
    )
    samples = evidence.fetched[0].vectors, evidence.fetched[1]
    contents = replace(
        contents,
        options=contents.options | {"dictionary": dictionary and dictionary.name, "seed": run.seed},
        statistics=statistics,
        sums=None if refined else contents.sums,
        sketches=[sketch_of(run, *side) for side in zip((source, target), samples, strict=True)],
    )
    listed = None
    if screened.outliers and options.outliers is not None:
        listed = sort_drift(run, screened.outliers, contents.solution)
    return Fitted(Map(contents), listed, screened.admits)


def _solve(
    run: Run,
    solvers: list[Solver],
    options: FitOptions,
    evidence: Evidence,
    test: Pairs | None,
    old: Contents | None,
) -> tuple[Contents, Solution | None]:
    """Choose the solver with the best held-out score, or else the first, and fit it on all pairs.

    Its fit without the `test` pairs is returned too.
    """
    solvers, gains = _with_offsets(solvers, evidence)
    solver, settings = solvers[0], old.statistics.settings if old else {}
    held_out, tried, better, trial = HeldOut(), [], None, None
    if test and evidence.sums[solver.summation].count:
        candidates = try_solvers(run, solvers, evidence, test)
        best = best_of(candidates)
        solver, settings, held_out, trial = best.solver, best.settings, best.held_out, best.solution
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
        offset_gain=gains.get(solver.options.method),
    )
    return Contents(
        solution.normalized() if old and old.solution.source.normalize_output else solution,
        {f.name: getattr(solver.options, f.name) for f in fields(FitOptions) if not names_file(f)},
        statistics,
        old.inputs if old else [],
        None if solver.method.descends else sums,
    ), trial


def _with_offsets(
    solvers: list[Solver], evidence: Evidence
) -> tuple[list[Solver], dict[str, float]]:
    """Give an offset to each method that gains much from one, and return those gains too.

    Held-out P@1 doesn't show the need: rows that all miss the target's cone still find their
    partners.
    """
    gains, kept = dict[str, float](), []
    for solver in solvers:
        method = solver.options.method
        if method not in gains:
            if (gain := solver.offset_gain(evidence)) > _LEAST_OFFSET_GAIN:
                gains[method] = gain
            kept.append(solver.shifted if method in gains else solver)
    return kept, gains


def _arbitrary_share(run: Run, source: Table, evidence: Evidence) -> float | None:
    """Return the share of some unpaired rows' squares that lies outside the paired rows' span."""
    paired = evidence.fetched[0]
    if evidence.count >= source.header.dim or len(paired) < evidence.count:
        return None
    first = np.arange(min(len(source), len(evidence.gathered.sample) + _UNPAIRED_ROWS))
    if not len(rows := np.setdiff1d(first, evidence.gathered.sample)):
        return None
    return share_outside_span(fetch_vectors(run, source, rows), paired.vectors)


def _dictionary_pairs(pairing: Pairing, old: Contents | None) -> int | None:
    """Count the dictionary's pairs, with those of the map that is being extended."""
    listed = len(pairing.rule.dictionary) if pairing.rule.dictionary else None
    before = old.statistics.dictionary_pairs if old else 0
    return None if listed is None or before is None else before + listed
