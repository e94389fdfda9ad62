"""One method's way from pairs to their moments, and from moments to a solution."""

from __future__ import annotations

import math

import numpy as np

from bigalign.algorithms.pairing import Pairing
from bigalign.engine.operations import learning
from bigalign.engine.operations.gather import Gathered, Pairs
from bigalign.engine.operations.reduce import only_zeros, reduce_pairs, squared_error
from bigalign.engine.running.run import Run
from bigalign.errors import Error
from bigalign.geometry.affine import Solution, working_type
from bigalign.geometry.methods import METHODS, summation_for
from bigalign.geometry.sums import Sums
from bigalign.options import FitOptions

NOTHING_HELD = np.empty(0, np.int64)
_HELD_OUT_SHARE = 0.1
# A squared error below this share of the rows' own squares has lost its fourth digit to rounding.
_ERROR_FLOOR = {4: 2e-3, 8: 1e-9}


def rows_to_hold(pairing: Pairing) -> np.ndarray:
    return pairing.gathered.sample[: int(pairing.words[0] * _HELD_OUT_SHARE)]


class Solver:
    def __init__(self, run: Run, options: FitOptions, source_dim: int, target_dim: int) -> None:
        self._run, self._options, self._method = run, options, METHODS[options.method]
        self._summation = summation_for(options, source_dim, target_dim)

    def reduce(
        self, gathered: Gathered, hold: np.ndarray = NOTHING_HELD
    ) -> tuple[Sums, Pairs | None]:
        """The sums of all pairs but those of the source rows in `hold`, and those pairs."""
        reduced = reduce_pairs(self._run, gathered, self._summation, hold)
        sums = reduced.sums
        if not sums.count and not reduced.held_out:
            raise only_zeros(gathered)
        if sums.count and not sums.moments.is_within(1e-290, 1e300):
            raise Error(
                f"{gathered.source.header.name} or {gathered.target.header.name} has values too "
                "large or too small to square. Scale them, or convert both with --normalize."
            )
        return sums, reduced.held_out_pairs()

    def sums_of(self, pairs: Pairs) -> Sums:
        return self._summation(pairs[0].vectors, pairs[1])

    def choose_settings(self, sums: Sums, test: Pairs) -> dict[str, float]:
        choose = self._method.choose_settings
        return choose(sums, self._options, test[0].vectors, test[1]) if choose else {}

    def closed_form(self, sums: Sums, **settings: float) -> Solution:
        with self._run.on_client("Solving"):
            return self._method.solve(sums, self._options, **settings)

    def solve(
        self, sums: Sums, settings: dict[str, float], gathered: Gathered, without: np.ndarray
    ) -> Solution:
        """`sums` are of the `gathered` pairs `without` some source rows."""
        if self._method.descend:
            return learning.descend(self._run, self._method.descend, gathered, without)
        return self.closed_form(sums, **settings)

    def rmse(self, sums: Sums, solution: Solution, gathered: Gathered | None) -> float:
        """From the moments. A very close fit is measured on the rows, if they are all at hand."""
        assert sums.plain is not None
        error, magnitude = sums.plain.mean_squared_error(solution)
        if gathered:
            precision = working_type(gathered.source.header.dtype, gathered.target.header.dtype)
            if error < magnitude * _ERROR_FLOOR[precision.itemsize]:
                error = squared_error(self._run, gathered, solution) / sums.count
        return math.sqrt(error)
