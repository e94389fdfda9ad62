from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigalign.algorithms.fit import fit_inputs, fit_needs
from bigalign.algorithms.pairing import Match, pair_up, require_same_dim
from bigalign.engine.operations import drift as engine
from bigalign.engine.operations.drift_table import write_drift
from bigalign.engine.operations.gather import Gathered
from bigalign.engine.operations.lookup import fetch_vectors, fetch_words
from bigalign.engine.operations.reduce import only_zeros
from bigalign.engine.running.memory import Needs
from bigalign.errors import UsageError
from bigalign.feedback import warn
from bigalign.geometry.affine import IDENTITY, Solution
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.picture import before_and_after
from bigalign.geometry.topk import NOTHING
from bigalign.job.job import Job, PathName
from bigalign.job.maps import transform_for
from bigalign.mapping import Map, as_map
from bigalign.options import FitOptions
from bigalign.report.comparison import comparison_page

SIZES = (5, 10, 20, 50, 100)
SAMPLE_WORDS = 200
MOST_MOVED = 20
_FREQUENT_ROWS = 10_000
_NEIGHBOURS_SHOWN = 5
_PICTURE_WORDS = 30
_LENGTH_RANGES = 12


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
    """The pairs whose target row, or its length, is from `start` up to `stop`."""

    start: float
    stop: float
    pairs: int
    rmse: float
    cosine: float


@dataclass(frozen=True)
class Moved:
    word: str
    cosine_distance: float
    residual: float
    source_row: int
    target_row: int
    before: list[str]  # Its neighbours in the source,
    after: list[str]  # and in the target.


@dataclass(frozen=True)
class Comparison:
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


def compare(
    source: Any,
    target: Any,
    *,
    map: Map | PathName | None = None,
    no_align: bool = False,
    report: PathName | None = None,
    drift: PathName | None = None,
    **options: Any,
) -> Comparison:
    """Align `source` onto `target`, or take `map`, and measure how and where the two differ.

    `report` names an HTML page to write, and `drift` a table of every pair, farthest first. Takes
    the fit, input and run options.
    """
    job = Job("compare", options)
    fitting, fits = job.fitting, map is None and not no_align
    if map is not None and no_align:
        raise UsageError("--map and --no-align contradict each other. Choose one.")
    if not fits and replace(fitting, dictionary=None, ignore_case=False) != FitOptions():
        raise UsageError("With --map or --no-align nothing is fitted. Drop the fit options.")
    mapping = None if map is None else as_map(map)
    job.protect(map)
    moving, fixed = job.input(source, "source"), job.input(target, "target")
    page, table = job.file(report), job.file(drift)
    with job:
        if mapping:
            transform_for(mapping, "source", moving)
            transform_for(mapping, "target", fixed)
            if (fitted_with := mapping.options.get("dictionary")) and not job.dictionary:
                warn(
                    f"The map was fitted with the dictionary {fitted_with}, and words are paired "
                    "here by their spelling. Pass --dictionary to compare translations."
                )
        elif no_align:
            require_same_dim(moving, fixed)
        needs = Needs(held=8 * mapping.matrix.nbytes) if mapping else Needs()
        job.plan(fit_needs(job, moving, fixed) if fits else needs)

        match = Match(job.run, moving, fixed)
        gathered = pair_up(job.run, match, job.dictionary, None, fitting.ignore_case).gathered
        mapping = fit_inputs(job, match) if fits else mapping
        solution = mapping._solution if mapping else Solution(IDENTITY)
        frequent_rows = min(_FREQUENT_ROWS, math.ceil(len(gathered.target) / 10))
        surveyor = engine.DriftMeasure(
            solution, frequent_rows, MOST_MOVED, gathered.sample[:SAMPLE_WORDS]
        )
        survey = surveyor.survey(job.run, gathered)
        pairs, squares, distances = survey.by_rank.sum(axis=0)
        if not pairs:
            raise only_zeros(gathered)

        rmse, dim = math.sqrt(squares / pairs), solution.source.output_dim(moving.header.dim)
        overlap, moved, moved_frequent = _neighbourhoods(job, gathered, survey)
        result = Comparison(
            moving.name,
            fixed.name,
            int(pairs),
            rmse,
            float(1 - distances / pairs),
            rmse / math.sqrt(dim),
            solution.scale,
            mapping.held_out if mapping and fits else HeldOut(),
            overlap,
            _by_rank(survey, len(gathered.target)),
            _by_norm(survey),
            frequent_rows,
            moved,
            moved_frequent,
            job.warnings,
        )
        if page:
            how = (
                str(mapping)
                if fits
                else "Compared as they are."
                if no_align
                else "Compared through the given map."
            )
            page.write(
                comparison_page(result, how, *_picture(job, gathered, solution, survey)).encode()
            )
        if table:
            write_drift(job.run, gathered, solution, table.draft)
        return result


