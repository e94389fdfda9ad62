"""A file or folder, on this machine or behind an fsspec URL."""

from __future__ import annotations

import errno
import glob
import hashlib
import io
import mmap
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial, wraps
from pathlib import PurePath
from typing import IO, Any, Literal, TypeVar, cast
from uuid import uuid4

import numpy as np

from bigalign.files import disk, s3, transfers
from bigalign.files.faults import redact, with_retries
from bigalign.files.streams import CountedFile, RangeReader
from bigalign.files.survey import Survey
from bigalign.messages.errors import Error

Operation = TypeVar("Operation", bound=Callable[..., Any])
# When a local file must reach the disk: never, by a later `flush`, or before it takes its name.
Sync = Literal["never", "later", "now"]
_SAME_SCHEMES = {
    "s3a": "s3",
    "s3n": "s3",
    "gcs": "gs",
    "abfs": "az",
    "ssh": "sftp",
    "local": "file",
}
# What S3, local files, Azure and HTTP call the fields that change with a file.
_VERSIONS = ("ETag", "mtime", "LastModified", "etag", "last_modified", "Last-Modified")
_REMOTE_BLOCK_BYTES = 16 * 2**20
_COPY_PART_BYTES = 50 * 2**20
_MOST_UPLOAD_PARTS = 10_000
_S3 = s3.S3FileSystem()
_UNKNOWN_VERSION = uuid4().hex  # A file with no time or ETag counts as changed in a later run.


def _retried(operation: Operation) -> Operation:
    """Retry an operation on remote storage. Each of them is safe to repeat."""

    @wraps(operation)
    def retried(location: Location, *arguments: Any, **options: Any) -> Any:
        attempt = partial(operation, location, *arguments, **options)
        return attempt() if location.is_local else with_retries(attempt)

    return cast(Operation, retried)


def _is_same_file(one: str, other: PurePath) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


@contextmanager
def _upload(filesystem: Any, path: str, block_size: int) -> Iterator[IO[bytes]]:
    upload = filesystem.open(path, "wb", block_size=block_size)
    try:
        yield upload
        upload.close()
    except BaseException:
        with suppress(Exception):
            upload.discard()
        upload.closed = True  # Closing would commit what was written so far.
        raise


