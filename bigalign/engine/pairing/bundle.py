"""A join of any number of tables: every table's row of a word, brought to one task."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.engine.pairing.join import NO_ROW, hash_words, keys
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.running.task import advance
from bigalign.engine.shuffling.spill import Shuffle, Spill, column, numbers, spill_sorted
from bigalign.engine.tables.views import take
from bigalign.model.table import CHUNK_BYTES, Table, as_lists, as_matrix, split, within

_BATCH_WORDS = 2048
_JOINING_BYTES = 60  # For a row, beside its vector and three copies of its word.


@dataclass(frozen=True)
class WordRows:
    """Some words, with each table's first row of each. A table that lacks a word gives zeros."""

    words: pa.Array
    rows: np.ndarray  # Tables by words. NO_ROW where a table lacks the word.
    vectors: list[np.ndarray]  # A matrix for each table.


class Bundle:
    """Tables spilled into partitions by the hash of each word. Every row moves once."""

    def __init__(self, run: Run, tables: Sequence[Table], *, ignore_case: bool = False) -> None:
        self.headers = [table.header for table in tables]
        costs = [each.row_bytes + 3 * each.word_bytes + _JOINING_BYTES for each in self.headers]
        total = sum(len(table) * cost for table, cost in zip(tables, costs, strict=True))
        count = math.ceil(total / run.plan.receiving_bytes(total))
        count = max(count, min(run.slots, max(map(len, tables)) // _BATCH_WORDS))
        groups = [
            (n, rows)
            for n, table in enumerate(tables)
            for rows in split(range(len(table)), _group_rows(run, table, costs[n], total))
        ]
        scratch = run.scratch(total)
        work = partial(_scatter, tables, ignore_case, scratch, count)
        spills = run.map("Bundling words", work, groups, [len(rows) for _, rows in groups])
        self._shuffles = [
            Shuffle([s for (at, _), s in zip(groups, spills, strict=True) if at == n], scratch)
            for n in range(len(tables))
        ]
        self.partitions = list(range(count))
        self.partition_rows = sum(map(len, tables)) // count  # On average.

    def holding(self, share: float) -> list[int]:
        """Return the partitions that hold the words whose `hash_shares` are below `share`."""
        return self.partitions[: math.ceil(share * len(self.partitions))]

    def batches(
        self, partition: int, least: int, among: int, share: float = 1
    ) -> Iterator[WordRows]:
        """Yield a partition's words that at least `least` of the first `among` tables have.

        A `share` below 1 takes a sample, which is the same however many partitions there are.
        """
        for shuffle in self._shuffles:
            shuffle.expect(partition)
        parts = [self._load(n, partition) for n in range(len(self.headers))]
        encoded = pa.concat_arrays([words for words, _, _ in parts]).dictionary_encode()
        codes = np.split(encoded.indices.to_numpy(), np.cumsum([len(p[0]) for p in parts])[:-1])
        is_wanted = (
            np.bincount(np.concatenate(codes[:among]), None, len(encoded.dictionary)) >= least
        )
        if share < 1:
            is_wanted &= hash_shares(encoded.dictionary) < share
        slots = np.cumsum(is_wanted) - 1
        places = np.full((len(parts), int(is_wanted.sum())), NO_ROW, np.int32)
        for own_places, own in zip(places, codes, strict=True):
            backwards = np.flatnonzero(is_wanted[own])[::-1]  # So that a word's first row stays.
            own_places[slots[own[backwards]]] = backwards
        words = encoded.dictionary.filter(is_wanted)

        size = min(_BATCH_WORDS, CHUNK_BYTES // sum(each.row_bytes for each in self.headers))
        for batch in map(within, split(range(len(words)), max(1, size))):
            picked = list(zip(parts, places[:, batch], strict=True))
            rows = np.stack([rows[at] for (_, rows, _), at in picked])
            yield WordRows(words[batch], rows, [each.take(at, 0) for (_, _, each), at in picked])
            advance(int((rows != NO_ROW).sum()))

    def _load(self, table: int, partition: int) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        """Read one table's words, row numbers and vectors. The last two end with "no row"."""
        header, segments = self.headers[table], list(self._shuffles[table].segments(partition))
        words = [pa.array([], pa.string()), *(column(each, "word") for each in segments)]
        rows = [*(numbers(each, "row") for each in segments), np.array([NO_ROW])]
        vectors = [as_matrix(column(each, "vector")) for each in segments]
        vectors.append(np.zeros((1, header.dim), header.dtype))
        return pa.concat_arrays(words), np.concatenate(rows), np.concatenate(vectors)


def _group_rows(run: Run, table: Table, row_bytes: int, total_bytes: int) -> int:
    """Return as many rows as fit, so that the spills' segments are large, but fill every slot."""
    spread = max(table.step, total_bytes // (4 * run.slots * row_bytes))
    rows = min(spread, run.plan.largest_group // row_bytes)
    return rows // table.step * table.step or max(1, rows)


def hash_shares(words: pa.Array) -> np.ndarray:
    """Give each word a number from 0 up to 1, as if at random."""
    return (hash_words(words) >> np.uint64(32)) / 2**32


def _scatter(
    tables: Sequence[Table],
    ignore_case: bool,
    scratch: Scratch | None,
    partitions: int,
    group: tuple[int, range],
) -> Spill:
    table, rows = tables[group[0]], group[1]
    table.expect(rows)
    words = keys(table, rows, ignore_case)
    buckets = (hash_shares(words) * partitions).astype(np.min_scalar_type(partitions))
    order = np.argsort(buckets, kind="stable")
    moved = {
        "word": words.take(order),
        "row": rows.start + order,
        "vector": as_lists(take(table, rows.start + order)),
    }
    return spill_sorted(scratch, pa.table(moved), buckets[order], partitions)
