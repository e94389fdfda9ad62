from bigalign.arguments.signatures import ApplyArgs
from bigalign.checks.input_spaces import require_placed, require_side
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables.views import mapped
from bigalign.fitting.job_map import chosen_map, dual_of
from bigalign.job.job import start
from bigalign.job.outcome import Outcome, space_after
from bigalign.job.plan import Lineage, make_plan, stored_results
from bigalign.results.embeddings import Embeddings
from bigalign.verbs import verb


@verb(ApplyArgs)
def apply(args: ApplyArgs) -> Embeddings:
    """Put every row of `input` through one side of a map, or with `inverse` back again.

    In a two-tower model, the tower that the map wasn't fitted on goes through with `dual`. Without
    `output` the result is lazy.
    """
    with start(args, {"input": args.input}, [args.output]) as job:
        chosen = chosen_map(job, args)
        mapping = dual_of(job, chosen) if args.dual else chosen
        (rows,), (output,) = job.inputs, job.outputs
        transform = mapping.transform_of(args.side, rows.header.dim, rows.name)
        if job.is_up_to_date:
            return stored_results(job)[0]
        needs = Needs(held=2 * len(mapping.to_bytes()))
        plan = make_plan(job, needs, Lineage(output, rows, dim=mapping.dim), read_once=[rows])
        table = plan.read(rows)
        require_side(job, chosen, args.side, rows, table, dual=args.dual)
        if args.side == "source":
            require_placed(job, mapping, table)
        outcome = Outcome([mapping], space=space_after(mapping))
        return plan.publish([mapped(table, transform)], outcome)[0]
