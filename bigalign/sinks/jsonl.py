"""Writing JSON Lines."""

from __future__ import annotations

import json
import math
from typing import Any

import pyarrow as pa

from bigalign.arguments.options import OutputOptions
from bigalign.formats import records
from bigalign.model.keys import as_words, key_type_of
from bigalign.model.table import Batch, Header
from bigalign.sinks.encoder import Encoder
from bigalign.sinks.text import print_rows


def _finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None throughout a nested value."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class JsonLinesEncoder(Encoder):
    keeps_columns = True
    is_text = True

    def __init__(self, header: Header, options: OutputOptions) -> None:
        super().__init__(header, options)
        self._columns = records.output_columns(header, as_list=True)

    def encode(self, batch: Batch) -> bytes:
        columns, dump = self._columns, json.JSONEncoder(ensure_ascii=False, default=str).encode
        table, cells = records.encode(self.header.name, columns, batch), []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name == columns.vector:
                blank = pa.repeat("", len(batch))
                printed = bytes(print_rows(self, blank, batch.vectors, ","))
                texts = [f"[{line[1:]}]" for line in printed.decode().splitlines()]
            elif key_type_of(column.type) == "integer":
                texts = as_words(column).fill_null("null").to_pylist()
            else:
                column = as_words(column) if key_type_of(column.type) else column
                texts = [dump(_finite(value)) for value in column.to_pylist()]
            label = dump(name)
            cells.append([f"{label}:{text}" for text in texts])
        return "".join(f"{{{','.join(row)}}}\n" for row in zip(*cells, strict=True)).encode()
