"""Signs of a broken export among an update's rows."""

from __future__ import annotations

import operator
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance
from bigalign.geometry.affine import Affine, lengths, nonzero
from bigalign.table import Table

_LENGTH_MARGIN = 3  # Times the span of nearly all the base's lengths.
_BULK = 10
_COMMONEST = 1000  # Of a task's repeated rows, so many are counted on.


@dataclass(frozen=True)
class Anomalies:
    zeros: int
    odd_lengths: int
    repeats: Counter[int]  # Rows that occur several times, by their hashes.

    def __add__(self, other: Anomalies) -> Anomalies:
        repeats = Counter(dict((self.repeats + other.repeats).most_common(_COMMONEST)))
        return Anomalies(self.zeros + other.zeros, self.odd_lengths + other.odd_lengths, repeats)

    @property
    def identical(self) -> int:
        return sum(count for count in self.repeats.values() if count >= _BULK)


def find_anomalies(run: Run, new: Table, transform: Affine, base: Table) -> Anomalies:
    """Lengths are judged after `transform`, against those of a few chunks of `base`."""
    usual = run.call("Sampling lengths", partial(_usual_lengths, base))
    work = partial(_anomalies, new, transform, usual)
    return run.fold(f"Checking {new.header.name}", work, run.groups(new), operator.add)


def _usual_lengths(base: Table) -> tuple[float, float]:
    steps = list(base.steps())
    chosen = {steps[n * (len(steps) - 1) // 2] for n in range(3)} if steps else set()
    found = np.concatenate([[], *(lengths(base.vectors(rows)) for rows in chosen)])
    if not found.any():
        return 0, np.inf
    low, high = np.quantile(found[found > 0], [0.001, 0.999])
    return low / _LENGTH_MARGIN, high * _LENGTH_MARGIN


def _anomalies(
    new: Table, transform: Affine, usual: tuple[float, float], group: range
) -> Anomalies:
    zeros, odd, hashes = 0, 0, []
    for rows in new.steps(group):
        vectors = new.vectors(rows)
        live = vectors[nonzero(vectors)]
        found = lengths(transform(live))
        zeros += len(rows) - len(live)
        odd += int(np.sum((found < usual[0]) | (found > usual[1])))
        bits = live.view(f"u{live.itemsize}")
        factors = np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)
        hashes.append(np.einsum("ij,j->i", bits, factors, dtype=np.uint64))
        advance(len(rows))
    values, counts = np.unique(np.concatenate(hashes), return_counts=True)
    repeats = Counter(
        dict(zip(values[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True))
    )
    return Anomalies(zeros, odd, repeats)
