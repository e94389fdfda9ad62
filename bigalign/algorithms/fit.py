"""Fitting a map: the steps, the memory that they take, and whether the result will do."""

from __future__ import annotations

from dataclasses import fields

import numpy as np

from bigalign.algorithms.pairing import Pairing, PairRule, by_position, join_pairs
from bigalign.algorithms.refine import refine
from bigalign.algorithms.solver import NOTHING_HELD, Solver, rows_to_hold
from bigalign.engine.operations import holdout
from bigalign.engine.running.memory import MB, Needs
from bigalign.engine.running.run import Run
from bigalign.engine.tables import head
from bigalign.errors import Error, PoorFit
from bigalign.feedback import warn
from bigalign.formats.dictionary import Dictionary
from bigalign.geometry import induction, rcsls
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.methods import METHODS, summation_for
from bigalign.geometry.sums import Sums
from bigalign.mapfile import Contents
from bigalign.mapping import Map
from bigalign.options import FitOptions
from bigalign.table import Header, Table
from bigalign.verdict import Statistics, concerns

_SVD_MATRICES = 7
_TILES = 60 * MB


def fit_map(
    run: Run,
    source: Table,
    target: Table,
    options: FitOptions,
    dictionary: Dictionary | None = None,
    pairing: Pairing | None = None,
    previous: Map | None = None,
) -> Map:
    """`pairing` spares a join, if the caller has made the right one. With `previous`, the fit is
    on that map's pairs as well."""
    solver = Solver(run, options, source.header.dim, target.header.dim)
    old = previous._contents if previous else None

    # 1. Join: which rows pair.
    rule = PairRule(dictionary, options.ignore_case, options.fit_top)
    if options.unsupervised:
        pairing = None
    elif pairing is None or pairing.rule != rule:
        pairing = join_pairs(run, source, target, rule)
    refined = None
    if options.induces_pairs or pairing is None:
        refined = refine(run, solver, head(source, rule.top), target, pairing, options.refine)
        pairing = refined.pairing

    # 2. Gather: bring each pair's two rows to one task.
    gathered = pairing.gathered

    # 3. Reduce: the pairs' moments, apart from a sample that is held out.
    test = refined.test if refined else None
    hold = rows_to_hold(pairing) if test is None else np.unique(test[0].source_rows)
    sums, held = solver.reduce(gathered, hold)
    sums += old.sums if old and old.sums else Sums()

    # 4. Solve: without the sample, to be tested on it, and then with it.
    held_out, settings = HeldOut(), old.statistics.settings if old else {}
    if (test := test or held) and sums.count:
        settings = solver.choose_settings(sums, test)
        if not (refined and refined.lacks_test):
            trial = solver.solve(sums, settings, gathered, hold)
            held_out = holdout.score(run, gathered.target, test, trial)
    sums += solver.sums_of(held) if held else Sums()
    solution = solver.solve(sums, settings, gathered, NOTHING_HELD)

    listed = len(pairing.rule.dictionary) if pairing.rule.dictionary else None
    if old and listed:  # Like the pairs, it counts every batch.
        listed = old.statistics.dictionary_pairs and old.statistics.dictionary_pairs + listed
    statistics = Statistics(
        pairs=sums.count,
        scale=solution.scale,
        rmse=solver.rmse(sums, solution, None if old else gathered),
        held_out=held_out,
        source_share=pairing.words[0] / len(source),
        target_share=pairing.words[1] / len(target),
        dictionary_pairs=listed,
        seed_pairs=refined.seed_pairs if refined else None,
        agreement=refined.agreement if refined else None,
        settings=settings,
    )
    used = {each.name: getattr(options, each.name) for each in fields(FitOptions)}
    used |= {"dictionary": dictionary and dictionary.name, "seed": run.seed}
    if old and old.solution.source.normalize_output:
        solution = solution.normalized()
    can_extend = not (refined or METHODS[options.method].descend)
    inputs = old.inputs if old else []
    return Map(Contents(solution, used, statistics, inputs, sums if can_extend else None))


def fit_needs(options: FitOptions, source: Header, target: Header) -> Needs:
    """Check that the two can be fitted, and say what memory that takes."""
    dims = source.dim, target.dim
    if options.dictionary is None and not options.unsupervised:
        by_position(source, target)
    if options.no_reflection and dims[0] != dims[1]:
        raise Error(
            f"--no-reflection needs equal dimensions, and {source.name} has {dims[0]} while "
            f"{target.name} has {dims[1]}. Drop the option."
        )
    sums, matrix = summation_for(options, *dims).bytes(*dims), 8 * dims[0] * dims[1]
    largest = 8 * max(dims) ** 2 if any(METHODS[options.method].grams) else matrix
    # A task holds its accumulator, a batch's products in float32, and their sum.
    needs = Needs(held=matrix, per_task=5 * sums // 2, alone=2 * sums + _SVD_MATRICES * largest)

    def in_memory(rows: int) -> int:
        return sum(4 * min(rows, side.rows) * side.dim for side in (source, target))

    if options.induces_pairs:
        scores = 4 * min(induction.LEARNING_ROWS, max(source.rows, target.rows)) ** 2
        alone = _TILES + max(4 * scores, 3 * in_memory(induction.FREQUENT_ROWS))
        needs |= Needs(per_task=scores + 3 * in_memory(induction.LEARNING_ROWS), alone=alone)
    if METHODS[options.method].descend:
        pairs = in_memory(rcsls.MOST_PAIRS)
        needs |= Needs(
            per_task=2 * pairs, alone=_TILES + 4 * pairs + 3 * in_memory(rcsls.NEGATIVES) // 2
        )
    return needs


def check_fit(mapping: Map, options: FitOptions) -> Map:
    """Warn of what is doubtful in a fit, and refuse one that misses the options' gate."""
    for concern in concerns(mapping._contents.statistics, *mapping.matrix.shape):
        warn(concern)
    least, precision = options.min_precision, mapping.held_out.precision
    if least and (precision is None or precision < least):
        found = "can't be measured on so few pairs" if precision is None else f"is {precision:.1%}"
        raise PoorFit(
            f"Held-out P@1 {found}, and --min-precision asks for {least:.1%}. Nothing was written.",
            mapping,
        )
    return mapping
