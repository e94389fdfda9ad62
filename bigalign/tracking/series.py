"""Measuring and scoring each word of a bundle of eras."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.pairing.bundle import Bundle, WordRows, hash_shares
from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.sorting import Ranked, Ranking
from bigalign.engine.shuffling.spill import Shuffle, Spill, numbers
from bigalign.geometry.affine import Affine, nonzero
from bigalign.tracking.change import score_counts, similarity_to_first, split_contrasts

_HIGHEST_FIRST = Ranking("score", ("hash",))
_EXAMPLES = 3
_RECORD_BYTES = 150  # Beside its word, while it is sorted.


@dataclass(frozen=True)
class Measures:
    """What is measured of some words. Each array's last axis runs over the words."""

    words: pa.Array
    contrasts: np.ndarray  # By split: see `split_contrasts`.
    similarities: np.ndarray | None  # By era, to the word's first.
    coverage: np.ndarray  # The share of the eras that have it.
    last_row: np.ndarray  # The highest of its row numbers.
    least_count: np.ndarray  # NaN if no counts have the word.

    @classmethod
    def concatenate(cls, parts: Sequence[Measures]) -> Measures:
        words, *arrays = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(pa.concat_arrays(words), *(np.concatenate(each, axis=-1) for each in arrays))


@dataclass(frozen=True)
class Uncounted:
    """The words that would be scored without their counts."""

    words: int = 0
    examples: tuple[tuple[int, int, str], ...] = ()  # The first few, as era, row and word.

    def __add__(self, other: Uncounted) -> Uncounted:
        examples = sorted(self.examples + other.examples)[:_EXAMPLES]
        return Uncounted(self.words + other.words, tuple(examples))


@dataclass(frozen=True)
class Series:
    """A bundle whose first tables are the eras, and whose others hold counts."""

    bundle: Bundle
    moves: Sequence[Affine]  # Each era's, into the common space.
    least_eras: int

    def rows(self, partition: int, share: float) -> Iterator[tuple[WordRows, np.ndarray]]:
        """Yield batches of the words that are in enough eras, with which eras have each."""
        for batch in self.bundle.batches(partition, self.least_eras, len(self.moves), share):
            present = np.stack([nonzero(each) for each in batch.vectors[: len(self.moves)]])
            if not (enough := present.sum(axis=0) >= self.least_eras).all():
                vectors = [each[enough] for each in batch.vectors]
                batch = WordRows(batch.words.filter(enough), batch.rows[:, enough], vectors)
            if enough.any():
                yield batch, present[:, enough]

    def uncounted(self, run: Run, counted_eras: list[int]) -> Uncounted:
        """Find the words that are missing from the counts of an era that has them, or from all."""
        work, partitions = partial(self._uncounted, counted_eras), self.bundle.partitions
        sizes = [self.bundle.partition_rows] * len(partitions)
        return run.fold("Checking counts", work, partitions, operator.add, sizes)

    def _uncounted(self, counted_eras: list[int], partition: int) -> Uncounted:
        found = Uncounted()
        for batch, present in self.rows(partition, 1):
            is_listed, lacks = batch.rows[len(self.moves) :] != NO_ROW, np.zeros_like(present)
            lacks[counted_eras] = present[counted_eras] & ~is_listed
            lacks |= present & ~lacks.any(axis=0) & ~is_listed.any(axis=0)
            words = np.flatnonzero(lacks.any(axis=0))
            eras = lacks[:, words].argmax(axis=0)
            named = (
                eras.tolist(),
                batch.rows[eras, words].tolist(),
                batch.words.take(words).tolist(),
            )
            found += Uncounted(len(words), tuple(zip(*named, strict=True)))
        return found

    def sample_rows(self, run: Run, share: float) -> list[np.ndarray]:
        """Return the moved rows of a share of the words, from all eras, in batches."""
        found = run.map("Sampling words", partial(self._moved, share), self.bundle.holding(share))
        return [rows for part in found for rows in part]

    def _moved(self, share: float, partition: int) -> list[np.ndarray]:
        return [
            move(rows[has])
            for batch, present in self.rows(partition, share)
            for move, rows, has in zip(self.moves, batch.vectors, present, strict=False)
        ]

    def sample(self, run: Run, share: float) -> Measures:
        work = partial(self._all_measures, share)
        found = run.map("Sampling words", work, self.bundle.holding(share))
        return Measures.concatenate([each for part in found for each in part])

    def _all_measures(self, share: float, partition: int) -> list[Measures]:
        return [self.measures(*each, similarities=True) for each in self.rows(partition, share)]

    def measures(self, batch: WordRows, present: np.ndarray, *, similarities: bool) -> Measures:
        eras = len(self.moves)
        directions = np.stack(
            [move(rows) for move, rows in zip(self.moves, batch.vectors[:eras], strict=True)]
        )
        directions[~present] = 0
        counts = np.array([np.zeros(len(batch.words)), *(c[:, 0] for c in batch.vectors[eras:])])
        return Measures(
            batch.words,
            split_contrasts(directions, present),
            similarity_to_first(directions, present) if similarities else None,
            present.mean(axis=0),
            batch.rows[:eras].max(axis=0),
            np.fmin.reduce(np.where(counts > 0, counts, np.nan)),
        )


@dataclass(frozen=True)
class Scored:
    """Every word's record in order, and what is known of them without reading those."""

    records: Ranked
    counts: np.ndarray  # The `score_counts` of the column `excess`.
    wanted: pa.Table


def score_words(
    run: Run,
    series: Series,
    score: Callable[[Measures], pa.Table],
    sample: Measures,
    wanted: pa.Array,
) -> Scored:
    """Make each word's record with `score`, and sort them. Those of `wanted` come back too."""
    headers = series.bundle.headers[: len(series.moves)]
    most_words = sum(each.rows for each in headers) // series.least_eras
    size = most_words * (_RECORD_BYTES + 3 * max(each.word_bytes for each in headers))
    keys = _HIGHEST_FIRST.keys(_with_hash(score(sample)))
    ranking = _HIGHEST_FIRST.cut(keys, Ranking.range_count(run, size))
    scratch, bundle = run.scratch(size // 2), series.bundle
    work = partial(_score, series, score, wanted, ranking, scratch)
    sizes = [bundle.partition_rows] * len(bundle.partitions)
    found = run.map("Scoring words", work, bundle.partitions, sizes)
    spills, counts, records = zip(*filter(None, found), strict=True)
    return Scored(
        Ranked(ranking, Shuffle(spills, scratch)), np.sum(counts, axis=0), pa.concat_tables(records)
    )


def _with_hash(records: pa.Table) -> pa.Table:
    return records.append_column("hash", pa.array(hash_shares(records["word"].combine_chunks())))


def _score(
    series: Series,
    score: Callable[[Measures], pa.Table],
    wanted: pa.Array,
    ranking: Ranking,
    scratch: Scratch | None,
    partition: int,
) -> tuple[Spill, np.ndarray, pa.Table] | None:
    batches = (series.measures(*each, similarities=False) for each in series.rows(partition, 1))
    if not (tables := list(map(score, batches))):
        return None
    records = _with_hash(pa.concat_tables(tables))
    counts = score_counts(numbers(records, "excess"))
    return (
        ranking.spill(scratch, records),
        counts,
        records.filter(pc.is_in(records["word"], wanted)),
    )
