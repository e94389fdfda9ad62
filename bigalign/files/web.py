"""The one client through which every file is read over HTTP.

fsspec's own takes any failure for a missing file, and needs a server with ranges and lengths.
"""

from __future__ import annotations

import errno
import io
import re
import string
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any
from urllib.parse import quote

import aiohttp
import yarl
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from bigalign.files.faults import Busy, errno_of_status, redact, with_retries
from bigalign.messages.errors import Error

_RANGE_BYTES = 16 * 2**20
_PIECE_BYTES = 2**20
_ZARR_MARKERS = ("zarr.json", ".zgroup", ".zarray")
_ZARR_METADATA = (*_ZARR_MARKERS, ".zattrs", ".zmetadata")
_SESSION = {
    # A download may take hours, and aiohttp would end it after five minutes.
    "timeout": aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=60),
    # Ranges count the stored bytes, and compression is told from the content.
    "auto_decompress": False,
    "headers": {"Accept-Encoding": "identity"},
    "requote_redirect_url": False,  # It would spoil a signature.
    "trust_env": True,  # For http_proxy, https_proxy and no_proxy.
}


class WebFileSystem(HTTPFileSystem):
    """Reads files over HTTP, and reports each failure as an OSError with a fitting errno."""

    def __init__(self) -> None:
        super().__init__(client_kwargs=_SESSION)

    def wait(self, url: str, request: Callable[..., Any], *arguments: Any) -> Any:
        """Run a coroutine. Its failures become OSErrors that name the URL."""
        try:
            return sync(self.loop, request, *arguments)
        except (aiohttp.ClientError, TimeoutError) as error:
            is_final = isinstance(error, aiohttp.ClientSSLError | aiohttp.InvalidURL)
            code = errno.EINVAL if is_final else errno.EIO
            raise OSError(code, redact(str(error)) or "Timed out", redact(url)) from None

    async def request(self, url: str, start: int, stop: int) -> aiohttp.ClientResponse:
        """Send a GET for a range of bytes, and return the response, which may ignore the range."""
        exact = yarl.URL(quote(url, string.punctuation), encoded=True)
        headers = {"Range": f"bytes={start}-{stop - 1}"}
        response = await (await self.set_session()).get(exact, headers=headers)
        if response.status >= 300 and response.status != 416:  # That is the end of the file.
            response.close()
            raise _refusal(url, response)
        return response

    async def _describe(self, url: str) -> dict[str, Any]:
        """Return a file's size and version. It takes a GET, since a signed URL allows no HEAD."""
        async with await self.request(url, 0, 1) as response:
            if response.status == 206:
                await response.read()  # So that the connection can be used again.
            return {
                "type": "file",
                "size": _size(response),
                "has_ranges": response.status == 206 and _size(response) is not None,
                "is_page": response.content_type == "text/html",
                **{name: response.headers.get(name) for name in ("ETag", "Last-Modified")},
            }

    def info(self, url: str) -> dict[str, Any]:
        """Describe the file at a URL, or report a folder if Zarr's metadata lies below it.

        HTTP has no folders: a folder's own URL may give an index page, a refusal or nothing.
        """
        try:
            found = self.wait(url, self._describe, url)
        except (FileNotFoundError, PermissionError):
            if not self._is_zarr(url):
                raise
            return {"type": "directory"}
        return {"type": "directory"} if found["is_page"] and self._is_zarr(url) else found

    def _is_zarr(self, url: str) -> bool:
        path, mark, query = url.partition("?")
        for marker in () if path.endswith(_ZARR_MARKERS) else _ZARR_MARKERS:
            with suppress(FileNotFoundError, PermissionError):
                if not self.wait(url, self._describe, f"{path}/{marker}{mark}{query}")["is_page"]:
                    return True
        return False

    def open(self, url: str, mode: str = "rb", **options: Any) -> io.RawIOBase:
        return _Download(self, url)

    def cat_file(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        with io.BufferedReader(_Download(self, url, end)) as file:
            file.seek(start or 0)
            return file.read(-1 if end is None else end - (start or 0))

    def ls(self, url: str, **options: Any) -> Any:
        raise Error(f"{redact(url)}: a folder can't be listed over HTTP. Download it first.")

    find = ls


def _refusal(url: str, response: aiohttp.ClientResponse) -> OSError:
    """Return the error for a response with a failing status."""
    code = errno_of_status(response.status)
    # Some hosts refuse what they lack, and Zarr's metadata is found by trying its names. But a
    # refused chunk must not pass for a missing one, which would read as the fill value.
    if response.status == 403 and url.partition("?")[0].endswith(_ZARR_METADATA):
        code = errno.ENOENT
    cause = f"The server answered {response.status} {response.reason or ''}".strip()
    if code != errno.EIO or (seconds := _seconds_to_wait(response)) <= 0:
        return OSError(code, cause, redact(url))
    busy = Busy(code, f"{cause}, and asks for a wait of {seconds:,.0f} s", redact(url))
    busy.seconds = seconds
    return busy


def _seconds_to_wait(response: aiohttp.ClientResponse) -> float:
    """Read the Retry-After header, which holds seconds or a date. Return 0 if it holds neither."""
    asked = response.headers.get("Retry-After", "")
    try:
        return (
            float(asked)
            if asked.isdigit()
            else parsedate_to_datetime(asked).timestamp() - time.time()
        )
    except ValueError:
        return 0


def _size(response: aiohttp.ClientResponse) -> int | None:
    if response.status == 200:
        return response.content_length
    total = re.search(r"/(\d+)$", response.headers.get("Content-Range", ""))
    return int(total[1]) if total else None


class _Download(io.RawIOBase):
    """A file behind a URL as a seekable stream, which goes on after a broken connection.

    A server without ranges starts every answer at byte 0, and what precedes the position is
    dropped.
    """

    def __init__(self, filesystem: WebFileSystem, url: str, stop: int | None = None) -> None:
        self._filesystem, self._wait, self._url = filesystem, partial(filesystem.wait, url), url
        self._position = 0
        self._stop = stop or 0  # Where the reader means to end, if it knows.
        self._size: int | None = None
        self._response: aiohttp.ClientResponse | None = None
        self._offset = 0  # Of the response's next byte.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while whence == io.SEEK_END and self._size is None:
            self.read(_PIECE_BYTES)
        position = offset + (0, self._position, self._size or 0)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "The file is too short", redact(self._url))
        can_skip = self._response and self._response.status == 200 and position > self._position
        if position != self._position and not can_skip:
            self._disconnect()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        piece = with_retries(partial(self._wait, self._next, len(buffer)))
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def readall(self) -> bytes:
        return b"".join(iter(partial(self.read, _PIECE_BYTES), b""))

    async def _next(self, most: int) -> bytes:
        while most and (self._size is None or self._position < self._size):
            response, self._response = self._response, None  # After a failure, connect again.
            if is_new := response is None:
                stop = self._position + _RANGE_BYTES
                stop = self._stop if self._position < self._stop < stop else stop
                response = await self._filesystem.request(self._url, self._position, stop)
                self._offset = 0 if response.status == 200 else self._position
                self._size = _size(response) or self._size
            assert response is not None
            unwanted = self._position - self._offset
            count = 0 if response.status == 416 else min(unwanted or most, _PIECE_BYTES)
            if piece := await response.content.read(count):
                self._response, self._offset = response, self._offset + len(piece)
                if not unwanted:
                    return piece
                continue
            response.release()
            if is_new or response.status == 200:  # Or else only this range has ended.
                if self._offset < (self._size or 0):
                    raise OSError(errno.EIO, "The server stopped sending", redact(self._url))
                self._size = self._offset
        return b""

    def _disconnect(self) -> None:
        if response := self._response:
            self._response = None
            self._filesystem.loop.call_soon_threadsafe(response.release)

    def close(self) -> None:
        self._disconnect()
        super().close()
