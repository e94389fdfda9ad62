"""Aligning a series of eras, and scoring each word's change against words of like frequency."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import FitOptions
from bigalign.engine.pairing.bundle import Bundle
from bigalign.engine.pairing.join import hash_words
from bigalign.engine.running.run import Run
from bigalign.fitting.fit_map import Fitted
from bigalign.geometry.affine import IDENTITY, working_type
from bigalign.geometry.baseline import Baseline, frequency_by_row, order_tells_noise
from bigalign.geometry.chains import followed_by
from bigalign.messages.errors import Error
from bigalign.model.table import Table
from bigalign.tracking.change import damping
from bigalign.tracking.series import Measures, Series
from bigalign.unifying.consensus import find_consensus

LEAST_ERAS = 3  # So that a word has two eras on one side of a split, to show its own noise.
SAMPLE_WORDS = 30_000
DAMPING_VALUES = 2**22

Frequency = Literal["counts", "row order"] | None


@dataclass(frozen=True)
class MeasuredSeries:
    """A series in one space, with the measures of a sample of its words."""

    series: Series
    sample: Measures
    distances: np.ndarray  # How far each of its words gets from its first era, in cosine.
    known_by: tuple[Frequency, ...]  # What can stand for a word's frequency, the best first.


def measure_series(
    run: Run,
    eras: Sequence[Table],
    counts: Sequence[Table],
    fits: Sequence[Fitted],
    options: FitOptions,
) -> MeasuredSeries:
    """Put eras into one space, by any `fits` of each onto the next, and measure some words."""
    bundle = Bundle(run, [*eras, *counts], ignore_case=options.ignore_case)
    moves = [IDENTITY] * len(eras)
    if fits:
        starts = [*enumerate(fits, 1), None]
        moves = [each.source for each in find_consensus(run, bundle, starts, options)]
    series = Series(bundle, moves, min(LEAST_ERAS, len(eras)))
    rows = series.sample_rows(
        run, min(1, DAMPING_VALUES / (sum(map(len, eras)) * eras[-1].header.dim))
    )
    if not rows:
        raise Error(
            f"Few words or none are in {series.least_eras} of the eras from {eras[0].header.name} "
            "on. Check that the eras spell their words alike, or track them two at a time."
        )
    damped = damping(np.concatenate(rows))
    dtype = working_type(*(each.header.dtype for each in eras))
    series = replace(series, moves=[followed_by(move, damped).astype(dtype) for move in moves])
    sample = series.sample(run, min(1, SAMPLE_WORDS / max(map(len, eras))))

    assert sample.similarities is not None
    distances = 1 - np.nanmin(sample.similarities, axis=0)
    known_by: list[Frequency] = ["counts"] if counts else []
    known_by += ["row order"] if order_tells_noise(sample.last_row, distances) else []
    return MeasuredSeries(series, sample, distances, (*known_by, None))


def _frequencies(by: Frequency, least_count: np.ndarray, last_row: np.ndarray) -> np.ndarray:
    """Return the logarithm of each word's frequency in the era where it is rarest."""
    if by == "counts":
        return np.log(least_count)
    return frequency_by_row(last_row) if by else np.zeros(len(last_row))


@dataclass(frozen=True)
class Baselines:
    """A baseline for each split."""

    by: Frequency
    each: list[Baseline]

    @classmethod
    def of(cls, sample: Measures, by: Frequency, values: np.ndarray) -> Baselines:
        at = _frequencies(by, sample.least_count, sample.last_row)
        return cls(by, [Baseline.of(at, row) for row in values])

    def frequencies(self, words: Measures) -> np.ndarray:
        return _frequencies(self.by, words.least_count, words.last_row)

    def centres(self, frequencies: np.ndarray) -> np.ndarray:
        return np.stack([each.centre(frequencies) for each in self.each])

    def spreads(self, frequencies: np.ndarray) -> np.ndarray:
        return np.stack([each.spread(frequencies) for each in self.each])


@dataclass(frozen=True)
class Scoring:
    """Turns measures into records, by a series' own baselines and perhaps a control's."""

    own: Baselines
    noise: Baselines | None = None

    @classmethod
    def of(cls, measured: MeasuredSeries, by: Frequency) -> Scoring:
        return cls(Baselines.of(measured.sample, by, measured.sample.contrasts))

    def by_split(self, words: Measures) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores, splits by words, and the factors that turn them into `excess`.

        A score is minus infinity where the split doesn't apply to the word.
        """
        own, noise = self.own, self.noise or self.own
        beyond = np.nan_to_num(words.contrasts - own.centres(own.frequencies(words)), nan=-np.inf)
        beyond *= np.sqrt(words.coverage)  # Fewer eras are less evidence.
        spreads, of_noise = (each.spreads(each.frequencies(words)) for each in (own, noise))
        return beyond / spreads, spreads / of_noise

    def __call__(self, words: Measures) -> pa.Table:
        """`excess` is the score with the control's spread in place of the series' own."""
        scores, factors = self.by_split(words)
        return pa.table(
            {
                "word": words.words,
                "score": scores.max(axis=0),
                "era": scores.argmax(axis=0) + 1,
                "excess": (scores * factors).max(axis=0),
                "least_count": pa.array(words.least_count, from_pandas=True),
                "last_row": words.last_row,
            }
        )


class Control:
    """A series in which nothing changed, which shows how far noise alone moves a word."""

    def __init__(self, measured: MeasuredSeries, for_series: MeasuredSeries) -> None:
        by, sample = next(b for b in for_series.known_by if b in measured.known_by), measured.sample
        self.noise = Baselines.of(sample, by, sample.contrasts)
        # The series is judged by spreads that it had no part in. So each half of the control is
        # judged by the other half's, or its scores would lack the error of that estimate.
        is_first, scores = hash_words(sample.words) % 2 == 0, []
        for half in (is_first, ~is_first):
            spreads = Baselines.of(sample, by, np.where(half, np.nan, sample.contrasts))
            scores.append(Scoring(self.noise, spreads)(sample)["excess"].to_numpy()[half])
        self.scores = np.concatenate(scores)
