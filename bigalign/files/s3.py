"""S3 through botocore, which knows profiles, roles and regions, with fsspec's method names.

Threads on botocore move bytes for about half the processor time of s3fs, and nearly as little as
obstore, which would need botocore for credentials too.
"""

from __future__ import annotations

import errno
import io
import os
import re
import shutil
from base64 import b64encode
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial, reduce
from itertools import accumulate
from threading import Lock
from typing import IO, Any

from isal.isal_zlib import crc32

from bigalign.files import survey
from bigalign.files.faults import errno_of_status, with_retries
from bigalign.files.streams import PartWriter
from bigalign.files.transfers import map_together, together
from bigalign.messages.extras import optional_library

Info = dict[str, Any]

_CONNECTIONS = 256
_CACHED_BYTES = 2**20
_DELETED_AT_ONCE = 1000  # S3's limit.
_METADATA = r"(/\w+)?/zarr\.json"
_making_client: defaultdict[int, Lock] = defaultdict(Lock)  # By process, to outlast a fork.


def client() -> Any:
    """Return this process's client for the AWS settings that the environment has now."""
    settings = tuple((name, os.getenv(name)) for name in os.environ if name.startswith("AWS_"))
    with _making_client[os.getpid()]:
        return _client(os.getpid(), settings)


@cache
def _client(process: int, settings: tuple) -> Any:
    session = optional_library("botocore.session", "s3", "S3").Session()
    from botocore.config import Config

    # No date is used here, and parsing them is most of the cost of a listing.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    config = Config(
        max_pool_connections=_CONNECTIONS,
        connect_timeout=5,
        read_timeout=30,
        s3={"payload_signing_enabled": False},  # A checksum guards the body, far more cheaply.
    )
    return session.create_client("s3", config=config)


def _call(operation: str, path: str, **parameters: Any) -> Any:
    """Make one request about `bucket/key`, and raise a refusal as an OSError.

    A `Body` is a list of buffers.
    """
    own, (bucket, _, key) = client(), path.partition("/")
    if operation not in ("list_objects_v2", "delete_objects"):
        parameters["Key"] = key
    if "Body" in parameters:
        parameters["Body"] = _Body(parameters["Body"])
    if not operation.startswith(("get", "head", "list")):
        survey.outdate()
    if "Body" in parameters and own.meta.config.request_checksum_calculation == "when_supported":
        parameters["ChecksumCRC32"] = parameters["Body"].checksum()
    try:
        return getattr(own, operation)(Bucket=bucket, **parameters)
    except own.exceptions.ClientError as error:
        status, fault = (
            error.response["ResponseMetadata"]["HTTPStatusCode"],
            error.response["Error"],
        )
        number = errno.ERANGE if status == 416 else errno_of_status(status)
        raise OSError(number, fault.get("Message") or str(status), f"s3://{path}") from None


class _Body(io.RawIOBase):
    """Some buffers as the one file that botocore sends, without a copy of them all."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self._parts = [memoryview(part).cast("B") for part in parts if len(part)]
        self._bounds, self._position = [0, *accumulate(map(len, self._parts))], 0

    def __len__(self) -> int:
        return self._bounds[-1]

    def checksum(self) -> str:
        """Return the CRC32 as S3 takes it. botocore's own is several times as slow."""
        return b64encode(
            reduce(lambda crc, part: crc32(part, crc), self._parts, 0).to_bytes(4)
        ).decode()

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self))[whence]
        return self._position

    def read(self, size: int = -1) -> Any:
        if self._position >= len(self):
            return b""
        if size < 0:
            return b"".join(iter(partial(self.read, len(self)), b""))
        number = bisect_right(self._bounds, self._position) - 1
        piece = self._parts[number][self._position - self._bounds[number] :][:size]
        self._position += len(piece)
        return piece


def _pages(path: str, prefix: str, **parameters: Any) -> Iterator[dict[str, Any]]:
    while True:
        yield (page := _call("list_objects_v2", path, Prefix=prefix, **parameters))
        if not page.get("IsTruncated"):
            return
        parameters["ContinuationToken"] = page["NextContinuationToken"]


