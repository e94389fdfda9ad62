"""Whether rows lie in the space that a map or a search expects, by records and by sketches."""

from collections.abc import Sequence

import numpy as np

from bigalign.arguments.options import PairOptions
from bigalign.checks import map_inputs
from bigalign.checks.arbitrary import Unfixed, arbitrary_rows
from bigalign.checks.refusal import refuse
from bigalign.checks.spaces import apart_by_records, two_spaces
from bigalign.engine.sketching import rows_from_all_over, sketches_of
from bigalign.engine.tables.views import mapped
from bigalign.formats.zarr.store import Store
from bigalign.job.inputs import Input
from bigalign.job.job import Job
from bigalign.messages.finding import Finding
from bigalign.model.table import Table
from bigalign.results.derived_maps import dual_map
from bigalign.results.mapping import Map


def require_one_space(
    job: Job, inputs: Sequence[Input], tables: Sequence[Table], way_out: str
) -> None:
    """Refuse each input whose record, or whose rows of shared keys, set it apart from the first."""
    ignore_case = bool(job.args.changed(PairOptions).get("ignore_case"))
    (first, *others), findings = inputs, []
    for other, table in zip(others, tables[1:], strict=True):
        findings.append(
            apart_by_records((first.name, other.name), first.space, other.space)
            or two_spaces(job.run, table, tables[0], way_out, ignore_case)
        )
    refuse(findings, job.args)


def require_side(
    job: Job, mapping: Map, side: str, given: Input, table: Table, *, dual: bool = False
) -> None:
    """Refuse an input that doesn't suit the map's `side`. `table` has its rows.

    With `dual` it is the model's other tower, which need not resemble that side.
    """
    refuse([_mismatch(job, mapping, side, given, table, dual)], job.args, mapping)


def _mismatch(
    job: Job, mapping: Map, side: str, given: Input, table: Table, dual: bool
) -> Finding | None:
    contents, other = mapping.contents, "target" if side == "source" else "source"
    in_order = 1 if side == "source" else -1
    transform = contents.solution.source if side == "source" else contents.solution.target
    if isinstance(given.contents, Store) and not transform.is_identity:
        matrices = [mapping.matrix, *([dual_map(mapping).matrix] if dual else [])]
        if any(np.array_equal(each.matrix, m) for each in given.maps() for m in matrices):
            return map_inputs.through_the_map(given.name)

    fitted_on = [each.get("fingerprint") for each in contents.inputs][::in_order]
    if given.fingerprint and len(fitted_on) > 1:
        if given.fingerprint == fitted_on[0]:
            return None
        if given.fingerprint == fitted_on[-1]:
            return map_inputs.was_the_other_side(given.name, side, other)

    if not contents.sketches:
        return None
    (found,), (expected, opposite) = sketches_of(job.run, table), contents.sketches[::in_order]
    finding = map_inputs.mapped_twice(given.name, side, other, found, expected, opposite)
    if finding or dual:
        return finding
    finding = map_inputs.other_model(given.name, side, found, expected)
    if finding and side == "source" and not mapping.two_sided:
        (moved,) = sketches_of(job.run, mapped(table, transform))
        finding = None if map_inputs.lands_on(moved, opposite) else finding
    if finding or transform.offset is None or transform.normalize_input:
        return finding
    return map_inputs.row_length(given.name, side, found, expected)


def require_placed(job: Job, mapping: Map, table: Table) -> None:
    """Refuse source rows that lie mostly where the map's pairs said nothing."""
    sums = mapping.contents.sums
    if sums and (unfixed := Unfixed.of(sums, mapping.solution.source)):
        share = unfixed.share_of(rows_from_all_over(job.run, table))
        refuse([arbitrary_rows(table.header.name, share, mapping.pairs)], job.args, mapping)
