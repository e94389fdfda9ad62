"""A file that is written under a temporary name, and renamed when the job commits."""

from __future__ import annotations

import os

from bigalign.files.location import Location
from bigalign.files.s3 import Multipart
from bigalign.formats.shared.sink import Output, exists_error
from bigalign.messages.errors import Error


class DraftFile(Output):
    location: Location

    def __init__(self, location: Location, token: str) -> None:
        self.location, self.draft = location, location.plus(f".{token}.partial")
        self.upload: Multipart | None = None  # In place of the draft, which S3 would have to copy.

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
        if self.upload:
            self.upload.complete()
            self.upload = None
        elif self.draft.exists():
            self.draft.flush()
            self.draft.move_to(self.location)

    def prepare(self) -> None:
        """Do what must precede the commit of the job's vectors."""

    def withdraw(self) -> None:
        """Undo `prepare`, because the vectors were not committed."""

    def abort(self) -> None:
        self.upload.abort() if self.upload else self.draft.remove()
