"""fastText .bin models. A word's vector is the mean of its own row and its n-grams' rows.

The n-gram rows are far too many to hold, and every word needs a scattered few. So each task
takes as many words as it can hold, and reads the n-gram rows once for all of them.
"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO

import numpy as np

from bigalign.arguments.options import ReadOptions
from bigalign.files.input_file import InputFile
from bigalign.files.lines import BLOCK_BYTES
from bigalign.formats.shared.reader import Block, FileReader, decode_words
from bigalign.messages.errors import Error
from bigalign.model.table import MAX_WORD_BYTES, Batch, Header, split, within
from bigalign.tabular.records import Decoded

SEGMENT_BYTES = 128 * 2**20
_MAGIC = struct.pack("<i", 793712314)
_PREAMBLE = struct.Struct("<2i12id3i2q")
_ENTRY_TAIL = 9  # After each word and its NUL: a 64-bit count and a type.
_SUPERVISED = 3
_LONGEST_NGRAM = 32
_NGRAM_BYTES = 24  # For hashing, sorting and counting one.


class FastTextReader(FileReader):
    format = "fasttext"
    takes = ()
    needs_seek = True
    is_compiled = True

    @staticmethod
    def recognises(file: InputFile) -> bool:
        return file.head.startswith(_MAGIC)

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(file, options, precision)
        with file.open() as stream:
            fields = _PREAMBLE.unpack(self._read(stream, _PREAMBLE.size))
            version, dim, model = fields[1], fields[2], fields[9]
            self._buckets, self._shortest, self._longest = fields[10:13]
            entries, words, _, _, pruned = fields[15:]
            self.header = Header(str(file), words, dim, np.dtype(np.float32))
            if self._buckets == 0 or (version == 11 and model == _SUPERVISED):
                self._longest = 0
            sizes = (
                0 < words <= entries,
                self._buckets >= 0,
                self._shortest >= 0,
                self._longest <= _LONGEST_NGRAM,
            )
            if not all(sizes) or not -1 <= pruned <= self._buckets:
                raise self._corrupt("its header makes no sense")
            self._starts = self._index_segments(stream, words, entries)
            stream.seek(8 * max(pruned, 0), 1)
            quantised, *shape = struct.unpack("<?2q", self._read(stream, 17))
            self._matrix = stream.tell()
        if quantised:
            raise Error(
                f"{file} is a quantised fastText model (.ftz). Use the .bin or .vec that it was "
                "made from, or export its vectors with `fasttext print-word-vectors`."
            )
        if shape != [words + self._buckets, dim]:
            raise self._corrupt("its matrix doesn't match its vocabulary")
        if self._matrix + shape[0] * self.header.row_bytes > (file.size or 0):
            raise self._corrupt("it ends before its matrix does")
        wanted = words if options.skip_bad_rows else options.limit or words
        self.segments = sum(row < wanted for row, _ in self._starts[:-1])

    def _corrupt(self, cause: str) -> Error:
        return Error(f"{self.file} is a cut or corrupt fastText model: {cause}. Download it again.")

    def _read(self, stream: IO[bytes], size: int) -> bytes:
        if len(content := stream.read(size)) < size:
            raise self._corrupt("it ends too soon")
        return content

    def _words(self, stream: IO[bytes]) -> Iterator[bytes]:
        text, at = b"", 0
        while True:
            end = text.find(b"\0", at)
            if (len(text) if end < 0 else end) - at > MAX_WORD_BYTES:
                raise self._corrupt(f"a word is longer than {MAX_WORD_BYTES:,} bytes")
            if 0 <= end < len(text) - _ENTRY_TAIL:
                yield text[at:end]
                at = end + 1 + _ENTRY_TAIL
            else:
                text, at = text[at:] + self._read(stream, 1) + stream.read(2**16), 0

    def _index_segments(self, stream: IO[bytes], words: int, entries: int) -> list[tuple[int, int]]:
        """Split the vocabulary into tasks, and return the row and byte at which each starts.

        The stream is left past the vocabulary.
        """
        position, starts, load = stream.tell(), [], SEGMENT_BYTES
        per_byte = _NGRAM_BYTES * max(1, self._longest - self._shortest + 1)
        for row, word in enumerate(islice(self._words(stream), entries)):
            if row < words:
                if load >= SEGMENT_BYTES:
                    starts.append((row, position))
                    load = 0
                load += self.header.row_bytes + per_byte * (len(word) + 2)
                self.task_bytes = max(self.task_bytes, load)
            position += len(word) + 1 + _ENTRY_TAIL
        stream.seek(position)
        return [*starts, (words, position)]

    def _rows(self, stream: IO[bytes], first: int, into: np.ndarray) -> np.ndarray:
        stream.seek(self._matrix + first * self.header.row_bytes)
        if stream.readinto(into.data.cast("B")) < into.nbytes:  # type: ignore[attr-defined]
            raise self._corrupt("it ends before its matrix does")
        return into

    def blocks(self, segment: int) -> Iterator[Block]:
        from bigalign.kernels.subwords import add_rows, hash_ngrams

        (first, position), (stop, _) = self._starts[segment : segment + 2]
        step = max(1, BLOCK_BYTES // self.header.row_bytes)
        with self.file.open() as stream:
            stream.seek(position)
            words = list(islice(self._words(stream), stop - first))
            text = np.frombuffer(b"<" + b"><".join(words) + b">", np.uint8)
            bounds = np.cumsum([0, *(len(word) + 2 for word in words)])
            ngrams = hash_ngrams(text, bounds, self._shortest, self._longest, self._buckets)
            ngrams.sort()
            sums = self._rows(stream, first, np.empty((len(words), self.header.dim), "<f4"))
            block = np.empty((step, self.header.dim), "<f4")
            for buckets in split(range(self._buckets), step):
                start, end = np.searchsorted(ngrams, (buckets.start << 32, buckets.stop << 32))
                if end > start:
                    self._rows(stream, self.header.rows + buckets.start, block[: len(buckets)])
                    add_rows(sums, ngrams[start:end], block, buckets.start)
        counts = 1 + np.bincount(ngrams & 0xFFFFFFFF, minlength=len(words)).astype(np.float32)
        for rows in map(within, split(range(len(words)), step)):
            yield partial(self._decode, words[rows], sums[rows], counts[rows], first + rows.start)

    def _decode(
        self, words: list[bytes], sums: np.ndarray, counts: np.ndarray, first_row: int
    ) -> Decoded:
        anomalies: Counter[str] = Counter()
        batch = Batch(decode_words(words, anomalies), sums / counts[:, None])
        return self.finite_only(Decoded(batch, anomalies), first_row)
