"""Fitting a map on the pairs of two tables, and measuring how good it is."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from bigalign.arguments.options import FitOptions, names_file
from bigalign.checks.arbitrary import Unfixed, arbitrary_rows
from bigalign.checks.finding_pairs import dead_map, not_converged
from bigalign.checks.refusal import missed_gates, refuse
from bigalign.engine.pairing.lookup import fetch_vectors
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.sorting import Ranked
from bigalign.engine.sketching import sketches_of
from bigalign.engine.tables.views import head
from bigalign.fitting.frequent_words import are_two_languages
from bigalign.fitting.judging import judge, judge_by_earlier_map
from bigalign.fitting.methods.catalogue import METHODS
from bigalign.fitting.pair_distances import sort_drift
from bigalign.fitting.pair_rules import Pairing, PairRule, join_pairs
from bigalign.fitting.refine import refine
from bigalign.fitting.robust import PairTest, sample_rows, screen
from bigalign.fitting.selection import Tests, best_of, better_than, candidate_options, try_solvers
from bigalign.fitting.small_dictionaries import learned_by_itself, margin_of, solvers_after
from bigalign.fitting.solver import Evidence, Solver, reduce, rows_to_hold
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.sums import Sums
from bigalign.lists.dictionary import Dictionary
from bigalign.maps.mapfile import Contents
from bigalign.maps.verdict import SATURATED, Statistics
from bigalign.model.table import Table
from bigalign.results.mapping import Map

_UNPAIRED_ROWS = 500


@dataclass(frozen=True)
class Fitted:
    map: Map
    outliers: Ranked | None  # If there are any, and the options ask for a list.
    admits: PairTest | None = None  # Which pairs were kept, if any were left out.
    induced: np.ndarray | None = None  # Source rows above target rows, if the fit found its pairs.


def fit_map(
    run: Run,
    source: Table,
    target: Table,
    options: FitOptions,
    dictionary: Dictionary | None = None,
    pairing: Pairing | None = None,
    previous: Map | None = None,
    *,
    writes_unpaired: bool = False,
) -> Fitted:
    """Pair two tables' rows, fit the map between them, test it on held-out pairs, and check it.

    `pairing` spares a join, if the caller has made the right one. With `previous`, the fit is on
    that map's pairs as well. `writes_unpaired` says that rows without a pair will be mapped too.
    """
    dims, old = (source.header.dim, target.header.dim), previous.contents if previous else None
    solvers = [Solver(run, each, dims) for each in candidate_options(options)]

    # 1. Join: which rows pair.
    rule = PairRule(dictionary, options.ignore_case, options.fit_top)
    if options.unsupervised:
        pairing = None
    elif pairing is None or pairing.rule != rule:
        pairing = replace(join_pairs(run, source, target, rule), only_fitted=True)
    refuse([pairing.swapped if pairing else None], options)
    is_cross_lingual = False
    if pairing and not (dictionary or old or options.is_update):
        is_cross_lingual = are_two_languages(run, source, target, pairing.count)
    refined = None
    if options.induces_pairs or pairing is None:
        refined = refine(run, solvers[-1], head(source, rule.top), target, pairing, options.refine)
    elif options.method == "auto" and not old and pairing.count:
        refined = learned_by_itself(run, pairing, is_cross_lingual)
    if refined:
        pairing, solvers = refined.pairing, solvers_after(refined, solvers)
    assert pairing is not None

    # 2. Gather: bring each pair's two rows to one task.
    gathered = pairing.gathered

    # 3. Reduce: the moments of all pairs, or of those that agree if that is clearly better.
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
    whole = summed(gathered)
    screened = screen(run, options, solvers[0], whole, summed)
    if refined:
        judgement = refined.judgement
    elif old and old.statistics.pairs >= whole.count:
        judgement = judge_by_earlier_map(run, whole, old.solution, options, bool(dictionary))
    else:
        judgement = judge(run, whole, screened.validation, options, bool(dictionary))
    evidence, admits, outliers = screened.evidence, screened.admits, screened.outliers
    # Mixed-up pairs that no boundary parts from the rest show only in their ranks.
    outlier_share = screened.outlier_share or judgement.mixed_up_share
    del screened  # Its validation is as large as the sample.

    # 4. Solve: without the held-out pairs, to be tested on them, and then with them.
    tests = None
    # Words that two languages spell alike would only stop good training.
    is_misleading = is_cross_lingual and solvers[0].method.descends and not options.min_precision
    if not ((refined and refined.lacks_test) or is_misleading) and (scored := test or whole.held):
        tests = Tests(test or evidence.held or scored, scored)
    contents = _solve(run, solvers, options, evidence, tests, old)
    margin = refined.margin if refined else None
    if is_cross_lingual and not refined:
        margin = margin_of(run, source, target, contents.solution)
    statistics = replace(
        contents.statistics,
        margin=margin,
        is_cross_lingual=is_cross_lingual,
        held_out=replace(
            contents.statistics.held_out,
            decoy_wins=judgement.decoy_wins,
            beats_chance=judgement.beats_chance,
        ),
        source_share=pairing.words[0] / len(source),
        target_share=pairing.words[1] / len(target),
        dictionary_pairs=_dictionary_pairs(pairing, old),
        seed_pairs=refined.seed_pairs if refined else None,
        agreement=refined.agreement if refined else None,
        outlier_share=outlier_share,
        distant_share=judgement.mixed_up_share,
        robust=admits is not None,
        arbitrary_share=_arbitrary_share(run, source, pairing, evidence, contents),
    )
    samples = evidence.fetched[0].vectors, evidence.fetched[1]
    contents = replace(
        contents,
        options=contents.options | {"dictionary": dictionary and dictionary.name, "seed": run.seed},
        statistics=statistics,
        sums=None if refined or METHODS[statistics.method or ""].descends else contents.sums,
        sketches=sketches_of(run, source, target, samples=samples),
    )

    names = source.header.name, target.header.name
    unplaced = statistics.arbitrary_share if writes_unpaired else None
    is_thin_night = options.is_update and statistics.pairs < min(dims)
    is_in_doubt = is_cross_lingual and (statistics.held_out.precision or 0) < SATURATED
    mistake = (
        not_converged(names, statistics.agreement if options.induces_pairs else None)
        or judgement.finding
        or dead_map(names, margin if is_in_doubt else None, refined is not None)
        or arbitrary_rows(names[0], unplaced, statistics.pairs, is_thin_night)
    )
    gates = missed_gates(names, statistics.held_out.precision, outlier_share, options)
    refuse([*gates, mistake], options, Map(contents))
    listed = None
    if outliers and options.outliers is not None:
        listed = sort_drift(run, outliers, contents.solution)
    return Fitted(Map(contents), listed, admits, pairing.rows if refined else None)


def _solve(
    run: Run,
    solvers: list[Solver],
    options: FitOptions,
    evidence: Evidence,
    tests: Tests | None,
    old: Contents | None,
) -> Contents:
    """Choose the solver with the best held-out score, or else the first, and fit all pairs."""
    solvers, gains = _with_offsets(solvers, evidence)
    solver, settings = solvers[0], old.statistics.settings if old else {}
    held_out, tried, better = HeldOut(), [], None
    if tests and evidence.sums[solver.summation].count:
        candidates = try_solvers(run, solvers, evidence, tests)
        best = best_of(candidates)
        solver, settings, held_out = best.solver, best.settings, best.held_out
        if options.method == "auto":
            tried = [each.trial for each in candidates]
        else:
            better = better_than(run, best, options, evidence, tests)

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
        sums,
    )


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
            if gain := solver.offset_gain(evidence):
                gains[method] = gain
            kept.append(solver.shifted if method in gains else solver)
    return kept, gains


def _arbitrary_share(
    run: Run, source: Table, pairing: Pairing, evidence: Evidence, contents: Contents
) -> float | None:
    """Return how much of the source's unpaired rows the map leaves arbitrary, if it has any."""
    paired = pairing.gathered.sample  # All of them, unless they are tens of thousands.
    first = np.arange(min(len(source), len(paired) + _UNPAIRED_ROWS))
    if pairing.words[0] == len(source) or not len(rows := np.setdiff1d(first, paired)):
        return None
    assert contents.sums is not None
    with run.on_client("Solving"):
        unfixed = Unfixed.of(contents.sums, contents.solution.source, evidence.fetched[0].vectors)
    return unfixed.share_of(fetch_vectors(run, source, rows)) if unfixed else 0.0


def _dictionary_pairs(pairing: Pairing, old: Contents | None) -> int | None:
    """Count the dictionary's pairs, with those of the map that is being extended."""
    listed = len(pairing.rule.dictionary) if pairing.rule.dictionary else None
    before = old.statistics.dictionary_pairs if old else 0
    return None if listed is None or before is None else before + listed
