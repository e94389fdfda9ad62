"""A job's map: choosing a side of a saved one, or fitting one and listing its outliers."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from bigalign.arguments.options import FitOptions
from bigalign.arguments.signatures import SideOptions
from bigalign.checks.map_inputs import dual_offset
from bigalign.checks.refusal import refuse
from bigalign.engine.pairing.lookup import matcher
from bigalign.engine.shuffling.sorting import Ranked
from bigalign.fitting.fit_map import Fitted, fit_map
from bigalign.fitting.holdout import MAX_CANDIDATES
from bigalign.fitting.methods.catalogue import METHODS
from bigalign.fitting.pair_distances import SCHEMA
from bigalign.fitting.pair_rules import Pairing
from bigalign.fitting.selection import candidate_options
from bigalign.formats.shared.streaming import write_results
from bigalign.job.inputs import Input
from bigalign.job.job import Job
from bigalign.job.plan import Plan
from bigalign.messages.errors import Error
from bigalign.model.table import Table
from bigalign.results.derived_maps import dual_map, fitted_on
from bigalign.results.mapping import Map
from bigalign.tabular.result_tables import ResultTable

_MOST_WORDS_TO_MATCH = 50_000  # They are hashed again for every block.


def chosen_map(job: Job, options: SideOptions) -> Map:
    """Return the job's map after --inverse, and refuse a --side that it doesn't move."""
    assert job.map is not None
    mapping = job.map.inverse() if options.inverse else job.map
    # A script can't know which kind of map --method auto will keep.
    if options.side == "target" and not (mapping.two_sided or mapping.contents.statistics.tried):
        raise Error("This map leaves its target where it is. Use the target as it stands.")
    return mapping


def dual_of(job: Job, mapping: Map) -> Map:
    """Return the map for the other tower, and refuse if an unasked offset would change rankings."""
    assert job.map is not None
    dual, fit = dual_map(mapping), job.map.contents
    if fit.statistics.offset_gain or fit.statistics.tried:
        name = fit.inputs[0]["name"] if fit.inputs else "its source"
        refuse([dual_offset(name, job.map.offset, fit.sums)], job.args)
    return dual


def fitted_map(
    plan: Plan,
    options: FitOptions,
    source: Input,
    target: Input,
    *,
    pairing: Pairing | None = None,
    previous: Map | None = None,
    tables: tuple[Table, Table] | None = None,
) -> Map:
    """Fit and check the map between two inputs, or take that of the run that this one resumes.

    `tables` stand in for the inputs' own, if only some of their rows take part.
    """
    job, maps = plan.job, plan.job.stored.maps
    if not maps or job.lacks_outliers:
        moving, fixed = tables or plan.read_all([source, target])
        is_written = any(each.input is source for each in plan.lineages)
        fit = fit_map(
            plan.run,
            moving,
            fixed,
            options,
            job.dictionary,
            pairing,
            previous,
            writes_unpaired=is_written,
        )
        write_outliers(plan, [fit])
        maps = maps or [fitted_on(fit.map, source.identity, target.identity)]
    return maps[0]


def keep_only_fitted_rows(plan: Plan, target: Input, options: FitOptions) -> None:
    """Tell the target's reader to keep only its first rows and the dictionary's, if those suffice.

    The others are still parsed, so that a damaged file is still refused.
    """
    dictionary, reader = plan.job.dictionary, target.reader
    if (
        dictionary
        and len(dictionary) <= _MOST_WORDS_TO_MATCH
        and reader
        and reader.header.key_type != "position"
        and not any(each.input is target for each in plan.lineages)
        and not options.induces_pairs
        and not any(METHODS[each.method].descends for each in candidate_options(options))
    ):
        reader.needed = MAX_CANDIDATES, matcher(dictionary.target)


def write_outliers(plan: Plan, fits: list[Fitted], names: list[str] | None = None) -> None:
    """Write the file of --outliers. With `names`, a last column gives each line's input."""
    if file := plan.job.outliers_file:
        schema = SCHEMA.append(pa.field("input", pa.string())) if names else SCHEMA
        tables = partial(_labelled, [fit.outliers for fit in fits], names)
        write_results(plan.run, ResultTable(file.location.name, schema), tables, file.draft)


def _labelled(parts: list[Ranked | None], names: list[str] | None) -> Iterator[pa.Table]:
    for n, part in enumerate(parts):
        for table in part or ():
            yield table.append_column("input", pa.repeat(names[n], len(table))) if names else table
