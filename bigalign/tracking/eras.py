"""Reading and aligning one series of `track`: the eras themselves, or their control."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bigalign.arguments.options import CheckedFit
from bigalign.checks.input_spaces import require_one_space
from bigalign.checks.refusal import all_passed, catching_refusals
from bigalign.checks.spaces import DROP_NO_ALIGN
from bigalign.engine.pairing.select import Taken
from bigalign.engine.running.lanes import side_by_side
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.staging import checkpoint
from bigalign.fitting.fit_map import Fitted, fit_map
from bigalign.fitting.fit_needs import fit_needs
from bigalign.fitting.pair_rules import by_position, require_same_dim
from bigalign.job.inputs import Input
from bigalign.job.plan import Plan
from bigalign.lists.counts import Counts
from bigalign.model.sampling import draw
from bigalign.model.table import Table
from bigalign.results.derived_maps import fitted_on, without_moments
from bigalign.results.mapping import Map
from bigalign.tracking.era_counts import read_counts, require_counted
from bigalign.tracking.scoring import DAMPING_VALUES, SAMPLE_WORDS, MeasuredSeries, measure_series
from bigalign.unifying.consensus import consensus_needs

_FITTED_ROWS = 50_000


@dataclass(frozen=True)
class Eras:
    """The inputs of one series, each with its counts or None."""

    inputs: Sequence[Input]
    counts: Sequence[Counts | None]
    options: CheckedFit
    aligns: bool

    def needs(self) -> Needs:
        headers = [each.header for each in self.inputs]
        values = sum(each.rows * each.dim for each in headers)
        sample = 16 * len(headers) * min(SAMPLE_WORDS, max(each.rows for each in headers))
        needs = Needs(sample, alone=24 * min(DAMPING_VALUES, values))
        needs |= consensus_needs(headers, headers[-1].dim)
        for pair in pairwise(headers):
            by_position(*pair)
            if self.aligns:
                needs |= replace(fit_needs(self.options, *pair), held=0)
            else:
                require_same_dim(*pair)
        return needs

    def measure(self, plan: Plan) -> tuple[MeasuredSeries, list[Map]]:
        """Return the series in one space, and the checked fit of each era onto the next."""
        run, tables = plan.run, plan.read_all(self.inputs)
        counts = read_counts(run, self.counts, tables, self.options.ignore_case)

        def fit(lane: Run, era: int) -> Fitted:
            source = tables[era]
            if len(tables) > 2 and source.header.key_type != "position":
                source = _sampled(lane, source)  # The consensus takes every row.
            fitted = fit_map(lane, source, tables[era + 1], self.options)
            mapping = fitted_on(fitted.map, *(each.identity for each in self.inputs[era : era + 2]))
            return replace(fitted, map=without_moments(mapping))

        if not self.aligns:
            require_one_space(plan.job, self.inputs, tables, DROP_NO_ALIGN)
        steps = range(len(tables) - 1 if self.aligns else 0)
        fits = all_passed(
            side_by_side(run, "Fitting", catching_refusals(fit), steps, run.needs.alone)
        )
        measured = measure_series(run, tables, list(counts.values()), fits, self.options)
        require_counted(run, measured.series, counts, self.options)
        return measured, [each.map for each in fits]


def _sampled(run: Run, table: Table) -> Table:
    if len(table) <= _FITTED_ROWS:
        return table
    return checkpoint(run, Taken(table, np.sort(draw(len(table), _FITTED_ROWS, run.seed))))
