import hashlib

from bigalign.arguments.signatures import Apply
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables import mapped
from bigalign.job.claims import Findings
from bigalign.job.job import start
from bigalign.job.plan import Lineage, make_plan, stored_results
from bigalign.job.spaces import require_side, space_after
from bigalign.messages.errors import Error
from bigalign.results.embeddings import Embeddings
from bigalign.results.mapping import as_map
from bigalign.verbs import verb


@verb(Apply)
def apply(args: Apply) -> Embeddings:
    """Every row of `input` through one side of a map, or with `inverse` back again.

    In a two-tower model, the tower that the map wasn't fitted on goes through with `dual`.
    Without `output` the result is lazy.
    """
    mapping = as_map(args.map).inverse() if args.inverse else as_map(args.map)
    # A script can't know which kind of map --method auto will keep.
    if args.side == "target" and not (mapping.two_sided or mapping._contents.statistics.tried):
        raise Error("This map leaves its target where it is. Use the target as it stands.")
    mapping = mapping._dual() if args.dual else mapping
    content = mapping._dump()
    settings = {"side": args.side, "map": hashlib.sha256(content).hexdigest()}
    with start(args, {"input": args.input}, [args.output], settings=settings) as job:
        (rows,), (output,) = job.inputs, job.outputs
        transform = mapping._side(args.side, rows.header.dim, rows.name)
        if job.is_up_to_date:
            return stored_results(job)[0]
        plan = make_plan(job, Needs(held=2 * len(content)), Lineage(output, rows, dim=mapping.dim))
        table = plan.read(rows)
        require_side(job, mapping, args.side, rows, table)
        findings = Findings([mapping], space=space_after(mapping))
        return plan.publish([mapped(table, transform)], findings)[0]
