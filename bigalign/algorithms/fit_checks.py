"""What makes a fit unusable: the checks that --force overrides, and the gates that users set."""

from collections.abc import Iterator

from bigalign.arguments.checks import UNWRITTEN, refuse
from bigalign.arguments.options import FitOptions
from bigalign.geometry.decoys import LEAST_WINS
from bigalign.geometry.induction import LEAST_AGREEMENT
from bigalign.messages.errors import PoorFit, counted
from bigalign.results.mapping import Map
from bigalign.results.verdict import Statistics


def check_fit(mapping: Map, options: FitOptions) -> Map:
    """Return the map, or raise PoorFit if it misses a gate or fails a check."""
    if mapping.rmse is None:  # It was derived from others, which were checked.
        return mapping
    if miss := next(_missed_gates(mapping, options), None):
        raise PoorFit(f"{miss} {UNWRITTEN}.", mapping)
    names = " and ".join(each["name"] for each in mapping._contents.inputs[-2:])
    if fault := next(_faults(mapping._contents.statistics, options), None):
        refuse([f"{names}: {fault}"], options, mapping)
    return mapping


def _missed_gates(mapping: Map, options: FitOptions) -> Iterator[str]:
    least, precision = options.min_precision, mapping.held_out.precision
    if least and (precision is None or precision < least):
        found = "can't be measured on so few pairs" if precision is None else f"is {precision:.1%}"
        yield f"Held-out P@1 {found}, and --min-precision asks for {least:.1%}."
    most, share = options.max_outliers, mapping.outlier_share or 0
    if most is not None and share > most:
        yield f"{share:.1%} of the pairs disagree, and --max-outliers allows {most:.1%}."


def _faults(statistics: Statistics, options: FitOptions) -> Iterator[str]:
    if statistics.agreement is not None and statistics.agreement < LEAST_AGREEMENT:
        yield (
            f"self-learning did not converge: two searches agree on only "
            f"{statistics.agreement:.0%} of the frequent words. Try another --seed, or --refine 5 "
            "with a --dictionary of more pairs. --unsupervised needs frequent words first."
        )
    if statistics.held_out.beats_chance is False:
        yield no_better_than_chance(statistics.held_out.decoy_wins, statistics.pairs)
    share = statistics.distant_share or 0
    if options.max_outliers is None and share > options.most_disagreeing:
        yield (
            f"{share:.0%} of the pairs disagree with the rest, as when keys have slipped against "
            "their vectors. Check the export, or set a limit of your own with --max-outliers."
        )


def no_better_than_chance(decoy_wins: float | None, pairs: int) -> str:
    if decoy_wins is None or decoy_wins >= LEAST_WINS:
        return f"{counted(pairs, 'pair')} can't show that a map beats chance. Give more pairs."
    return (
        "the fit is no better than chance: a held-out word is closer to its partner than to the "
        f"rows beside it {decoy_wins:.0%} of the time, and {LEAST_WINS:.0%} is needed. Check that "
        "keys match their vectors and mean the same on both sides, or give more pairs."
    )
