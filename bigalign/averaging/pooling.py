"""The mean of each word's rows. Each task sums its own rows before the shuffle, so that a
frequent word can't overfill a bucket."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.engine.pairing.join import JoinIndex
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.running.task import advance
from bigalign.engine.shuffling.spill import Shuffle, Spill, column, numbers, spill_sorted
from bigalign.engine.shuffling.staging import Part, Staged, stage_batches
from bigalign.engine.tables.views import read_rows
from bigalign.geometry.affine import nonzero, working_type
from bigalign.model.table import Batch, Table, as_lists, as_matrix, split, within

_SUMMED_VALUES = 2**20  # At a time, in float64.


def pooled(run: Run, index: JoinIndex) -> Table:
    """Takes a table's join with itself, in which a row's partner is its word's first row."""
    table = index.source
    header = replace(
        table.header, dtype=working_type(table.header.dtype), weighted=True, columns=None
    )
    bucket_rows = run.group_rows(table, 8 * header.dim + 16)
    buckets = math.ceil(len(table) / bucket_rows)
    scratch = run.scratch(header.bytes + 16 * len(table))
    send = partial(_send_sums, index, scratch, bucket_rows, buckets)
    shuffle = Shuffle(run.map("Summing instances", send, index.groups), scratch)

    scratch = run.scratch(index.pairs * (header.row_bytes + header.word_bytes + 24))
    nonempty = [bucket for bucket in range(buckets) if shuffle.size(bucket)]
    receive = partial(_receive_sums, index, shuffle, scratch, bucket_rows)
    parts = run.map("Pooling", receive, nonempty, [index.pairs // len(nonempty)] * len(nonempty))
    return Staged(header, parts, scratch)


def _slices(rows: int, dim: int) -> Iterator[slice]:
    return map(within, split(range(rows), max(1, _SUMMED_VALUES // dim)))


def _send_sums(
    index: JoinIndex, scratch: Scratch | None, bucket_rows: int, buckets: int, group: range
) -> Spill:
    from scipy.sparse import csr_array

    table = index.source
    partners = index.load(group).partners
    firsts, slots = np.unique(partners, return_inverse=True)
    counts = np.zeros(len(firsts), np.int64)
    sums = np.zeros((len(firsts), table.header.dim), working_type(table.header.dtype))
    for rows in table.scan(group, "vectors", "words"):
        vectors, its_slots = table.vectors(rows), slots[within(rows, group.start)]
        np.add.at(counts, its_slots, nonzero(vectors))
        for part in _slices(len(rows), table.header.dim):
            present, member = np.unique(its_slots[part], return_inverse=True)
            membership = csr_array((np.ones(len(member)), (member, np.arange(len(member)))))
            sums[present] += membership @ vectors[part].astype(np.float64)
        advance(len(rows))
    sent = pa.table({"first": firsts, "count": counts, "sum": as_lists(sums)})
    return spill_sorted(scratch, sent, firsts // bucket_rows, buckets)


def _receive_sums(
    index: JoinIndex, shuffle: Shuffle, scratch: Scratch | None, bucket_rows: int, bucket: int
) -> Part:
    table, start = index.source, bucket * bucket_rows
    size = min(bucket_rows, len(table) - start)
    sums, counts = np.zeros((size, table.header.dim)), np.zeros(size)
    is_first = np.zeros(size, bool)
    for segment in shuffle.segments(bucket):
        at, its_sums = numbers(segment, "first") - start, as_matrix(column(segment, "sum"))
        counts[at] += numbers(segment, "count")
        is_first[at] = True
        for part in _slices(len(at), table.header.dim):
            sums[at[part]] += its_sums[part]

    def batch(at: np.ndarray) -> Batch:
        means = (sums[at] / np.maximum(counts[at, None], 1)).astype(
            working_type(table.header.dtype)
        )
        return Batch(read_rows(table, at + start, table.words), means, weights=counts[at])

    present = np.flatnonzero(is_first)
    parts = split(range(len(present)), max(1, table.step // 4))
    return stage_batches(scratch, (batch(present[within(part)]) for part in parts))
