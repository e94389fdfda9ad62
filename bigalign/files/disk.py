"""Flushing local outputs to the disk, so that they outlast a power loss."""

import errno
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

_WRITE_BACK_BYTES = 4 * 2**20
_FLUSHES_AT_ONCE = 16  # They share the file system's journal commits.


class WriteBackFile(io.FileIO):
    """A file that has the kernel write out each few megabytes, so that the final flush is short."""

    _begun = 0

    def write(self, content: Any) -> int:
        written = super().write(content)
        if (new := self.tell() - self._begun) >= _WRITE_BACK_BYTES:
            with suppress(AttributeError, OSError):  # Only a hint, which some systems lack.
                os.posix_fadvise(self.fileno(), self._begun, new, os.POSIX_FADV_DONTNEED)
            self._begun += new
        return written


def _sync(descriptor: int, empty_drive_cache: bool) -> None:
    if sys.platform == "darwin" and empty_drive_cache:  # There fsync stops at the drive's cache.
        import fcntl

        with suppress(OSError):  # Network mounts have only fsync.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def flush(path: str, *, empty_drive_cache: bool = True) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    if os.name == "nt" and os.path.isdir(path):
        return
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            _sync(descriptor, empty_drive_cache)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some mounts have no flush, and a folder may be writable but not readable.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise OSError(error.errno, error.strerror, path) from None


def flush_tree(path: str) -> None:
    """Wait until a file, or a folder with all that it holds, is on the disk."""
    paths = [os.path.join(top, name) for top, *kinds in os.walk(path) for k in kinds for name in k]
    with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as pool:
        list(pool.map(partial(flush, empty_drive_cache=False), paths))
    flush(path)  # Emptying the drive's cache is slow, and once is enough for all.
