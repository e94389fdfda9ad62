"""An input file, pipe or zip member as a stream of decompressed bytes."""

from __future__ import annotations

import io
import os
import re
import shutil
import sys
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from typing import IO, Any

from bigalign.files import compression
from bigalign.files.location import Location
from bigalign.files.unsupported import MAP_MEMBERS, OTHER_ARCHIVES
from bigalign.messages.errors import Error, UsageError, quote

HEAD_BYTES = 2**21
SERIES_SETTINGS = ("name", "dictionary", "to", "counts")  # Of the inputs of `unify` and `track`.
SETTINGS = {  # Each with what it does, for those who put it elsewhere.
    "member": "names a file in a zip archive",
    "words": "names the word list of a matrix",
    "column": "names columns of a list, and follows the list's name",
    "key": "names the key's column in a table of vectors",
    "vector": "chooses among the columns of a table, or the matrices of a file",
    "limit": "keeps the first rows of an embedding",
    "order": "sorts the word list of a matrix",
    "score": "names the column of scores in a similarity test",
    "version": "names a version of a Lance or Delta table",
    "bytes": "vouches for a matrix of int8 or uint8",
    "name": "names an input of unify or track",
    "dictionary": "gives an input of unify its pairs",
    "to": "says where the dictionary of an input of unify leads",
    "counts": "gives an era of track its counts",
}
_FILE_SETTINGS = ("words", "dictionary", "counts")
_NOT_VECTORS = re.compile(
    r"(^|/)(\.|__MACOSX/)|(^|/)(readme|licen[cs]e|notice|copying|changelog)[^/]*$"
    r"|\.(md|json|pdf|html|rst)$",
    re.IGNORECASE,
)


def split_settings(name: str) -> tuple[str, dict[str, str]]:
    """Split `PATH#name=value,...` into the path and its settings, unless a file has that name.

    A setting that belongs to the file which an earlier one names is kept in that one's value.
    """
    marks = list(re.finditer(r"(?<=.)#(\w+)=", name))
    if not marks or os.path.exists(name):
        return name, {}
    starts = [mark.start() for mark in reversed(marks) if os.path.exists(name[: mark.start()])]
    starts += [mark.start() for mark in marks if mark[1] in SETTINGS] + [marks[-1].start()]
    path, file, settings = name[: starts[0]], "", dict[str, str]()
    # A further # is as good as a comma, so that what an error proposes can always be appended.
    for item in re.split(r"[,#](?=\w+=)", name[len(path) + 1 :]):
        setting, value = item.split("=", 1)
        if file and _is_for_file(setting, file, settings[file]):
            settings[file] += f"#{item}"
        elif setting in settings:
            raise UsageError(f"{Location.of(path)}: #{setting}= is given twice. Keep one.")
        else:
            settings[setting], file = value, setting if setting in _FILE_SETTINGS else file
    if unknown := settings.keys() - SETTINGS:
        raise UsageError(
            f"{Location.of(path)}: unknown setting {quote(min(unknown))} after '#'. "
            f"Choose from {', '.join(SETTINGS)}."
        )
    return path, settings


def _is_for_file(setting: str, file_setting: str, file: str) -> bool:
    """Return whether a setting is for the file named before it, and not for the input."""
    if setting == "member":
        return bool(re.search(r"(?i)\.zip($|[#?])", file))
    # The input keeps a word list's column, since that list may also lie beside it, unnamed.
    return setting == "column" and file_setting != "words"


def refuse_settings(name: object, unused: Collection[str]) -> None:
    """Refuse settings that would have no effect where they stand."""
    if unused:
        setting = min(unused)
        raise UsageError(
            f"{name}: #{setting}= has no meaning here. It {SETTINGS[setting]}. Drop #{setting}=."
        )


def with_settings(name: str, **more: str) -> str:
    """Return `PATH#name=value,...` with these settings added or replaced."""
    path, settings = split_settings(name)
    return f"{path}#{','.join(map('='.join, (settings | more).items()))}"


def here_or_beside(name: str, other: Location) -> str:
    """Return the name of a file that a setting of `other` gives, which may be relative to that."""
    path = split_settings(name)[0]
    is_beside = not Location.of(path).exists() and (other.parent / path).exists()
    return (other.parent / path).url + name[len(path) :] if is_beside else name


