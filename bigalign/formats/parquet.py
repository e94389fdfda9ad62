"""Recognising Parquet, and reading pandas's index from it, for embeddings and lists alike."""

from __future__ import annotations

from contextlib import suppress

import pyarrow as pa

from bigalign.formats.schemas import UNNAMED_INDEX
from bigalign.storage.files import InputFile


def is_parquet(file: InputFile) -> bool:
    """Return whether the file is Parquet, judged by its first bytes."""
    return file.head.startswith(b"PAR1\x15") or (
        file.head[:4] == b"PAR1" and (file.name.endswith(".parquet") or bool(file.parts))
    )


def range_index(schema: pa.Schema, rows: int) -> tuple[str, range] | None:
    """Return the name and values of a RangeIndex that pandas kept in the metadata, or None."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        (index,) = schema.pandas_metadata["index_columns"]
        ids = range(index["start"], index["stop"], index["step"])
        name = UNNAMED_INDEX if index["name"] is None else str(index["name"])
        if len(ids) == rows and name not in schema.names:
            return name, ids
    return None
