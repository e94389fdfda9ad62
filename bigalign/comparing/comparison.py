"""Measuring how and where two embeddings in one space differ."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.comparing import drift as engine
from bigalign.engine.pairing.gather import Gathered
from bigalign.engine.pairing.lookup import fetch_vectors, fetch_words
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.sorting import Ranked
from bigalign.fitting.reduce import only_zeros
from bigalign.geometry.affine import IDENTITY, Solution
from bigalign.geometry.baseline import Baseline, frequency_by_row, order_tells_noise
from bigalign.geometry.best import NO_ID
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.picture import before_and_after
from bigalign.tracking.trajectories import Trajectory, surroundings

SIZES = (5, 10, 20, 50, 100)
SAMPLE_WORDS = 200
MOST_MOVED = 20
_FREQUENT_ROWS = 10_000
_NEIGHBOURS_SHOWN = 5
_OWN_PAIRS = 5  # A word's own pairs, which are no neighbours, may be so many.
_PICTURE_WORDS = 30
_LENGTH_RANGES = 12
_MERGED_BINS = 5  # The first few doublings hold too few words to say anything.


@dataclass(frozen=True)
class Overlap:
    """The share of a word's `size` nearest neighbours that both embeddings agree on."""

    size: int
    frequent: float
    frequent_std: float
    random: float
    random_std: float


@dataclass(frozen=True)
class Band:
    """The error of the pairs whose target row number, or its length, is from `start` to `stop`."""

    start: float
    stop: float
    pairs: int
    rmse: float
    cosine: float


