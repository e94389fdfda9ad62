"""Choosing among methods by their held-out scores: for `--method auto`, and to advise on others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from bigalign.arguments.options import FitOptions, flag
from bigalign.engine.pairing.gather import Pairs
from bigalign.engine.running.run import Run
from bigalign.fitting import holdout
from bigalign.fitting.solver import Evidence, Solver
from bigalign.geometry.affine import Solution, cosines
from bigalign.geometry.chance import HeldOut
from bigalign.maps.verdict import LEAST_WORDS, SATURATED, Trial

_LEAST_GAIN = 0.02  # Worth advice.
_TIE = 0.002  # Within this, the simpler map wins.
_MOST_DIM = 1024  # Beyond it, solving for advice would cost more than the fit.
# From the simplest. Those that the user's other options forbid drop out.
_LINEAR: list[dict[str, Any]] = [
    {"method": method, **offset}
    for method in ("orthogonal", "ridge")
    for offset in ({}, {"shift": True})
]


@dataclass(frozen=True)
class Tests:
    """A fit's held-out pairs."""

    kept: Pairs  # Without any outliers that are left out. A method may learn from these.
    scored: Pairs  # All of them, so that leaving pairs out can't flatter a score.


@dataclass(frozen=True)
class Candidate:
    solver: Solver
    solution: Solution  # Fitted without the held-out pairs.
    settings: dict[str, float]
    held_out: HeldOut

    @property
    def trial(self) -> Trial:
        options, scores = self.solver.options, self.held_out
        switches = [flag(name) for name in ("shift", "fixed_target") if getattr(options, name)]
        flags = " ".join([f"--method {options.method}", *switches])
        return Trial(options.method, flags, scores.precision, scores.recall, scores.cosine)


def candidate_options(options: FitOptions) -> list[FitOptions]:
    if options.method != "auto":
        return [options]
    two_sided = options.auto_moves_target and not options.fixed_target
    linear = [
        each | {"fixed_target": False} for each in _LINEAR if not (options.shift and len(each) == 1)
    ]
    whitened: list[Any] = [
        {"method": "whitened", "fixed_target": True},
        *[{"method": "whitened"}] * two_sided,
    ]
    contrastive = {"method": "contrastive", "fixed_target": not two_sided}
    return options.variants([*linear, *whitened, contrastive])


def try_solvers(
    run: Run, solvers: list[Solver], evidence: Evidence, tests: Tests
) -> list[Candidate]:
    """Gradient steps only raise P@1, so they are spared where a closed form saturates it."""

    def tried(some: list[Solver]) -> list[Candidate]:
        solved = [
            s.solve(evidence.sums[s.summation], evidence.gathered, tests.kept, {}) for s in some
        ]
        return _scored(run, evidence, tests.scored, some, solved)

    found = tried([solver for solver in solvers if not solver.method.descends])
    if not _is_saturated(found):
        found += tried([solver for solver in solvers if solver.method.descends])
    return found


def _scored(
    run: Run,
    evidence: Evidence,
    test: Pairs,
    solvers: list[Solver],
    solved: list[tuple[Solution, dict[str, float]]],
) -> list[Candidate]:
    if not solvers:
        return []
    scores = holdout.score(run, evidence.gathered.target, test, [each for each, _ in solved])
    return [
        Candidate(s, *fit, score) for s, fit, score in zip(solvers, solved, scores, strict=True)
    ]


def _is_saturated(candidates: list[Candidate]) -> bool:
    return any((each.held_out.precision or 0) >= SATURATED for each in candidates)


def _merit(candidate: Candidate, by_recall: bool) -> float:
    return (candidate.held_out.precision or 0) + by_recall * (candidate.held_out.recall or 0)


def best_of(candidates: list[Candidate]) -> Candidate:
    """Pick the candidate with the best held-out P@1, adding recall where P@1 is saturated."""
    merits = [_merit(each, _is_saturated(candidates)) for each in candidates]
    return next(
        c for c, merit in zip(candidates, merits, strict=True) if merit >= max(merits) - _TIE
    )


def better_than(
    run: Run, own: Candidate, options: FitOptions, evidence: Evidence, tests: Tests
) -> Trial | None:
    """Another closed form that would gain over two points, even when fitted on the sample alone."""
    test = tests.scored
    dims = test[0].vectors.shape[1], test[1].shape[1]
    if not evidence.sample or own.held_out.words < LEAST_WORDS or max(dims) > _MOST_DIM:
        return None
    source, target = evidence.sample[0].vectors, evidence.sample[1]
    plain = FitOptions()
    changes: list[Any] = [{"method": "ridge"}, {"method": "ridge", "shift": True}]
    if (own.held_out.precision or 0) < 1 - _LEAST_GAIN:
        changes += [{"method": "whitened", "fixed_target": True}]
        changes += [{"method": "whitened"}] * (options.can_move_target and not options.fixed_target)
    changes += [{"method": "orthogonal"}] * (options.method != "orthogonal")
    solvers = [Solver(run, each, dims) for each in plain.variants(changes)]
    sums = {each: each(source, target) for each in {solver.summation for solver in solvers}}
    solved = {s: s.solve(sums[s.summation], evidence.gathered, tests.kept, {}) for s in solvers}

    def may_gain(solver: Solver) -> bool:
        """Return whether a method lands close enough to be worth a costly retrieval test."""
        moved = solved[solver][0].source(test[0].vectors)
        is_linear = not solver.method.unit_rows
        return not is_linear or cosines(moved, test[1]).mean() > (own.held_out.cosine or 0) + _TIE

    solvers = list(filter(may_gain, solvers))
    rivals = _scored(run, evidence, test, solvers, [solved[solver] for solver in solvers])
    best, by_recall = best_of([own, *rivals]), _is_saturated([own, *rivals])
    if _merit(best, by_recall) - _merit(own, by_recall) > _LEAST_GAIN:
        return best.trial
    best = max([own, *rivals], key=lambda each: _merit(each, False))
    return best.trial if _merit(best, False) - _merit(own, False) > _LEAST_GAIN else None
