"""The map of a job: fitted on two of its inputs, or saved earlier and checked against one."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.algorithms.fit import Fit, check_fit, fit_map
from bigalign.algorithms.pairing import Pairing
from bigalign.algorithms.selection import candidate_options
from bigalign.engine.operations.drift_table import SCHEMA, SortedDrift
from bigalign.engine.operations.holdout import MAX_CANDIDATES
from bigalign.engine.operations.lookup import matcher
from bigalign.engine.operations.write import write_results
from bigalign.errors import Error
from bigalign.feedback import warn
from bigalign.formats.result_tables import ResultTable
from bigalign.geometry.affine import Affine, lengths, unit
from bigalign.geometry.induction import FREQUENT_ROWS
from bigalign.geometry.methods import METHODS
from bigalign.job.inputs import Input
from bigalign.job.plan import Plan
from bigalign.mapping import Map
from bigalign.options import FitOptions
from bigalign.signatures import Align
from bigalign.signatures import Fit as Fitting
from bigalign.store.reading import Store
from bigalign.store.writing import stored_maps
from bigalign.table import Table

_LEAST_DIM = 16
_UNRELATED = 0.3
_MOST_WORDS_TO_MATCH = 50_000  # They are hashed again for every block.


def fitted_map(
    plan: Plan,
    source: Input,
    target: Input,
    *,
    pairing: Pairing | None = None,
    previous: Map | None = None,
    tables: tuple[Table, Table] | None = None,
) -> Map:
    """`fit_map`, or the map of the run that this one resumes. A poor one is refused. `tables`
    stand in for the inputs' own, if only some of their rows take part."""
    job, options = plan.job, plan.job.args
    assert isinstance(options, FitOptions)
    maps = job.stored.maps
    if not maps or job.lacks_outliers:
        _spare_unused_rows(plan, target, options)
        moving, fixed = tables or plan.read_all([source, target])
        fit = fit_map(plan.run, moving, fixed, options, job.dictionary, pairing, previous)
        write_outliers(plan, [fit])
        maps = maps or [fit.map._fitted_on(source.identity, target.identity)]
    return check_fit(maps[0], options)


def _spare_unused_rows(plan: Plan, target: Input, options: FitOptions) -> None:
    """A closed form reads only the target's first rows and those that the dictionary names. The
    others are still parsed, so that a damaged file is still refused."""
    dictionary, reader = plan.job.dictionary, target.reader
    if (
        dictionary
        and len(dictionary) <= _MOST_WORDS_TO_MATCH
        and reader
        and reader.header.key_type != "position"
        and isinstance(plan.job.args, Align | Fitting)
        and not any(each.input is target for each in plan.lineages)
        and not any(METHODS[each.method].descends for each in candidate_options(options))
    ):
        reader.needed = max(MAX_CANDIDATES, FREQUENT_ROWS), matcher(dictionary.target)


def write_outliers(plan: Plan, fits: list[Fit], names: list[str] | None = None) -> None:
    """With `names`, a last column says which input each line is from."""
    if file := plan.job.outliers_file:
        schema = SCHEMA.append(pa.field("input", pa.string())) if names else SCHEMA
        tables = partial(_labelled, [fit.outliers for fit in fits], names)
        write_results(plan.run, ResultTable(file.location.name, schema), tables, file.draft)


def _labelled(parts: list[SortedDrift | None], names: list[str] | None) -> Iterator[pa.Table]:
    for n, part in enumerate(parts):
        for table in part or ():
            yield table.append_column("input", pa.repeat(names[n], len(table))) if names else table


def check_space(plan: Plan, mapping: Map, side: str, given: Input) -> None:
    """Warn if the input's rows lean another way than those that the map was fitted on. Spaces from
    separate trainings lean in unrelated directions, and the parts of one space along one axis."""
    if not (directions := mapping._contents.directions) or given.header.dim < _LEAST_DIM:
        return
    table, fitted = plan.read(given), directions[side == "target"]
    found, rows = plan.run.call("Checking the space", partial(_mean_direction, table))
    # The mean of so many random directions has a length of one over their root.
    noise = 4 / math.sqrt(min(rows, mapping.pairs or rows, 1000))
    if (
        min(lengths(found), lengths(fitted)) > noise
        and abs(cosine := unit(found) @ unit(fitted)) < _UNRELATED
    ):
        warn(
            f"{given.name} seems to be in another space than the map's {side}: their mean "
            f"directions have a cosine of {cosine:.2f}. Check that the map is its own."
        )


def _mean_direction(table: Table) -> tuple[np.ndarray, int]:
    steps = list(table.steps())
    rows = np.vstack(
        [unit(table.vectors(part)[:2000]) for part in {steps[0], steps[len(steps) // 2]}]
    )
    return rows.mean(axis=0), len(rows)


def transform_for(mapping: Map, side: str, given: Input) -> Affine:
    """The dimension must match. Other signs of a mix-up are only warned of."""
    transform = mapping._side(side, given.header.dim, given.name)
    fitted_on = [each.get("fingerprint") for each in mapping._contents.inputs]
    if given.fingerprint and len(fitted_on) > 1:
        own, opposite = (0, -1) if side == "source" else (-1, 0)
        if fitted_on[opposite] == given.fingerprint != fitted_on[own]:
            other = "target" if side == "source" else "source"
            warn(
                f"{given.name} was this map's {other}, and is used here as its {side}. Check the "
                "order of the inputs, or with `apply` its --side and --inverse."
            )
    if not transform.is_identity and isinstance(given.contents, Store):
        with suppress(Error):
            if mapping._dump() in stored_maps(given.contents):
                warn(f"{given.name} has been through this map already. Use it without the map.")
    return transform
