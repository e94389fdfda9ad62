from bigalign.arguments.signatures import JointArgs
from bigalign.engine.tables.views import View
from bigalign.job.job import start
from bigalign.job.outcome import Outcome, space_after
from bigalign.job.plan import Lineage, make_plan, stored_results
from bigalign.joint_alignment.aligner import JointAligner, joint_needs
from bigalign.joint_alignment.joint_report import joint_page
from bigalign.results.derived_maps import fitted_on
from bigalign.results.embeddings import Embeddings
from bigalign.verbs import verb


class JointEmbeddings(Embeddings):
    """The first input in the joint space. The second is on `.target`."""

    def __init__(self, first: Embeddings, target: Embeddings) -> None:
        super().__init__(first.table, first.maps, first.summary, first.reads)
        self.target = target
        self.sizes: list[int] = self._summary["sizes"]
        # For "source" and "target", a score at each of `sizes`.
        self.trustworthiness: dict[str, list[float]] = self._summary["trustworthiness"]
        self.continuity: dict[str, list[float]] = self._summary["continuity"]


@verb(JointArgs)
def joint(args: JointArgs) -> JointEmbeddings:
    """Embed both inputs in one space of `dim` dimensions, by low-rank alignment."""
    sides = {"source": args.source, "target": args.target}
    outputs = [args.output, args.target_output]
    with start(args, sides, outputs, files=[args.report], map_file=args.save_map) as job:
        (source, target), (page,) = job.inputs, job.files
        if job.is_up_to_date and (job.stored.maps or not job.map_file):
            return JointEmbeddings(*stored_results(job))
        lineages = [
            Lineage(
                *each, "every row" if args.around is None else "some rows", args.dim, columns=False
            )
            for each in zip(job.outputs, job.inputs, strict=True)
        ]
        plan = make_plan(job, joint_needs(source.header, target.header), *lineages)

        aligner = JointAligner(plan.run, plan.read_all(job.inputs), args, job.dictionary)
        if maps := job.stored.maps:
            embedded = aligner.streamed(maps[0], job.stored.summary)
        else:
            embedded = aligner.whole() if args.around is None else aligner.local()
            maps = (
                [fitted_on(embedded.map, source.identity, target.identity)] if embedded.map else []
            )
        if maps:
            job.save_map(maps[0])
        if page:
            page.write(joint_page([source.name, target.name], embedded.summary).encode())
        tables = [View(table, weighted=False, columns=None) for table in embedded.tables]
        outcome = Outcome(maps, embedded.summary, space_after(maps[0]) if maps else {})
        return JointEmbeddings(*plan.publish(tables, outcome))
