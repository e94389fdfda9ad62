"""Writing word2vec binary."""

from __future__ import annotations

import numpy as np

from bigalign.model.table import Batch
from bigalign.sinks.encoder import Encoder


class Word2vecEncoder(Encoder):
    forbidden_in_words = r"[ \n]"
    dtypes = ("float32",)

    def preamble(self) -> bytes:
        return b"%d %d\n" % (self.header.rows, self.header.dim)

    def encode(self, batch: Batch) -> bytes:
        rows = zip(batch.words.to_pylist(), np.ascontiguousarray(batch.vectors, "<f4"), strict=True)
        return b"".join(
            part for word, row in rows for part in (word.encode(), b" ", row.data, b"\n")
        )
