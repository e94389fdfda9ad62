"""Writing text vectors, with a header line or without."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.model.table import Batch, word_bytes
from bigalign.sinks.encoder import Encoder


def print_rows(encoder: Encoder, words: pa.Array, vectors: np.ndarray, separator: str) -> bytes:
    """Print lines that read back to the same values, or as many digits of them as are wanted."""
    digits = encoder.options.digits
    if vectors.dtype != np.float64:
        from bigalign.kernels.printing import print_lines

        digits = digits or (0 if encoder.header.is_computed and vectors.itemsize == 4 else 9)
        vectors = np.require(vectors, np.float32, "C")
        return print_lines(*word_bytes(words), vectors, ord(separator), digits).data
    values = vectors.reshape(-1)
    printed = np.char.mod(f"%.{digits}g", values) if digits else values
    cells = pa.FixedSizeListArray.from_arrays(pa.array(printed).cast(pa.string()), vectors.shape[1])
    rows = pc.binary_join(cells.cast(pa.list_(pa.string())), separator)
    return word_bytes(pc.binary_join_element_wise(words, separator, rows, "\n", ""))[0].tobytes()


class GloveEncoder(Encoder):
    forbidden_in_words = r"[ \t\n\r]"
    is_text = True

    def encode(self, batch: Batch) -> bytes:
        return print_rows(self, batch.words, batch.vectors, " ")


class VecEncoder(GloveEncoder):
    def preamble(self) -> bytes:
        return b"%d %d\n" % (self.header.rows, self.header.dim)
