"""Writing bare matrices, with their words in a list beside them."""

from __future__ import annotations

import io
import json
import struct

import numpy as np
from numpy.lib import format as npy

from bigalign.formats.shared.encoder import Encoder
from bigalign.model.table import Batch


class WordListEncoder(Encoder):
    forbidden_in_words = r"[\t\n\r]"

    def encode(self, batch: Batch) -> bytes:
        return "".join(f"{word}\n" for word in batch.words.to_pylist()).encode()


class _MatrixEncoder(Encoder):
    forbidden_in_words = WordListEncoder.forbidden_in_words
    holds_words = False

    def encode(self, batch: Batch) -> memoryview:
        return np.ascontiguousarray(batch.vectors, self.stored_type).data.cast("B")

    @property
    def stored_type(self) -> np.dtype:
        return np.dtype(self.header.integer_type or self.header.dtype).newbyteorder("<")


class NpyEncoder(_MatrixEncoder):
    holds_integers = True

    def preamble(self) -> bytes:
        header, stream = self.header, io.BytesIO()
        description = self.stored_type.str
        npy.write_array_header_1_0(
            stream,
            {"descr": description, "fortran_order": False, "shape": (header.rows, header.dim)},
        )
        return stream.getvalue()


class SafetensorsEncoder(_MatrixEncoder):
    def preamble(self) -> bytes:
        header = self.header
        tensor = {
            "dtype": f"F{8 * header.dtype.itemsize}",
            "shape": [header.rows, header.dim],
            "data_offsets": [0, header.bytes],
        }
        text = json.dumps({"vectors": tensor}).encode()
        text += b" " * (-len(text) % 8)
        return struct.pack("<Q", len(text)) + text
