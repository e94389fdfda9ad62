"""The keys that --remove names."""

from __future__ import annotations

import hashlib
import os
from functools import cached_property
from typing import Any

import pyarrow as pa

from bigalign.engine.running.run import Run
from bigalign.formats.selection import load_words
from bigalign.formats.source import open_source
from bigalign.formats.versions import Version
from bigalign.job.inputs import Input
from bigalign.job.job import Job
from bigalign.job.lists import PAIR_BYTES
from bigalign.table import Table


class Removal:
    """The keys of --remove. An empty file or list is a night with none."""

    def __init__(self, given: Any) -> None:
        is_file = isinstance(given, str | os.PathLike)
        self._source = open_source(given) if is_file else None
        self._given = (
            given
            if is_file or hasattr(given, "columns")
            else load_words(() if given is None else given)
        )

    @cached_property
    def digest(self) -> str:
        """One that no later run has, for a pipe or a frame."""
        if self._source and not self._source.is_pipe:
            return f"{self._source.location.fingerprint()}{self._source.settings}"
        is_listed = isinstance(self._given, pa.Array)
        return hashlib.sha256(
            repr(self._given.to_pylist()).encode() if is_listed else os.urandom(8)
        ).hexdigest()

    def listed(self, job: Job, base: Input) -> pa.Array:
        if isinstance(self._given, pa.Array):
            return self._given
        if self._source and not self._source.head.strip():
            return load_words(())
        key = base.header.columns.key if base.header.columns else None
        return load_words(self._source or self._given, job.lists.reserve(PAIR_BYTES), key)


def keys_to_remove(
    run: Run, listed: pa.Array, base: Table | Version, new: Table | None, key: str = ""
) -> pa.Array:
    return listed
