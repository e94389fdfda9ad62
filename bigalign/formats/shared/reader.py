"""Readers, which decode an input from start to end as blocks of rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.options import ReadOptions
from bigalign.engine.running.run import Run
from bigalign.files.input_file import InputFile
from bigalign.messages.errors import Error, choose_one, quote
from bigalign.model.table import Header, Table, non_finite_rows
from bigalign.tabular.records import EMPTY_WORD, Decoded

NOT_FINITE = "a value is missing, NaN or infinite"

# What a reader tolerates, and reports once with a count.
SKIPPED = "bad rows skipped"
INVALID_UTF8 = "words that are not valid UTF-8, kept with \\x escapes"
ENDS_IN_NUMBER = "words that end in a space and a number, kept whole"


# Reading is sequential and cheap; decoding is costly, and can run on any thread.
Block = Callable[[], Decoded]


class Reader(ABC):
    """Decodes an input as blocks of rows. `header.rows` may be an estimate."""

    header: Header
    promised_rows: int | None = None  # What the input says of itself.
    precision: np.dtype = np.dtype("float32")  # That text is parsed into.
    segments: int = 1  # Parts that can be read in parallel.
    is_compiled: ClassVar[bool] = False
    is_client_only = False  # Workers can't reach it, as with a pipe or a frame in memory.
    task_bytes: int = 0  # What a task holds beyond a few blocks.
    ignored_columns: tuple[str, ...] = ()
    keeps_extras = False  # Set when an output will want the other columns.
    has_word_list = False  # Set when numbered rows will get their words from a list.
    # Set when only the first rows, and those of some words, will be used.
    needed: tuple[int, Callable[[pa.Array], np.ndarray] | None] = (0, None)

    def __init__(self, label: str, options: ReadOptions) -> None:
        self.label, self.options = label, options

    @property
    def short_name(self) -> str:
        """The name to show beside a progress bar."""
        return self.label.rpartition("/")[2]

    @property
    def most_bytes(self) -> int | None:
        """An upper bound on the decoded size, if one is known."""
        return None

    @abstractmethod
    def blocks(self, segment: int) -> Iterator[Block]:
        """Read one segment in order, and yield a function that decodes each block."""

    def in_place(self, run: Run) -> Table | None:
        """Return the input as a table that is read where it lies, if the format allows that."""
        return None

    def bad_row(self, place: str, cause: str, remedy: str = "Repair the row") -> Error:
        return Error(f"{self.label}, {place}: {cause}. {remedy}, or pass --skip-bad-rows.")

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


class FileReader(Reader):
    """Decodes one file format, which it recognises by the file's first bytes."""

    format: ClassVar[str]
    takes: ClassVar[tuple[str, ...]] = ("key", "vector")  # The settings that choose its parts.
    needs_seek: ClassVar[bool] = False  # If so, a packed or piped file is unpacked first.

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        Reader.__init__(self, str(file), options)
        self.file, self.precision, self.is_client_only = file, precision, file.is_pipe
        self.task_bytes += file.decoder_bytes

    @staticmethod
    def recognises(file: InputFile) -> bool:
        """Return whether the file's first bytes are of this format."""
        return False

    @property
    def short_name(self) -> str:
        return self.file.name

    @property
    def most_bytes(self) -> int | None:
        file = self.file
        is_exact = file.is_seekable or file.size == len(file.head)
        return 4 * file.size if file.size and is_exact else None


def decode_words(raw: list[bytes] | pa.Array, anomalies: Counter[str]) -> pa.Array:
    """Decode words from UTF-8, with escapes for other bytes, and count those and the empty ones."""
    encoded = pa.array(raw, pa.binary())
    try:
        words = encoded.cast(pa.string())
    except pa.ArrowInvalid:
        words = pa.array([word.decode(errors="backslashreplace") for word in encoded.to_pylist()])
        anomalies[INVALID_UTF8] += pc.not_equal(words.cast(pa.binary()), encoded).true_count
    anomalies[EMPTY_WORD] += pc.equal(words, "").true_count
    return words


def choose(
    file: InputFile, setting: str, noun: str, candidates: list[str], default: str | None = None
) -> str:
    return choose_one(str(file), file.settings, setting, noun, candidates, default)
