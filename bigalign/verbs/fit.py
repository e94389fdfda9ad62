from typing import Any

from bigalign.algorithms.fit import fit_inputs, fit_needs
from bigalign.algorithms.pairing import Match
from bigalign.errors import Error
from bigalign.job.job import Job, PathName
from bigalign.job.maps import transform_for
from bigalign.mapping import Map, as_map
from bigalign.options import FitOptions, flag

# These say which pairs to take or when to stop, so they may differ from batch to batch.
_FREE_OPTIONS = ("dictionary", "fit_top", "ignore_case", "min_precision")


def fit(
    source: Any,
    target: Any,
    output: PathName | None = None,
    *,
    extend: Map | PathName | None = None,
    **options: Any,
) -> Map:
    """Fit the map that takes `source` into the space of `target`, and save it to `output`.

    With `extend`, the pairs are added to those of an earlier map, whose data isn't needed. Takes
    the fit, input and run options.
    """
    job = Job("fit", options)
    old = None if extend is None else as_map(extend)
    job.protect(extend)
    moving, fixed = job.input(source, "source"), job.input(target, "target")
    job.map_file(output)
    with job:
        if old:
            _check_extension(old, job.fitting)
            transform_for(old, "source", moving)
            transform_for(old, "target", fixed)
        job.plan(fit_needs(job, moving, fixed))
        return fit_inputs(job, Match(job.run, moving, fixed), old._contents if old else None)


def _check_extension(old: Map, options: FitOptions) -> None:
    if old._contents.sums is None:
        raise Error(
            "The map to extend holds no moments: it was derived from other maps, or fitted with "
            "rcsls, --refine or --unsupervised, which need the rows. Fit afresh on all the pairs."
        )
    before = vars(FitOptions()) | old.options
    for name, value in vars(options).items():
        if name not in _FREE_OPTIONS and value != before[name]:
            how = {True: f"with {flag(name)}", False: f"without {flag(name)}"}
            was = (
                how[before[name]]
                if isinstance(value, bool)
                else f"with {flag(name)} {before[name]}"
            )
            raise Error(f"The map to extend was fitted {was}. Give the same options again.")
