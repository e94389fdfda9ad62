"""Word lists: one word to a line, read verbatim."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bigalign.errors import Error
from bigalign.formats import base
from bigalign.formats.base import Block, Decoded, Reader, Writer, decode_words
from bigalign.formats.lines import Lines, head_lines, read_lines
from bigalign.formats.source import Source, as_utf8
from bigalign.formats.unsupported import refuse_unsupported
from bigalign.location import Location
from bigalign.options import ReadOptions
from bigalign.table import Batch, Header


def word_list_beside(matrix: Location) -> Location:
    return matrix.plus(".words.txt")


def _before_tab(line: bytes) -> bytes:
    return line.partition(b"\t")[0]


class WordListReader(Reader):
    """Reads as an embedding of one dimension, all zeros. A blank line is the empty word, so that
    the lines after it keep their rows. What follows a tab, such as a count, is not the word's."""

    def __init__(
        self, source: Source, skip: int = 0, word_in: Callable[[bytes], bytes] = _before_tab
    ) -> None:
        super().__init__(source, ReadOptions(), np.dtype(np.float16))
        self._skip, self._word_in = skip, word_in
        if source.head.strip() or not source.head:
            refuse_unsupported(str(source), as_utf8(source.head))
        rows = (source.size or 0) * len(head_lines(source)) // len(source.head)
        self.header = Header(str(source), rows, 1, self.precision)

    def blocks(self, segment: int) -> Iterator[Block]:
        return (partial(self._decode, lines) for lines in read_lines(self.source, self._skip))

    def _decode(self, lines: Lines) -> Decoded:
        starts, ends = lines.spans()
        if (too_long := ends - starts > base.MAX_WORD_BYTES).any():
            raise Error(
                f"{self.source}, {lines.place(int(too_long.argmax()))}: the word is longer than "
                f"{base.MAX_WORD_BYTES:,} bytes. Put each word on a line of its own."
            )
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        anomalies: Counter[str] = Counter()
        words = decode_words([self._word_in(lines.text[a:b]) for a, b in spans], anomalies)
        del anomalies[base.EMPTY_WORD]
        return Decoded(Batch(words, np.zeros((len(words), 1), self.precision)), anomalies)


class WordListWriter(Writer):
    forbidden_in_words = r"[\t\n\r]"

    def encode(self, batch: Batch) -> bytes:
        return "".join(f"{word}\n" for word in batch.words.to_pylist()).encode()