@dataclass(frozen=True)
class Moved:
    """A word that lies far from its partner after mapping, with its neighbours on each side."""

    word: str
    cosine_distance: float
    residual: float
    source_row: int
    target_row: int
    before: list[str]  # Its neighbours in the source,
    after: list[str]  # and in the target.


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`: how far apart two embeddings are, overall and word by word."""

    source: str
    target: str
    pairs: int
    rmse: float
    cosine: float
    noise_sigma: float  # Gaussian noise of this size in each coordinate gives the same RMSE.
    scale: float
    held_out: HeldOut
    overlap: list[Overlap]
    by_rank: list[Band]
    by_norm: list[Band]
    frequent_rows: int  # Words in the target's first so many rows count as frequent.
    moved: list[Moved]
    moved_frequent: list[Moved]
    warnings: list[str]
    chance_cosine: float = 0.0  # The mean between a source word and a random other's partner.
    trajectories: list[Trajectory] = field(default_factory=list)  # Of the words asked for.

    def to_pandas(self) -> Any:
        """Return the words that moved most, as a pandas frame."""
        return pa.Table.from_pylist(list(map(vars, self.moved))).to_pandas()


def compare_pairs(
    run: Run, gathered: Gathered, solution: Solution, held_out: HeldOut, warnings: list[str]
) -> tuple[Comparison, engine.DriftSummary]:
    """Measure the distances and shared neighbours of all pairs under a map."""
    source, target = gathered.source.header, gathered.target.header
    frequent_rows = min(_FREQUENT_ROWS, math.ceil(target.rows / 10))
    measure = engine.DriftMeasure(
        solution, frequent_rows, MOST_MOVED, SAMPLE_WORDS, gathered.sample
    )
    drift = measure.summarize(run, gathered)
    pairs, squares, distances = drift.by_rank.sum(axis=0)
    if not pairs:
        raise only_zeros(gathered)
    rmse = math.sqrt(squares / pairs)
    moved = _with_neighbours(run, gathered, np.concatenate([drift.moved, drift.moved_frequent]))
    return Comparison(
        source=source.name,
        target=target.name,
        pairs=int(pairs),
        rmse=rmse,
        cosine=float(1 - distances / pairs),
        noise_sigma=rmse / math.sqrt(solution.source.output_dim(source.dim)),
        scale=solution.scale,
        held_out=held_out,
        overlap=_overlap(run, gathered, drift),
        by_rank=_by_rank(drift, target.rows),
        by_norm=_by_norm(drift),
        frequent_rows=frequent_rows,
        moved=moved[: len(drift.moved)],
        moved_frequent=moved[len(drift.moved) :],
        warnings=warnings,
        chance_cosine=float(
            (np.vdot(*drift.directions) - pairs + distances) / max(1, pairs**2 - pairs)
        ),
    ), drift


def _band(start: float, stop: float, totals: np.ndarray) -> Band:
    pairs, squares, distances = totals.tolist()
    return Band(start, stop, int(pairs), math.sqrt(squares / pairs), 1 - distances / pairs)


def _by_rank(drift: engine.DriftSummary, rows: int) -> list[Band]:
    totals = [drift.by_rank[:_MERGED_BINS].sum(axis=0), *drift.by_rank[_MERGED_BINS:]]
    edges = [0, *(min(2**n - 1, rows) for n in range(_MERGED_BINS, engine.RANK_BINS + 1))]
    return [_band(edges[n], edges[n + 1], each) for n, each in enumerate(totals) if each[0]]


def with_adjusted_scores(records: Ranked, sample: np.ndarray) -> Iterator[pa.Table]:
    """Add the column `adjusted`: by how many spreads a word moved more than is usual.

    What is usual comes from a `sample` of records, and goes by rank where that shows in the noise.
    """
    rows, distances = sample["target_row"], sample["cosine_distance"]
    by_rank = order_tells_noise(rows, distances)
    baseline = Baseline.of(frequency_by_row(rows * by_rank), distances)
    for table in records:
        frequencies = frequency_by_row(table["target_row"].to_numpy() * by_rank)
        adjusted = baseline.standardised(frequencies, table["cosine_distance"].to_numpy())
        yield table.append_column("adjusted", pa.array(adjusted))


def _by_norm(drift: engine.DriftSummary) -> list[Band]:
    """Group pairs by their target row's length, into bands of about equal count."""
    bins = np.flatnonzero(drift.by_length[:, 0])
    counts = drift.by_length[bins, 0]
    ranges = (np.cumsum(counts) - counts) * _LENGTH_RANGES // counts.sum()

    def edge(number: int) -> float:
        return float(2 ** ((number - engine.LENGTH_BINS // 2) / engine.BINS_PER_DOUBLING))

    joined = (bins[ranges == each] for each in np.unique(ranges))
    return [
        _band(edge(part[0]), edge(part[-1] + 1), drift.by_length[part].sum(axis=0))
        for part in joined
    ]


def _vectors(run: Run, gathered: Gathered, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    source = fetch_vectors(run, gathered.source, records["source_row"])
    return source, fetch_vectors(run, gathered.target, records["target_row"])


def _drawn(gathered: Gathered, drift: engine.DriftSummary) -> np.ndarray:
    """Return the records of a few random words."""
    is_drawn = np.isin(drift.sampled["source_row"], gathered.sample[:SAMPLE_WORDS])
    return drift.sampled[is_drawn][:SAMPLE_WORDS]


def _overlap(run: Run, gathered: Gathered, drift: engine.DriftSummary) -> list[Overlap]:
    """Measure how many neighbours the two sides share, for the first words and for random ones."""
    records, width = np.concatenate([drift.first, _drawn(gathered, drift)]), len(gathered.target)
    queries = _vectors(run, gathered, records)
    found = engine.neighbourhoods(run, gathered, queries, max(SIZES) + _OWN_PAIRS)

    def others(ids: np.ndarray, record: np.void) -> np.ndarray:
        rows, partners = np.divmod(ids, width)
        return ids[
            (ids != NO_ID) & (rows != record["source_row"]) & (partners != record["target_row"])
        ]

    lists = [
        (others(a, record), others(b, record))
        for a, b, record in zip(*(best.ids for best in found), records, strict=True)
    ]

    def agreement(some: list[tuple[np.ndarray, np.ndarray]], size: int) -> tuple[float, float]:
        shares = [len(np.intersect1d(a[:size], b[:size])) / size for a, b in some] or [0.0]
        return float(np.mean(shares)), float(np.std(shares))

    first, drawn = lists[: len(drift.first)], lists[len(drift.first) :]
    sizes = [size for size in SIZES if size < drift.by_rank[:, 0].sum()]
    return [Overlap(size, *agreement(first, size), *agreement(drawn, size)) for size in sizes]


def _with_neighbours(run: Run, gathered: Gathered, records: np.ndarray) -> list[Moved]:
    """Give some records their words, and their neighbours in each side's whole vocabulary."""
    sides = (gathered.source, records["source_row"]), (gathered.target, records["target_row"])
    before, after = (surroundings(run, table, IDENTITY, rows) for table, rows in sides)
    words = fetch_words(run, *sides[0])
    return [
        Moved(
            words[n],
            *record[:4],
            *(list(side[n].neighbors)[:_NEIGHBOURS_SHOWN] for side in (before, after)),
        )
        for n, record in enumerate(records.tolist())
    ]


def picture(
    run: Run, gathered: Gathered, solution: Solution, drift: engine.DriftSummary
) -> tuple[list[str], list[np.ndarray]]:
    """Return a few sampled words, and their points for a plot before and after mapping."""
    drawn = _drawn(gathered, drift)
    records = (drawn if len(drawn) else drift.first)[:_PICTURE_WORDS]
    source, target = _vectors(run, gathered, records)
    words = fetch_words(run, gathered.source, records["source_row"])
    return words, before_and_after(source, solution.source(source), solution.target(target))
