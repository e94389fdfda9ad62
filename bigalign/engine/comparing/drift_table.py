"""Every pair's drift as a sorted table, larger than memory if need be."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.engine.comparing.drift import RECORD, records_of
from bigalign.engine.fitting.reduce import usable_pairs
from bigalign.engine.pairing.gather import Gathered
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.spill import Shuffle, Spill, numbers, spill_by
from bigalign.engine.tables import read_rows
from bigalign.geometry.affine import Solution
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
_RECORD_BYTES = 120  # Beside its word, while it is sorted.
_SAMPLES_PER_RANGE = 64


@dataclass(frozen=True)
class SortedDrift:
    """Every pair's drift, in scratch space. Iterating gives tables of SCHEMA, farthest first."""

    shuffle: Shuffle
    ranges: int

    def __iter__(self) -> Iterator[pa.Table]:
        order = [(COLUMNS[1], "descending"), *((name, "ascending") for name in COLUMNS[3:])]
        for bucket in filter(self.shuffle.size, range(self.ranges)):
            yield pa.concat_tables(self.shuffle.segments(bucket)).sort_by(order)


def sort_drift(run: Run, gathered: Gathered, solution: Solution) -> SortedDrift:
    """Measure every pair's drift and sort the records, within the memory budget.

    Records are shuffled by source row to add their words, and then into ranges of distance that are
    small enough to sort.
    """
    source = gathered.source
    record_bytes = _RECORD_BYTES + 3 * source.header.word_bytes
    group_rows = run.group_rows(source, record_bytes)
    groups = math.ceil(len(source) / group_rows)
    scratch = run.scratch(gathered.count * RECORD.itemsize)
    ranges = math.ceil(2 * gathered.count * record_bytes / run.plan.largest_group)
    stride = max(1, gathered.count // (_SAMPLES_PER_RANGE * ranges))
    work = partial(_send_records, gathered, solution, scratch, group_rows, groups, stride)
    spills, samples = zip(*run.map("Measuring drift", work, gathered.groups), strict=True)
    by_row = Shuffle(spills, scratch)

    sample = np.sort(np.concatenate(samples))
    splitters = sample[np.arange(1, ranges) * len(sample) // ranges]
    scratch = run.scratch(gathered.count * record_bytes // 2)
    nonempty = [group for group in range(groups) if by_row.size(group)]
    add_words = partial(_add_words, source, by_row, scratch, splitters)
    spills = run.map("Sorting drift", add_words, nonempty, unit="groups")
    return SortedDrift(Shuffle(spills, scratch), ranges)


def _sort_keys(table: pa.Table) -> np.ndarray:
    """Return a key for each record that sorts by falling distance, and then by source row.

    By distance alone, all pairs that didn't move would fall into one range. NumPy orders complex
    numbers by their real part first.
    """
    return -numbers(table, "cosine_distance") + 1j * numbers(table, "source_row")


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
    sample = _sort_keys(table)[::stride].copy()
    return spill_by(scratch, table, records["source_row"] // group_rows, groups), sample


def _add_words(
    source: Table, by_row: Shuffle, scratch: Scratch | None, splitters: np.ndarray, group: int
) -> Spill:
    """Add the source's words to one bucket of records, and spill them by range of distance."""
    table = pa.concat_tables(by_row.segments(group)).sort_by("source_row")
    words = read_rows(source, numbers(table, "source_row"), source.words)
    table = table.add_column(0, "word", words)
    ranges = np.searchsorted(splitters, _sort_keys(table))
    return spill_by(scratch, table, ranges, len(splitters) + 1)
