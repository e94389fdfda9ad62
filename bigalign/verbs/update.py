from typing import Any

from bigalign.algorithms.fit import fit_inputs
from bigalign.algorithms.merge import merge_needs, refuse_fit_options, with_new_words
from bigalign.algorithms.pairing import Match
from bigalign.embeddings import Embeddings
from bigalign.engine.operations.merge import Merged
from bigalign.engine.tables import View
from bigalign.errors import UsageError
from bigalign.feedback import warn
from bigalign.geometry import blending
from bigalign.geometry.affine import IDENTITY
from bigalign.job.job import Job, PathName
from bigalign.options import check_choice, check_positive
from bigalign.table import Table


def update(
    base: Any,
    new: Any,
    output: PathName | None = None,
    *,
    existing: str,
    new_weight: float = 1,
    no_align: bool = False,
    save_map: PathName | None = None,
    **options: Any,
) -> Embeddings:
    """Align `new` onto `base`, append its new words, and "blend", "keep" or "replace" the words
    that both have. The space doesn't move, and every word of `base` keeps its row number.

    Takes the fit, output, input and run options. Without `output` the result is lazy.
    """
    check_choice("existing", existing, ("blend", "keep", "replace"))
    check_positive("new_weight", new_weight)
    job = Job("update", options, existing=existing, new_weight=float(new_weight), no_align=no_align)
    if job.fitting.two_sided:
        raise UsageError(f"An update never moves BASE. {job.fitting.one_sided_advice}")
    if no_align:
        refuse_fit_options(job, "--no-align")
        if save_map is not None:
            raise UsageError("With --no-align there is no map. Drop --save-map.")
    old, fresh, result = job.input(base, "base"), job.input(new, "update"), job.output(output)
    job.map_file(save_map)

    def updated() -> Table:
        transform = IDENTITY if no_align else job.maps[0]._solution.source
        table: Table = View(old.table, weighted=True)
        if existing != "keep" and match.count:
            combine = blending.blend if existing == "blend" else blending.replace
            table = Merged(table, match.gathered, transform, new_weight, combine)
        table = with_new_words(job, table, match, transform, new_weight)
        job.summary = {"shared": match.count, "added": len(table) - len(old.table)}
        return View(table, columns=None)

    with job:
        result.builds_on(old, copies=existing != "keep")
        result.expect(fresh, whole=False, columns=None)
        fresh.checks.append(result.vet)
        job.plan(merge_needs(job, fresh, old, no_align=no_align))
        match = Match(job.run, fresh, old)
        if job.reading.limit and len(old.table) == job.reading.limit:
            warn(f"--limit applies to {old.name} too: any later rows are left out of the output.")
        if not no_align:
            fit_inputs(job, match)
        if existing == "blend":
            result.needs_weights("the next update needs for its running mean")
        result.write(updated)
    return result.result()
