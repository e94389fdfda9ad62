from typing import Any

from bigalign.algorithms.fit import fit_inputs, fit_needs
from bigalign.algorithms.pairing import Match
from bigalign.embeddings import Embeddings
from bigalign.engine.tables import mapped
from bigalign.errors import UsageError
from bigalign.feedback import warn
from bigalign.job.job import Job, PathName


def align(
    source: Any,
    target: Any,
    output: PathName | None = None,
    *,
    target_output: PathName | None = None,
    save_map: PathName | None = None,
    **options: Any,
) -> Embeddings:
    """Every row of `source`, moved into the space of `target`. The fit is on the result's `.map`.

    A two-sided map moves the target too, into `target_output`. Takes the fit, output, input and
    run options. Without `output` the result is lazy.
    """
    job = Job("align", options)
    if job.fitting.two_sided and output is not None and target_output is None:
        raise UsageError(
            f"Pass --target-output, or fit a one-sided map. {job.fitting.one_sided_advice}"
        )
    moving, fixed = job.input(source, "source"), job.input(target, "target")
    aligned = job.output(output)
    moved_target = job.output(target_output) if target_output is not None else None
    job.map_file(save_map)
    with job:
        aligned.expect(moving, dim=fixed.header.dim)
        if moved_target:
            moved_target.expect(fixed)
        job.plan(fit_needs(job, moving, fixed))

        solution = fit_inputs(job, Match(job.run, moving, fixed))._solution
        if solution.two_sided and not moved_target:
            warn(
                "This map moves the target too, so the result is not in the target's space. "
                'Compare it with bigalign.apply(result.map, target, side="target").'
            )
        aligned.write(lambda: mapped(moving.table, solution.source))
        if moved_target:
            moved_target.write(lambda: mapped(fixed.table, solution.target))
    return aligned.result()
