"""A single file or standard output, in any format that has an `Encoder`."""

from __future__ import annotations

import re
from typing import Any

from bigalign.arguments.options import OutputOptions
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import WordsOnly
from bigalign.files.compression import Compression, by_name
from bigalign.files.input_file import word_list_beside
from bigalign.files.location import Location
from bigalign.formats.csv.csv_writer import count_cells
from bigalign.formats.matrix.matrix_writer import WordListEncoder
from bigalign.formats.shared.draft import DraftFile
from bigalign.formats.shared.encoder import Encoder
from bigalign.formats.shared.sink import Sink
from bigalign.formats.shared.streaming import refuse_words, write_file
from bigalign.formats.shared.weights import weighted_if_needed
from bigalign.messages.errors import UsageError, counted
from bigalign.messages.feedback import listener, warn
from bigalign.model.table import Header, Table
from bigalign.tabular.result_tables import RUNS

_COMPRESSED_SHARE = 0.35


class FileSink(Sink):
    default_dtype = "float32"

    def __init__(
        self, run: Run, options: OutputOptions, location: Location, encoder: type[Encoder]
    ) -> None:
        super().__init__(run, options, None if location.label == "-" else location)
        self.encoder, self._name = encoder, str(location)
        self._compression = by_name(location.name)[1]
        self.is_text, self.keeps_columns = encoder.is_text, encoder.keeps_columns
        self.dtypes, self.holds_batches = encoder.dtypes, encoder.holds_batches
        self.holds_integers, self.holds_weights = encoder.holds_integers, encoder.holds_weights
        self._check_options()
        places = [location] if encoder.holds_words else [location, word_list_beside(location)]
        self.files = [DraftFile(place, run.token) for place in places if self.location]

    def _check_options(self) -> None:
        encoder, options, name = self.encoder, self.options, self._name
        self.refuse_digits(name)
        if (options.dtype or "float32") not in encoder.dtypes:
            raise UsageError(f"{name} can hold only {', '.join(encoder.dtypes)}. Drop --dtype.")
        if encoder.forbidden_in_words and re.search(
            encoder.forbidden_in_words, options.replace_spaces or ""
        ):
            raise UsageError(f"{name} can't hold the text of --replace-spaces. Give one such as _.")
        if self._compression and not encoder.is_stream:
            raise UsageError(f"{name}: Parquet compresses itself. Drop the last suffix.")

    @property
    def places(self) -> list[Location]:
        return [file.location for file in self.files]

    def claim(self, overwrite: bool, recipe: str | None) -> None:
        for file in self.files:
            file.claim(overwrite, recipe)

    def check_words(self, table: Table) -> None:
        if (pattern := self.encoder.forbidden_in_words) and self.options.replace_spaces is None:
            refuse_words(self.run, table, pattern, self._name)

    def expected_bytes(self, header: Header) -> int:
        size = self.encoder(header, self.options).expected_bytes()
        return int(size * _COMPRESSED_SHARE) if self._compression else size

    def write(self, table: Table, record: dict[str, Any], maps: list[bytes], link: bool) -> None:
        table = weighted_if_needed(self.run, table) if self.holds_weights else table
        encoder = self.encoder(table.header, self.options)
        if not encoder.holds_words and table.header.key_type != "position":
            self._write_word_list(table)
        if encoder.escapes_formulas:
            self._note_formulas(table)
        if self.files:
            self._write_to(self.files[0], table, encoder, self._compression)
        else:
            write_file(self.run, table, encoder, self._compression, None, "standard output")

    def _write_to(
        self, file: DraftFile, table: Table, encoder: Encoder, compression: Compression | None
    ) -> None:
        name, file.upload = file.location.name, file.location.begin_upload()
        file.upload = write_file(
            self.run, table, encoder, compression, file.draft, name, file.upload
        )

    def _write_word_list(self, table: Table) -> None:
        if self.files:
            words = WordListEncoder(table.header, self.options)
            self._write_to(self.files[1], WordsOnly(table), words, None)
        else:
            warn("A matrix on standard output leaves out the words.")

    def _note_formulas(self, table: Table) -> None:
        if count := count_cells(self.run, table, RUNS):
            listener.get().note(
                f"{self._name}: {counted(count, 'cell')} that a spreadsheet would run got an "
                "apostrophe in front, which bigalign takes off again when it reads the file."
            )

    def commit(self) -> None:
        # Two files can't be renamed at once, and a matrix must never meet the wrong words.
        if len(self.files) > 1 and self.files[1].location.exists():
            for file in self.files:
                file.location.remove()
        for file in reversed(self.files):
            file.commit()

    def abort(self) -> None:
        for file in self.files:
            file.abort()

    def path_to_read(self, header: Header) -> str | None:
        path, columns = super().path_to_read(header), header.columns
        if path and columns and self.is_text and self.keeps_columns:
            path += f"#key={columns.key or ''}"  # Text can't record which column it is.
            path += "" if columns.dimensions or columns.headings else f",vector={columns.vector}"
        return path
