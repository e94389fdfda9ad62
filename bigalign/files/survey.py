"""Answering many small questions about a place on S3 from one listing of it.

Recognising a store and reading its header takes some twenty requests, each waiting for the last.
Within `consulting`, they are answered from a survey, which takes two.
"""

from __future__ import annotations

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Survey:
    """Every file whose path begins with `prefix`, and the contents of those that hold metadata."""

    prefix: str
    files: dict[str, dict[str, Any]]
    contents: dict[str, bytes]


_consulted: ContextVar[list[Survey] | None] = ContextVar("surveys", default=None)


@contextmanager
def consulting(surveys: Iterable[Survey | None]) -> Iterator[None]:
    """Answer from these surveys within a block, until the block writes anything."""
    token = _consulted.set(list(filter(None, surveys)))
    try:
        yield
    finally:
        _consulted.reset(token)


def outdate() -> None:
    """Stop answering from the surveys, since something is about to change."""
    (_consulted.get() or []).clear()


def _covering(path: str) -> Survey | None:
    return next((each for each in _consulted.get() or () if path.startswith(each.prefix)), None)


def files_around(path: str) -> dict[str, dict[str, Any]] | None:
    """Return files that include all at or below a path, or None if no survey covers it."""
    return survey.files if (survey := _covering(path)) else None


def content_of(path: str) -> bytes | None:
    """Return a file's content if a survey has it, and raise if a survey shows no such file."""
    if (survey := _covering(path)) and path not in survey.files:
        raise FileNotFoundError(errno.ENOENT, "No such file", f"s3://{path}")
    return survey.contents.get(path) if survey else None