def as_text(start: bytes) -> str:
    """Decode the start of a file. Bytes that are not UTF-8 become lone surrogates."""
    return start.decode("utf-8-sig", "surrogateescape")


def as_utf8(start: bytes) -> bytes:
    """Return the start of a file without its byte order mark, for parsers that work on bytes."""
    return as_text(start).encode(errors="surrogateescape")


class _PrefixedStream(io.RawIOBase):
    """A stream of the bytes already read from a pipe, followed by the rest of the pipe."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._start.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]


class InputFile:
    """An input file, pipe or zip member, read as decompressed bytes. `head` holds the first."""

    def __init__(
        self, location: Location, settings: dict[str, str] | None = None, label: str | None = None
    ) -> None:
        self.location, self.settings = location, settings or {}
        self.label = label or ("standard input" if location.label == "-" else str(location))
        self.name = location.name
        self.member: str | None = None
        self.parts: list[Location] = []  # When this is the first file of a folder: all of them.
        self.size: int | None = None  # Of the plain bytes; an estimate when they are compressed.
        self._pipe: IO[bytes] | None = None
        self.is_pipe = is_pipe(location)
        self._has_ranges = location.has_ranges()
        raw = sys.stdin.buffer if location.label == "-" else self._open_raw()
        start = raw.read(compression.MAGIC_BYTES)
        self.is_zip = start.startswith((b"PK\x03\x04", b"PK\x05\x06"))
        self._recognise_compression(start)
        if self.is_pipe:
            self._read_pipe_head(io.BufferedReader(_PrefixedStream(start, raw)))
        else:
            raw.close()
            self._read_file_head()

    def __str__(self) -> str:
        return f"{self.label}#member={ascii(self.member)[1:-1]}" if self.member else self.label

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"head": b""}  # Workers read the file itself.

    @property
    def is_seekable(self) -> bool:
        return self._has_ranges and not (self.is_pipe or self.is_zip or self.compression)

    @property
    def decoder_bytes(self) -> int:
        """The memory that decompressing the file takes. A window fills no further than the file."""
        return min(self._window_bytes, self.size or self._window_bytes)

    def _recognise_compression(self, start: bytes) -> None:
        self.compression = compression.by_content(start)
        with self._decompression_errors():
            self._window_bytes = compression.window_bytes(start)

    def _open_raw(self) -> IO[bytes]:
        if self.is_pipe:  # The resolved path of /dev/fd/63 names no file.
            return open(self.location.label, "rb")
        return self.location.open()

    def _read_pipe_head(self, pipe: IO[bytes]) -> None:
        plain = self.compression.open(pipe) if self.compression else pipe
        with self._decompression_errors():
            self.head = plain.read(HEAD_BYTES)
        self._pipe = io.BufferedReader(_PrefixedStream(self.head, plain))
        if len(self.head) < HEAD_BYTES:
            self.size = len(self.head)

    def _read_file_head(self) -> None:
        if self.is_zip:
            with self._decompression_errors(), self.location.open() as raw:
                entry = self._pick_member(zipfile.ZipFile(raw))
                self.member = self.name = entry.filename
                self.size = entry.file_size
                with zipfile.ZipFile(raw).open(entry) as member:
                    self._recognise_compression(member.read(compression.MAGIC_BYTES))
        elif "member" in self.settings:
            raise Error(f"{self} is not a zip archive, so it has no members. Drop #member=.")
        with self._streams() as (raw, plain):
            self.head = plain.read(HEAD_BYTES)
            size = self.size or self.location.size()
            if len(self.head) < HEAD_BYTES:
                self.size = len(self.head)
            elif size:
                self.size = size * len(self.head) // raw.tell() if self.compression else size

    def _pick_member(self, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
        """Return the zip member that `#member=` names, or else the only one with vectors."""
        files = [entry for entry in archive.infolist() if not entry.is_dir()]
        for marker, message in OTHER_ARCHIVES.items():
            if any(entry.filename.endswith(marker) for entry in files):
                raise Error(f"{self} {message}")
        likely = [entry for entry in files if not _NOT_VECTORS.search(entry.filename)]
        wanted = self.settings.get("member")
        if wanted is None and MAP_MEMBERS.issubset(archive.namelist()):
            raise Error(f"{self} is a map, not an embedding. Give it as MAP, or to Map.load.")
        found = likely if wanted is None else [e for e in files if e.filename == wanted]
        if len(found) != 1:
            if not likely:
                raise Error(f"{self} is a zip archive with no vector file in it. Check the path.")
            names = ", ".join(quote(entry.filename) for entry in likely[:20])
            problem = "holds several files" if wanted is None else f"has no {quote(wanted)}"
            raise Error(f"{self} {problem}. Add #member=NAME to its name, with one of: {names}.")
        if found[0].flag_bits & 1:
            raise Error(f"{self} is encrypted. Unzip it first.")
        return found[0]

    @contextmanager
    def _decompression_errors(self) -> Iterator[None]:
        """Turn a decompressor's exceptions inside the block into Errors that name the file."""
        kind = self.compression.name if self.compression else "zip"
        try:
            yield
        except EOFError:
            raise Error(
                f"{self}: the {kind} stream is cut short. Download the file again."
            ) from None
        except NotImplementedError as error:
            raise Error(f"{self}: {error}. Unzip it first.") from None
        except (*compression.CORRUPT, OSError) as error:
            # bz2 raises a plain OSError, where the storage's have an errno or a subclass.
            may_be_bz2 = kind == "bzip2" or self.is_zip
            is_bz2 = may_be_bz2 and type(error) is OSError and error.errno is None
            if not (isinstance(error, compression.CORRUPT) or is_bz2):
                raise
            raise Error(
                f"{self}: the {kind} data is cut or corrupt ({error}). Download the file again."
            ) from None

    @contextmanager
    def _streams(self, until: int | None = None) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        with self._decompression_errors(), ExitStack() as stack:
            raw = stack.enter_context(self.location.open(until))
            if self.member:
                raw = stack.enter_context(zipfile.ZipFile(raw).open(self.member))
            yield raw, stack.enter_context(self.compression.open(raw)) if self.compression else raw

    @contextmanager
    def open(self, until: int | None = None) -> Iterator[IO[bytes]]:
        """Open the decompressed bytes at their start. A pipe can be opened only once.

        `until` says that a seekable file will hardly be read beyond that byte.
        """
        if self._pipe:
            with self._decompression_errors():
                yield self._pipe
        else:
            with self._streams(until) as (_, plain):
                yield plain

    def unpack_to(self, location: Location) -> None:
        with self.open() as plain, location.create(self.size or 0, sync="never") as file:
            shutil.copyfileobj(plain, file, HEAD_BYTES)


