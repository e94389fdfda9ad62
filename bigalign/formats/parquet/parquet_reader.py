"""Parquet, in one file or a folder of parts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import ReadOptions
from bigalign.engine.running.run import Run
from bigalign.files.input_file import InputFile
from bigalign.formats.parquet.parquet_parts import Parts
from bigalign.formats.parquet.row_groups import AllButVectors, RowGroups, VectorsInPlace
from bigalign.formats.shared.arrow_reader import ArrowReader
from bigalign.formats.shared.copying import stage
from bigalign.formats.shared.reader import FileReader
from bigalign.model.table import CHUNK_BYTES, Table
from bigalign.tabular.parquet_file import is_parquet
from bigalign.tabular.schemas import find_columns
from bigalign.tabular.weight_column import WEIGHT

_GROUP_COPIES = 3  # As stored, as decoded, and as a matrix.


class ParquetReader(ArrowReader, FileReader):
    format = "parquet"
    recognises = staticmethod(is_parquet)
    needs_seek = True
    most_bytes = None  # Keys and other columns can be any multiple of their encoded size.

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        FileReader.__init__(self, file, options, precision)
        self._files = parts = Parts(file)
        columns = find_columns(
            str(file), file.settings, parts.schema, parts.in_paths, parts.sample()
        )
        folders = tuple(name for name in parts.in_paths if name in columns.others)
        unstored = tuple(name for name in folders if name in parts.partitions)
        columns = replace(columns, partitions=folders, only_in_paths=unstored)
        ArrowReader.__init__(self, str(file), options, columns, parts.counts)

    def tables(self, part: int, names: list[str] | None, most_rows: int) -> Iterator[pa.Table]:
        return self._files.tables(part, names, most_rows)

    def in_place(self, run: Run) -> Table | None:
        """Leave the vectors in their row groups, if a task can hold one. Copy the other columns."""
        parts, columns = self._files, self.header.columns
        assert columns is not None
        stored = [name for name in parts.schema.names if name not in parts.partitions]
        vectors = list(columns.dimensions or [columns.vector])
        others = [name for name in columns.used if name not in vectors]
        others += [WEIGHT.name] * columns.has_weights + columns.others * self.keeps_extras
        rows = max(max(own, default=0) for own in parts.groups)
        size = max(parts.largest_group, rows * self.header.row_bytes)
        is_plain = set(vectors) <= set(stored) and set(columns.used) <= set(parts.schema.names)
        if not (is_plain and others and all(map(all, parts.groups))):
            return None
        # On one machine, each thread that wants rows of a large group would decode all of it.
        if size > 2 * CHUNK_BYTES and not (run.cluster and run.reserve(_GROUP_COPIES * size)):
            return None
        groups = RowGroups(parts)
        return VectorsInPlace(
            stage(run, AllButVectors(self, groups, others)), self, groups, vectors
        )
