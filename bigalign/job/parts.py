"""An output that ends in `/`: a folder of Parquet parts, which workers write side by side."""

from __future__ import annotations

import re
from functools import partial

from bigalign.engine.running.run import Run
from bigalign.formats.folders import SUCCESS, UNFINISHED, part_name
from bigalign.job.destinations import FileDestination, exists_error
from bigalign.messages.errors import Error
from bigalign.model.table import Table, split
from bigalign.sinks.encoder import Encoder
from bigalign.sinks.partitions import write_partitioned
from bigalign.sinks.writing import write_rows
from bigalign.storage.location import Location

_PART_CHUNKS = 8
_SIGNATURE = b"bigalign\n"


def _is_ours(folder: Location) -> bool:
    """Spark's folders have the same names, but leave `_SUCCESS` empty."""
    names = folder.files() if folder.is_folder() else []
    markers = [name for name in names if name in (SUCCESS, UNFINISHED)]
    parts = [name for name in names if re.fullmatch(r"([^/]*=[^/]*/)*part-\d+\.parquet", name)]
    signed = any((folder / name).read() == _SIGNATURE for name in markers)
    return signed and len(markers) + len(parts) == len(names)


class PartsDestination(FileDestination):
    def __init__(self, location: Location, run: Run) -> None:
        super().__init__(location, run)
        self._run, self._retired = run, location.plus(".partial.old")

    def claim(self, overwrite: bool) -> None:
        location = self.location
        if _is_ours(self._retired):  # A run was killed while it published.
            self._retired.remove() if location.exists() else self._retired.move_to(location)
        if not location.exists() or (location.is_folder() and location.is_empty()):
            return
        if not _is_ours(location):
            raise Error(
                f"{location} exists and is not a folder of parts that bigalign wrote, so it is "
                "never replaced. Move it, or choose another name."
            )
        if not overwrite and not (location / UNFINISHED).exists():
            raise exists_error(location)

    def write_parts(self, table: Table, writer: Encoder) -> None:
        self.draft.make_folder()
        title, file_rows = f"Writing {self.location.name}", _PART_CHUNKS * table.step
        if table.header.columns and table.header.columns.partitions:
            names = write_partitioned(self._run, table, writer, self.draft, file_rows, title)
        else:
            ranges = list(split(range(len(table)), file_rows))
            names = list(map(part_name, range(len(ranges))))
            parts = [(rows, self.draft / name) for rows, name in zip(ranges, names, strict=True)]
            work = partial(write_rows, table, writer, None, 1)
            self._run.map(title, work, parts, list(map(len, ranges)))
        for name in set(self.draft.files()) - set(names):
            (self.draft / name).remove()  # What a killed worker was writing.

    def publish(self) -> None:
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
        self._run.map(f"Publishing {final.name}", _copy, copies, unit="files")
        (final / UNFINISHED).move_to(final / SUCCESS)


def _copy(places: tuple[Location, Location]) -> None:
    places[0].copy_to(places[1])
