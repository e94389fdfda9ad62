"""Measuring how and where two embeddings in one space differ."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.engine.comparing import drift as engine
from bigalign.engine.comparing.drift_table import SortedDrift
from bigalign.engine.fitting.reduce import only_zeros
from bigalign.engine.pairing.gather import Gathered
from bigalign.engine.pairing.lookup import fetch_vectors, fetch_words
from bigalign.engine.running.run import Run
from bigalign.geometry.affine import Solution
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.picture import before_and_after
from bigalign.geometry.topk import NO_ID

SIZES = (5, 10, 20, 50, 100)
SAMPLE_WORDS = 200
MOST_MOVED = 20
_FREQUENT_ROWS = 10_000
_NEIGHBOURS_SHOWN = 5
_PICTURE_WORDS = 30
_LENGTH_RANGES = 12
_MERGED_BINS = 5  # The first few doublings hold too few words to say anything.
_LEAST_BAND = 50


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
        solution, frequent_rows, MOST_MOVED, gathered.sample[:SAMPLE_WORDS]
    )
    drift = measure.summarize(run, gathered)
    pairs, squares, distances, _ = drift.by_rank.sum(axis=0)
    if not pairs:
        raise only_zeros(gathered)
    rmse = math.sqrt(squares / pairs)
    overlap, moved, moved_frequent = _neighbourhoods(run, gathered, drift)
    return Comparison(
        source=source.name,
        target=target.name,
        pairs=int(pairs),
        rmse=rmse,
        cosine=float(1 - distances / pairs),
        noise_sigma=rmse / math.sqrt(solution.source.output_dim(source.dim)),
        scale=solution.scale,
        held_out=held_out,
        overlap=overlap,
        by_rank=_by_rank(drift, target.rows),
        by_norm=_by_norm(drift),
        frequent_rows=frequent_rows,
        moved=moved,
        moved_frequent=moved_frequent,
        warnings=warnings,
        chance_cosine=float(
            (np.vdot(*drift.directions) - pairs + distances) / max(1, pairs**2 - pairs)
        ),
    ), drift


def _band(start: float, stop: float, totals: np.ndarray) -> Band:
    pairs, squares, distances, _ = totals.tolist()
    return Band(start, stop, int(pairs), math.sqrt(squares / pairs), 1 - distances / pairs)


def _by_rank(drift: engine.DriftSummary, rows: int) -> list[Band]:
    totals = [drift.by_rank[:_MERGED_BINS].sum(axis=0), *drift.by_rank[_MERGED_BINS:]]
    edges = [0, *(min(2**n - 1, rows) for n in range(_MERGED_BINS, engine.RANK_BINS + 1))]
    return [_band(edges[n], edges[n + 1], each) for n, each in enumerate(totals) if each[0]]


def with_adjusted_scores(records: SortedDrift, by_rank: np.ndarray) -> Iterator[pa.Table]:
    """Add the column `adjusted`: each word's drift relative to words about as frequent.

    Rare words always move more. The score is the standard deviations by which a word's cosine
    distance exceeds that of words of like rank in the target.
    """
    totals: list[np.ndarray] = []  # Bins are joined until each holds enough pairs.
    pending = np.zeros(5)
    for number, row in enumerate(by_rank):
        pending = pending + np.append(row, row[0] * (number + 0.5))
        if pending[0] >= _LEAST_BAND and by_rank[number + 1 :, 0].sum() >= _LEAST_BAND:
            totals, pending = [*totals, pending], np.zeros(5)
    count, _, means, squares, logs = np.array([*totals, pending]).T
    means, logs = means / count, logs / count
    spreads = np.sqrt(np.maximum(squares / count - means**2, 1e-12))
    for table in records:
        at = np.log2(table["target_row"].to_numpy() + 1)
        excess = table["cosine_distance"].to_numpy() - np.interp(at, logs, means)
        yield table.append_column("adjusted", pa.array(excess / np.interp(at, logs, spreads)))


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


def _neighbourhoods(
    run: Run, gathered: Gathered, drift: engine.DriftSummary
) -> tuple[list[Overlap], list[Moved], list[Moved]]:
    """Return the overlap of neighbours, and the most moved of all words and of frequent ones."""
    parts = drift.first, drift.sampled[:SAMPLE_WORDS], drift.moved, drift.moved_frequent
    records, width = np.concatenate(parts), len(gathered.target)
    found = engine.neighbourhoods(
        run, gathered, _vectors(run, gathered, records), max(SIZES) + _NEIGHBOURS_SHOWN
    )

    def others(ids: np.ndarray, record: np.void) -> np.ndarray:
        rows, partners = np.divmod(ids, width)
        return ids[
            (ids != NO_ID) & (rows != record["source_row"]) & (partners != record["target_row"])
        ]

    lists = [
        (others(a, record), others(b, record))
        for a, b, record in zip(*(best.ids for best in found), records, strict=True)
    ]
    ends = np.cumsum([len(part) for part in parts]).tolist()

    def agreement(some: list[tuple[np.ndarray, np.ndarray]], size: int) -> tuple[float, float]:
        shares = [len(np.intersect1d(a[:size], b[:size])) / size for a, b in some] or [0.0]
        return float(np.mean(shares)), float(np.std(shares))

    sizes = [size for size in SIZES if size < drift.by_rank[:, 0].sum()]
    overlap = [
        Overlap(
            size, *agreement(lists[: ends[0]], size), *agreement(lists[ends[0] : ends[1]], size)
        )
        for size in sizes
    ]

    listed, near = (
        records[ends[1] :],
        [(a[:_NEIGHBOURS_SHOWN], b[:_NEIGHBOURS_SHOWN]) for a, b in lists[ends[1] :]],
    )
    source_rows = np.concatenate([listed["source_row"], *(a // width for a, _ in near)])
    target_rows = np.concatenate([b % width for _, b in near])
    source_word = dict(
        zip(source_rows.tolist(), fetch_words(run, gathered.source, source_rows), strict=True)
    )
    target_word = dict(
        zip(target_rows.tolist(), fetch_words(run, gathered.target, target_rows), strict=True)
    )
    moved = [
        Moved(
            source_word[row],
            distance,
            residual,
            row,
            partner,
            [source_word[each] for each in (a // width).tolist()],
            [target_word[each] for each in (b % width).tolist()],
        )
        for (distance, residual, row, partner, _), (a, b) in zip(listed.tolist(), near, strict=True)
    ]
    return overlap, moved[: len(drift.moved)], moved[len(drift.moved) :]


def picture(
    run: Run, gathered: Gathered, solution: Solution, drift: engine.DriftSummary
) -> tuple[list[str], list[np.ndarray]]:
    """Return a few sampled words, and their points for a plot before and after mapping."""
    records = drift.sampled[:_PICTURE_WORDS] if len(drift.sampled) else drift.first[:_PICTURE_WORDS]
    source, target = _vectors(run, gathered, records)
    words = fetch_words(run, gathered.source, records["source_row"])
    return words, before_and_after(source, solution.source(source), solution.target(target))