def _band(start: float, stop: float, totals: np.ndarray) -> Band:
    pairs, squares, distances = totals.tolist()
    return Band(start, stop, int(pairs), math.sqrt(squares / pairs), 1 - distances / pairs)


def _by_rank(survey: engine.DriftSummary, rows: int) -> list[Band]:
    merged = 5  # The first few doublings hold too few words to say anything.
    totals = [survey.by_rank[:merged].sum(axis=0), *survey.by_rank[merged:]]
    edges = [0, *(min(2**n - 1, rows) for n in range(merged, engine.RANK_BINS + 1))]
    return [_band(edges[n], edges[n + 1], each) for n, each in enumerate(totals) if each[0]]


def _by_norm(survey: engine.DriftSummary) -> list[Band]:
    """Neighbouring bins joined into ranges of about equal count."""
    bins = np.flatnonzero(survey.by_length[:, 0])
    counts = survey.by_length[bins, 0]
    ranges = (np.cumsum(counts) - counts) * _LENGTH_RANGES // counts.sum()

    def edge(number: int) -> float:
        return float(2 ** ((number - engine.LENGTH_BINS // 2) / engine.BINS_PER_DOUBLING))

    joined = (bins[ranges == each] for each in np.unique(ranges))
    return [
        _band(edge(part[0]), edge(part[-1] + 1), survey.by_length[part].sum(axis=0))
        for part in joined
    ]


def _vectors(job: Job, gathered: Gathered, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    source = fetch_vectors(job.run, gathered.source, records["source_row"])
    return source, fetch_vectors(job.run, gathered.target, records["target_row"])


def _neighbourhoods(
    job: Job, gathered: Gathered, survey: engine.DriftSummary
) -> tuple[list[Overlap], list[Moved], list[Moved]]:
    parts = survey.first, survey.sampled[:SAMPLE_WORDS], survey.moved, survey.moved_frequent
    records, width = np.concatenate(parts), len(gathered.target)
    found = engine.neighbourhoods(
        job.run, gathered, _vectors(job, gathered, records), max(SIZES) + _NEIGHBOURS_SHOWN
    )

    def others(ids: np.ndarray, record: np.void) -> np.ndarray:
        rows, partners = np.divmod(ids, width)
        return ids[
            (ids != NOTHING) & (rows != record["source_row"]) & (partners != record["target_row"])
        ]

    lists = [
        (others(a, record), others(b, record))
        for a, b, record in zip(*(best.ids for best in found), records, strict=True)
    ]
    ends = np.cumsum([len(part) for part in parts]).tolist()

    def agreement(some: list[tuple[np.ndarray, np.ndarray]], size: int) -> tuple[float, float]:
        shares = [len(np.intersect1d(a[:size], b[:size])) / size for a, b in some] or [0.0]
        return float(np.mean(shares)), float(np.std(shares))

    sizes = [size for size in SIZES if size < survey.by_rank[:, 0].sum()]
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
        zip(source_rows.tolist(), fetch_words(job.run, gathered.source, source_rows), strict=True)
    )
    target_word = dict(
        zip(target_rows.tolist(), fetch_words(job.run, gathered.target, target_rows), strict=True)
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
    return overlap, moved[: len(survey.moved)], moved[len(survey.moved) :]


def _picture(
    job: Job, gathered: Gathered, solution: Solution, survey: engine.DriftSummary
) -> tuple[list[str], list[np.ndarray]]:
    records = (
        survey.sampled[:_PICTURE_WORDS] if len(survey.sampled) else survey.first[:_PICTURE_WORDS]
    )
    source, target = _vectors(job, gathered, records)
    words = fetch_words(job.run, gathered.source, records["source_row"])
    return words, before_and_after(source, solution.source(source), solution.target(target))
