"""Leaving out pairs that are too long or that disagree with the rest, as a sample shows them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigalign.algorithms.solver import Evidence, Solver
from bigalign.arguments.options import FitOptions
from bigalign.engine.pairing.gather import Filtered, Gathered
from bigalign.engine.running.run import Run
from bigalign.geometry.leverage import LengthLimits
from bigalign.geometry.outliers import LEAST_PAIRS, Consensus, consensus_on, find_consensus

_SAMPLE_ROWS, _SAMPLE_BYTES = 8192, 17 * 10**6
_ROWS_PER_DIM = 10  # Enough for the closer half of half of them to fix a map.
_LEAST_TO_COMPARE = 10  # Fewer pairs don't say which lengths are usual.

PairTest = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Screened:
    evidence: Evidence  # Of the pairs to fit on.
    outliers: Gathered | None
    outlier_share: float = 0.0
    distant_share: float = 0.0  # Without the outliers that are still near their partners.
    admits: PairTest | None = None  # Which pairs were kept, if any were left out.


def sample_rows(options: FitOptions, dims: tuple[int, int]) -> int:
    """Return how many pairs a fit brings to the client: all, if they are fewer than dimensions."""
    usual = min(_SAMPLE_ROWS, _SAMPLE_BYTES // (4 * sum(dims)))
    return max(usual, min(dims), _ROWS_PER_DIM * max(dims) * options.robust)


def screen(
    run: Run,
    options: FitOptions,
    solver: Solver,
    whole: Evidence,
    reduce: Callable[[Gathered], Evidence],
) -> Screened:
    """Find the outliers, and unless --no-robust keeps them, `reduce` the other pairs again."""
    source, target = whole.fetched[0].vectors, whole.fetched[1]
    if len(source) < _LEAST_TO_COMPARE:
        return Screened(whole, None)
    tests: list[PairTest] = []
    evidence, limits = whole, LengthLimits.of(options.pair_weighting, source, target, whole.count)
    if (whole.longest > limits.longest).any() or not limits.admits(source, target).all():
        tests.append(limits.admits)
        evidence = reduce(Filtered(whole.gathered, limits.admits))
    too_long = 1 - evidence.count / whole.count

    disagreeing = distant = 0.0
    if consensus := _find_consensus(run, options, solver, evidence):
        tests.append(consensus.agrees)
        disagreeing, distant = consensus.boundary.outlier_share, consensus.boundary.distant_share
        if not options.no_robust:
            before = evidence.count
            evidence = reduce(Filtered(whole.gathered, partial(_passes_all, tests)))
            exact = 1 - evidence.count / before
            disagreeing, distant = exact, exact * distant / disagreeing
    return Screened(
        whole if options.no_robust else evidence,
        Filtered(whole.gathered, partial(_fails_any, tests)) if tests else None,
        outlier_share=too_long + (1 - too_long) * disagreeing,
        distant_share=too_long + (1 - too_long) * distant,
        admits=partial(_passes_all, tests) if tests and not options.no_robust else None,
    )


def _passes_all(tests: list[PairTest], source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.logical_and.reduce([test(source, target) for test in tests])


def _fails_any(tests: list[PairTest], source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return ~_passes_all(tests, source, target)


def _find_consensus(
    run: Run, options: FitOptions, solver: Solver, evidence: Evidence
) -> Consensus | None:
    source, target = evidence.fetched[0].vectors, evidence.fetched[1]
    count, dims = len(source), (source.shape[1], target.shape[1])
    if count < LEAST_PAIRS:
        return None
    if count < (2 if count >= evidence.count else _ROWS_PER_DIM / 2) * max(dims):
        # The sample can't fix a map, so the one of all the pairs must do.
        return consensus_on(
            solver.shifted.closed_form(evidence.sums[solver.summation]), source, target
        )

    method = options.method
    if method == "auto":  # The most general closed form that the sample can fix.
        method = "ridge" if count >= _ROWS_PER_DIM * max(dims) else "orthogonal"
    # Without an offset, all the pairs of a narrow cone would disagree alike.
    fit_rows = Solver(run, FitOptions(method=method), dims).shifted.fit_rows
    with run.on_client("Looking for outliers"):
        # A thinned sample is quicker, and the whole one then draws a closer boundary.
        stride = 1 if options.robust else count // max(2048, _ROWS_PER_DIM * max(dims))
        if stride > 1 and not find_consensus(source[::stride], target[::stride], fit_rows):
            return None
        return find_consensus(source, target, fit_rows)
