"""What a fit does by itself between languages with few known pairs, or none."""

from __future__ import annotations

from bigalign.arguments.options import FitOptions
from bigalign.checks.limits import LEAST_LEARNED_MARGIN
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import mapped
from bigalign.fitting import learning
from bigalign.fitting.frequent_words import as_table, frequent_of_both, lists_frequent_first
from bigalign.fitting.methods.induction import LEARNING_ROWS
from bigalign.fitting.pair_rules import Pairing
from bigalign.fitting.refine import Refined, refine
from bigalign.fitting.solver import Solver
from bigalign.geometry.affine import IDENTITY, Solution
from bigalign.model.table import Table

_ENOUGH_WORDS = 2000  # With more, `contrastive` induces all the pairs that it needs.
_JUDGED_ROWS = 8000
_MARGIN_OF_ONE_MODEL = 0.7  # Two languages stay below a half.


def learned_by_itself(run: Run, pairing: Pairing, is_cross_lingual: bool) -> Refined | None:
    """Grow a small dictionary, or two languages' shared words, if that gives a live map."""
    source, target = pairing.source, pairing.target
    rows = min(len(source), len(target))
    is_small = bool(pairing.rule.dictionary) and pairing.words[0] < min(_ENOUGH_WORDS, rows // 4)
    if rows < LEARNING_ROWS or not (is_small or is_cross_lingual):
        return None
    solver = Solver(run, FitOptions(method="whitened"), (source.header.dim, target.header.dim))
    refined = refine(run, solver, source, target, pairing, None)
    # Rows that have no counterparts find partners too, but none that stand out.
    return refined if refined.margin >= LEAST_LEARNED_MARGIN else None


def solvers_after(refined: Refined, solvers: list[Solver]) -> list[Solver]:
    """Keep only the last solver, the most flexible, if the few given pairs can't choose one.

    Pairs that were induced can't choose either: they favour the method that induced them.
    """
    is_between_languages = refined.margin < _MARGIN_OF_ONE_MODEL
    has_few = not refined.is_listed or refined.seed_pairs < _ENOUGH_WORDS
    return (
        solvers[-1:]
        if is_between_languages and has_few and solvers[-1].method.descends
        else solvers
    )


def margin_of(run: Run, source: Table, target: Table, solution: Solution) -> float:
    """Measure how clearly a map pairs frequent words, without any known pair."""
    tables = [mapped(source, solution.source), mapped(target, solution.target)]
    are_ordered = [lists_frequent_first(run, table) for table in (source, target)]
    rows = frequent_of_both(run, tables, are_ordered, _JUDGED_ROWS)
    frequent = [as_table(run, *side) for side in zip(tables, rows, strict=True)]
    return learning.induce(run, frequent[0], frequent[1], Solution(IDENTITY)).margin