def is_pipe(location: Location) -> bool:
    path = location.label
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return path == "-" or (location.is_local and is_special)


def require_present(location: Location) -> None:
    """Refuse a path at which there is nothing, and suggest a similar name."""
    if not is_pipe(location) and not location.exists():
        siblings = (
            location.parent.children() if location.is_local and location.parent.is_folder() else []
        )
        close = get_close_matches(location.name, siblings, n=1, cutoff=0.8)
        hint = f"Did you mean {quote(close[0])}?" if close else "Check the path."
        if re.search(rf"[#,?&;:]\s*({'|'.join(SETTINGS)})\b[^/]*$", location.name):
            hint = "Check the path, and write its settings as PATH#name=value,name=value."
        raise Error(f"{location}: no such file or folder. {hint}")


def open_file(name: str | os.PathLike[str], takes: Collection[str] = ("column",)) -> InputFile:
    """Open a single file, such as a dictionary, from `PATH#settings`. Its reader `takes` these."""
    path, settings = split_settings(os.fspath(name))
    require_present(location := Location.of(path))
    if not is_pipe(location) and location.is_folder():
        raise Error(f"{location} is a folder. Name a file.")
    refuse_settings(location, settings.keys() - {"member", *takes})
    return InputFile(location, settings)


def word_list_beside(matrix: Location) -> Location:
    """Return where a bare matrix keeps its words: MATRIX.words.txt."""
    return matrix.plus(".words.txt")
