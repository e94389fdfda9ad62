"""The table of added, changed and removed rows that --changes writes."""

from __future__ import annotations

from collections.abc import Callable

from bigalign.arguments.options import OutputOptions
from bigalign.job.destinations import FileDestination
from bigalign.job.job import Job
from bigalign.messages.errors import UsageError
from bigalign.model.table import Table
from bigalign.sinks.registry import ENCODERS, format_for
from bigalign.sinks.writing import write_file
from bigalign.storage.compression import by_name


def table_writer(job: Job, file: FileDestination) -> Callable[[Table], None]:
    """For a table of vectors beside the job's output. Its format is checked now."""
    name, writer = file.location.name, ENCODERS.get(format_for(file.location, False))
    if not (writer and writer.keeps_columns):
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
