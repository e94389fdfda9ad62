from bigalign.algorithms.merge import merge_needs, with_new_words, with_shared_words
from bigalign.algorithms.pairing import join_pairs
from bigalign.embeddings import Embeddings
from bigalign.engine.tables import View
from bigalign.feedback import warn
from bigalign.geometry import blending
from bigalign.geometry.affine import IDENTITY
from bigalign.job.claims import Findings
from bigalign.job.job import start
from bigalign.job.maps import fitted_map
from bigalign.job.plan import Lineage, make_plan, stored_results
from bigalign.signatures import Update
from bigalign.table import Table
from bigalign.verbs import verb


@verb(Update)
def update(args: Update) -> Embeddings:
    """Align `new` onto `base`, append its new words, and "blend", "keep" or "replace" the words
    that both have. The space doesn't move, and every word of `base` keeps its row number.

    Without `output` the result is lazy.
    """
    sides, weight = {"base": args.base, "update": args.new}, float(args.new_weight)
    settings = {"existing": args.existing, "new_weight": weight, "no_align": args.no_align}
    with start(args, sides, [args.output], map_file=args.save_map, settings=settings) as job:
        if job.is_up_to_date:
            return stored_results(job)[0]
        (base, new), (output,) = job.inputs, job.outputs
        shares_chunks = base.format == "zarr" and output.holds_weights and args.existing == "keep"
        plan = make_plan(
            job,
            merge_needs(args, new.header, base.header),
            Lineage(
                output,
                base,
                "every word" if shares_chunks else "every row",
                columns=False,
                exact=True,
            ),
            Lineage(output, new, "every word", columns=False),
        )
        if args.existing == "blend":
            output.needs_weights("the next update needs for its running mean")

        pairing = join_pairs(plan.run, plan.read(new), plan.read(base))
        if len(pairing.target) == base.options.limit:
            warn(f"--limit applies to {base.name} too: any later rows are left out of the output.")
        maps, transform = [], IDENTITY
        if not args.no_align:
            maps = [fitted_map(plan, new, base, pairing=pairing)]
            transform = maps[0]._solution.source
            job.save_map(maps[0])
        table: Table = View(pairing.target, weighted=True, columns=None)
        if args.existing != "keep":
            combine = blending.blend if args.existing == "blend" else blending.replace
            table = with_shared_words(table, pairing, transform, weight, combine)
        table = with_new_words(table, pairing, transform, weight)
        summary = {"shared": pairing.count, "added": len(table) - len(pairing.target)}
        return plan.publish([table], Findings(maps, summary))[0]
