"""Whether pairs could be found at all: `swapped-columns`, `not-converged` and `dead-map`."""

from bigalign.checks import limits
from bigalign.messages.finding import Finding


def swapped_columns(dictionary: str, usable: int, if_swapped: int) -> Finding | None:
    """Find that far more of a dictionary's pairs could be used with its columns swapped."""
    if (gain := if_swapped / max(usable, 1)) < limits.GAIN_FROM_SWAPPING:
        return None
    cause = (
        f"{dictionary}: its columns look swapped. The other way round, {if_swapped:,} of the pairs "
        f"that were tried can be used, up from {usable:,}."
    )
    way_out = "Put the source's words first."
    return Finding(
        "swapped-columns", (dictionary,), cause, way_out, gain, limits.GAIN_FROM_SWAPPING
    )


def not_converged(names: tuple[str, ...], agreement: float | None) -> Finding | None:
    """Find that two searches by self-learning ended on different pairs."""
    if agreement is None or agreement >= limits.LEAST_AGREEMENT:
        return None
    cause = (
        f"{' and '.join(names)}: self-learning did not converge. Two searches agree on only "
        f"{agreement:.0%} of the frequent words."
    )
    way_out = (
        "Try another --seed, or --refine 5 with a --dictionary of more pairs. --unsupervised needs "
        "frequent words first."
    )
    return Finding("not-converged", names, cause, way_out, agreement, limits.LEAST_AGREEMENT)


def dead_map(
    names: tuple[str, ...], margin: float | None, is_self_learned: bool = False
) -> Finding | None:
    """Find that frequent words have no clear counterparts, as when a map translates nothing."""
    limit = limits.LEAST_LEARNED_MARGIN if is_self_learned else limits.LEAST_MARGIN
    if margin is None or margin >= limit:
        return None
    cause = (
        f"The map between {' and '.join(names)} translates next to nothing. Frequent words have no "
        f"clear counterparts: their margin is {margin:.1%}, and a usable map's is over {limit:.1%}."
    )
    way_out = "Fit a map with --method auto, and with a --dictionary of some hundreds of pairs."
    return Finding("dead-map", names, cause, way_out, margin, limit)
