"""Writing a table as files in `name=value` folders, whatever the order of its rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.running.task import advance
from bigalign.engine.shuffling.spill import Spill
from bigalign.files.location import Location
from bigalign.formats.parquet.folders import part_name, rows_by_folder
from bigalign.formats.shared.encoder import Encoder
from bigalign.model.table import WHOLE_ROWS, Table


@dataclass(frozen=True)
class _Piece:
    """The rows of one chunk that go to one folder. A chunk that goes whole isn't spilled."""

    folder: str
    count: int
    chunk: range
    segment: int | None = None
    spill: Spill | None = None


def write_partitioned(
    run: Run, table: Table, writer: Encoder, root: Location, file_rows: int, title: str
) -> list[str]:
    """Write the table into `name=value` folders below `root`, and return the files' names.

    A folder gets a second file only when its first has `file_rows` rows.
    """
    columns = table.header.columns
    assert columns is not None
    fields = [field for field in columns.schema if field.name not in columns.only_in_paths]
    stored = replace(columns, schema=pa.schema(fields, columns.schema.metadata))
    writer = type(writer)(replace(table.header, columns=stored), writer.options)
    scratch = run.scratch()
    scatter = partial(_scatter, table, writer, columns.partitions, scratch)
    files: dict[str, list[_Piece]] = defaultdict(list)
    counts: dict[str, int] = defaultdict(int)
    for pieces in run.map("Partitioning rows", scatter, run.groups(table)):
        for piece in pieces:
            files[piece.folder + part_name(counts[piece.folder] // file_rows)].append(piece)
            counts[piece.folder] += piece.count
    sizes = [sum(piece.count for piece in pieces) for pieces in files.values()]
    run.map(title, partial(_write, table, writer, root), list(files.items()), sizes)
    return list(files)


def _scatter(
    table: Table, writer: Encoder, names: tuple[str, ...], scratch: Scratch | None, group: range
) -> list[_Piece]:
    """Split some chunks' rows by folder, and spill the chunks that go to more than one."""
    pieces: list[_Piece] = []

    def segments() -> Iterator[pa.Table]:
        number = 0
        for rows in table.scan(group, *WHOLE_ROWS):
            extras = table.extras(rows)
            assert extras is not None
            folders = rows_by_folder(extras.select(names))
            if len(folders) == 1:
                pieces.append(_Piece(next(iter(folders)), len(rows), rows))
            else:
                encoded = writer.encode(table.batch(rows))
                for folder, picks in folders.items():
                    pieces.append(_Piece(folder, len(picks), rows, number))
                    number += 1
                    yield encoded.take(picks)
            advance(len(rows))

    spill = Spill.write(scratch, segments())
    return [replace(piece, spill=spill) for piece in pieces]


def _write(table: Table, writer: Encoder, root: Location, file: tuple[str, list[_Piece]]) -> None:
    """Write one file from its pieces, joining small ones into row groups."""
    name, pieces = file

    def row_groups() -> Iterator[pa.Table]:
        held: list[pa.Table] = []
        count = 0
        for piece in pieces:
            if count + piece.count > table.step and held:
                yield pa.concat_tables(held)
                held, count = [], 0
            if piece.spill and piece.segment is not None:
                held.append(piece.spill.read(piece.segment))
            else:
                held.append(writer.encode(table.batch(piece.chunk)))
            count += piece.count
            advance(piece.count)
        yield pa.concat_tables(held)

    (root / name).parent.make_folder()
    with (root / name).create() as stream:
        writer.write(stream, row_groups())
