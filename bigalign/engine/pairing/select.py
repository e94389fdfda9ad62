"""A table's rows, filtered by their matches in a join."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.engine.pairing.join import NO_ROW, JoinIndex, Matches
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.spill import BucketCache
from bigalign.engine.tables.views import View, read_nonzero, read_rows, steps_holding
from bigalign.files import transfers
from bigalign.model.table import Reading, Table, joined, pieces

Rule = Callable[[Matches], np.ndarray]


def matched(matches: Matches) -> np.ndarray:
    return matches.partners != NO_ROW


def unmatched(matches: Matches) -> np.ndarray:
    return matches.partners == NO_ROW


class Subset(View):
    """Some of a table's rows, in their order."""

    @abstractmethod
    def base_rows(self, rows: range) -> np.ndarray: ...

    def expect(self, rows: range, reading: Reading = "vectors") -> None:
        if transfers.current().window:
            for part in self.steps(rows):
                steps_holding(self.base, self.base_rows(part), reading)

    def vectors(self, rows: range) -> np.ndarray:
        return read_rows(self.base, self.base_rows(rows), self.base.vectors)

    def words(self, rows: range) -> pa.Array:
        return read_rows(self.base, self.base_rows(rows), self.base.words)

    def weights(self, rows: range) -> np.ndarray:
        return read_rows(self.base, self.base_rows(rows), self.base.weights)

    def extras(self, rows: range) -> pa.Table | None:
        return read_rows(self.base, self.base_rows(rows), self.base.extras)


class Taken(Subset):
    """The rows with these ascending numbers."""

    def __init__(self, base: Table, rows: np.ndarray) -> None:
        super().__init__(base, rows=len(rows))
        self._rows = rows

    def base_rows(self, rows: range) -> np.ndarray:
        return self._rows[rows.start : rows.stop].astype(np.int64)


class Sliced(Subset):
    """A range of a table's rows."""

    def __init__(self, base: Table, rows: range) -> None:
        super().__init__(base, rows=len(rows))
        self._start = rows.start

    def base_rows(self, rows: range) -> np.ndarray:
        return self._start + np.asarray(rows)


def without_zeros(run: Run, table: Table) -> Table:
    live = run.map("Finding zeros", partial(read_nonzero, table), run.groups(table))
    return Taken(table, np.flatnonzero(np.concatenate([[], *live])))


class Selected(Subset):
    """The rows that a rule keeps."""

    def __init__(self, run: Run, index: JoinIndex, rule: Rule) -> None:
        self._index, self._rule, self._groups = index, rule, index.groups
        counts = run.map("Selecting rows", partial(_count, index, rule), self._groups)
        self._bounds = np.cumsum([0, *counts])
        self._loaded = BucketCache[int, np.ndarray]()
        super().__init__(index.source, rows=int(self._bounds[-1]))

    def base_rows(self, rows: range) -> np.ndarray:
        def load(group: int) -> np.ndarray:
            matches = self._index.load(self._groups[group])
            return matches.rows[self._rule(matches)]

        return joined(
            [self._loaded.get(group, load)[part] for group, part in pieces(self._bounds, rows)]
        )


def _count(index: JoinIndex, rule: Rule, group: range) -> int:
    return int(rule(index.load(group)).sum())
