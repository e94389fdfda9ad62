"""Text vectors: word2vec and fastText's .vec with a header line, and GloVe's without."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.options import ReadOptions
from bigalign.files.input_file import InputFile
from bigalign.files.lines import MAX_LINE_BYTES, Lines, head_lines, read_lines
from bigalign.formats.shared.encoder import Encoder
from bigalign.formats.shared.reader import ENDS_IN_NUMBER, SKIPPED, Block, FileReader, decode_words
from bigalign.lists.vector_roles import whole_numbers_alone
from bigalign.messages.errors import Error, UsageError, counted, quote
from bigalign.messages.feedback import warn
from bigalign.model.table import MAX_WORD_BYTES, Batch, Header, byte_slices, check_dim, word_bytes
from bigalign.tabular.records import Decoded

SEGMENT_BYTES = 128 * 2**20
COUNTS = re.compile(rb"[ \t]*(\d{1,30})[ \t]+(\d{1,30})[ \t\r]*")
NUMBER = re.compile(r"(?i)([-+]|−)?((\d+(\.\d*)?|\.\d+)(e([-+]|−)?\d+)?|nan|inf(inity)?)".encode())
_FIELD = re.compile(rb"[^ \t]+")
_INTEGER = re.compile(rb"[-+]?\d+")
_JOINED = re.compile(rb"[^ \t]+[|:=]-?\d\.\d+(e[-+]?\d+)?[ \t]")
_MARKED = re.compile(rb"\S+[:,;|][ \t]")
_SAMPLE_LINES = 200
_MAX_NUMBERS_IN_WORD = 4  # More than this are values, as when two lines have run together.


class BadRow(ValueError):
    """A row that can't be parsed. Its arguments are the cause and, optionally, the remedy."""


def trailing_numbers(line: bytes) -> list[bytes]:
    """Return the numbers at the end of a line that could be its vector."""
    fields = _FIELD.findall(line)[0 if line[:1] in b" \t" else 1 :]
    return list(takewhile(NUMBER.fullmatch, reversed(fields)))[::-1]


def _may_end_word(surplus: list[bytes], values: list[bytes]) -> bool:
    """Return whether these numbers evidently belong to the word, as in `iphone 15`."""
    is_quantised = all(map(_INTEGER.fullmatch, values)) and any(map(int, values))
    return not is_quantised and all(n.isdigit() or n.isalpha() for n in surplus)


def parse_line(line: bytes, dim: int, dtype: np.dtype) -> tuple[bytes, np.ndarray]:
    """Split a line into its word and its last `dim` values, or raise `BadRow` with the cause."""
    fields = list(_FIELD.finditer(line))
    found = len(numbers := trailing_numbers(line))
    if not dim <= found <= dim + _MAX_NUMBERS_IN_WORD:
        if found < dim < len(fields):
            stray = fields[-found - 1][0].decode(errors="backslashreplace")
            comma = re.fullmatch(r"[-+]?\d+,\d\S*", stray)
            remedy = "Use decimal points and no thousands separators" if comma else "Repair the row"
            raise BadRow(f"{quote(stray)} is not a number", remedy)
        raise BadRow(
            f"found {counted(found, 'value')}, expected {dim}", "Repair or download the file"
        )
    if found > dim and not _may_end_word(numbers[:-dim], numbers[-dim:]):
        raise BadRow(
            f"found {counted(found, 'value')}, expected {dim}",
            "Repair the row (in a word such as 'python 3.11', replace the space)",
        )
    with np.errstate(over="ignore"):
        vector = np.array([float(n.replace("−".encode(), b"-")) for n in numbers[-dim:]]).astype(
            dtype
        )
    if not (finite := np.isfinite(vector)).all():
        value = fields[finite.argmin() - dim][0].decode()
        raise BadRow(f"the value {quote(value)} is NaN or infinite in {dtype}")
    return line[: fields[-dim].start()].strip(b" \t"), vector


def infer_dim(lines: list[bytes]) -> int:
    """Return the lines' commonest count of values, less whole numbers that belong to words."""
    vectors = [trailing_numbers(line) for line in lines]
    counts = Counter(len(vector) for vector in vectors if vector)
    dim = max(counts, key=lambda count: (counts[count], count), default=0)
    while any(dim - fewer in counts for fewer in range(1, _MAX_NUMBERS_IN_WORD + 1)):
        usual = [vector for vector in vectors if len(vector) >= dim]
        if not all(_INTEGER.fullmatch(vector[-dim]) for vector in usual):
            break
        if all(_INTEGER.fullmatch(value) for vector in usual for value in vector):
            break
        dim -= 1
    return dim


class LineReader(FileReader):
    """The base of the readers of text with a row to a line, where line numbers locate errors."""


