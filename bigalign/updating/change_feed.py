"""The table of added, changed and removed rows that --changes writes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from bigalign.arguments.options import OutputOptions
from bigalign.files.compression import by_name
from bigalign.formats.registry import ENCODERS, format_for
from bigalign.formats.shared.draft import DraftFile
from bigalign.formats.shared.streaming import write_file
from bigalign.job.job import Job
from bigalign.messages.errors import UsageError
from bigalign.model.table import Table


def feed_writer(job: Job, file: DraftFile) -> Callable[[Table], None]:
    """Check that the file's format can hold columns, and return a function that writes it."""
    name, encoder = file.location.name, ENCODERS.get(format_for(file.location, False))
    if not (encoder and encoder.keeps_columns):
        raise UsageError(
            f"{file.location} can't hold a table's columns. End it in .parquet, .csv or .jsonl."
        )
    options = replace(OutputOptions(**job.args.changed(OutputOptions)), format=None)

    def write(table: Table) -> None:
        exact = encoder(table.header, options)
        exact.escapes_formulas = False  # A database will load the file.
        write_file(job.run, table, exact, by_name(name)[1], file.draft, name)

    return write
