"""Maps kept beside their unwritten stores, so that a stopped run doesn't fit them again."""

from __future__ import annotations

from bigalign.files.location import Location
from bigalign.formats.shared.sink import Sink
from bigalign.formats.zarr.zarr_writer import StoreSink
from bigalign.job.job import Job
from bigalign.job.outcome import stored_outcome
from bigalign.maps import mapfile
from bigalign.results.mapping import Map


class SavedMaps:
    """A file for each output, which holds the job's recipe and then the map."""

    def __init__(self, job: Job) -> None:
        self._job, self._recipe = job, (job.recipe or "").encode()

    def _file(self, output: Sink) -> Location | None:
        return output.location.plus(".map.partial") if output.location and self._recipe else None

    def load(self, output: Sink) -> Map | None:
        """Return the map that the same command left for an output, in its store or beside it."""
        if isinstance(output, StoreSink) and (stored := stored_outcome([output]).maps):
            return stored[0]
        if (file := self._file(output)) and file.exists():
            recipe, _, content = file.read().partition(b"\n")
            return Map(mapfile.parse(content, file)) if recipe == self._recipe else None
        return None

    def save(self, output: Sink, mapping: Map) -> None:
        if file := self._file(output):
            file.write(self._recipe + b"\n" + mapping.to_bytes(), sync="now")
            self._job.how_to_resume = "Run the same command again to go on."

    def remove(self) -> None:
        for file in filter(None, map(self._file, self._job.outputs)):
            file.remove()
