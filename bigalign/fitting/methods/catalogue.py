"""The table of methods. A new one is a module with a solver, and an entry here."""

from collections.abc import Callable
from dataclasses import dataclass

from bigalign.arguments.options import FitOptions
from bigalign.fitting.methods.orthogonal import solve_orthogonal
from bigalign.fitting.methods.ridge import choose_penalty, solve_ridge
from bigalign.fitting.methods.whitened import solve_whitened
from bigalign.geometry.affine import Solution
from bigalign.geometry.sums import Summation


@dataclass(frozen=True)
class Method:
    """A fitting method: its solver, and what the solver needs of the pairs."""

    solve: Callable[..., Solution]  # From sums, options and any settings.
    grams: tuple[bool, bool] = (False, False)  # Whether it needs XᵀX of the source, of the target.
    unit_rows: bool = False  # Whether it takes rows scaled to length 1.
    choose_settings: Callable[..., dict[str, float]] | None = None  # On held-out pairs.
    # Whether gradient steps on the rows themselves follow. `solve` then only starts or guides them.
    descends: bool = False


METHODS = {
    "orthogonal": Method(solve_orthogonal),
    "ridge": Method(solve_ridge, (True, False), choose_settings=choose_penalty),
    "whitened": Method(solve_whitened, (True, True), unit_rows=True),
    "rcsls": Method(solve_whitened, (True, True), unit_rows=True, descends=True),
    "contrastive": Method(solve_whitened, (True, True), unit_rows=True, descends=True),
}


def summation_for(options: FitOptions, source_dim: int, target_dim: int) -> Summation:
    """Return the way to sum pairs that gives the chosen method all that it needs."""
    method = METHODS[options.method]
    # A map into fewer dimensions changes lengths, by an amount that only the Gram matrix tells.
    grams = method.grams[0] or source_dim > target_dim, method.grams[1]
    return Summation(
        options.pair_weighting, grams, method.unit_rows, method.unit_rows and options.fixed_target
    )
