"""The pass of generalised Procrustes: the moments of each input with the mean of the others."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigalign.engine.pairing.bundle import Bundle
from bigalign.engine.running.run import Run
from bigalign.fitting.reduce import summing_tasks
from bigalign.geometry.affine import Affine, lengths, nonzero, working_type
from bigalign.geometry.sums import Summation, Sums


@dataclass(frozen=True)
class Member:
    """How one of a bundle's tables takes part in the consensus."""

    weight: float
    summation: Summation
    partner: int | None  # The table that it was first fitted onto.
    admits: Callable[[np.ndarray, np.ndarray], np.ndarray] | None  # If that fit left pairs out.
    exploded_beyond: Callable[[np.ndarray], float] | None  # Unless every row is to count.
    top: int | None  # Only so many of its first rows count.


def sums_with_others(
    run: Run, bundle: Bundle, members: Sequence[Member], moves: Sequence[Affine]
) -> list[Sums]:
    """Sum each input's rows with the weighted mean of the others' moved rows of the same word."""
    dims = [header.dim for header in bundle.headers[: len(members)]]
    size = sum(
        each.summation.bytes(dim, max(dims)) for each, dim in zip(members, dims, strict=True)
    )
    count = summing_tasks(run, size, len(bundle.partitions))
    shards = [bundle.partitions[start::count] for start in range(count)]
    moves = [m.astype(working_type(h.dtype)) for m, h in zip(moves, bundle.headers, strict=False)]
    work = partial(_sums, bundle, members, moves)
    sizes = [len(shard) * bundle.partition_rows for shard in shards]
    return run.fold("Finding the consensus", work, shards, _add_each, sizes)


def _add_each(one: list[Sums], other: list[Sums]) -> list[Sums]:
    return list(map(operator.add, one, other))


def _sums(
    bundle: Bundle, members: Sequence[Member], moves: Sequence[Affine], partitions: list[int]
) -> list[Sums]:
    sums = [Sums() for _ in members]
    for batch in (b for each in partitions for b in bundle.batches(each, 2, len(members))):
        vectors = batch.vectors[: len(members)]
        moved = [move(rows) for move, rows in zip(moves, vectors, strict=True)]
        counts = _rows_that_count(members, vectors, batch.rows)
        weights = (counts * [[each.weight] for each in members]).astype(moved[0].dtype)
        for n, weight in enumerate(weights):
            moved[n] *= weight[:, None]
        total, total_weight, voices = sum(moved), weights.sum(axis=0), counts.sum(axis=0)
        for n, member in enumerate(members):
            has_others = counts[n] & (voices > 1)
            words = slice(None) if has_others.all() else has_others
            others = np.subtract(total, moved[n], out=moved[n], casting="same_kind")[words]
            others /= (total_weight - weights[n])[words, None]
            sums[n] += member.summation(vectors[n][words], others)
    return sums


def _rows_that_count(
    members: Sequence[Member], vectors: list[np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """Flag each table's rows, less those of zeros, exploded ones, and those that no fit kept."""
    present = np.stack(list(map(nonzero, vectors)))
    tested, passed = np.zeros_like(present), np.zeros_like(present)
    for n, member in enumerate(members):
        if member.partner is not None:
            both = present[n] & present[member.partner]
            tested[[n, member.partner]] |= both
            if member.admits and both.any():
                both[both] = member.admits(vectors[n][both], vectors[member.partner][both])
            passed[[n, member.partner]] |= both
    counts = present & (passed | ~tested)
    for n, member in enumerate(members):
        if member.top:
            counts[n] &= rows[n] < member.top
        if member.admits:  # It has bad rows, and those without a partner can't be told.
            counts[n] &= passed[n]
        if member.exploded_beyond and present[n].any():  # A fit may have seen only a sample.
            found = lengths(vectors[n])
            counts[n] &= found <= member.exploded_beyond(found[present[n]])
    return counts
