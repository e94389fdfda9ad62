"""`Sink`, the protocol of everything that vectors can be written to."""

from __future__ import annotations

from typing import Any

import numpy as np

from bigalign.arguments.options import OutputOptions
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import Cast, Unspaced, mapped
from bigalign.files.location import Location
from bigalign.formats.shared.encoder import Encoder
from bigalign.geometry.affine import Affine
from bigalign.messages.errors import Error, UsageError
from bigalign.messages.feedback import warn
from bigalign.model.changes import Changes
from bigalign.model.table import Header, Table


class Output:
    """Anything that a job writes. It is claimed first, built aside, and committed last."""

    location: Location | None = None  # None for standard output and for a lazy result.
    is_current = False  # After `claim`: the same command has finished it already.
    how_to_resume: str | None = None  # Advice for a user who interrupts the run.

    @property
    def places(self) -> list[Location]:
        """The files and folders that the job must lock."""
        return [self.location] if self.location else []

    def claim(self, overwrite: bool, recipe: str | None) -> None:
        """Refuse a place that is taken. Runs with the same `recipe` would write the same."""

    def commit(self) -> None:
        """Make what was written visible, all at once."""

    def abort(self) -> None:
        """Delete what was written and not committed. Every job ends with this."""


class Sink(Output):
    """An output for vectors. This base writes nowhere, which leaves the verb's result lazy."""

    is_text = False
    keeps_columns = holds_weights = holds_batches = True
    holds_integers = False  # Whether a quantised table can stay so.
    library_megabytes = 0  # That its library holds, for the whole run.
    dtypes = Encoder.dtypes
    version: int | None = None  # That was committed, in a format with versions.
    default_dtype: str | None = None  # None keeps the table's own.

    def __init__(self, run: Run, options: OutputOptions, location: Location | None = None) -> None:
        self.run, self.options, self.location = run, options, location

    def write(self, table: Table, record: dict[str, Any], maps: list[bytes], link: bool) -> None:
        """Write the rows, and where the format allows, the job's `record` and its `maps`.

        With `link`, chunks that come unchanged from a store may be shared with it.
        """

    def apply(
        self, changes: Changes, record: dict[str, Any], maps: list[bytes], link: bool
    ) -> None:
        """Write an update. Most formats can only do so by writing every row again."""
        self.write(changes.table, record, maps, link)

    def adopt(self, header: Header, batch: str | None) -> None:
        """Take the rows that an earlier run of a batch committed here as this run's own."""

    def maintain(self) -> None:
        """Bring what belongs to the committed rows, such as indexes, up to date. Safe to repeat."""

    def path_to_read(self, header: Header) -> str | None:
        """Return the path, with any settings, under which the committed rows read back."""
        return self.location.url if self.location else None

    def check_words(self, table: Table) -> None:
        """Refuse words that the format can't hold."""

    def expected_bytes(self, header: Header) -> int:
        """Estimate the disk space that these rows will take."""
        return header.bytes if self.location else 0

    def dtype_for(self, header: Header, preferred: np.dtype | None = None) -> np.dtype:
        """Choose the type to write: that of --dtype, else `preferred`, else the format's own."""
        kept = preferred.name if preferred and preferred.name in self.dtypes else None
        return np.dtype(self.options.dtype or kept or self.default_dtype or header.dtype)

    def finished(self, table: Table, dtype: np.dtype) -> Table:
        """Apply --normalize and --replace-spaces to a table, and cast it to `dtype`."""
        table = mapped(table, Affine(normalize_output=self.options.normalize))
        if self.options.replace_spaces is not None:
            table = Unspaced(table, self.options.replace_spaces)
        return Cast(table, dtype)

    def needs_weights(self, purpose: str) -> None:
        """Warn if the format drops the rows' weights."""
        if not self.holds_weights:
            warn(f"Only Zarr, Parquet and Lance keep the weights, which {purpose}.")

    def refuse_digits(self, name: object) -> None:
        if self.options.digits and not self.is_text:
            raise UsageError(f"--digits is for text, and {name} is binary. Use --dtype.")


def exists_error(location: Location) -> Error:
    return Error(f"{location} exists. Pass --overwrite to replace it, or choose another name.")


def foreign_error(location: Location, kind: str) -> Error:
    return Error(
        f"{location} exists and is not {kind}, so it is never replaced. Move it, or choose "
        "another name."
    )
