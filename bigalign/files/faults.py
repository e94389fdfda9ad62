"""Retrying transient storage errors, and turning the others into messages."""

import errno
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from bigalign.messages.errors import Error

T = TypeVar("T")

RETRY_DELAYS = (0.2, 1.0, 3.0, 10.0)
LONGEST_WAIT = 120  # Seconds. A server that asks for more is reported at once.
_FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG, errno.EINVAL)
_FATAL_KINDS = (
    BrokenPipeError,
    FileExistsError,
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


class Busy(OSError):
    """A server's refusal that says how many seconds to wait before asking again."""

    seconds = 0.0


def redact(text: str) -> str:
    """Drop the user information and the query of every URL: either may be a credential."""
    text = re.sub(r"(?<=://)[^\s/]*@|(?<=://)[^\s/:]+:[^\s@]*@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


def errno_of_status(status: int) -> int:
    """Return the errno that an HTTP status means for a file. Only EIO is retried."""
    if status in (404, 410):
        return errno.ENOENT
    if status in (400, 401, 403):  # Some servers answer a wrong signature with 400.
        return errno.EACCES
    return errno.EIO if status >= 500 or status in (408, 429) else errno.EINVAL


def _is_transient(error: Exception) -> bool:
    if (http := sys.modules.get("aiohttp")) and isinstance(error, http.ClientResponseError):
        return errno_of_status(error.status) == errno.EIO
    kinds: tuple[type, ...] = _FATAL_KINDS
    if boto := sys.modules.get("botocore.exceptions"):  # Optional, and loaded if it raised this.
        kinds += (boto.NoCredentialsError, boto.ParamValidationError, boto.ProfileNotFound)
    if ssh := sys.modules.get("paramiko"):
        kinds += (ssh.SSHException,)
    is_fatal = isinstance(error, kinds) or getattr(error, "errno", None) in _FATAL
    return is_storage_error(error) and not is_fatal


def with_retries(work: Callable[[], T]) -> T:
    """Run an idempotent step, retrying it after a transient storage error."""
    delays = iter(RETRY_DELAYS)
    while True:
        try:
            return work()
        except Exception as error:
            if not _is_transient(error):
                raise
            asked = error.seconds if isinstance(error, Busy) else 0
            if (delay := next(delays, None)) is None or asked > LONGEST_WAIT:
                raise explain(error) from error  # No caller retries it again.
        time.sleep(max(delay, asked))


def is_storage_error(error: BaseException) -> bool:
    """Return whether this is an OSError, or an error from a storage client's library."""
    library = type(error).__module__.partition(".")[0]
    return isinstance(error, OSError) or library in (
        "aiobotocore",
        "aiohttp",
        "botocore",
        "paramiko",
        "urllib3",
    )


def explain(error: Exception) -> Error:
    """Turn a storage failure into an Error that names the place, the cause and a remedy."""
    if not isinstance(error, OSError):
        return Error(redact(f"{error}. Check the storage's address and credentials."))
    remedy = {
        errno.ENOSPC: "Free some space, or move the output or --scratch to another disk.",
        errno.EDQUOT: "Free some space, or move the output or --scratch to another disk.",
        errno.EFBIG: "Raise the limit on file size, or write to another disk.",
        errno.ENOENT: "Check the path.",
    }.get(error.errno or 0, "Check the path and its permissions, and run the command again.")
    if "://" in str(error.filename) and error.errno in (errno.EACCES, errno.EIO, errno.EINVAL):
        is_refused = error.errno == errno.EACCES
        remedy = f"Check the URL{' and its credentials' if is_refused else ', or try later'}."
    place = f"{error.filename}: " if error.filename else ""
    cause = str(error.strerror or error).rstrip(".") or type(error).__name__
    return Error(redact(f"{place}{cause}. {remedy}"))


@contextmanager
def explained() -> Iterator[None]:
    """Turn storage failures inside the block into Errors for the user."""
    try:
        yield
    except Exception as error:
        if is_storage_error(error) and not isinstance(error, BrokenPipeError):
            raise explain(error) from error
        raise
