"""Progress and warnings on their way to whoever started the run."""

import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from itertools import takewhile
from types import FrameType

from bigalign.messages.errors import DataWarning, with_keywords


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("bigalign", "contextlib")


class Listener:
    """What a Python caller gets: warnings, and otherwise silence. The CLI has its own."""

    def worded(self, message: str) -> str:
        return with_keywords(message)

    def warn(self, message: str) -> None:
        ours = takewhile(lambda step: _is_ours(step[0]), traceback.walk_stack(sys._getframe()))
        warnings.warn(message, DataWarning, stacklevel=len(list(ours)) + 1)  # The caller's line.

    def note(self, message: str) -> None:
        pass

    def moved(self, read: int, written: int) -> None:
        """Hear of the bytes that the current stage has read and written."""

    @contextmanager
    def stage(self, title: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
        """Yield a function that any thread calls with the amount that it has just finished."""
        yield lambda amount: None


_SILENT = Listener()
listener: ContextVar[Listener] = ContextVar("listener", default=_SILENT)
_records: ContextVar[tuple[list[str], ...]] = ContextVar("records", default=())


@contextmanager
def recording(record: list[str]) -> Iterator[None]:
    """Also append each warning to `record`, for a result's `warnings`."""
    token = _records.set((*_records.get(), record))
    try:
        yield
    finally:
        _records.reset(token)


@contextmanager
def without_progress() -> Iterator[None]:
    """Pass on notes and warnings, but show no stages, as when several run at once."""
    quiet = copy(listener.get())
    quiet.stage = _SILENT.stage  # type: ignore[method-assign]
    token = listener.set(quiet)
    try:
        yield
    finally:
        listener.reset(token)


def warn(message: str) -> None:
    message = listener.get().worded(message)
    if any(message in record for record in _records.get()[-1:]):  # As from two fits of one input.
        return
    for record in _records.get():
        record.append(message)
    listener.get().warn(message)
