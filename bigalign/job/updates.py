"""What an update has beside its vectors: a batch's name and a table of changes."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from bigalign.embeddings import Embeddings, Written
from bigalign.engine.operations.write import write_file
from bigalign.errors import Error, UsageError
from bigalign.feedback import listener
from bigalign.formats.compression import by_name
from bigalign.formats.registry import FORMATS, format_for
from bigalign.job.destinations import FileDestination
from bigalign.job.job import Job, start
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
        exact = writer(table.header, options)
        exact.escapes_formulas = False  # A database will load the file.
        write_file(job.run, table, exact, by_name(name)[1], file.draft, name)

    return write
