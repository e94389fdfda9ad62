"""A file, a pipe or a folder of Parquet parts, whose format is told from its first bytes."""

from __future__ import annotations

import re
from posixpath import dirname

from bigalign.formats.folders import parts_of
from bigalign.messages.errors import Error, quote
from bigalign.sources.file_formats import reader_for
from bigalign.sources.key_list import KeyListReader, is_key_list
from bigalign.sources.reader import Reader
from bigalign.sources.source import Request, Source
from bigalign.storage.files import InputFile, is_pipe
from bigalign.storage.location import Location


class FileSource(Source):
    location: Location

    def fingerprint(self) -> str | None:
        return None if is_pipe(self.location) else self.location.fingerprint()

    def open(self, request: Request) -> Reader:
        file = self._file(request.settings)
        if file.is_zip and file.is_pipe:
            file = self._unpacked(file, request)
        if request.keys_only and is_key_list(file):
            self.format = "word list"
            return KeyListReader(file)
        reader = reader_for(file)
        self.format = reader.format
        if reader.needs_seek and not file.is_seekable:
            file = self._unpacked(file, request)
        return reader(file, request.options, request.precision)

    def _file(self, settings: dict[str, str]) -> InputFile:
        return InputFile(self.location, settings)

    def _unpacked(self, file: InputFile, request: Request) -> InputFile:
        """Copy a file's plain bytes to scratch space, where a reader can seek."""
        run, scratch = request.run, request.run.scratch()
        assert scratch is not None
        self.copies.append(scratch)
        copy = scratch.new_file()
        run.map(f"Unpacking {file.name}", file.unpack_to, [copy], unit="files", here=file.is_pipe)
        settings = {k: v for k, v in request.settings.items() if k != "member" or file.is_pipe}
        unpacked = InputFile(copy, settings, str(file))
        unpacked.name = unpacked.member or file.name
        return unpacked


class PartsSource(FileSource):
    def __init__(self, location: Location, settings: dict[str, str]) -> None:
        super().__init__(location, settings)
        self._parts = parts_of(location)
        if not self._parts:
            raise Error(f"{location} is a folder with no Zarr array or Parquet file. Name a file.")
        _require_one_table(location, self._parts)

    def _file(self, settings: dict[str, str]) -> InputFile:
        first = InputFile(self._parts[0], settings, str(self.location))
        first.parts = self._parts
        return first


def _require_one_table(folder: Location, parts: list[Location]) -> None:
    """Refuse parts in subfolders that are neither partitions nor numbered alike."""
    paths = (dirname(part.label.removeprefix(folder.label)) for part in parts)
    names = sorted({re.sub(r"/[^/=]+=[^/]*", "", path).lstrip("/") for path in paths})
    if len({re.sub(r"\d+", "0", name) for name in names}) > 1:
        shown = ", ".join(quote(name or ".") for name in names[:20])
        raise Error(
            f"{folder} has Parquet files in {shown}, which may be different tables, such as a "
            f"recommender's users and items. Name one, as in {folder / names[-1]}. If they are "
            "parts of one table, move them into one folder, or into subfolders named part=NAME."
        )
