from dataclasses import replace

from bigalign.arguments.signatures import AverageArgs
from bigalign.averaging.ensemble import Ensemble
from bigalign.checks.input_spaces import require_one_space
from bigalign.checks.spaces import DROP_NO_ALIGN
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables.views import View, mapped
from bigalign.fitting.job_map import write_outliers
from bigalign.job.job import start
from bigalign.job.outcome import Outcome
from bigalign.job.plan import Lineage, make_plan, stored_results
from bigalign.results.derived_maps import fitted_on
from bigalign.results.embeddings import Embeddings
from bigalign.unifying.consensus import consensus_needs
from bigalign.updating.folding import merge_needs
from bigalign.verbs import verb


@verb(AverageArgs)
def average(args: AverageArgs) -> Embeddings:
    """Align each of a list of embeddings onto the first, or with `consensus` onto their common
    mean, and take each word's weighted mean over those that have it.

    Without `output` the result is lazy.
    """
    inputs = {f"input {n}": given for n, given in enumerate(args.inputs, 1)}
    with start(args, inputs, [args.output]) as job:
        if job.is_up_to_date:
            return stored_results(job)[0]
        (first, *others), (output,) = job.inputs, job.outputs
        needs = Needs()
        for other in others:
            needs |= merge_needs(args, other.header, first.header)
        if args.consensus:
            needs |= consensus_needs([each.header for each in job.inputs], first.header.dim)
        plan = make_plan(
            job,
            needs,
            Lineage(output, first, "some rows" if args.vocabulary == "shared" else "every row"),
            *(Lineage(output, other, "some rows") for other in others),
        )

        tables = plan.read_all(job.inputs)
        if args.no_align:
            require_one_space(job, job.inputs, tables, DROP_NO_ALIGN)
        ensemble = Ensemble(plan.run, tables, args.input_weights)
        maps = job.stored.maps
        if not args.no_align and (not maps or job.lacks_outliers):
            fits = ensemble.onto_first(args, job.dictionary, args.vocabulary)
            fits = [
                replace(fit, map=fitted_on(fit.map, each.identity, first.identity))
                for fit, each in zip(fits, others, strict=True)
            ]
            write_outliers(plan, fits, [each.name for each in others])
            if not maps:
                maps = (
                    ensemble.onto_consensus(fits, args) if args.consensus else [f.map for f in fits]
                )
        mean = ensemble.mean(maps, args.vocabulary)
        if args.center:
            mean = mapped(mean, maps[0].solution.target)
        aligned = job.inputs[len(job.inputs) - len(maps) :]
        outcome = Outcome(maps, {"aligned": [each.name for each in aligned]})
        return plan.publish([View(mean, weighted=False, batches=())], outcome)[0]
