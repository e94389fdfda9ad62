"""The words that `#words=` gives a matrix: a list or a table in text, JSON or Parquet."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import compress, islice, zip_longest

import numpy as np
import pyarrow as pa

from bigalign.errors import Error, choose_one, quote
from bigalign.feedback import warn
from bigalign.formats.base import Block, Decoded, Reader
from bigalign.formats.cells import cells_of
from bigalign.formats.lines import head_lines
from bigalign.formats.parquet import Parts, is_parquet
from bigalign.formats.schemas import find_key, unnested
from bigalign.formats.source import Source, as_utf8
from bigalign.formats.text import NUMBER
from bigalign.formats.wordlist import WordListReader
from bigalign.keys import KEY_NAME, as_words, key_type_of
from bigalign.options import ReadOptions
from bigalign.table import Batch, Header

MAX_JSON_BYTES = 32 * 2**20  # It is parsed whole.
_JSON = re.compile(rb'\s*(\[\s*("|\{|-?\d+\s*,)|\{\s*"(?:[^"\\\n]|\\.)*"\s*:)')
_COUNTED = re.compile(rb"(.*\S)([ ,;])(\d{1,18}) *")


class _ColumnReader(Reader):
    """Like a `WordListReader`, for one column of Arrow tables."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, ReadOptions(), np.dtype(np.float16))
        self._data = data = Parts(source) if is_parquet(source) else _json_table(source)
        key = find_key(str(source), source.settings, list(data.schema), setting="column")
        if key is None:
            raise Error(f"{source} has no column of words. Check the path after #words=.")
        self._key = key
        rows = data.firsts[-1] if isinstance(data, Parts) else len(data)
        self.header = Header(str(source), rows, 1, self.precision)

    @property
    def most_bytes(self) -> None:
        return None

    def blocks(self, segment: int) -> Iterator[Block]:
        data = self._data
        tables = data.tables(0, [self._key], 2**16) if isinstance(data, Parts) else [data]
        return (partial(self._decode, table) for table in tables)

    def _decode(self, table: pa.Table) -> Decoded:
        words = as_words(unnested(str(self.source), table, [self._key])[self._key])
        if words.null_count:
            raise Error(f"{self.source}: a word is null. Give every row a word.")
        return Decoded(Batch(words, np.zeros((len(words), 1), self.precision)))


def _json_table(source: Source) -> pa.Table:
    """From a list of words or of objects, or an object between words and row numbers."""
    with source.open() as stream:
        text = stream.read(MAX_JSON_BYTES + 1)
    if len(text) > MAX_JSON_BYTES:
        raise Error(f"{source} is over {MAX_JSON_BYTES:,} bytes of JSON. Save it as Parquet.")
    try:
        lines = [line for line in as_utf8(text).split(b"\n") if line.strip()]
        is_lines = len(lines) > 1 and all(line.startswith(b"{") for line in lines)
        found = list(map(json.loads, lines)) if is_lines else json.loads(text)
        if isinstance(found, dict):
            by_word = all(isinstance(value, int) for value in found.values())
            rows = {v: k for k, v in found.items()} if by_word else found
            found = [rows[row if by_word else str(row)] for row in range(len(found))]
        words = pa.array(found)
        if pa.types.is_struct(words.type):
            return pa.Table.from_struct_array(words)
        if not key_type_of(words.type):
            raise ValueError(f"it holds {words.type}")
        return pa.table({"word": words})
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        cause = f"no word has the number {error}" if isinstance(error, KeyError) else error
        raise Error(
            f"{source} is not a word list in JSON ({cause}). Save a list of strings, or an object "
            "that gives each word its row number, from 0."
        ) from None


def is_name(cell: str) -> bool:
    """Whether this could be the heading of a column of words. `0` is pandas's."""
    return cell.strip(' "') in ("0", "vocab", "title") or bool(KEY_NAME.fullmatch(cell.strip(' "')))


def _cells(separator: bytes, line: bytes) -> list[bytes]:
    """Between tabs, quotes belong to the words."""
    return line.split(separator) if separator == b"\t" else cells_of(line, separator)


def _cell(separator: bytes, column: int, line: bytes) -> bytes:
    return b"".join(_cells(separator, line)[column : column + 1])


