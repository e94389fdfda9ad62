"""A file or folder, on this machine or behind an fsspec URL."""

from __future__ import annotations

import errno
import glob
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any
from uuid import uuid4

from bigalign.errors import Error

_REMOTE_BLOCK_BYTES = 16 * 2**20
_UNKNOWN_VERSION = uuid4().hex  # A file with no time or ETag is not known again by a later run.


def redact(text: str) -> str:
    """Drop the user information and the query of every URL: either may be a credential."""
    text = re.sub(r"(?<=://)[^\s/]*@|(?<=://)[^\s/:]+:[^\s@]*@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


@dataclass(frozen=True)
class Location:
    """Prints as the user typed it, less credentials; compares by where it leads."""

    url: str = field(repr=False)  # Absolute, since workers have another working directory.
    label: str = field(compare=False)

    @classmethod
    def of(cls, name: str | os.PathLike[str]) -> Location:
        name = os.fspath(name)
        if "://" in name and not name.startswith("file://"):
            return cls(name.rstrip("/"), redact(name).rstrip("/"))
        path = os.path.realpath(os.path.expanduser(name.removeprefix("file://")))
        return cls(path, name.rstrip("/") or name)

    def __str__(self) -> str:
        return self.label

    def __truediv__(self, child: str) -> Location:
        return Location(f"{self.url.rstrip('/')}/{child}", f"{self.label}/{child}")

    def plus(self, suffix: str) -> Location:
        return Location(self.url + suffix, self.label + suffix)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def name(self) -> str:
        return self.label.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return Location(os.path.dirname(self.url), os.path.dirname(self.label) or ".")

    def holds(self, other: Location) -> bool:
        return other.url == self.url or other.url.startswith(self.url + "/")

    def _resolve(self) -> tuple[Any, str]:
        import fsspec

        if self.is_local:
            return fsspec.filesystem("file"), self.url
        # Other processes write beside us, so a cached listing would be a stale one.
        options = {} if self.url.startswith("http") else {"use_listings_cache": False}
        try:
            return fsspec.url_to_fs(self.url, **options)
        except ImportError as error:
            remedy = "Install bigalign's s3 extra." if self.url.startswith("s3") else ""
            raise Error(f"{self}: {error}. {remedy}".strip()) from None
        except ValueError as error:
            raise Error(f"{self}: {redact(str(error))}. Check the URL.") from None

    def _info(self) -> dict[str, Any] | None:
        filesystem, path = self._resolve()
        try:
            return filesystem.info(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self) -> bool:
        return self._info() is not None

    def is_folder(self) -> bool:
        return (self._info() or {}).get("type") == "directory"

    def size(self) -> int | None:
        return (self._info() or {}).get("size")

    def fingerprint(self) -> str:
        """Changes when the file does: its size with its ETag or time."""

        def stamp(info: dict[str, Any]) -> str:
            version = info.get("ETag") or info.get("mtime") or info.get("LastModified")
            return f"{info.get('size')}:{version or _UNKNOWN_VERSION}"

        if not self.is_folder():
            return stamp(self._info() or {})
        filesystem, path = self._resolve()
        files = sorted(filesystem.find(path, detail=True).items())
        return hashlib.sha256(
            repr([(name, stamp(info)) for name, info in files]).encode()
        ).hexdigest()

    def children(self) -> list[str]:
        filesystem, path = self._resolve()
        try:
            found = [entry.rstrip("/") for entry in filesystem.ls(path, detail=False)]
        except FileNotFoundError:
            return []
        return sorted(entry.rpartition("/")[2] for entry in found if entry != path)

    def files(self) -> list[str]:
        """Every file below this folder, relative to it."""
        filesystem, path = self._resolve()
        return [name[len(path) + 1 :] for name in filesystem.find(path) if name != path]

    def open(self) -> IO[bytes]:
        if self.is_local:
            return open(self.url, "rb")
        filesystem, path = self._resolve()
        return filesystem.open(path, "rb", block_size=_REMOTE_BLOCK_BYTES)

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        filesystem, path = self._resolve()
        return filesystem.cat_file(path, start=start, end=stop)

    def make_folder(self) -> None:
        if self.is_local:
            os.makedirs(self.url, exist_ok=True)

    @contextmanager
    def create(self) -> Iterator[IO[bytes]]:
        """Write a file that appears whole or not at all."""
        if not self.is_local:
            filesystem, path = self._resolve()
            upload = filesystem.open(path, "wb", block_size=_REMOTE_BLOCK_BYTES)
            try:
                yield upload
            except BaseException:
                with suppress(Exception):
                    upload.discard()
                upload.closed = True  # Closing would commit what was written so far.
                raise
            upload.close()
            return
        aside = f"{self.url}.{uuid4().hex[:8]}.tmp"
        try:
            with open(aside, "wb") as file:
                yield file
            os.replace(aside, self.url)
        except OSError as error:
            if error.filename in (None, aside):
                error.filename = self.label
            raise
        finally:
            with suppress(OSError):
                os.remove(aside)

    def write(self, *parts: Any) -> None:
        if self.is_local:
            with self.create() as file:
                file.writelines(parts)
        else:
            filesystem, path = self._resolve()
            filesystem.pipe_file(path, b"".join(parts))

    def write_new(self, content: bytes) -> None:
        """Write unless the file exists, in which case raise FileExistsError."""
        filesystem, path = self._resolve()
        filesystem.pipe_file(path, content, mode="create")

    def copy_to(self, destination: Location) -> None:
        """Copy a file that is never changed in place, by the cheapest means at hand."""
        if self.is_local and destination.is_local:
            destination.remove()
            with suppress(OSError):  # Another device, or no hard links here.
                return os.link(self.url, destination.url)
        (filesystem, path), (other, new_path) = self._resolve(), destination._resolve()
        if filesystem is other and not self.is_local:
            return filesystem.cp_file(path, new_path)
        return destination.write(self.read())

    def move_to(self, destination: Location) -> None:
        if self.is_local:
            os.replace(self.url, destination.url)
        else:
            self.copy_to(destination)
            self.remove()

    def remove(self) -> None:
        """Remove this file, or this folder with all that it holds."""
        with suppress(FileNotFoundError):
            if not self.is_local:
                filesystem, path = self._resolve()
                if doomed := filesystem.find(path):
                    filesystem.rm([glob.escape(name) for name in doomed])
            elif os.path.isdir(self.url):
                shutil.rmtree(self.url)
            else:
                os.remove(self.url)


def is_storage_error(error: BaseException) -> bool:
    """The clients of object stores raise errors of their own for network faults."""
    library = type(error).__module__.partition(".")[0]
    return isinstance(error, OSError) or library in ("aiobotocore", "aiohttp", "botocore")


def explain(error: Exception) -> Error:
    """A storage failure as a message for the user."""
    if not isinstance(error, OSError):
        return Error(redact(f"{error}. Check the storage's address and credentials."))
    remedy = {
        errno.ENOSPC: "Free some space, or move the output or --scratch to another disk.",
        errno.EDQUOT: "Free some space, or move the output or --scratch to another disk.",
        errno.EFBIG: "Raise the limit on file size, or write to another disk.",
        errno.ENOENT: "Check the path.",
    }.get(error.errno or 0, "Check the path and its permissions, and run the command again.")
    place = f"{error.filename}: " if error.filename else ""
    cause = str(error.strerror or error).rstrip(".") or type(error).__name__
    return Error(redact(f"{place}{cause}. {remedy}"))


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_storage_error(error) and not isinstance(error, BrokenPipeError):
            raise explain(error) from error
        raise
