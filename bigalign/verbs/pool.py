from bigalign.arguments.signatures import PoolArgs
from bigalign.averaging.pooling import pooled
from bigalign.engine.pairing.join import join
from bigalign.job.job import start
from bigalign.job.plan import Lineage, make_plan, stored_results
from bigalign.messages.errors import Error
from bigalign.results.embeddings import Embeddings
from bigalign.verbs import verb


@verb(PoolArgs)
def pool(args: PoolArgs) -> Embeddings:
    """Average each word's rows, in order of first appearance, with the count as its weight.

    A fit on pooled rows equals the fit on all pairs of instances. Without `output` the result is
    lazy.
    """
    with start(args, {"input": args.input}, [args.output]) as job:
        if job.is_up_to_date:
            return stored_results(job)[0]
        (instances,), (output,) = job.inputs, job.outputs
        if instances.header.key_type == "position":
            raise Error(f"{instances.name} has no words to pool by. Name them with #words=FILE.")
        plan = make_plan(job, None, Lineage(output, instances, "every word", columns=False))
        output.needs_weights("hold each word's count")

        table = plan.read(instances, expect_repeats=True)
        return plan.publish([pooled(plan.run, join(plan.run, table, table))])[0]
