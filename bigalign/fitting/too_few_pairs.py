"""Why few words pair. Each likely cause is tried, and named only if it would gain many."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.pairing.join import NO_ROW, keys
from bigalign.engine.pairing.lookup import find_rows
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import View, head
from bigalign.model.table import Table

ENOUGH = 0.8  # When this share pairs, no cause is sought.
_SAMPLE_ITEMS, _SAMPLE_ROWS, _ORDER_ROWS = 5_000, 200_000, 1_000
_SWAPPED = "Its columns look swapped: the other way round makes {}. Put the source's words first."


class _Decomposed(View):
    def words(self, rows: range) -> pa.Array:
        return pc.utf8_normalize(self.base.words(rows), "NFD")


def causes_of_few_shared(run: Run, source: Table, target: Table, ignore_case: bool) -> list[str]:
    """Explain why two vocabularies share few words, a sentence for each likely cause.

    Only the first rows are compared, so this takes the same short time at any size.
    """
    found = []
    if source.header.key_type == target.header.key_type == "text":
        sample = keys(source, range(min(len(source), _SAMPLE_ITEMS)), False)
        found = _spelling(run, [head(target, _SAMPLE_ROWS)], [sample], ignore_case, exact=True)
    return found + _limits([source, target])


def causes_of_few_usable(
    run: Run, tables: Sequence[Table], columns: Sequence[pa.Array], ignore_case: bool
) -> list[str]:
    """Explain why few listed items can be used, a sentence for each likely cause.

    For a dictionary or a test set: an item is usable if each column's table has its word.
    """
    return _spelling(run, tables, _sample(columns), ignore_case, exact=False) + _limits(tables)


def usable_either_way(
    run: Run, tables: Sequence[Table], columns: Sequence[pa.Array], ignore_case: bool
) -> tuple[int, int]:
    """Count the usable pairs in a sample of a dictionary: as given, and with columns swapped."""
    columns = _sample(columns)
    return _usable(run, tables, columns, ignore_case), _usable(
        run, tables, columns[::-1], ignore_case
    )


def _sample(columns: Sequence[pa.Array]) -> list[pa.Array]:
    picks = np.arange(0, len(columns[0]), -(-len(columns[0]) // (4 * _SAMPLE_ITEMS)))
    return [column.take(picks) for column in columns]


def _usable(
    run: Run,
    tables: Sequence[Table],
    columns: Sequence[pa.Array],
    ignore_case: bool,
    exact: bool = False,
) -> int:
    rows = [
        find_rows(run, table, words, ignore_case=ignore_case, exact=exact)
        for table, words in zip(tables, columns, strict=True)
    ]
    return int((np.stack(rows) != NO_ROW).all(axis=0).sum())


def _spelling(
    run: Run, tables: Sequence[Table], columns: Sequence[pa.Array], ignore_case: bool, exact: bool
) -> list[str]:
    usable = partial(_usable, run, exact=exact)
    tried, found = len(columns[0]), []
    count = usable(tables, columns, ignore_case)
    lost, among = tried - count, f"of {tried:,} tried, up from {count:,}"

    def gains(would: int, share: float = 0.5) -> bool:
        return would - count > max(lost / 50, share * min(lost, count))

    is_cross = len(tables) == 2 and tables[0] is not tables[1]
    if is_cross and gains(would := usable(tables, columns[::-1], ignore_case)):
        found.append(_SWAPPED.format(f"{would:,} usable {among}"))
    decomposed = [_Decomposed(t) for t in tables], [pc.utf8_normalize(c, "NFD") for c in columns]
    if gains(would := usable(*decomposed, ignore_case), 0.1):
        found.append(
            f"Accents are in different Unicode forms, NFC and NFD: one form makes {would:,} usable "
            f"{among}. Convert the words to NFC, as `uconv -x nfc` does."
        )
    if not ignore_case and gains(would := usable(tables, columns, True)):
        found.append(f"Letter case differs: --ignore-case makes {would:,} usable {among}.")
    return found


def _limits(tables: Sequence[Table]) -> list[str]:
    return [
        f"{table.header.name} is in alphabetical order, so a limit keeps the start of the alphabet "
        "and not the frequent words. Read it whole, and limit only the other side, as PATH#limit=N."
        for table in {id(table): table for table in tables}.values()
        if table.header.is_limited and is_alphabetical(table)
    ]


def is_alphabetical(table: Table) -> bool:
    """Return whether its words ascend, at its start and far into it.

    A language model's vocabulary starts with an alphabet too, but goes on by frequency.
    """
    starts = {0, max(0, len(table) - _ORDER_ROWS) * 3 // 4}
    stretches = (range(start, min(len(table), start + _ORDER_ROWS)) for start in starts)
    return all(_ascend(keys(table, rows, False).to_pylist()) for rows in stretches)


def _ascend(words: list[str]) -> bool:
    """Return whether nearly all words ascend; collations disagree on the rest."""
    ascending = sum(a <= b or a.lower() <= b.lower() for a, b in pairwise(words))
    return len(words) >= 8 and ascending >= 0.9 * (len(words) - 1)
