"""An output that ends in `/`: a folder of Parquet parts, which workers write side by side."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from bigalign.arguments.options import OutputOptions
from bigalign.engine.running.run import Run
from bigalign.files.location import Location
from bigalign.formats.file_sink import FileSink
from bigalign.formats.parquet.folders import SUCCESS, UNFINISHED, part_name
from bigalign.formats.parquet.parquet_writer import ParquetEncoder
from bigalign.formats.parquet.partitions import write_partitioned
from bigalign.formats.shared.sink import exists_error, foreign_error
from bigalign.formats.shared.streaming import write_rows
from bigalign.formats.shared.weights import weighted_if_needed
from bigalign.model.table import Table, split

_PART_CHUNKS = 8
_SIGNATURE = b"bigalign\n"


def _is_ours(folder: Location) -> bool:
    """Return whether bigalign wrote a folder. Spark's look alike, but leave `_SUCCESS` empty."""
    names = folder.files() if folder.is_folder() else []
    markers = [name for name in names if name in (SUCCESS, UNFINISHED)]
    parts = [name for name in names if re.fullmatch(r"([^/]*=[^/]*/)*part-\d+\.parquet", name)]
    signed = any((folder / name).read() == _SIGNATURE for name in markers)
    return signed and len(markers) + len(parts) == len(names)


class PartsSink(FileSink):
    location: Location

    def __init__(self, run: Run, options: OutputOptions, location: Location) -> None:
        super().__init__(run, options, location, ParquetEncoder)
        self.draft, self._retired = self.files[0].draft, location.plus(".partial.old")

    def claim(self, overwrite: bool, recipe: str | None) -> None:
        location = self.location
        if _is_ours(self._retired):  # A run was killed while it published.
            self._retired.remove() if location.exists() else self._retired.move_to(location)
        if not location.exists() or (location.is_folder() and location.is_empty()):
            return
        if not _is_ours(location):
            raise foreign_error(location, "a folder of parts that bigalign wrote")
        if not overwrite and not (location / UNFINISHED).exists():
            raise exists_error(location)

    def write(self, table: Table, record: dict[str, Any], maps: list[bytes], link: bool) -> None:
        table = weighted_if_needed(self.run, table)
        writer = self.encoder(table.header, self.options)
        self.draft.make_folder()
        title, file_rows = f"Writing {self.location.name}", _PART_CHUNKS * table.step
        if table.header.columns and table.header.columns.partitions:
            names = write_partitioned(self.run, table, writer, self.draft, file_rows, title)
        else:
            ranges = list(split(range(len(table)), file_rows))
            names = list(map(part_name, range(len(ranges))))
            parts = [(rows, self.draft / name) for rows, name in zip(ranges, names, strict=True)]
            work = partial(write_rows, table, writer, None, 1)
            self.run.map(title, work, parts, list(map(len, ranges)))
        for name in set(self.draft.files()) - set(names):
            (self.draft / name).remove()  # What a killed worker was writing.

    def commit(self) -> None:
        final = self.location
        if final.is_local:
            self.draft.flush()
            (self.draft / SUCCESS).write(_SIGNATURE, sync="now")
            if _is_ours(final):
                final.move_to(self._retired)
            self.draft.move_to(final)
            if _is_ours(self._retired):
                self._retired.remove()
            return
        (final / UNFINISHED).write(_SIGNATURE)
        for name in set(final.children()) - {UNFINISHED}:
            (final / name).remove()
        copies = [(self.draft / name, final / name) for name in self.draft.files()]
        self.run.map(f"Publishing {final.name}", _copy, copies, unit="files")
        (final / UNFINISHED).move_to(final / SUCCESS)


def _copy(places: tuple[Location, Location]) -> None:
    places[0].copy_to(places[1])
