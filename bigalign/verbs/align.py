from bigalign.arguments.signatures import AlignArgs
from bigalign.engine.tables.views import mapped
from bigalign.fitting.fit_needs import fit_needs
from bigalign.fitting.job_map import fitted_map, keep_only_fitted_rows
from bigalign.job.job import start
from bigalign.job.outcome import Outcome, space_after
from bigalign.job.plan import Lineage, make_plan, stored_results
from bigalign.messages.feedback import warn
from bigalign.results.embeddings import Embeddings
from bigalign.verbs import verb


@verb(AlignArgs)
def align(args: AlignArgs) -> Embeddings:
    """Move every row of `source` into the space of `target`. The fit is on the result's `.map`.

    A two-sided map moves the target too, into `target_output`. Without `output` the result is lazy.
    """
    sides = {"source": args.source, "target": args.target}
    outputs = [args.output] if args.target_output is None else [args.output, args.target_output]
    with start(args, sides, outputs, map_file=args.save_map) as job:
        if job.is_up_to_date:
            return stored_results(job)[0]
        source, target = job.inputs
        moving = list(zip(job.outputs, job.inputs, strict=False))
        lineages = [Lineage(*each, dim=target.header.dim) for each in moving]
        needs = fit_needs(args, source.header, target.header)
        whole = job.inputs if args.pairs_all_over else [source] * (args.output is not None)
        plan = make_plan(job, needs, *lineages, read_whole=whole)

        keep_only_fitted_rows(plan, target, args)
        mapping = job.save_map(fitted_map(plan, args, source, target))
        tables = [mapped(plan.read(source), mapping.solution.source)]
        if args.target_output is not None:
            tables.append(mapped(plan.read(target), mapping.solution.target))
        elif mapping.two_sided:
            warn(
                "This map moves the target too, so the result is not in the target's space. "
                'Compare it with bigalign.apply(result.map, target, side="target").'
            )
        return plan.publish(tables, Outcome([mapping], space=space_after(mapping)))[0]
