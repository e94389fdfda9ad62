"""Writing Parquet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import IO

import pyarrow as pa

from bigalign.arguments.options import OutputOptions
from bigalign.formats.shared.encoder import Encoder
from bigalign.messages.errors import Error
from bigalign.model.table import Batch, Header
from bigalign.tabular import records


class ParquetEncoder(Encoder):
    keeps_columns = holds_batches = holds_integers = holds_weights = True
    is_stream = False

    def __init__(self, header: Header, options: OutputOptions) -> None:
        super().__init__(header, options)
        self._columns = records.stored_columns(header)

    def encode(self, batch: Batch) -> pa.Table:
        return records.encode(self.header.name, self._columns, batch)

    def write(self, file: IO[bytes], pieces: Iterable[pa.Table]) -> None:
        import pyarrow.parquet as pq

        # Floats gain nothing from a dictionary or from statistics, which cost most of the time.
        others = [*self._columns.keys, *self._columns.others]
        try:
            writer = pq.ParquetWriter(
                file,
                self._columns.schema,
                use_dictionary=others,
                write_statistics=others,
                write_page_checksum=True,
            )
        except pa.ArrowNotImplementedError as error:
            raise Error(f"{self.header.name}: {error} Drop that column, or write .jsonl.") from None
        with writer:
            for piece in pieces:
                writer.write_table(piece)
