"""A list of keys of any length, read like an embedding, for --only."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import ReadOptions
from bigalign.files.input_file import InputFile
from bigalign.files.lines import head_lines
from bigalign.formats.file_readers import reader_for
from bigalign.formats.shared.reader import Block, FileReader
from bigalign.formats.text import COUNTS, trailing_numbers
from bigalign.lists.key_lists import KeyList
from bigalign.lists.typed_tables import TextTable
from bigalign.model.keys import Vocabulary
from bigalign.model.table import Batch, Header
from bigalign.tabular.parquet_file import open_parquet
from bigalign.tabular.records import Decoded


def is_key_list(file: InputFile) -> bool:
    """Return whether the file lists keys, perhaps beside counts or scores, rather than vectors."""
    if "words" in file.settings:
        return False
    if "column" in file.settings or re.match(rb'\s*\[\s*("|\d+\s*[],])', file.head):
        return True
    format = reader_for(file).format
    if format == "parquet" and file.is_seekable and not file.parts:
        with file.open() as stream, open_parquet(file, stream) as opened:
            schema = opened.schema
        if any(map(pa.types.is_nested, schema.types)):
            return False
        return "cosine_distance" in schema.names or sum(map(pa.types.is_floating, schema.types)) < 3
    if format not in ("vec", "csv", "jsonl"):
        return False
    lines = [line for line in head_lines(file)[:50] if line.strip()]
    if format == "jsonl":
        return not re.search(rb"\[\s*-?\d", lines[0])
    if re.match(rb"word.cosine_distance", lines[0]):
        return True
    ends = [trailing_numbers(re.sub(rb'[,;\[\]"]', b" ", line)) for line in lines]
    if (counts := COUNTS.fullmatch(lines[0])) and len(ends[-1]) == int(counts[2]) > 1:
        return False
    # A key may end in a few whole numbers, and a score may follow it.
    has_vector = [len(end) > 4 or sum(b"." in value for value in end) > 1 for end in ends]
    return 2 * sum(has_vector) < len(lines)


class KeyListReader(FileReader):
    """Streams a list of any length as an embedding of one dimension, all zeros."""

    def __init__(self, file: InputFile) -> None:
        super().__init__(file, ReadOptions(), np.dtype(np.float16))
        self._list = KeyList(file)
        self.header = Header(str(file), self._list.entries, 1, self.precision)

    @property
    def most_bytes(self) -> int | None:
        return super().most_bytes if isinstance(self._list.table, TextTable) else None

    def settle(self, vocabulary: Vocabulary) -> None:
        """Decide which column holds the keys. Call this before `blocks`."""
        self._keys = self._list.stream(vocabulary)

    def blocks(self, segment: int) -> Iterator[Block]:
        for words in filter(len, self._keys()):
            batch = Batch(words, np.zeros((len(words), 1), self.precision))
            yield partial(Decoded, batch, Counter())
