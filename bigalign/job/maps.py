"""Whether an input belongs on the side of a saved map that it is given for."""

from bigalign.feedback import warn
from bigalign.geometry.affine import Affine
from bigalign.job.inputs import Input
from bigalign.mapping import Map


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
    if not transform.is_identity and given.went_through(mapping._dump()):
        warn(f"{given.name} has been through this map already. Use it without the map.")
    return transform
