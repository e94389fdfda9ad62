"""The map of a job: fitted on two of its inputs, or saved earlier and checked against one."""

from contextlib import suppress

from bigalign.algorithms.fit import check_fit, fit_map
from bigalign.algorithms.pairing import Pairing
from bigalign.errors import Error
from bigalign.feedback import warn
from bigalign.geometry.affine import Affine
from bigalign.job.inputs import Input
from bigalign.job.plan import Plan
from bigalign.mapping import Map
from bigalign.options import FitOptions
from bigalign.store.reading import Store
from bigalign.store.writing import stored_maps


def fitted_map(
    plan: Plan,
    source: Input,
    target: Input,
    *,
    pairing: Pairing | None = None,
    previous: Map | None = None,
) -> Map:
    """`fit_map`, or the map of the run that this one resumes. A poor one is refused."""
    job, options = plan.job, plan.job.args
    assert isinstance(options, FitOptions)
    if job.stored.maps:
        return check_fit(job.stored.maps[0], options)
    tables = plan.read(source), plan.read(target)
    mapping = fit_map(plan.run, *tables, options, job.dictionary, pairing, previous)
    return check_fit(mapping._fitted_on(source.identity, target.identity), options)


def transform_for(mapping: Map, side: str, given: Input) -> Affine:
    """The dimension must match. Other signs of a mix-up are only warned of."""
    transform = mapping._side(side, given.header.dim, given.name)
    fitted_on = [each.get("fingerprint") for each in mapping._contents.inputs]
    if given.fingerprint and len(fitted_on) > 1:
        own, opposite = (0, -1) if side == "source" else (-1, 0)
        if fitted_on[opposite] == given.fingerprint != fitted_on[own]:
            other = "target" if side == "source" else "source"
            warn(
                f"{given.name} was this map's {other}, and is used here as its {side}. Check the "
                "order of the inputs, or with `apply` its --side and --inverse."
            )
    if not transform.is_identity and isinstance(given.contents, Store):
        with suppress(Error):
            if mapping._dump() in stored_maps(given.contents):
                warn(f"{given.name} has been through this map already. Use it without the map.")
    return transform
