"""What an update has beside its vectors: a batch's name, keys to remove, and a table of changes."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import pyarrow as pa

from bigalign.embeddings import Embeddings, Written
from bigalign.engine.operations.write import write_file
from bigalign.errors import Error, UsageError
from bigalign.feedback import listener
from bigalign.formats.compression import by_name
from bigalign.formats.registry import FORMATS, format_for
from bigalign.formats.selection import load_words
from bigalign.formats.source import open_source
from bigalign.job.destinations import FileDestination
from bigalign.job.inputs import Input
from bigalign.job.job import Job, start
from bigalign.job.lists import PAIR_BYTES
from bigalign.job.plan import read_back
from bigalign.options import OutputOptions, PathName
from bigalign.signatures import Open
from bigalign.table import Table


def result_holding(output: PathName | None, batch: str) -> Embeddings | None:
    """The output, if an earlier try of this batch has written it."""
    if output is None or output == "-":
        return None
    with suppress(Error), start(Open(output), {"output": output}) as job:
        (found,), path = job.inputs, os.fspath(output)
        if found.header.batches[-1:] == (batch,):
            listener.get().note(
                f"{found.name} holds the batch {batch!r} already. Nothing is applied."
            )
            table = Written(found.header, path, lambda: read_back(path, found.header.dtype.type))
            return Embeddings(table, summary={"batch": batch, "applied": False})
    return None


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
    def fingerprint(self) -> str:
        """One that no later run has, for a pipe or a frame."""
        if self._source and not self._source.is_pipe:
            return f"{self._source.location.fingerprint()}{self._source.settings}"
        is_listed = isinstance(self._given, pa.Array)
        return hashlib.sha256(
            repr(self._given.to_pylist()).encode() if is_listed else os.urandom(8)
        ).hexdigest()

    def keys(self, job: Job, base: Input) -> pa.Array:
        if isinstance(self._given, pa.Array):
            return self._given
        if self._source and not self._source.head.strip():
            return load_words(())
        key = base.header.columns.key if base.header.columns else None
        return load_words(self._source or self._given, job.lists.reserve(PAIR_BYTES), key)


def table_writer(job: Job, file: FileDestination) -> Callable[[Table], None]:
    """For a table of vectors beside the job's output. Its format is checked now."""
    name, kind = file.location.name, FORMATS.get(format_for(file.location, False))
    if not (kind and (writer := kind.writer) and writer.keeps_columns):
        raise UsageError(
            f"{file.location} can't hold a table's columns. End it in .parquet, .csv or .jsonl."
        )
    options = OutputOptions(
        **{k: v for k, v in job.args.changed(OutputOptions).items() if k != "format"}
    )

    def write(table: Table) -> None:
        write_file(
            job.run, table, writer(table.header, options), by_name(name)[1], file.draft, name
        )

    return write
