from typing import Any

from bigalign.jobs.fitting import fit_inputs, fit_needs
from bigalign.jobs.job import Job, PathName
from bigalign.mapping import Map


def fit(source: Any, target: Any, output: PathName | None = None, **options: Any) -> Map:
    """Fit the map that takes `source` into the space of `target`, and save it to `output`.

    Takes the fit, input and run options.
    """
    job = Job("fit", options)
    moving, fixed = job.input(source, "source"), job.input(target, "target")
    job.map_file(output)
    with job:
        job.plan(fit_needs(job, moving, fixed))
        return fit_inputs(job, moving, fixed)
