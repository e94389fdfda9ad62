"""A file that is written under a temporary name, and renamed when the job commits."""

from __future__ import annotations

import hashlib
import os

from bigalign.messages.errors import Error
from bigalign.sinks.sink import Output, exists_error
from bigalign.storage.location import Location


class DraftFile(Output):
    location: Location

    def __init__(self, location: Location, token: str) -> None:
        self.location, self.draft = location, location.plus(f".{token}.partial")

    def claim(self, overwrite: bool, recipe: str | None) -> None:
        location = self.location
        if self.is_current or not location.exists():
            return
        if location.is_folder() or (location.is_local and not os.path.isfile(location.url)):
            raise Error(f"{location} exists and is not a plain file. Choose another name.")
        if not overwrite:
            raise exists_error(location)

    def write(self, content: bytes) -> None:
        if not self.is_current:
            self.draft.write(content)

    def commit(self) -> None:
        if self.draft.exists():
            self.draft.flush()
            self.draft.move_to(self.location)

    def hold(self, batch: str) -> Location:
        """Rename the draft so that it outlives this run, until any run calls `release`."""
        if self.draft.exists():
            self.draft.flush()
            self.draft.move_to(self._held(batch))
        return self._held(batch)

    def release(self, batch: str) -> None:
        """Give the file held for this batch, if there is one, its final name."""
        if self._held(batch).exists():
            self._held(batch).move_to(self.location)

    def _held(self, batch: str) -> Location:
        return self.location.plus(f".{hashlib.sha256(batch.encode()).hexdigest()[:12]}.pending")

    def abort(self) -> None:
        self.draft.remove()
