"""A file, a pipe or a folder of Parquet parts, whose format is told from its first bytes."""

from __future__ import annotations

from bigalign.files.input_file import InputFile, is_pipe
from bigalign.files.location import Location
from bigalign.formats.file_readers import reader_for
from bigalign.formats.key_list import KeyListReader, is_key_list
from bigalign.formats.parquet.folders import parts_of, require_one_table
from bigalign.formats.shared.reader import Reader
from bigalign.formats.shared.source import Request, Source
from bigalign.messages.errors import Error


class FileSource(Source):
    location: Location

    def fingerprint(self) -> str | None:
        return None if is_pipe(self.location) else self.location.fingerprint()

    def open(self, request: Request) -> Reader:
        file = self._file(request.settings)
        if file.is_zip and file.is_pipe:
            file = self._unpacked(file, request)
        if request.keys_only and is_key_list(file):
            self.format, self.takes = "word list", ("column",)
            return KeyListReader(file)
        reader = reader_for(file)
        self.format, self.takes = reader.format, reader.takes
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
        require_one_table(location, self._parts)

    def _file(self, settings: dict[str, str]) -> InputFile:
        first = InputFile(self._parts[0], settings, str(self.location))
        first.parts = self._parts
        return first
