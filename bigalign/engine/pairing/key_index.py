"""Finding a word's row in the caller's process, without scanning the vocabulary again."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.pairing.join import NO_ROW, hash_words
from bigalign.model.table import Table, within

_FEW_WORDS = 32  # More are found sooner by one pass over the vocabulary.


class KeyIndex:
    """Finds a word's row by hashes that it builds as it reads.

    Four bytes of hash for each word. It grows as far as look-ups have had to read, so that the
    first one costs no more than a scan up to its word.
    """

    def __init__(self, table: Table) -> None:
        self._table, self._hashed = table, 0
        self._hashes: np.ndarray | None = None

    def rows_of(self, word: str) -> Iterator[int]:
        table, hashed = self._table, self._hashed
        if self._hashes is None:
            self._hashes = np.empty(len(table), np.uint32)
        sought = _hashes(pa.array([word]))[0]
        for row in np.flatnonzero(self._hashes[:hashed] == sought).tolist():
            if table.words(range(row, row + 1))[0].as_py() == word:
                yield row
        for rows in table.steps(range(hashed, len(table))):
            words = table.words(rows)
            self._hashes[within(rows)] = hashes = _hashes(words)
            self._hashed = max(self._hashed, rows.stop)
            yield from (
                rows[n] for n in np.flatnonzero(hashes == sought) if words[n].as_py() == word
            )

    def first_rows(self, words: list[str]) -> np.ndarray:
        if len(words) <= _FEW_WORDS:
            return np.array([next(self.rows_of(word), NO_ROW) for word in words], np.int64)
        encoded = pa.array(words, pa.string()).dictionary_encode()
        first = np.full(len(encoded.dictionary), NO_ROW).view(np.uint64)  # NO_ROW is the largest.
        for rows in self._table.steps():
            codes = (
                pc.index_in(self._table.words(rows), encoded.dictionary).fill_null(-1).to_numpy()
            )
            hits = np.flatnonzero(codes >= 0)
            np.minimum.at(first, codes[hits], (hits + rows.start).view(np.uint64))
        return first.view(np.int64)[encoded.indices.to_numpy()]


def _hashes(words: pa.Array) -> np.ndarray:
    return hash_words(words).astype(np.uint32)
