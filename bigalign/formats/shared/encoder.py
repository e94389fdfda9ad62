"""What turns batches of rows into the bytes of one file format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import IO, Any, ClassVar

from bigalign.arguments.options import OutputOptions
from bigalign.engine.running.run import Run
from bigalign.model.table import Batch, Header, Table


class Encoder(ABC):
    """Turns batches into a file. `encode` is the costly step, and runs on any thread."""

    forbidden_in_words: ClassVar[str | None] = None  # A regular expression.
    dtypes: ClassVar[tuple[str, ...]] = ("float16", "float32", "float64")
    is_text: ClassVar[bool] = False
    is_stream: ClassVar[bool] = True  # Its pieces are bytes, which can be compressed one by one.
    holds_words: ClassVar[bool] = True
    keeps_columns: ClassVar[bool] = False
    holds_integers: ClassVar[bool] = False
    holds_batches: ClassVar[bool] = False
    holds_weights: ClassVar[bool] = False
    escapes_formulas = False  # Text that a spreadsheet would run gets an apostrophe in front.

    def __init__(self, header: Header, options: OutputOptions) -> None:
        self.header, self.options = header, options

    def prepare(self, run: Run, table: Table) -> None:  # noqa: B027
        """Look over the rows first, if what is written before them depends on them."""

    def preamble(self) -> bytes:
        return b""

    @abstractmethod
    def encode(self, batch: Batch) -> Any: ...

    def write(self, file: IO[bytes], pieces: Iterable[Any]) -> None:
        for piece in pieces:
            file.write(piece)

    def expected_bytes(self) -> int:
        """About how large the file will be, uncompressed."""
        printed = self.header.rows * self.header.dim * ((self.options.digits or 7) + 3)
        return printed if self.is_text else self.header.bytes
