"""Keeping the memory that Lance takes for itself within the budget."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SORT_BYTES, _BATCH_BYTES = 32 * 2**20, 2**20
_USUAL_BATCH_ROWS = 8192


def sort_on_disk(build: Callable[[], object], key_bytes: int) -> None:
    """Build indexes with little memory for Lance's sort, and with more only if that fails."""
    rows = min(_USUAL_BATCH_ROWS, max(1, _BATCH_BYTES // max(1, key_bytes)))
    for size in (_SORT_BYTES, 2 * _SORT_BYTES):
        try:
            with _settings(LANCE_MEM_POOL_SIZE=size, LANCE_DEFAULT_BATCH_SIZE=rows):
                build()
            return
        except (OSError, ValueError, RuntimeError) as error:
            if "resources exhausted" not in str(error).lower():
                raise
    build()


@contextmanager
def _settings(**wanted: int) -> Iterator[None]:
    """Set what Lance takes only from the environment, except where the user has chosen."""
    ours = {name: str(value) for name, value in wanted.items() if name not in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            os.environ.pop(name, None)
