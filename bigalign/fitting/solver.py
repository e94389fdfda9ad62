"""From pairs to their moments, and by one method from moments to a solution."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bigalign.arguments.options import FitOptions
from bigalign.engine.pairing.gather import TEST_ROWS, Gathered, Pairs
from bigalign.engine.running.run import Run
from bigalign.fitting import learning
from bigalign.fitting.methods import contrastive
from bigalign.fitting.methods.catalogue import METHODS, summation_for
from bigalign.fitting.pair_rules import Pairing
from bigalign.fitting.reduce import lowest_pairs, only_zeros, reduce_pairs, squared_error
from bigalign.geometry.affine import Solution, working_type
from bigalign.geometry.sums import Summation, Sums
from bigalign.messages.errors import Error

NOTHING_HELD = np.empty(0, np.int64)
_HELD_OUT_SHARE = 0.1
# A squared error below this share of the rows' own squares has lost its fourth digit to rounding.
_ERROR_FLOOR = {4: 2e-3, 8: 1e-9}
_EXACT = 1e-5  # Below this share, it may be rounding alone.
_LEAST_OFFSET_GAIN = 0.2  # Word vectors gain under a tenth, and sentence vectors over a quarter.
_MISSED_SPREAD = 0.25  # Of the target's variance. A mean that has merely drifted misses by less.
_NEARLY_ALL = 0.9


def rows_to_hold(pairing: Pairing) -> np.ndarray:
    return pairing.gathered.sample[: min(TEST_ROWS, int(pairing.words[0] * _HELD_OUT_SHARE))]


@dataclass(frozen=True)
class Evidence:
    """What one pass over the pairs leaves on the client."""

    gathered: Gathered
    sums: dict[Summation, Sums]  # Of all pairs but the `held` ones.
    held: Pairs | None
    sample: Pairs | None  # Some of the other pairs.
    count: int  # Of all pairs in this pass.
    longest: np.ndarray  # Each side's longest row, as it counts in the sums.

    @cached_property
    def fetched(self) -> Pairs:
        """The held-out pairs and the sample together."""
        pairs = lowest_pairs(None, self.held, self.sample)
        if pairs is None:
            raise only_zeros(self.gathered)
        return pairs


def reduce(
    run: Run,
    gathered: Gathered,
    solvers: list[Solver],
    hold: np.ndarray = NOTHING_HELD,
    sample_rows: int = 0,
    old: Sums | None = None,
) -> Evidence:
    """Sum the pairs for each solver, apart from those of the source rows in `hold`."""
    summations = list(dict.fromkeys(solver.summation for solver in solvers))
    fetched = np.union1d(hold, gathered.sample[:sample_rows])
    reduced = reduce_pairs(run, gathered, summations, fetched)
    held = sample = None
    if pairs := reduced.held_out_pairs():
        is_held = np.isin(pairs[0].source_rows, hold)
        held, sample = (
            (pairs[0][m], pairs[1][m]) if m.any() else None for m in (is_held, ~is_held)
        )
    sums = {}
    for summation, found in zip(summations, reduced.sums, strict=True):
        found += summation(sample[0].vectors, sample[1]) if sample else Sums()
        if not found.count and not held:
            raise only_zeros(gathered)
        if found.count and not found.moments.is_within(1e-290, 1e300):
            raise Error(
                f"{gathered.source.header.name} or {gathered.target.header.name} has values too "
                "large or too small to square. Scale them, or convert both with --normalize."
            )
        sums[summation] = found + (old or Sums())
    count = reduced.sums[0].count + (len(pairs[1]) if pairs else 0)
    return Evidence(gathered, sums, held, sample, count, reduced.longest)


class Solver:
    def __init__(self, run: Run, options: FitOptions, dims: tuple[int, int]) -> None:
        self._run, self.options, self.method = run, options, METHODS[options.method]
        self.summation, self._dims = summation_for(options, *dims), dims
        self._last: tuple[Sums, Solution] | None = None  # An SVD can take a minute.
        self._with_held_out: Solution | None = None

    def variant(self, **changes: Any) -> Solver:
        """Return the solver with other options, or this one if it has those already."""
        if all(getattr(self.options, name) == value for name, value in changes.items()):
            return self
        return Solver(
            self._run, FitOptions(**self.options.changed(FitOptions) | changes), self._dims
        )

    @cached_property
    def shifted(self) -> Solver:
        """The same solver with an offset, unless it has one already."""
        has_offset = self.method.unit_rows or self.options.center
        return self if has_offset else self.variant(shift=True, no_shift=False)

    def closed_form(self, sums: Sums, **settings: float) -> Solution:
        if self._last and self._last[0] is sums and not settings:
            return self._last[1]
        self._last = None
        with self._run.on_client("Solving"):
            solution = self.method.solve(sums, self.options, **settings)
        self._last = None if settings else (sums, solution)
        return solution

    def offset_gain(self, evidence: Evidence) -> float:
        """Return the share of the squared error that an offset removes, or 0 if it isn't worth it.

        An offset has a price: a model's other tower can't follow it. So it must either explain
        nearly all of the error, or bring rows into a cone that they would miss.
        """
        sums = evidence.sums[self.summation]
        if self.shifted is self or self.options.no_shift or sums.count < 3:
            return 0.0
        assert sums.plain is not None
        # A wrong scale, or a ridge that fits its few pairs exactly, would hide the offset's part.
        method = self.options.method if sums.count > 2 * max(self._dims) else "orthogonal"
        plain = self.variant(scale="match", method=method)
        both = [each.closed_form(sums) for each in (plain, plain.shifted)]
        (without, magnitude), (with_offset, _) = map(sums.plain.mean_squared_error, both)
        if without < magnitude * _EXACT:
            return 0.0
        ratio = with_offset / without * sums.count / (sums.count - 1)  # It uses up one pair.
        # With a dimension for each pair, a map absorbs much of the rest of the error.
        if sums.count < min(self._dims) and (held := evidence.held):
            errors = [np.linalg.norm(each.source(held[0].vectors) - held[1]) for each in both]
            ratio = max(ratio, float(errors[1] / errors[0]) ** 2 if errors[0] else 1)
        gain, spread = 1 - ratio, sums.plain.target.spread / sums.plain.weight
        misses_cone = gain > _LEAST_OFFSET_GAIN and gain * without > _MISSED_SPREAD * spread
        return gain if misses_cone or gain > _NEARLY_ALL else 0.0

    def fit_rows(self, source: np.ndarray, target: np.ndarray) -> Solution:
        """Fit the closed-form map on a few pairs in memory."""
        return _closed_form(self.options, self.summation, Sums(), source, target)

    def solve(
        self, sums: Sums, gathered: Gathered, test: Pairs | None, settings: dict[str, float]
    ) -> tuple[Solution, dict[str, float]]:
        """Solve for the map from the pairs' sums.

        `sums` are of the `gathered` pairs without those of `test`, on which the method's settings
        are chosen. With no test, it takes the given ones.
        """
        if self.options.method == "rcsls":
            without = test[0].source_rows if test else NOTHING_HELD
            return learning.descend_rcsls(self._run, gathered, without), {}
        if self.options.method == "contrastive":
            whitened = partial(_closed_form, self.options, self.summation, sums)
            if self._with_held_out and not test:  # The trial went on to take all pairs.
                return self._with_held_out, settings
            given = contrastive.Settings(**settings)  # type: ignore[arg-type]
            found = learning.descend_contrastive(self._run, gathered, whitened, given, test)
            self._with_held_out = found.with_held_out
            return found.solution, {
                "induces": found.settings.induces,
                "steps": found.settings.steps,
            }
        if test and self.method.choose_settings:
            settings = self.method.choose_settings(sums, self.options, test[0].vectors, test[1])
        return self.closed_form(sums, **settings), settings

    def rmse(self, sums: Sums, solution: Solution, gathered: Gathered | None) -> float:
        """Compute the root mean squared error from the moments, or for a very close fit from the
        rows.
        """
        assert sums.plain is not None
        error, magnitude = sums.plain.mean_squared_error(solution)
        if gathered:
            precision = working_type(gathered.source.header.dtype, gathered.target.header.dtype)
            if error < magnitude * _ERROR_FLOOR[precision.itemsize]:
                error = squared_error(self._run, gathered, solution) / sums.count
        return math.sqrt(error)


def _closed_form(
    options: FitOptions, summation: Summation, sums: Sums, source: np.ndarray, target: np.ndarray
) -> Solution:
    return METHODS[options.method].solve(sums + summation(source, target), options)
