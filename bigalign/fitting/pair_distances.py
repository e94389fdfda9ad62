"""Every pair's distance after mapping, as a sorted table for --outliers and --drift."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.engine.pairing.gather import Gathered, SourceRows, usable_pairs
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.sorting import Ranked, Ranking
from bigalign.engine.shuffling.spill import Shuffle, Spill, numbers, spill_by
from bigalign.engine.tables.views import read_rows
from bigalign.geometry.affine import Solution, cosines, lengths
from bigalign.model.table import Table

SCHEMA = pa.schema(
    {
        "word": pa.string(),
        "cosine_distance": pa.float64(),
        "residual": pa.float64(),
        "source_row": pa.int64(),
        "target_row": pa.int64(),
    }
)
COLUMNS = SCHEMA.names
_FARTHEST_FIRST = Ranking("cosine_distance", ("source_row", "target_row"))
_RECORD_BYTES = 120  # Beside its word, while it is sorted.
_SAMPLES_PER_RANGE = 64


def sort_drift(run: Run, gathered: Gathered, solution: Solution) -> Ranked:
    """Measure every pair's drift and sort the records, within the memory budget.

    Records are shuffled by source row to add their words, and then into ranges of distance that are
    small enough to sort.
    """
    source = gathered.source
    record_bytes = _RECORD_BYTES + 3 * source.header.word_bytes
    group_rows = run.group_rows(source, record_bytes)
    groups = math.ceil(len(source) / group_rows)
    scratch = run.scratch(gathered.count * RECORD.itemsize)
    ranges = Ranking.range_count(run, gathered.count * record_bytes)
    stride = max(1, gathered.count // (_SAMPLES_PER_RANGE * ranges))
    work = partial(_send_records, gathered, solution, scratch, group_rows, groups, stride)
    spills, samples = zip(*run.map("Measuring drift", work, gathered.groups), strict=True)
    by_row = Shuffle(spills, scratch)

    ranking = _FARTHEST_FIRST.cut(np.concatenate(samples), ranges)
    scratch = run.scratch(gathered.count * record_bytes // 2)
    nonempty = [group for group in range(groups) if by_row.size(group)]
    add_words = partial(_add_words, source, by_row, scratch, ranking)
    spills = run.map("Sorting drift", add_words, nonempty, unit="groups")
    return Ranked(ranking, Shuffle(spills, scratch))


def _send_records(
    gathered: Gathered,
    solution: Solution,
    scratch: Scratch | None,
    group_rows: int,
    groups: int,
    stride: int,
    group: range,
) -> tuple[Spill, np.ndarray]:
    """Measure some pairs' drift, and spill it by source row. Also return some of its sort keys."""
    records = np.concatenate(
        [
            np.empty(0, RECORD),
            *(records_of(solution, *pairs) for pairs in usable_pairs(gathered, [group])),
        ]
    )
    table = pa.table({name: records[name] for name in COLUMNS[1:]})
    sample = _FARTHEST_FIRST.keys(table)[::stride].copy()
    return spill_by(scratch, table, records["source_row"] // group_rows, groups), sample


def _add_words(
    source: Table, by_row: Shuffle, scratch: Scratch | None, ranking: Ranking, group: int
) -> Spill:
    """Add the source's words to one bucket of records, and spill them by range of distance."""
    table = pa.concat_tables(by_row.segments(group)).sort_by("source_row")
    words = read_rows(source, numbers(table, "source_row"), source.words)
    return ranking.spill(scratch, table.add_column(0, "word", words))


RECORD = np.dtype(
    [
        ("cosine_distance", float),
        ("residual", float),
        ("source_row", np.int64),
        ("target_row", np.int64),
        ("length", float),
    ]
)


def records_of(solution: Solution, source: SourceRows, target: np.ndarray) -> np.ndarray:
    """Map a batch of pairs, and return a RECORD of each one's distances and row numbers."""
    return moved_records(source, target, solution.source(source.vectors), solution.target(target))


def moved_records(
    source: SourceRows, target: np.ndarray, moved: np.ndarray, fixed: np.ndarray
) -> np.ndarray:
    distances = np.maximum(1 - cosines(moved, fixed), 0)
    fields = distances, lengths(moved - fixed), source.source_rows, source.target_rows
    return np.rec.fromarrays([*fields, lengths(target)], dtype=RECORD).view(np.ndarray)
