"""The table of added, changed and removed rows that --changes writes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from bigalign.arguments.options import OutputOptions
from bigalign.engine.pairing.merge import Conformed
from bigalign.engine.tables.views import Appended, View
from bigalign.files.compression import by_name
from bigalign.formats.registry import ENCODERS, format_for
from bigalign.formats.shared.draft import DraftFile
from bigalign.formats.shared.streaming import write_file
from bigalign.job.job import Job
from bigalign.messages.errors import Error, UsageError
from bigalign.model.changes import Changes
from bigalign.model.table import Table
from bigalign.tabular.records import output_columns

CHANGE = "change"


def feed_of(changes: Changes) -> Table:
    """Return the three kinds of row as one table, with a column that names each row's kind."""
    header = changes.table.header
    columns = header.columns or output_columns(header)
    if CHANGE in columns.schema.names:
        raise Error(f"{header.name} has a column {CHANGE!r}, which --changes needs. Rename it.")
    columns = replace(columns, schema=columns.schema.append(pa.field(CHANGE, pa.string())))
    parts = {"changed": changes.changed, "added": changes.added, "removed": changes.removed}
    labelled = (Conformed(part, columns, change=name) for name, part in parts.items())
    return View(Appended(*labelled), weighted=False, batches=())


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
