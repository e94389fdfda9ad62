"""Finding a fit's outliers, and leaving them out if held-out pairs clearly gain by it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigalign.arguments.options import FitOptions
from bigalign.checks.lengths import exploded_beyond
from bigalign.checks.limits import MIXED_UP_BY_NOISE, STANDARD_ERRORS
from bigalign.engine.pairing.gather import Filtered, Gathered
from bigalign.engine.running.run import Run
from bigalign.fitting.cross_validation import ENOUGH_HELD_OUT, validate
from bigalign.fitting.outliers import LEAST_PAIRS, consensus_on, find_consensus, find_core
from bigalign.fitting.solver import Evidence, Solver
from bigalign.geometry.sums import Sums, weighted_lengths
from bigalign.geometry.validation import Validation

_SAMPLE_ROWS, _SAMPLE_BYTES = 8192, 17 * 10**6
_ROWS_PER_DIM = 10  # Enough for the closer half of half of them to fix a map.
_LEAST_TO_COMPARE = 10  # Fewer pairs don't say which lengths are usual.
_INFLUENTIAL = 0.01  # A row with less of its side's sum of squares can't bend a map.
_LEAST_GAIN = 0.005  # In the mean logarithm of the held-out residuals.

PairTest = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Screened:
    """A fit's pairs after the search for outliers."""

    evidence: Evidence  # Of the pairs to fit on.
    validation: Validation  # Of all fetched pairs, by the better of the fits that were compared.
    admits: PairTest | None = None  # Which pairs are kept, if any are left out.
    outliers: Gathered | None = None  # Whether or not they are left out.
    outlier_share: float = 0.0


def sample_rows(options: FitOptions, dims: tuple[int, int]) -> int:
    """Return how many pairs a fit brings to the client: all, if they are to be cross-validated."""
    usual = min(_SAMPLE_ROWS, _SAMPLE_BYTES // (4 * sum(dims)))
    return max(usual, min(dims), 10 * ENOUGH_HELD_OUT, _ROWS_PER_DIM * max(dims) * options.robust)


def screen(
    run: Run,
    options: FitOptions,
    solver: Solver,
    whole: Evidence,
    reduce: Callable[[Gathered], Evidence],
) -> Screened:
    """Try the fit without each kind of outlier in turn, and keep what clearly gains."""
    source, target = whole.fetched[0].vectors, whole.fetched[1]
    best = Screened(whole, validate(run, solver, whole, whole, np.ones(len(source), bool)))
    for find_outliers in (_exploded_pairs, _second_population, _strangers):
        if not (test := find_outliers(run, options, solver, best)):
            continue
        admits = partial(_passes_both, best.admits, test) if best.admits else test
        kept = reduce(Filtered(whole.gathered, admits))
        validation = validate(run, solver, whole, kept, admits(source, target))
        gain = _clear_gain(best.validation, validation)
        # An exploded row also spoils the map's scale, to which relative residuals are blind.
        is_left_out = gain > 0 or (gain == 0 and find_outliers is _exploded_pairs)
        if is_left_out:
            best = replace(best, evidence=kept, validation=validation, admits=admits)
        # Pairs that disagree are worth reporting even where they do no harm. If the map needs
        # them, it was one tight cluster that set them apart.
        if is_left_out or (gain == 0 and find_outliers is _second_population):
            outliers = Filtered(whole.gathered, partial(_fails, admits))
            best = replace(best, outliers=outliers, outlier_share=1 - kept.count / whole.count)
    return replace(best, evidence=whole, admits=None) if options.no_robust else best


def _clear_gain(before: Validation, after: Validation) -> float:
    """Return how far the held-out residuals' logarithms fall, or 0 if chance could explain it."""
    gains = before.log_residuals() - after.log_residuals()
    least = max(_LEAST_GAIN, STANDARD_ERRORS * gains.std() / math.sqrt(len(gains)))
    return float(gains.mean()) if abs(gains.mean()) > least else 0.0


def _passes_both(
    first: PairTest, second: PairTest, source: np.ndarray, target: np.ndarray
) -> np.ndarray:
    return first(source, target) & second(source, target)


def _fails(test: PairTest, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return ~test(source, target)


def _exploded_pairs(
    run: Run, options: FitOptions, solver: Solver, best: Screened
) -> PairTest | None:
    """Return a test that fails pairs with a row long enough to bend the map, if there are any."""
    evidence = best.evidence
    found = weighted_lengths(
        options.pair_weighting, evidence.fetched[0].vectors, evidence.fetched[1]
    )
    if found.shape[1] < _LEAST_TO_COMPARE:
        return None
    influential = math.sqrt(_INFLUENTIAL * evidence.count) * np.median(found, axis=1)
    longest = np.maximum(influential, [exploded_beyond(side) for side in found])
    is_any_longer = (evidence.longest > longest).any()
    return partial(_are_within, options.pair_weighting, longest) if is_any_longer else None


def _are_within(
    weighting: str, longest: np.ndarray, source: np.ndarray, target: np.ndarray
) -> np.ndarray:
    within = weighted_lengths(weighting, source, target) <= longest[:, None]
    return np.logical_and.reduce(within)


def _second_population(
    run: Run, options: FitOptions, solver: Solver, best: Screened
) -> PairTest | None:
    """Return a test that fails a second population of pairs with larger residuals, if any."""
    evidence = best.evidence
    source, target = evidence.fetched[0].vectors, evidence.fetched[1]
    count, dims = len(source), (source.shape[1], target.shape[1])
    if count < LEAST_PAIRS:
        return None
    if count < (2 if count >= evidence.count else _ROWS_PER_DIM / 2) * max(dims):
        # The sample can't fix a map, so the one of all the pairs must do. That includes the
        # held-out ones, which would otherwise stand out as a population of their own.
        held = evidence.held
        sums = solver.summation(held[0].vectors, held[1]) if held else Sums()
        solution = solver.shifted.closed_form(sums + evidence.sums[solver.summation])
        found = consensus_on(solution, source, target)
        return found.agrees if found else None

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
        found = find_consensus(source, target, fit_rows)
    return found.agrees if found else None


def _strangers(run: Run, options: FitOptions, solver: Solver, best: Screened) -> PairTest | None:
    """Return a test that fails pairs no closer than strangers, if many are and the rest agree.

    Between languages even good pairs lie far apart, so no valley parts them from bad ones.
    """
    validation, sample = best.validation, best.evidence.sample
    gain, error = validation.gain_over_strangers()
    ranks = validation.ranks[validation.held_out & validation.trusted]
    # Pairs that were chosen among unrelated rows would seem to agree.
    if (
        not sample
        or gain <= STANDARD_ERRORS * error
        or 2 * np.mean(ranks > 0.5) < MIXED_UP_BY_NOISE
    ):
        return None
    with run.on_client("Looking for outliers"):
        core = find_core(sample[0].vectors, sample[1], sample[0].source_rows)
    return core.agrees if core else None
