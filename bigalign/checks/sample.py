"""The sample of a fit's pairs that its checks look at."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigalign.engine.pairing.gather import Pairs
from bigalign.engine.pairing.lookup import fetch_words
from bigalign.engine.running.run import Run
from bigalign.geometry.validation import Validation
from bigalign.messages.finding import SHOWN_KEYS
from bigalign.model.table import Table


@dataclass(frozen=True)
class PairSample:
    """Some pairs, where they landed, and their tables. Each tuple has the source's part first."""

    run: Run
    tables: tuple[Table, Table]
    pairs: Pairs
    validation: Validation

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(table.header.name for table in self.tables)

    @property
    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        return self.pairs[0].vectors, self.pairs[1]

    @property
    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self.pairs[0].source_rows, self.pairs[0].target_rows

    def keys(self, places: np.ndarray, side: int = 0) -> tuple[str, ...]:
        """Return one side's keys of the first few of some pairs."""
        return tuple(fetch_words(self.run, self.tables[side], self.rows[side][places[:SHOWN_KEYS]]))
