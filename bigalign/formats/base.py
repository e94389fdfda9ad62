"""The `Reader` and `Writer` base classes of the file formats."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any, ClassVar

import numpy as np
import pyarrow as pa

from bigalign.errors import Error, choose_one, quote
from bigalign.formats.source import Source
from bigalign.options import OutputOptions, ReadOptions
from bigalign.table import Batch, Header, non_finite_rows

BLOCK_BYTES = 4 * 2**20
MAX_WORD_BYTES = 65_536
NOT_FINITE = "a value is missing, NaN or infinite"

# What a reader tolerates, and reports once with a count.
SKIPPED = "bad rows skipped"
INVALID_UTF8 = "words that are not valid UTF-8, kept with \\x escapes"
EMPTY_WORD = "empty words, kept"
ENDS_IN_NUMBER = "words that end in a space and a number, kept whole"


@dataclass
class Decoded:
    batch: Batch
    anomalies: Counter[str] = field(default_factory=Counter)


# Reading is sequential and cheap; decoding is costly, and can run on any thread.
Block = Callable[[], Decoded]


class Reader(ABC):
    """Reads a file as blocks of rows. `header.rows` is an estimate."""

    header: Header
    promised_rows: int | None = None
    is_compiled: ClassVar[bool] = False
    needs_seek: ClassVar[bool] = False  # If so, a packed or piped file is unpacked first.
    task_bytes: int = 0  # What a task holds beyond a few blocks.
    ignored_columns: tuple[str, ...] = ()
    keeps_extras = False  # Set when an output will want the other columns.
    has_word_list = False  # Set when numbered rows will get their words from a list.
    # Set when only the first rows, and those of some words, will be used.
    needed: tuple[int, Callable[[pa.Array], np.ndarray] | None] = (0, None)
    segments: int = 1  # Parts that can be read in parallel.

    def __init__(self, source: Source, options: ReadOptions, precision: np.dtype) -> None:
        self.source, self.options, self.precision = source, options, precision

    @property
    def most_bytes(self) -> int | None:
        """A bound on the decoded size, where the file's size gives one."""
        source = self.source
        is_exact = source.is_seekable or source.size == len(source.head)
        return 4 * source.size if source.size and is_exact else None

    @abstractmethod
    def blocks(self, segment: int) -> Iterator[Block]: ...

    def bad_row(self, place: str, cause: str, remedy: str = "Repair the row") -> Error:
        return Error(f"{self.source}, {place}: {cause}. {remedy}, or pass --skip-bad-rows.")

    def finite_only(
        self,
        decoded: Decoded,
        first_row: int,
        cause: Callable[[int], str | None] = lambda row: None,
    ) -> Decoded:
        """Refuse or drop rows with NaN or infinity, in formats that number their rows."""
        batch = decoded.batch
        bad = non_finite_rows(batch.vectors)
        if not len(bad):
            return decoded
        row = first_row + int(bad[0])
        if not self.options.skip_bad_rows and row < (self.options.limit or np.inf):
            word = None if self.header.key_type == "position" else batch.words[int(bad[0])].as_py()
            place = f"row {row}" if word is None else f"row {row} (word {quote(word)})"
            raise self.bad_row(place, cause(int(bad[0])) or NOT_FINITE)
        if self.options.skip_bad_rows:  # Otherwise they lie past the limit.
            decoded.anomalies[SKIPPED] += len(bad)
        return Decoded(batch.take(np.delete(np.arange(len(batch)), bad)), decoded.anomalies)


def decode_words(raw: list[bytes], anomalies: Counter[str]) -> pa.Array:
    words = [word.decode(errors="backslashreplace") for word in raw]
    if "\\" in "".join(words):
        anomalies[INVALID_UTF8] += sum(map(operator.ne, map(str.encode, words), raw))
    anomalies[EMPTY_WORD] += words.count("")
    return pa.array(words, pa.string())


class Writer(ABC):
    """Turns batches into a file. `encode` is the costly step, and runs on any thread."""

    forbidden_in_words: ClassVar[str | None] = None  # A regular expression.
    dtypes: ClassVar[tuple[str, ...]] = ("float16", "float32", "float64")
    is_text: ClassVar[bool] = False
    is_stream: ClassVar[bool] = True  # Its pieces are bytes, which can be compressed one by one.
    holds_words: ClassVar[bool] = True
    keeps_columns: ClassVar[bool] = False
    holds_batches: ClassVar[bool] = False
    escapes_formulas = False  # Text that a spreadsheet would run gets an apostrophe in front.

    def __init__(self, header: Header, options: OutputOptions) -> None:
        self.header, self.options = header, options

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


def choose(
    source: Source, setting: str, noun: str, candidates: list[str], default: str | None = None
) -> str:
    return choose_one(str(source), source.settings, setting, noun, candidates, default)
