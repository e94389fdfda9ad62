"""From pairs to a map: reduce, test a trial solve on held-out pairs, and solve on all."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from bigalign.algorithms.pairing import Pairing
from bigalign.engine.operations import holdout, learning
from bigalign.engine.operations.gather import Gathered, Pairs
from bigalign.engine.operations.reduce import only_zeros, reduce_pairs, squared_error
from bigalign.engine.running.run import Run
from bigalign.errors import Error
from bigalign.geometry.affine import Solution, working_type
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.methods import METHODS, summation_for
from bigalign.geometry.sums import Sums
from bigalign.mapfile import Contents
from bigalign.options import FitOptions
from bigalign.verdict import Statistics

NOTHING_HELD = np.empty(0, np.int64)
_HELD_OUT_SHARE = 0.1
# A squared error below this share of the rows' own squares has lost its fourth digit to rounding.
_ERROR_FLOOR = {4: 2e-3, 8: 1e-9}


def rows_to_hold(pairing: Pairing) -> np.ndarray:
    return pairing.gathered.sample[: int(pairing.source_words * _HELD_OUT_SHARE)]


class Solver:
    def __init__(self, run: Run, options: FitOptions, source_dim: int, target_dim: int) -> None:
        self._run, self._options, self._method = run, options, METHODS[options.method]
        self._summation = summation_for(options, source_dim, target_dim)
        self._settings: dict[str, float] = {}

    def sums(
        self, gathered: Gathered, hold: np.ndarray = NOTHING_HELD
    ) -> tuple[Sums, Pairs | None]:
        """The sums of all pairs but those of the source rows in `hold`, and those pairs."""
        reduced = reduce_pairs(self._run, gathered, self._summation, hold)
        sums, names = (
            reduced.sums,
            f"{gathered.source.header.name} and {gathered.target.header.name}",
        )
        if not sums.count and not reduced.held_out:
            raise only_zeros(gathered)
        if sums.count and not math.isfinite(
            sums.moments.source.spread + sums.moments.target.spread
        ):
            raise Error(
                f"{names} have values too large to square in float32. Scale them down, or convert "
                "both with --dtype float64."
            )
        return sums, reduced.held_out_pairs()

    def closed_form(self, sums: Sums) -> Solution:
        with self._run.here("Solving"):
            return self._method.solve(sums, self._options, **self._settings)

    def _solve(self, sums: Sums, gathered: Gathered, without: np.ndarray) -> Solution:
        if self._method.descend:
            return learning.descend(self._run, self._method.descend, gathered, without)
        return self.closed_form(sums)

    def fit(
        self, pairing: Pairing, old: Contents | None = None, test: Pairs | None = None
    ) -> Contents:
        """With `old`, on that map's pairs as well. With `test`, those are the held-out pairs."""
        gathered = pairing.gathered
        hold = rows_to_hold(pairing) if test is None else np.unique(test[0].source_rows)
        sums, held = self.sums(gathered, hold)
        if old and old.sums:
            sums, self._settings = sums + old.sums, old.statistics.settings
        held_out = HeldOut()
        if (test := test or held) and sums.count:
            if self._method.choose_settings:
                self._settings = self._method.choose_settings(
                    sums, self._options, test[0].vectors, test[1]
                )
            held_out = holdout.score(
                self._run, gathered.target, test, self._solve(sums, gathered, hold)
            )
        if held:
            sums += self._summation(held[0].vectors, held[1])
        solution = self._solve(sums, gathered, NOTHING_HELD)

        assert sums.plain is not None
        error, magnitude = sums.plain.mean_squared_error(solution)
        precision = working_type(gathered.source.header.dtype, gathered.target.header.dtype)
        if (
            error < magnitude * _ERROR_FLOOR[precision.itemsize] and old is None
        ):  # Old rows are gone.
            error = squared_error(self._run, gathered, solution) / sums.count
        statistics = Statistics(sums.count, solution.scale, math.sqrt(error), held_out)
        listed = pairing.listed
        if old and listed:  # Like the pairs, it counts every batch.
            listed = old.statistics.dictionary_pairs and old.statistics.dictionary_pairs + listed
        statistics = replace(statistics, dictionary_pairs=listed, settings=self._settings)
        return Contents(
            solution, statistics=statistics, sums=None if self._method.descend else sums
        )
