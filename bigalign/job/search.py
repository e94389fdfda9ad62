"""The plan of a verb that searches: a source, perhaps a target, and perhaps a map for them."""

from typing import Any

from bigalign.algorithms.pairing import require_same_dim
from bigalign.algorithms.search import Searcher, search_needs
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables import mapped
from bigalign.geometry.affine import IDENTITY
from bigalign.job.job import Job
from bigalign.job.maps import check_space, transform_for
from bigalign.job.plan import make_plan
from bigalign.mapping import as_map
from bigalign.signatures import SearchOptions


def search_inputs(source: Any, target: Any) -> dict[str, Any]:
    return {"source": source} if target is None else {"source": source, "target": target}


def plan_search(job: Job, options: SearchOptions, *, both: bool = False) -> Searcher:
    """Without a target, the source plays both parts."""
    source, target = job.inputs[0].header, job.inputs[-1].header
    if options.map is None:
        require_same_dim(source, target)
        transforms, needs = [IDENTITY] * 2, search_needs(options, source.dim, target.rows)
    else:
        mapping, sides = as_map(options.map), zip(("source", "target"), job.inputs, strict=False)
        transforms = [transform_for(mapping, *side) for side in sides]
        needs = search_needs(options, mapping.dim, target.rows) | Needs(8 * mapping.matrix.nbytes)
    plan = make_plan(job, needs)
    for side in (
        zip(("source", "target"), job.inputs, strict=False) if options.map is not None else ()
    ):
        check_space(plan, mapping, *side)
    tables = [mapped(plan.read(each), by) for each, by in zip(job.inputs, transforms, strict=False)]
    return Searcher(job.run, tables[0], tables[-1], options, both=both)
