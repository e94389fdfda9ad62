"""The table of methods. A new one is a module with a solver, and an entry here."""

from collections.abc import Callable
from dataclasses import dataclass

from bigalign.geometry.affine import Solution
from bigalign.geometry.moments import Moments
from bigalign.geometry.orthogonal import solve_orthogonal
from bigalign.geometry.sums import Summation
from bigalign.options import FitOptions


@dataclass(frozen=True)
class Method:
    solve: Callable[[Moments, FitOptions], Solution]
    grams: tuple[bool, bool] = (False, False)


METHODS = {"orthogonal": Method(solve_orthogonal)}


def summation_for(options: FitOptions, source_dim: int, target_dim: int) -> Summation:
    source_gram, target_gram = METHODS[options.method].grams
    # A map into fewer dimensions changes lengths, by an amount that only the Gram matrix tells.
    return Summation(options.pair_weighting, (source_gram or source_dim > target_dim, target_gram))
