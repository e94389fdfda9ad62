"""Recognising and opening Parquet, and reading pandas's index, for embeddings and lists alike."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import pyarrow as pa

from bigalign.files.input_file import InputFile
from bigalign.messages.errors import Error
from bigalign.tabular.schemas import UNNAMED_INDEX


def is_parquet(file: InputFile) -> bool:
    """Return whether the file is Parquet, judged by its first bytes."""
    return file.head.startswith(b"PAR1\x15") or (
        file.head[:4] == b"PAR1" and (file.name.endswith(".parquet") or bool(file.parts))
    )


class ParquetStream:
    """A Parquet file that is read a page at a time, on the caller's thread.

    One row group may hold the entire table. And Arrow's own threads need the GIL to read a Python
    file, which can hang a process that stops reading early.
    """

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        import pyarrow.parquet as pq

        self._file = pq.ParquetFile(
            file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True, **options
        )
        self.metadata, self.schema = self._file.metadata, self._file.schema_arrow

    def batches(
        self, most_rows: int, columns: list[str] | None, groups: list[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        return self._file.iter_batches(most_rows, groups, columns, use_threads=False)


@contextmanager
def open_parquet(name: object, file: IO[bytes], footer: Any = None) -> Iterator[ParquetStream]:
    """Open a Parquet file. Damage that shows while it is read becomes an error that names it."""
    try:
        yield ParquetStream(file, metadata=footer)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):  # The storage's fault, not the file's.
            raise
        cause = str(error).strip().rstrip(".")
        raise Error(
            f"{name} is cut or corrupt Parquet ({cause}). Download or export it again."
        ) from None


def range_index(schema: pa.Schema, rows: int) -> tuple[str, range] | None:
    """Return the name and values of a RangeIndex that pandas kept in the metadata, or None."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        (index,) = schema.pandas_metadata["index_columns"]
        ids = range(index["start"], index["stop"], index["step"])
        name = UNNAMED_INDEX if index["name"] is None else str(index["name"])
        if len(ids) == rows and name not in schema.names:
            return name, ids
    return None