def _uncounted(line: bytes) -> bytes:
    found = _COUNTED.fullmatch(line)
    if found and found[2] != b" " and line.startswith(b'"'):
        return _cell(found[2], 0, line)
    return found[1] if found else line


def _table_reader(source: Source, lines: list[bytes], separator: bytes) -> Reader | None:
    """For lines with several cells, unless those are commas in words under no heading."""
    first, *rest = [_cells(separator, line) for line in lines]
    if len(first) < 2 or 2 * sum(len(row) > 1 for row in rest) <= len(rest):
        return None
    names = [cell.decode(errors="backslashreplace").strip() for cell in first]
    columns = islice(zip_longest(first, *rest, fillvalue=b""), len(first))
    numeric = [all(not cell or NUMBER.fullmatch(cell) for cell in cells[1:]) for cells in columns]
    has_heading = (not names[0] and numeric[0]) or (
        not any(map(NUMBER.fullmatch, first))
        and (any(map(KEY_NAME.fullmatch, names)) or any(compress(names, numeric)))
    )
    is_table = has_heading or separator == b"\t" or "column" in source.settings
    if not (is_table or source.name.endswith(".csv")):
        return None
    labels = names if has_heading else [str(n + 1) for n in range(len(first))]
    texts = [label for label, is_number in zip(labels, numeric, strict=True) if not is_number]
    likely = [label for label in labels if KEY_NAME.fullmatch(label)] or texts
    if not has_heading:
        likely = labels if numeric[0] and texts else labels[:1]
    default = likely[0] if len(likely) == 1 else None
    label = choose_one(str(source), source.settings, "column", "column", labels, default)
    return WordListReader(source, int(has_heading), partial(_cell, separator, labels.index(label)))


def _counts_reader(source: Source, lines: list[bytes]) -> Reader | None:
    skip = int(bool(re.fullmatch(rb"(?i)\S+ (count|freq)[a-z]* *", lines[0])))
    found = [match for line in lines[skip:] if (match := _COUNTED.fullmatch(line))]
    if len(found) < max(2, len(lines) - skip):
        return None
    if "column" not in source.settings and not skip:
        if 2 * len({match[1] for match in found}) <= len(found):  # item 1, item 2
            return None
        counts = [int(match[3]) for match in found]
        settings = "Add ,column=1 to leave the number out, or ,column=line to keep it."
        example = quote(found[0][0].decode(errors="replace"))
        if counts != sorted(counts, reverse=True):
            raise Error(
                f"{source}: every line ends in a number, as {example} does, which may be a count "
                f"or part of the word. {settings}"
            )
        warn(f"{source}: the number that ends each line is taken for a count. {settings}")
    return WordListReader(source, skip, _uncounted)


def vocabulary_reader(source: Source) -> Reader:
    if source.name.endswith(".words.txt") or source.settings.get("column") == "line":
        return WordListReader(source)
    if is_parquet(source) and not source.is_seekable:
        raise Error(f"{source} is packed or piped Parquet. Unpack it into a file first.")
    if is_parquet(source) or _JSON.match(as_utf8(source.head[:65536])):
        return _ColumnReader(source)
    if source.head.startswith(np.lib.format.MAGIC_PREFIX):
        raise Error(f"{source} is a NumPy array. Save the words as text, JSON or Parquet.")
    plain = WordListReader(source)
    if b"\r" in source.head.strip() and b"\n" not in source.head:
        raise Error(f"{source} ends its lines with CR alone. Save it with LF or CRLF line endings.")
    if not (lines := [line for line in head_lines(source)[:1000] if line.strip(b" \t,;")]):
        return plain
    for separator in (b"\t", b",", b";"):
        if reader := _table_reader(source, lines, separator):
            return reader
    if (is_csv := source.name.endswith(".csv")) or all(line.endswith(b" ") for line in lines):
        plain = WordListReader(
            source, 0, partial(_cell, b"\n", 0) if is_csv else bytes.rstrip
        )  # Quoted or padded.
    elif padded := sum(line.endswith(b" ") for line in lines):
        warn(f"{source}: words that end in a space, kept: at least {padded:,}.")
    return _counts_reader(source, lines) or plain
