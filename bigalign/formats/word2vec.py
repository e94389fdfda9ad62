"""word2vec binary: a line of counts, then each word, a space and its float32 values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from bigalign.arguments.options import ReadOptions
from bigalign.files.compression import by_name
from bigalign.files.input_file import InputFile, as_text
from bigalign.files.lines import BLOCK_BYTES
from bigalign.formats.shared.encoder import Encoder
from bigalign.formats.shared.reader import Block, FileReader, decode_words
from bigalign.formats.text import COUNTS, trailing_numbers
from bigalign.messages.errors import Error
from bigalign.model.table import MAX_WORD_BYTES, Batch, Header
from bigalign.tabular.records import Decoded

_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\udc80-\udcff]")  # Controls, and bytes outside UTF-8.


class Word2vecReader(FileReader):
    format = "bin"
    takes = ()

    @staticmethod
    def recognises(file: InputFile) -> bool:
        """Return whether the file has a line of counts followed by binary rows, and not by text."""
        first, _, rest = file.head[: 2**18].partition(b"\n")
        if not COUNTS.fullmatch(first):
            return False
        lines = [line.rstrip(b"\r") for line in rest.split(b"\n", 20)[:20] if line.strip()]
        if 2 * sum(bool(trailing_numbers(line)) for line in lines) >= len(lines):
            return False
        values = as_text(rest.partition(b" ")[2])[:4096]
        return bool(_NOT_TEXT.search(values)) or by_name(file.name)[0].endswith(".bin")

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(file, options, precision)
        self.promised_rows, dim = map(int, file.head.partition(b"\n")[0].split())
        estimate = (file.size or 0) // (4 * dim + 10)
        self.header = Header(str(file), estimate, dim, np.dtype(np.float32))

    def blocks(self, segment: int) -> Iterator[Block]:
        width, row, rest = self.header.row_bytes, 0, b""
        ends_lines = None  # Whether a newline follows each vector: the first row tells.
        with self.file.open() as stream:
            stream.readline()
            while fresh := stream.read(BLOCK_BYTES):
                data, at = memoryview(text := rest + fresh), 0
                words, values = [], []
                while 0 <= (space := text.find(b" ", at)) < len(text) - width:
                    word = text[at:space]
                    if row:
                        ends_lines = ends_lines or (row == 1 and word.startswith(b"\n"))
                        if ends_lines and not word.startswith(b"\n"):
                            raise self._misaligned(row - 1, "no newline follows the vector")
                    if len(word) > MAX_WORD_BYTES:
                        break
                    at, row = space + 1 + width, row + 1
                    words.append(word.lstrip(b"\n"))
                    values.append(data[space + 1 : at])
                    if row == self.options.limit and not self.options.skip_bad_rows:
                        yield partial(self._decode, words, values, row - len(words))
                        return
                yield partial(self._decode, words, values, row - len(words))
                rest = text[at:]
                if len(rest.partition(b" ")[0]) > MAX_WORD_BYTES:
                    cause = f"the word is longer than {MAX_WORD_BYTES:,} bytes"
                    raise self._misaligned(row, cause)
        if rest.strip() and not self.options.allow_truncated:
            raise Error(
                f"{self.file}, row {row}: the file ends in the middle of a row. Download it "
                "again, or pass --allow-truncated."
            )

    def _misaligned(self, row: int, cause: str) -> Error:
        return Error(
            f"{self.file}, row {row}: {cause}. The header's dimension is wrong, a word has a "
            "space in it, or the file is corrupt. Download or export it again."
        )

    def _decode(self, words: list[bytes], values: list[memoryview], first_row: int) -> Decoded:
        anomalies: Counter[str] = Counter()
        vectors = np.frombuffer(b"".join(values), "<f4").reshape(-1, self.header.dim)
        batch = Batch(decode_words(words, anomalies), vectors)
        return self.finite_only(Decoded(batch, anomalies), first_row)


class Word2vecEncoder(Encoder):
    forbidden_in_words = r"[ \n]"
    dtypes = ("float32",)

    def preamble(self) -> bytes:
        return b"%d %d\n" % (self.header.rows, self.header.dim)

    def encode(self, batch: Batch) -> bytes:
        rows = zip(batch.words.to_pylist(), np.ascontiguousarray(batch.vectors, "<f4"), strict=True)
        return b"".join(
            part for word, row in rows for part in (word.encode(), b" ", row.data, b"\n")
        )