class TextReader(LineReader):
    """Reads lines of a word and its values, or of values alone, separated by blanks."""

    format = "vec"
    takes = ("key",)
    is_compiled = True
    skip = 0  # Lines before the first row.

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(file, options, precision)
        if file.settings.get("key", "") not in ("", "1"):
            raise UsageError(f"{file} has no headings, so its key can't be named. Drop #key=.")
        lines = head_lines(file)
        first = next(
            number for number, line in enumerate(lines) if line.strip() or number + 1 == len(lines)
        )
        if len(lines[first]) > MAX_LINE_BYTES:
            raise Lines(b"", file, 0, 0).too_long(first)
        rows = [line for line in lines[first:] if line.strip()]
        comments = len(list(takewhile(lambda line: line.startswith(b"#"), lines[first:])))
        if rows[1:] and rows[0].strip().isdigit() and len(rows[1].split()) > 2:  # A count of rows.
            self.promised_rows, self.skip, rows = int(rows[0][:30]), first + 1, rows[1:]
        if counts := COUNTS.fullmatch(lines[first]):
            # Below a header, only rows with no room for a word can be numbers alone.
            is_full = all(len(row.split()) == int(counts[2]) for row in rows[1:_SAMPLE_LINES])
            is_bare = is_full and self._is_bare(rows[1:])
        else:
            is_bare = self._is_bare(rows[comments:])
        if is_bare:
            self.skip, rows = (
                max(self.skip, first + comments),
                [b"w " + row for row in rows[comments:]],
            )
        sample = rows[1 :: math.ceil(len(rows) / _SAMPLE_LINES)]
        if counts:
            self.promised_rows, dim = int(counts[1]), int(counts[2])
            self.skip, rows = first + 1, rows[1:]
            check_dim(str(file), dim)
            self._check_header_dim(dim, sample, first)
        elif not (dim := infer_dim([rows[0], *sample])):
            raise self._not_vectors(rows[0], first)
        estimate = (file.size or 0) * len(rows) // len(file.head)
        self.header = Header(str(file), estimate, dim, precision, "position" if is_bare else "text")
        if not counts and len(rows) > 2 and "key" not in file.settings:
            self._check_words(sample)
        if file.is_seekable and file.size and not options.limit:
            self.segments = max(1, file.size // SEGMENT_BYTES)

    def _check_words(self, sample: list[bytes]) -> None:
        """Refuse words that all end in what may be another separator."""
        for pattern, ending in (
            (_JOINED, "a separator and a number, which may be its first value"),
            (_MARKED, "a mark such as ':', which may be a separator"),
        ):
            if all(map(pattern.match, sample)):
                raise Error(
                    f"{self.file}: every word ends in {ending}. Put only a space or a tab after "
                    "each word, or add #key=1 to keep them."
                )

    def _is_bare(self, rows: list[bytes]) -> bool:
        """Return whether the rows are numbers alone, as np.savetxt writes them."""
        settings, fields = self.file.settings, [row.split() for row in rows[:_SAMPLE_LINES]]
        if not fields or settings.get("key") or not all(NUMBER.fullmatch(f[0]) for f in fields):
            return False
        whole = sum(bool(_INTEGER.fullmatch(row[0])) for row in fields)
        if "key" in settings:
            return True
        if "words" in settings:
            return whole < len(fields) or all(_INTEGER.fullmatch(row[-1]) for row in fields)
        if len(fields) > 1 and all(_INTEGER.fullmatch(value) for row in fields for value in row):
            raise whole_numbers_alone(self.file)
        if len(fields) < 2 or 2 * whole >= len(fields) or min(map(len, fields)) < 2:
            return False
        warn(
            f"{self.file} has numbers alone, so its rows pair by position. Name their words with "
            "#words=FILE, or confirm this with an empty #key=."
        )
        return True

    def blocks(self, segment: int) -> Iterator[Block]:
        stop = (segment + 1) * SEGMENT_BYTES if segment + 1 < self.segments else None
        # Blank lines and bad rows to be skipped don't count towards --limit.
        wanted = math.inf if self.options.skip_bad_rows else self.options.limit or math.inf
        for lines in read_lines(self.file, self.skip, segment * SEGMENT_BYTES, stop):
            yield partial(self._decode, lines, wanted)
            if wanted < math.inf:
                wanted -= sum(bool(line.strip(b" \t\r")) for line in lines.text.split(b"\n"))
                if wanted <= 0:
                    return

    def _decode(self, lines: Lines, wanted: float) -> Decoded:
        if self.header.key_type != "position":
            return self._parse(lines, wanted)
        # The parsers expect a word, so each line gets one.
        text = re.sub(rb"(?m)^(?=[ \t]*[^\s#])", b"w ", re.sub(rb"(?m)^#.*", b"", lines.text))
        return self._parse(replace(lines, text=text), wanted)

    def _parse(self, lines: Lines, wanted: float) -> Decoded:
        """Parse up to `wanted` rows: the usual ones in compiled code, and the rest in Python."""
        from bigalign.kernels.parsing import parse_lines

        text, dim, is_bare = lines.text, self.header.dim, self.header.key_type == "position"
        starts, ends = lines.spans()
        # Only lines long enough to hold a vector get a row, which bounds the allocation.
        long_enough = ends - starts >= 2 * dim
        slots = np.cumsum(long_enough) - 1
        vectors = np.empty((long_enough.sum(), dim), self.precision)
        word_ends = np.full(len(starts), -1)
        word_ends[long_enough] = parse_lines(
            np.frombuffer(text, np.uint8), starts[long_enough], ends[long_enough], vectors
        )

        anomalies: Counter[str] = Counter()
        is_usual = (word_ends >= 0) & (word_ends - starts <= MAX_WORD_BYTES)
        if not is_bare and len(starts) <= wanted and is_usual.all():
            usual = byte_slices(text, starts, word_ends)
            return Decoded(Batch(decode_words(usual, anomalies), vectors), anomalies)

        words: dict[int, bytes] = {}  # By line.
        for line, (start, word_end) in enumerate(
            zip(starts.tolist(), word_ends.tolist(), strict=True)
        ):
            if len(words) >= wanted:
                break
            try:
                if word_end >= 0:
                    word = text[start:word_end]
                elif (content := text[start : ends[line]].rstrip(b"\r")).strip(b" \t"):
                    word, vectors[slots[line]] = parse_line(content, dim, self.precision)
                    anomalies[ENDS_IN_NUMBER] += bool(word and trailing_numbers(word))
                else:
                    continue
                if is_bare and (surplus := word.split()[1:]):
                    raise BadRow(f"found {counted(dim + len(surplus), 'value')}, expected {dim}")
                if len(word) > MAX_WORD_BYTES:
                    raise BadRow(f"the word is longer than {MAX_WORD_BYTES:,} bytes")
                words[line] = word
            except BadRow as fault:
                if not self.options.skip_bad_rows:
                    raise self.bad_row(lines.place(line), *fault.args) from None
                anomalies[SKIPPED] += 1
        if len(words) < len(vectors):
            vectors = vectors[slots[list(words)]]
        found = pa.repeat("", len(words)) if is_bare else decode_words([*words.values()], anomalies)
        return Decoded(Batch(found, vectors), anomalies)

    def _check_header_dim(self, dim: int, sample: list[bytes], line: int) -> None:
        vectors = [trailing_numbers(row) for row in sample]
        if vectors and all(len(v) > dim and not _INTEGER.fullmatch(v[-dim - 1]) for v in vectors):
            raise Error(
                f"{self.file}, line {line + 1}: the header says {counted(dim, 'dimension')}, but "
                f"the rows have {infer_dim(sample)} values. Correct or remove the header."
            )

    def _not_vectors(self, row: bytes, line: int) -> Error:
        if re.search(rb"[ \t]-?\d+,\d+[ \t]*$", row):
            cause = "the numbers have decimal commas. Save the file with decimal points"
        else:
            found = quote(row.decode(errors="backslashreplace"))
            cause = f"expected a word and its values, found {found}. Check that it is a vector file"
        return Error(f"{self.file}, line {line + 1}: {cause}.")


def print_rows(encoder: Encoder, words: pa.Array, vectors: np.ndarray, separator: str) -> bytes:
    """Print lines that read back to the same values, or as many digits of them as are wanted."""
    digits = encoder.options.digits
    if vectors.dtype != np.float64:
        from bigalign.kernels.printing import print_lines

        digits = digits or (0 if encoder.header.is_computed and vectors.itemsize == 4 else 9)
        vectors = np.require(vectors, np.float32, "C")
        return print_lines(*word_bytes(words), vectors, ord(separator), digits).data
    values = vectors.reshape(-1)
    printed = np.char.mod(f"%.{digits}g", values) if digits else values
    cells = pa.FixedSizeListArray.from_arrays(pa.array(printed).cast(pa.string()), vectors.shape[1])
    rows = pc.binary_join(cells.cast(pa.list_(pa.string())), separator)
    return word_bytes(pc.binary_join_element_wise(words, separator, rows, "\n", ""))[0].tobytes()


class GloveEncoder(Encoder):
    forbidden_in_words = r"[ \t\n\r]"
    is_text = True

    def encode(self, batch: Batch) -> bytes:
        return print_rows(self, batch.words, batch.vectors, " ")


class VecEncoder(GloveEncoder):
    def preamble(self) -> bytes:
        return b"%d %d\n" % (self.header.rows, self.header.dim)
