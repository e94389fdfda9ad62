import hashlib
from typing import Any

from bigalign.embeddings import Embeddings
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables import mapped
from bigalign.errors import Error
from bigalign.job.job import Job, PathName
from bigalign.job.maps import transform_for
from bigalign.mapping import Map, as_map


def apply(
    map: Map | PathName,
    input: Any,
    output: PathName | None = None,
    *,
    side: str = "source",
    inverse: bool = False,
    **options: Any,
) -> Embeddings:
    """Every row of `input` through one side of a map, or with `inverse` back again.

    Takes the output, input and run options. Without `output` the result is lazy.
    """
    mapping = as_map(map).inverse() if inverse else as_map(map)
    if side == "target" and not mapping.two_sided:
        raise Error("This map leaves its target where it is. Use the target as it stands.")
    content = mapping._dump()
    job = Job("apply", options, side=side, map=hashlib.sha256(content).hexdigest())
    job.protect(map)
    rows, result = job.input(input), job.output(output)
    with job:
        transform = transform_for(mapping, side, rows)
        result.expect(rows, dim=mapping.dim)
        job.plan(Needs(held=2 * len(content)))
        job.remembered(lambda: [mapping])
        result.write(lambda: mapped(rows.table, transform))
    return result.result()
