"""A job's fit: what it needs, how it gets its pairs, and whether it is good enough."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from bigalign.algorithms.pairing import Match, by_position, pair_up
from bigalign.algorithms.refine import UNSUPERVISED_ROUNDS, refine
from bigalign.algorithms.solver import Solver
from bigalign.engine.running.memory import MB, Needs
from bigalign.engine.tables import head
from bigalign.errors import Error, PoorFit
from bigalign.feedback import warn
from bigalign.geometry import induction, rcsls
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.methods import METHODS, summation_for
from bigalign.job.inputs import Input
from bigalign.job.job import Job
from bigalign.mapfile import Contents
from bigalign.mapping import Map
from bigalign.verdict import concerns

_SVD_MATRICES = 7
_TILES = 60 * MB


def fit_needs(job: Job, source: Input, target: Input) -> Needs:
    """Check that the two can be fitted, and say what memory that takes."""
    options, dims = job.fitting, (source.header.dim, target.header.dim)
    if not (job.dictionary or options.unsupervised):
        by_position(source.header, target.header)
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
        return sum(4 * min(rows, side.header.rows) * side.header.dim for side in (source, target))

    if options.induces_pairs:
        scores = 4 * min(induction.LEARNING_ROWS, max(source.header.rows, target.header.rows)) ** 2
        alone = _TILES + max(4 * scores, 3 * in_memory(induction.FREQUENT_ROWS))
        needs |= Needs(per_task=scores + 3 * in_memory(induction.LEARNING_ROWS), alone=alone)
    if METHODS[options.method].descend:
        pairs = in_memory(rcsls.MOST_PAIRS)
        needs |= Needs(
            per_task=2 * pairs, alone=_TILES + 4 * pairs + 3 * in_memory(rcsls.NEGATIVES) // 2
        )
    return needs


def fit_inputs(job: Job, match: Match, old: Contents | None = None) -> Map:
    """The job's one map, with the verdict's warnings given."""
    (mapping,) = job.remembered(lambda: [fit_tables(job, match, old)])
    return judged(job, mapping, *(side.header.dim for side in match.sides))


def fit_tables(job: Job, match: Match, old: Contents | None = None) -> Map:
    """With `old`, the fit is on that map's pairs as well."""
    run, options, source, target = job.run, job.fitting, match.source, match.target
    solver = Solver(run, options, source.header.dim, target.header.dim)
    pairing, test = None, None
    found: dict[str, Any] = {}
    if not options.unsupervised:
        pairing = pair_up(run, match, job.dictionary, options.fit_top, options.ignore_case)
    if options.induces_pairs or pairing is None:
        rounds = options.refine or UNSUPERVISED_ROUNDS
        refined = refine(run, solver, head(source, options.fit_top), target, pairing, rounds)
        found = {
            "seed_pairs": pairing.gathered.count if pairing else 0,
            "agreement": refined.agreement,
        }
        if pairing and refined.test is None:  # Induced pairs would only flatter the map.
            found["held_out"] = HeldOut()
        pairing, test = refined.pairing, refined.test
    contents = solver.fit(pairing, old, test)

    solution = contents.solution
    if (job.verb == "align" and job.writing.normalize) or (
        old and old.solution.source.normalize_output
    ):
        solution = solution.normalized()
    found |= {
        "source_share": pairing.source_words / len(source),
        "target_share": pairing.target_words / len(target),
    }
    inputs = [side.identity for side in match.sides if isinstance(side, Input)]
    return Map(
        Contents(
            solution,
            vars(options)
            | {"dictionary": job.dictionary and job.dictionary.name, "seed": run.seed},
            replace(contents.statistics, **found),
            [*(old.inputs if old else []), *inputs],
            None if options.induces_pairs else contents.sums,
        )
    )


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