@dataclass(frozen=True)
class Location:
    """A file or folder, local or behind a URL.

    It prints as the user typed it, less credentials, and compares by its resolved URL.
    """

    url: str = field(repr=False)  # Absolute, since workers have another working directory.
    label: str = field(compare=False)

    @classmethod
    def of(cls, name: str | os.PathLike[str]) -> Location:
        name = os.fspath(name)
        scheme, is_url, rest = name.partition("://")
        scheme = _SAME_SCHEMES.get(scheme.lower(), scheme.lower())
        if is_url and scheme != "file":
            if scheme == "s3" and re.match(
                r"[^/]*@|[^/:]+:[^@]*@", rest
            ):  # An S3 client would echo them.
                raise Error(
                    f"{redact(name)}: credentials can't stand in an S3 URL. Set AWS_ACCESS_KEY_ID "
                    "and AWS_SECRET_ACCESS_KEY."
                )
            path, query = cls(f"{scheme}://{rest}", "").path_and_query
            return cls(path.rstrip("/") + query, redact(name.removesuffix(query)).rstrip("/"))
        path = os.path.realpath(os.path.expanduser(rest if is_url else name))
        path, name = (each.replace(os.path.sep, "/") for each in (path, name))
        return cls(path, name.rstrip("/") or name)

    def __str__(self) -> str:
        return self.label

    def __truediv__(self, child: str) -> Location:
        path, query = self.path_and_query
        return Location(f"{path.rstrip('/')}/{child}{query}", f"{self.label}/{child}")

    def plus(self, suffix: str) -> Location:
        """Return the location whose name is this one's with a suffix added."""
        path, query = self.path_and_query
        return Location(path + suffix + query, self.label + suffix)

    @property
    def path_and_query(self) -> tuple[str, str]:
        """The URL split before its query, which is often a token that every derived URL needs."""
        path = self.url.partition("?")[0] if self.is_http else self.url
        return path, self.url[len(path) :]

    @property
    def is_http(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def is_read_only(self) -> bool:
        """Whether the protocol is one over which a file can't appear whole or not at all."""
        return self.is_http or self.url.startswith(("sftp://", "ftp://"))

    def require_writable(self) -> None:
        if self.is_read_only:
            raise Error(
                f"{self}: this kind of URL is read, but not written. Name a local path or an "
                "object store."
            )

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_object_store(self) -> bool:
        """Whether many ranges of a file can be asked for at once."""
        return self.url.startswith(("s3://", "gs://", "az://", "abfss://"))

    @property
    def name(self) -> str:
        return self.label.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        path, query = self.path_and_query
        if not self.is_local and "/" not in path.partition("://")[2]:
            return self  # A bucket.
        return Location(os.path.dirname(path) + query, os.path.dirname(self.label) or ".")

    def holds(self, other: Location) -> bool:
        """Return whether `other` is this place or lies below it, however the two are spelt."""
        if other._as_prefix().startswith(self._as_prefix()):
            return True
        # Only the disk knows whether it ignores case, or shows one folder under two names.
        places = (path := PurePath(other.url), *path.parents)
        return self.is_local and other.is_local and any(_is_same_file(self.url, p) for p in places)

    def _as_prefix(self) -> str:
        """Return the URL in a standard spelling that ends in a slash, for comparing places."""
        if self.is_local:
            return os.path.normcase(self.url.rstrip("/") + "/")
        if chained := re.match(r"(?:\w+::)+(.*)", self.url):
            return Location.of(chained[1])._as_prefix()
        return self.path_and_query[0] + "/"

    @property
    def storage_options(self) -> dict[str, Any]:
        """The options with which fsspec opens this place."""
        if self.is_local or self.url.startswith("sftp://"):  # It hands all options to SSH.
            return {}
        # Other processes write beside us, so a cached listing would be a stale one.
        options: dict[str, Any] = {"use_listings_cache": False}
        if self.url.startswith("s3"):
            options["max_concurrency"] = 1  # Or s3fs asks for an object's size before every read.
        return options

    def object_store_options(self) -> dict[str, str]:
        """Return the options that send a client other than fsspec's to the same S3 server."""
        if not self.url.startswith("s3://"):
            return {}
        (filesystem, _), options = self._resolve(), {}
        if isinstance(filesystem, s3.S3FileSystem):
            client = s3.client().meta
        else:
            client = filesystem.s3.meta
            options = {
                "aws_access_key_id": filesystem.key,
                "aws_secret_access_key": filesystem.secret,
                "aws_session_token": filesystem.token,
                "aws_skip_signature": "true" if filesystem.anon else None,
            }
        if not client.endpoint_url.endswith(".amazonaws.com"):
            options |= {"aws_endpoint": client.endpoint_url, "aws_region": client.region_name}
            options["allow_http"] = str(client.endpoint_url.startswith("http:")).lower()
        return {name: value for name, value in options.items() if value}

    def _resolve(self) -> tuple[Any, str]:
        import fsspec

        if self.is_local:
            return fsspec.filesystem("file"), self.url
        if self.is_http:
            from bigalign.files.web import WebFileSystem

            return WebFileSystem(), self.url
        if self.url.startswith("s3://") and not fsspec.config.conf.keys() & {"s3", "s3a"}:
            return _S3, self.url.removeprefix("s3://")  # Settings for s3fs need s3fs.
        try:
            return fsspec.url_to_fs(self.url, **self.storage_options)
        except ImportError as error:
            remedy = "Install bigalign's s3 extra." if self.url.startswith("s3") else ""
            raise Error(f"{self}: {error}. {remedy}".strip()) from None
        except ValueError as error:
            raise Error(f"{self}: {redact(str(error))}. Check the URL.") from None

    def _s3_path(self) -> str | None:
        """Return `bucket/key` if our own S3 client serves this place."""
        if self.is_local:
            return None
        filesystem, path = self._resolve()
        return path if filesystem is _S3 else None

    @_retried
    def _info(self) -> dict[str, Any] | None:
        filesystem, path = self._resolve()
        try:
            return filesystem.info(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    @_retried
    def survey(self, earlier: Survey | None = None, with_metadata: bool = True) -> Survey | None:
        """List this place and its namesakes at once, where that spares many requests."""
        path = self._s3_path()
        return _S3.take_survey(path, earlier, with_metadata) if path and "/" in path else None

    def exists(self) -> bool:
        return self._info() is not None

    def is_folder(self) -> bool:
        return (self._info() or {}).get("type") == "directory"

    def size(self) -> int | None:
        return (self._info() or {}).get("size")

    def has_ranges(self) -> bool:
        """Return whether a part of the file can be read without all that precedes it."""
        return not self.is_http or (self._info() or {}).get("has_ranges", False)

    @_retried
    def fingerprint(self) -> str:
        """Return a string, of sizes and ETags or times, that changes when the content does."""

        def size_and_version(info: dict[str, Any]) -> str:
            version = next(filter(None, map(info.get, _VERSIONS)), _UNKNOWN_VERSION)
            return f"{info.get('size')}:{version}"

        if self.is_http or not self.is_folder():
            return size_and_version(self._info() or {})
        filesystem, path = self._resolve()
        found = sorted(filesystem.find(path, detail=True).items())
        files = [(name.removeprefix(path), size_and_version(info)) for name, info in found]
        return hashlib.sha256(repr(files).encode()).hexdigest()

    @_retried
    def children(self) -> list[str]:
        filesystem, path = self._resolve()
        try:
            found = [entry.rstrip("/") for entry in filesystem.ls(path, detail=False)]
        except FileNotFoundError:
            return []
        return sorted(entry.rpartition("/")[2] for entry in found if entry != path)

    @_retried
    def files(self) -> list[str]:
        """List every file below this folder, relative to it."""
        filesystem, path = self._resolve()
        found = (name[len(path) + 1 :] for name in filesystem.find(path))
        return [name for name in found if name and not name.endswith("/")]

    def is_empty(self) -> bool:
        """Return whether the folder holds nothing.

        Some object stores go on listing a subfolder after its last file is gone, so only files
        count there.
        """
        return not (self.children() if self.is_local else self.files())

    def open(self, until: int | None = None) -> IO[bytes]:
        """Open the file as a stream. A remote one is read ahead, but not beyond byte `until`."""
        if self.is_local:
            return io.BufferedReader(CountedFile(self.url))
        if self.is_object_store:
            if (size := self.size()) is None:
                raise FileNotFoundError(errno.ENOENT, "No such file", self.label)
            return io.BufferedReader(RangeReader(self.read, size, until))
        filesystem, path = self._resolve()
        file = filesystem.open(path, "rb", block_size=_REMOTE_BLOCK_BYTES)
        # fsspec's own readline takes no limit. SSH's files are no `io` streams, and buffered.
        return io.BufferedReader(file) if isinstance(file, io.IOBase) else file  # type: ignore[type-var]

    @_retried
    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        filesystem, path = self._resolve()
        content = filesystem.cat_file(path, start=start, end=stop)
        transfers.current().count(read=len(content))
        return content

    @_retried
    def read_into(self, buffer: np.ndarray, start: int) -> int:
        """Fill a buffer of bytes from the file, and return how many there were."""
        (filesystem, path), stop, filled = self._resolve(), start + len(buffer), 0
        if filesystem is _S3:
            pieces = _S3.pieces(path, start, stop)
        else:
            pieces = [filesystem.cat_file(path, start=start, end=stop)]
        for piece in pieces:
            # NumPy's copy lets other threads run, while fresh pages are slowly touched.
            buffer[filled : filled + len(piece)] = np.frombuffer(piece, np.uint8)
            filled += len(piece)
        transfers.current().count(read=filled)
        return filled

    def map_array(self) -> np.ndarray:
        """Map a local file into memory, so that only the pages that are touched are read."""
        with open(self.url, "rb") as file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)

    def prefetch(self) -> None:
        """Have the disk fetch a file while the processor is busy with the one before."""
        if self.is_local and hasattr(os, "posix_fadvise"):
            with suppress(OSError), open(self.url, "rb") as file:
                try:  # The advice is slow to give for a file that is cached already.
                    os.preadv(file.fileno(), [bytearray(1)], 0, os.RWF_NOWAIT)
                except (AttributeError, OSError):
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)

    def make_folder(self) -> None:
        if self.is_local:
            os.makedirs(self.url, exist_ok=True)

    @_retried
    def begin_upload(self) -> s3.Multipart | None:
        """Begin a file that stays invisible until it is completed, if the storage has such."""
        return s3.Multipart(path) if (path := self._s3_path()) else None

    @contextmanager
    def create(
        self, expected_bytes: int = 0, sync: Sync = "later", into: s3.Multipart | None = None
    ) -> Iterator[IO[bytes]]:
        """Write a file that appears whole or not at all, or else `into` an upload."""
        self.require_writable()
        if not self.is_local:
            filesystem, path = self._resolve()
            block_size = max(_REMOTE_BLOCK_BYTES, 2 * expected_bytes // _MOST_UPLOAD_PARTS)
            upload = (
                partial(s3.upload, into=into) if filesystem is _S3 else partial(_upload, filesystem)
            )
            with upload(path, block_size) as file:
                yield file
                transfers.current().count(written=file.tell())
            return
        temporary = f"{self.url}.{uuid4().hex[:8]}.tmp"
        try:
            raw = (io.FileIO if sync == "never" else disk.WriteBackFile)(temporary, "wb")
            with io.BufferedWriter(raw) as file:
                yield file
                transfers.current().count(written=file.tell())
            if sync == "now":
                disk.flush(temporary)
                Location(temporary, self.label).move_to(self)
            else:
                os.replace(temporary, self.url)
        except OSError as error:
            if error.filename in (None, temporary):
                error.filename = self.label
            raise
        finally:
            with suppress(OSError):
                os.remove(temporary)

    def flush(self) -> None:
        """Wait until this file or folder would outlast a power loss. An upload already would."""
        if self.is_local:
            disk.flush_tree(self.url)

    @_retried
    def write(self, *parts: Any, sync: Sync = "later") -> None:
        self.require_writable()
        if self.is_local:
            with self.create(sync=sync) as file:
                file.writelines(parts)
        else:
            filesystem, path = self._resolve()
            if filesystem is _S3:
                _S3.put_parts(path, parts)
            else:
                filesystem.pipe_file(path, b"".join(parts))
            transfers.current().count(written=sum(map(len, parts)))

    @_retried
    def write_new(self, content: bytes) -> None:
        """Write unless the file exists, in which case raise FileExistsError."""
        if self.is_local:  # fsspec's own first looks and then writes.
            with open(self.url, "xb") as file:
                file.write(content)
            return
        filesystem, path = self._resolve()
        try:
            filesystem.pipe_file(path, content, mode="create")
        except OSError:  # Servers word a failed condition in different ways.
            if self.exists():
                raise FileExistsError(errno.EEXIST, "File exists", self.label) from None
            raise

    @_retried
    def download_to(self, copy: Location) -> None:
        """Copy a remote file to a local one that needn't outlast a power loss."""
        filesystem, path = self._resolve()
        with copy.create(sync="never") as file:
            if filesystem is _S3:
                _S3.download(path, file)
            else:
                file.write(filesystem.cat_file(path))

    @_retried
    def copy_to(self, destination: Location, expected_bytes: int = 0) -> None:
        """Copy an immutable file, by a hard link or on the server if possible."""
        if self.is_local and destination.is_local:
            destination.remove()
            with suppress(OSError):  # Another device, or no hard links here.
                return os.link(self.url, destination.url)
        (filesystem, path), (other, new_path) = self._resolve(), destination._resolve()
        if filesystem is other and not self.is_local:
            if not self.url.startswith("s3"):
                return filesystem.cp_file(path, new_path)
            # Parts of the usual size would be too many for an object over 500 GB.
            part_bytes = max(_COPY_PART_BYTES, expected_bytes // _MOST_UPLOAD_PARTS + 1)
            if filesystem is _S3:
                return _S3.cp_file(path, new_path, expected_bytes, part_bytes)
            return filesystem.cp_file(path, new_path, block=part_bytes)
        return destination.write(self.read())

    def move_to(self, destination: Location) -> None:
        if self.is_local:
            os.replace(self.url, destination.url)
            disk.flush(destination.parent.url)
        else:
            self.copy_to(destination, self.size() or 0)
            self.remove_file()

    def remove_file(self) -> None:
        """Remove what is known to be a file, which on S3 spares a listing."""
        if path := self._s3_path():
            with suppress(FileNotFoundError):
                with_retries(partial(_S3.rm_files, [path]))
        else:
            self.remove()

    @_retried
    def remove(self) -> None:
        """Remove this file, or this folder with all that it holds."""
        with suppress(FileNotFoundError):
            if not self.is_local:
                filesystem, path = self._resolve()
                if filesystem is _S3:
                    _S3.rm_tree(path)
                elif found := filesystem.find(path):
                    if files := [glob.escape(name) for name in found if name[-1] != "/"]:
                        filesystem.rm(files)
                    for marker in (name for name in found if name[-1] == "/"):
                        filesystem.rm_file(marker)  # `rm` would strip its slash, and miss it.
                    # A bulk delete doesn't report the keys that it failed on.
                    left = filesystem.find(path, detail=True).items()
                    if any(info["type"] == "file" and name[-1] != "/" for name, info in left):
                        raise OSError(errno.EIO, "Some files were not deleted", self.label)
            elif os.path.isdir(self.url):
                shutil.rmtree(self.url)
            else:
                os.remove(self.url)
