"""The plan of a verb that searches: a source, perhaps a target, and perhaps a map for them."""

from typing import Any

from bigalign.arguments.signatures import SearchOptions
from bigalign.checks.input_spaces import require_one_space, require_side
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables.views import mapped
from bigalign.fitting.pair_rules import require_same_dim
from bigalign.geometry.affine import IDENTITY
from bigalign.job.job import Job
from bigalign.job.plan import make_plan
from bigalign.model.table import Table
from bigalign.searching.searcher import Searcher, search_needs


def search_inputs(source: Any, target: Any, queries: Any = None) -> dict[str, Any]:
    given = {"source": source, "target": target, "queries": queries}
    return {role: each for role, each in given.items() if each is not None}


def plan_search(
    job: Job,
    options: SearchOptions,
    sides: list[str],
    *,
    both: bool = False,
    one_pass: bool = False,
    more: Needs | None = None,
) -> tuple[Searcher, list[Table]]:
    """Plan a search, read its inputs, and return the searcher with the mapped tables.

    `sides` says which side of the map each input is on. Without a target, the source plays both
    parts. Every input is returned too, after the map. `one_pass` promises a single scan,
    and `more` is what the verb needs beyond its search.
    """
    headers = [each.header for each in job.inputs]
    target = sides.index("target") if "target" in sides else 0
    mapping = job.map
    if mapping:
        transforms = [
            mapping.transform_of(side, each.header.dim, each.name)
            for side, each in zip(sides, job.inputs, strict=True)
        ]
    else:
        transforms = [IDENTITY] * len(sides)
        for header in headers:
            require_same_dim(headers[0], header)
    needs = search_needs(options, mapping.dim if mapping else headers[0].dim, headers[target].rows)
    needs |= Needs(8 * mapping.matrix.nbytes if mapping else 0) | (more or Needs())
    plan = make_plan(job, needs, read_once=[e for e in job.inputs if one_pass and not e.reader])
    tables = plan.read_all(job.inputs)
    if mapping:
        for each in zip(sides, job.inputs, tables, strict=True):
            require_side(job, mapping, *each)
    else:
        require_one_space(job, job.inputs, tables, "Fit a map between them, and pass it as --map.")
    tables = list(map(mapped, tables, transforms))
    return Searcher(job.run, tables[0], tables[target], options, both=both), tables
