"""Getting local outputs onto the disk: begun while they are written, and awaited once."""

import errno
import io
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

_WRITE_BACK_BYTES = 4 * 2**20
_FLUSHES_AT_ONCE = 16  # They share the file system's journal commits.


class WriteBackFile(io.FileIO):
    """Has the kernel start writing each few megabytes, without waiting for it."""

    _begun = 0

    def write(self, content: Any) -> int:
        written = super().write(content)
        if (new := self.tell() - self._begun) >= _WRITE_BACK_BYTES:
            with suppress(AttributeError, OSError):  # Only a hint, which some systems lack.
                os.posix_fadvise(self.fileno(), self._begun, new, os.POSIX_FADV_DONTNEED)
            self._begun += new
        return written


def flush(path: str) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    if os.name == "nt" and os.path.isdir(path):
        return
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some mounts have no flush, and a folder may be writable but not readable.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise OSError(error.errno, error.strerror, path) from None


def flush_tree(path: str) -> None:
    """`flush` a file, or a folder with all that it holds."""
    paths = [os.path.join(top, name) for top, *kinds in os.walk(path) for k in kinds for name in k]
    with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as pool:
        list(pool.map(flush, [*paths, path]))
