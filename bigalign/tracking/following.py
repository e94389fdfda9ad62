"""The words that `track` shows one by one: which they are, and their score at each date."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.signatures import TrackArgs
from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.lookup import fetch_vectors, find_rows, vocabulary_of
from bigalign.engine.pairing.spelling import with_suggestions
from bigalign.engine.running.run import Run
from bigalign.geometry.affine import Affine, nonzero
from bigalign.job.job import Job
from bigalign.messages.errors import Error, UsageError
from bigalign.messages.feedback import warn
from bigalign.model.keys import listed_words
from bigalign.model.table import Table
from bigalign.searching.asking import open_list
from bigalign.tracking.change import split_contrasts
from bigalign.tracking.scoring import Scoring
from bigalign.tracking.series import Measures
from bigalign.tracking.trajectories import NEIGHBOURS, Trajectory, as_spelt, spellings, trajectories

_NEIGHBOUR_BYTES = 1500  # As Python objects and on the page, beside its vector.


class FollowedWords:
    """The words of --word and --words. Making it reserves memory for their trajectories."""

    def __init__(self, job: Job, args: TrackArgs, eras: int) -> None:
        self._job, self._args, self._named = job, args, listed_words(args.word)
        row_bytes = 8 * max(each.header.dim for each in job.inputs) + _NEIGHBOUR_BYTES
        self._listed = open_list(job, args.words, eras * (NEIGHBOURS + 1) * row_bytes)

    def find(self, eras: Sequence[Table]) -> list[str]:
        """Return each word once, as it is scored. A listed one that no era has gets a warning."""
        ignore_case = self._args.ignore_case
        words = as_spelt(self._job.run, self._named, eras, ignore_case)
        if self._args.words is not None:
            words += self._find_listed(eras, is_needed=not words)
        spelt = listed_words(words)
        return (pc.utf8_lower(spelt) if ignore_case else spelt).unique().to_pylist()

    def _find_listed(self, eras: Sequence[Table], is_needed: bool) -> list[str]:
        run, ignore_case = self._job.run, self._args.ignore_case
        column = self._job.inputs[0].key_column
        each = [vocabulary_of(run, era, column, ignore_case=ignore_case) for era in eras]
        of_all = replace(each[0], find=lambda words: np.max([v.find(words) for v in each], axis=0))
        typed = self._listed.read(of_all).unique()
        if is_needed and not len(typed):
            raise UsageError(f"{self._listed.name} is empty. List some words, or drop --words.")
        spelt = spellings(run, typed, eras, ignore_case)
        if unknown := typed.filter(pa.array([w is None for w in spelt], pa.bool_())).to_pylist():
            message = f"{self._listed.name}: no era has {with_suggestions(run, eras[-1], unknown)}."
            if is_needed and len(unknown) == len(typed):
                raise Error(f"{message} Check the list's spelling and case.")
            warn(message)
        return [word for word in spelt if word is not None]


def follow(
    run: Run,
    shown: list[str],
    eras: Sequence[Table],
    moves: Sequence[Affine],
    ignore_case: bool,
    records: pa.Table,
    scoring: Scoring,
    limit: float | None,
) -> list[Trajectory]:
    """Return some words' trajectories, with scores for those that have `records`.

    `limit` is the least `excess` that is significant.
    """
    words = listed_words(shown).unique()
    rows = np.stack([find_rows(run, e, words, ignore_case=ignore_case, exact=True) for e in eras])
    found = trajectories(run, words.to_pylist(), eras, moves, rows)
    places = pc.index_in(words, records["word"].combine_chunks())
    if not len(scored := records.take(places.drop_null())):
        return found
    its_rows = rows[:, places.is_valid().to_numpy(zero_copy_only=False)]
    return _with_scores(found, _measures(run, scored, eras, moves, its_rows), scoring, limit)


def _measures(
    run: Run, records: pa.Table, eras: Sequence[Table], moves: Sequence[Affine], rows: np.ndarray
) -> Measures:
    """Measure a few scored words again, since their `records` keep only the best split."""
    directions = np.zeros((*rows.shape, eras[-1].header.dim))
    present = rows != NO_ROW
    for n, (era, move) in enumerate(zip(eras, moves, strict=True)):
        if len(known := np.flatnonzero(present[n])):
            vectors = fetch_vectors(run, era, rows[n, known])
            directions[n, known], present[n, known] = move(vectors), nonzero(vectors)
    directions[~present] = 0
    return Measures(
        records["word"].combine_chunks(),
        split_contrasts(directions, present),
        None,
        present.mean(axis=0),
        records["last_row"].to_numpy(),
        records["least_count"].to_numpy(),
    )


def _with_scores(
    found: list[Trajectory], measures: Measures, scoring: Scoring, limit: float | None
) -> list[Trajectory]:
    scores, factors = (each.T for each in scoring.by_split(measures))
    places = {word: n for n, word in enumerate(measures.words.to_pylist())}

    def scored(trajectory: Trajectory, n: int) -> Trajectory:
        applies = np.isfinite(scores[n])

        def by_era(by_split: np.ndarray) -> list[float | None]:
            return [
                None,
                *(float(x) if a else None for x, a in zip(by_split, applies, strict=True)),
            ]

        limits = None if limit is None else by_era(limit / factors[n])
        return replace(trajectory, scores=by_era(scores[n]), control_limits=limits)

    return [scored(each, places[each.word]) if each.word in places else each for each in found]