def _files_in(page: dict[str, Any], path: str) -> dict[str, Info]:
    bucket = path.partition("/")[0]
    return {
        f"{bucket}/{each['Key']}": {"type": "file", "size": each["Size"], "ETag": each.get("ETag")}
        for each in page.get("Contents", ())
    }


def _range(path: str, start: int, end: int | None) -> IO[bytes]:
    if end is not None and end <= start:
        return io.BytesIO()
    try:
        span = f"bytes={start}-{'' if end is None else end - 1}"
        return _call("get_object", path, Range=span)["Body"]
    except OSError as error:
        if error.errno != errno.ERANGE:  # The range begins beyond the object's end.
            raise
        return io.BytesIO()


def _as_prefix(path: str) -> str:
    key = path.partition("/")[2]
    return key and f"{key}/"


class S3FileSystem:
    """The operations that a `Location` needs. A path is `bucket/key`."""

    def take_survey(
        self, path: str, earlier: survey.Survey | None, with_metadata: bool
    ) -> survey.Survey | None:
        """Survey the files whose names begin like this path, unless they are too many to.

        An `earlier` survey still holds if the listing has the same files, with the same ETags.
        """
        with survey.consulting([]), suppress(FileNotFoundError, PermissionError):
            if not (page := next(_pages(path, path.partition("/")[2]))).get("IsTruncated"):
                files = _files_in(page, path)
                if earlier and earlier.files == files and all(f["ETag"] for f in files.values()):
                    return earlier
                names = [
                    n for n in files if with_metadata and re.fullmatch(_METADATA, n[len(path) :])
                ]
                contents = dict(zip(names, map_together(self.cat_file, names), strict=True))
                return survey.Survey(path, files, contents)
        return None

    def info(self, path: str) -> Info:
        def as_file() -> Info | None:
            with suppress(FileNotFoundError):
                head = _call("head_object", path)
                return {"type": "file", "size": head["ContentLength"], "ETag": head.get("ETag")}
            return None

        def is_folder() -> bool:
            with suppress(PermissionError):  # A file can be read without the right to list.
                return bool(next(_pages(path, _as_prefix(path), MaxKeys=1)).get("Contents"))
            return False

        if "/" not in path:
            next(_pages(path, "", MaxKeys=1))
            file, has_files = None, True
        elif (known := survey.files_around(path)) is not None:
            file, has_files = known.get(path), bool(self.find(path).keys() - {path})
        else:
            file, has_files = together([as_file, is_folder])  # type: ignore[assignment]
        if not (file or has_files):
            raise FileNotFoundError(errno.ENOENT, "No such file or folder", f"s3://{path}")
        return file or {"type": "directory", "size": 0}

    def find(self, path: str, detail: bool = True) -> dict[str, Info]:
        """Describe every file below a folder, with the empty objects that mark folders."""
        if (known := survey.files_around(path)) is None:
            pages = _pages(path, _as_prefix(path))
            return {name: info for page in pages for name, info in _files_in(page, path).items()}
        return {name: info for name, info in known.items() if name.startswith(f"{path}/")}

    def ls(self, path: str, detail: bool = False) -> list[str]:
        if survey.files_around(path) is not None:
            below = (name[len(path) + 1 :].partition("/")[0] for name in self.find(path))
            return [f"{path}/{name}" for name in set(below)]
        bucket, found = path.partition("/")[0], list[str]()
        for page in _pages(path, _as_prefix(path), Delimiter="/"):
            found += _files_in(page, path)
            found += (f"{bucket}/{each['Prefix']}" for each in page.get("CommonPrefixes", ()))
        return found

    def cat_file(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        if not start and end is None:
            known = survey.content_of(path)
            return _call("get_object", path)["Body"].read() if known is None else known
        return _range(path, start or 0, end).read()

    def pieces(self, path: str, start: int, end: int) -> Iterable[bytes]:
        """Read a range in pieces that stay in the processor's cache."""
        return iter(partial(_range(path, start, end).read, _CACHED_BYTES), b"")

    def pipe_file(self, path: str, content: bytes, mode: str = "overwrite") -> None:
        _call(
            "put_object", path, Body=[content], **({"IfNoneMatch": "*"} if mode == "create" else {})
        )

    def put_parts(self, path: str, parts: Iterable[Any]) -> None:
        _call("put_object", path, Body=parts)

    def download(self, path: str, file: IO[bytes]) -> None:
        shutil.copyfileobj(_call("get_object", path)["Body"], file, _CACHED_BYTES)

    def cp_file(self, path: str, new_path: str, size: int, part_bytes: int) -> None:
        """Copy an object on the server, and a large one in parts side by side."""
        bucket, _, key = path.partition("/")
        source = {"Bucket": bucket, "Key": key}
        if size <= part_bytes:
            _call("copy_object", new_path, CopySource=source)
            return
        upload = Multipart(new_path)

        def copy_part(number: int) -> None:
            span = f"bytes={number * part_bytes}-{min(size, (number + 1) * part_bytes) - 1}"
            upload.send("upload_part_copy", number, CopySource=source, CopySourceRange=span)

        try:
            map_together(copy_part, range(-(-size // part_bytes)))
            upload.complete()
        except BaseException:
            upload.abort()
            raise

    def rm_tree(self, path: str) -> None:
        """Remove a file, or a folder with all that it holds."""
        if (known := survey.files_around(path)) is None:
            pages = _pages(path, path.partition("/")[2])
            known = {name: info for page in pages for name, info in _files_in(page, path).items()}
        self.rm_files([name for name in known if name == path or name.startswith(f"{path}/")])

    def rm_files(self, names: list[str]) -> None:
        """Remove some files of one bucket. They needn't exist."""

        def delete(start: int) -> None:
            keys = [{"Key": n.partition("/")[2]} for n in names[start : start + _DELETED_AT_ONCE]]
            path = names[start]
            if _call("delete_objects", path, Delete={"Objects": keys, "Quiet": True}).get("Errors"):
                raise OSError(errno.EIO, "Some files were not deleted", f"s3://{path}")

        map_together(delete, range(0, len(names), _DELETED_AT_ONCE))


class Multipart:
    """An object that is put together from parts, which may arrive in any order."""

    def __init__(self, path: str) -> None:
        self._path, self._tags = path, dict[int, str]()
        self._id = _call("create_multipart_upload", path)["UploadId"]

    def send(self, operation: str, number: int, **content: Any) -> None:
        content |= {"UploadId": self._id, "PartNumber": number + 1}
        answer = with_retries(partial(_call, operation, self._path, **content))
        self._tags[number + 1] = answer.get("CopyPartResult", answer)["ETag"]

    def complete(self) -> None:
        parts = {"Parts": [{"PartNumber": n, "ETag": tag} for n, tag in sorted(self._tags.items())]}
        content = {"UploadId": self._id, "MultipartUpload": parts}
        with_retries(partial(_call, "complete_multipart_upload", self._path, **content))

    def abort(self) -> None:
        with suppress(Exception):
            _call("abort_multipart_upload", self._path, UploadId=self._id)


@contextmanager
def upload(path: str, part_bytes: int, into: Multipart | None = None) -> Iterator[Any]:
    """Yield a file to write, which appears only if the block ends well.

    `into` an upload that the caller has begun, it only sends the parts.
    """
    file = _Upload(path, part_bytes, into)
    try:
        yield file
        file.send_rest() if into else file.commit()
    except BaseException:
        if not into:
            file.discard()
        raise


class _Upload(PartWriter):
    """A file that is sent in parts while it is written, and appears on `commit`."""

    def __init__(self, path: str, part_bytes: int, multipart: Multipart | None) -> None:
        super().__init__(part_bytes)
        self._path, self._multipart = path, multipart

    def _request_for(self, number: int, pieces: list[bytes]) -> Callable[[], None]:
        self._multipart = self._multipart or Multipart(self._path)
        return partial(self._multipart.send, "upload_part", number, Body=pieces)

    def commit(self) -> None:
        if self._multipart is None:
            _call("put_object", self._path, Body=self._unsent)
        else:
            self.send_rest()
            self._multipart.complete()

    def discard(self) -> None:
        if self._multipart:
            with suppress(Exception):  # A part that arrived after the abort would be kept.
                self._transfers.finish_writes()
            self._multipart.abort()
