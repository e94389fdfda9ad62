"""The one way in which findings end a job, unless the user has allowed them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar, get_args

from bigalign.arguments.options import CheckName, FitOptions, Options
from bigalign.messages.errors import PoorFit
from bigalign.messages.feedback import warn
from bigalign.messages.finding import Finding

P = ParamSpec("P")
T = TypeVar("T")


def refuse(findings: Iterable[Finding | None], options: Options, mapping: Any = None) -> None:
    """Raise PoorFit for the findings that the options don't allow, and warn of the others."""
    standing = []
    for finding in filter(None, findings):
        if _is_check(finding.check) and options.allows(finding.check):
            warn(str(finding))
        else:
            standing.append(finding)
    if standing:
        raise _refusal(standing, mapping)


def catching_refusals(work: Callable[P, T]) -> Callable[P, T | PoorFit]:
    """Return a function that gives back its refusal, so that `all_passed` can name every input."""

    def attempt(*arguments: P.args, **keywords: P.kwargs) -> T | PoorFit:
        try:
            return work(*arguments, **keywords)
        except PoorFit as refusal:
            return refusal

    return attempt


def all_passed(outcomes: Sequence[T | PoorFit]) -> list[T]:
    """Return the results, or raise one PoorFit with the findings of all that were refused."""
    if refusals := [each for each in outcomes if isinstance(each, PoorFit)]:
        raise _refusal([finding for each in refusals for finding in each.findings], refusals[0].map)
    return [each for each in outcomes if not isinstance(each, PoorFit)]


def _refusal(findings: list[Finding], mapping: Any) -> PoorFit:
    checks = dict.fromkeys(each.check for each in findings)
    lifting = " ".join(f"--allow {check}" for check in checks)
    ending = f"; {lifting} goes on anyway" if all(map(_is_check, checks)) else ""
    return PoorFit(
        f"{' '.join(map(str, findings))} Nothing was written{ending}.", mapping, findings
    )


def _is_check(name: str) -> bool:
    """Tell a check from a gate, which the user has set and nothing lifts."""
    return name in get_args(CheckName)


def missed_gates(
    inputs: tuple[str, ...], precision: float | None, outlier_share: float, options: FitOptions
) -> Iterator[Finding]:
    """Hold a fit against --min-precision and --max-outliers."""
    names, way_out = " and ".join(inputs), "Mend the pairs, or loosen that limit."
    if (least := options.min_precision) and (precision is None or precision < least):
        found = "can't be measured on so few pairs" if precision is None else f"is {precision:.1%}"
        cause = f"{names}: held-out P@1 {found}, and --min-precision asks for {least:.1%}."
        yield Finding("min-precision", inputs, cause, way_out, precision, least)
    if (most := options.max_outliers) is not None and outlier_share > most:
        cause = (
            f"{names}: {outlier_share:.1%} of the pairs disagree, and --max-outliers allows "
            f"{most:.1%}."
        )
        yield Finding("max-outliers", inputs, cause, way_out, outlier_share, most)
