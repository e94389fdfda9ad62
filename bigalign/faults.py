"""Storage errors: which are worth another try, and how to word the others."""

import errno
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from bigalign.errors import Error

T = TypeVar("T")

RETRY_DELAYS = (0.2, 1.0, 3.0, 10.0)
_LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG, errno.EINVAL)
_LASTING_KINDS = (
    BrokenPipeError,
    FileExistsError,
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)
_MISCONFIGURED = ("NoCredentialsError", "ParamValidationError", "ProfileNotFound")


def redact(text: str) -> str:
    """Drop the user information and the query of every URL: either may be a credential."""
    text = re.sub(r"(?<=://)[^\s/]*@|(?<=://)[^\s/:]+:[^\s@]*@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


def _may_pass(error: Exception) -> bool:
    lasting = isinstance(error, _LASTING_KINDS) or getattr(error, "errno", None) in _LASTING
    return is_storage_error(error) and not lasting and type(error).__name__ not in _MISCONFIGURED


def with_retries(work: Callable[[], T]) -> T:
    """Run a repeatable step, and again after a storage error that may pass."""
    delays = iter(RETRY_DELAYS)
    while True:
        try:
            return work()
        except Exception as error:
            if not _may_pass(error):
                raise
            if (delay := next(delays, None)) is None:
                raise explain(error) from error  # No caller retries it again.
        time.sleep(delay)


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
