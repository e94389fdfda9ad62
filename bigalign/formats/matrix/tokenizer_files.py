"""A language model's tokenizer.json or vocab.json, as the words of its table of tokens."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import ReadOptions
from bigalign.files.input_file import InputFile, as_text, as_utf8
from bigalign.formats.matrix.token_spelling import BYTE_SPACE, Marks, escaped
from bigalign.formats.shared.reader import Block, Reader
from bigalign.lists.typed_tables import open_table
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.extras import optional_library
from bigalign.messages.feedback import listener
from bigalign.model.table import MAX_WORD_BYTES, Batch, Header, split
from bigalign.tabular.records import Decoded

MAX_TOKENIZER_BYTES = 64 * 2**20
_FIRST_FIELD = rb'\s*\{\s*"(version|truncation|padding|added_tokens|model|decoder|\w+izer)"'
_TOKENIZER_FIELD = rb'"added_tokens"\s*:\s*\[|"vocab"\s*:\s*[\[{]'
_NUMBERED_WORD = rb'\s*"(?:[^"\\]|\\.)*+"\s*:\s*\d+\s*'
# One object of whole numbers, or so long a start of one that it is no record of JSON Lines.
_NUMBERED_WORDS = rb"\s*\{(?:(?:%b,){1000}|(?:%b,)++%b\}\s*\Z)" % ((_NUMBERED_WORD,) * 3)
_META_SPACE, _WORD_END = "▁", "</w>"
_MARKED_SHARE = 0.05  # Far more than the words of Maltese that begin with Ġ.
_BLOCK_ROWS = 2**13


@dataclass(frozen=True)
class Tokens:
    """The keys of a vocabulary's tokens, by the numbers of their rows."""

    name: str
    keys: dict[int, str]
    least_rows: int  # A token that was added after training may have no row.

    def for_matrix(self, matrix: str, rows: int | None) -> Reader:
        """Return a reader of the keys of all rows but padding. `rows` is None if it is unknown."""
        if rows is not None and rows < self.least_rows:
            raise Error(
                f"{self.name} has {counted(self.least_rows, 'token')} and {matrix} has "
                f"{counted(rows, 'row')}. Give the vocabulary that came with this model."
            )
        count = 1 + max(row for row in self.keys if row < (rows or 2 * len(self.keys)))
        if rows and rows > count:
            listener.get().note(
                f"{matrix}: {self.name} names {count:,} of its {rows:,} rows. The rest are left "
                "out as padding."
            )
        keys = [self.keys.get(row, f"[no-token-{row}]") for row in range(count)]
        if max(len(key.encode()) for key in keys) > MAX_WORD_BYTES:
            raise Error(f"{self.name}: a token is longer than {MAX_WORD_BYTES:,} bytes. Remove it.")
        return _KeyReader(self.name, pa.array(keys, pa.string()))


class _KeyReader(Reader):
    """Reads keys in memory as an embedding of one dimension, all zeros."""

    is_client_only = True

    def __init__(self, name: str, keys: pa.Array) -> None:
        super().__init__(name, ReadOptions())
        self._keys, self.header = keys, Header(name, len(keys), 1, np.dtype(np.float16))

    def blocks(self, segment: int) -> Iterator[Block]:
        for rows in split(range(len(self._keys)), _BLOCK_ROWS):
            zeros = np.zeros((len(rows), 1), self.header.dtype)
            yield partial(Decoded, Batch(self._keys[rows.start : rows.stop], zeros), Counter())


def read_tokens(file: InputFile) -> Tokens | None:
    """Read a language model's vocabulary, or return None for any other list of words."""
    head = as_utf8(file.head)
    if re.match(_FIRST_FIELD, head) and re.search(_TOKENIZER_FIELD, head):
        return _read_tokenizer(file)
    is_plain = file.settings.get("column", "word") == "word" and "order" not in file.settings
    return _read_vocabulary(file) if is_plain and re.match(_NUMBERED_WORDS, head) else None


def _read_tokenizer(file: InputFile) -> Tokens:
    """Read a tokenizer.json, whose parts say how its tokens are marked."""
    if misplaced := file.settings.keys() & {"column", "order"}:
        raise Error(f"{file} is a tokenizer, which has no columns. Drop {min(misplaced)}=.")
    described = _described(file)
    model = described["model"]
    if isinstance(vocabulary := model["vocab"], list):  # Unigram's has a score beside each token.
        tokens = {row: token for row, (token, _) in enumerate(vocabulary)}
    else:
        tokens = {row: token for token, row in vocabulary.items()}
    if not tokens:
        raise Error(f"{file} has no tokens. Train the tokenizer, and save it again.")
    marks = _stated_marks(described, list(tokens.values()))
    keys = {row: marks.spell(token) for row, token in tokens.items()}
    keys |= {added["id"]: escaped(added["content"]) for added in described["added_tokens"]}
    return Tokens(str(file), keys, max(tokens) + 1)


def _described(file: InputFile) -> dict[str, Any]:
    """Have the library check a tokenizer, and write out what older files leave unsaid."""
    library = optional_library("tokenizers", "tokenizers", f"Reading {file}")
    with file.open() as stream:
        content = stream.read(MAX_TOKENIZER_BYTES + 1)
    if len(content) > MAX_TOKENIZER_BYTES:
        raise Error(
            f"{file} is over the limit of {MAX_TOKENIZER_BYTES:,} bytes. List its words in a text "
            "file, one for each row."
        )
    try:
        return json.loads(library.Tokenizer.from_str(as_text(content)).to_str())
    except Exception as error:  # The library has no class of its own for them.
        raise Error(
            f"{file} can't be read by tokenizers {library.__version__} ({str(error)[:200]}). "
            "Download it again, or if it is whole, run `pip install --upgrade tokenizers`."
        ) from None


def _stated_marks(described: dict[str, Any], tokens: list[str]) -> Marks:
    model = described["model"]
    stages = ("normalizer", "piece_normalizer", "pre_tokenizer", "decoder")
    steps = list(_steps([described.get(stage) for stage in stages]))
    is_byte_level = bool(model.get("byte_level")) or any(s["type"] == "ByteLevel" for s in steps)
    if continuing := model.get("continuing_subword_prefix"):
        return Marks(continuing=continuing, is_byte_level=is_byte_level)
    if ending := model.get("end_of_word_suffix"):
        return Marks(ending=ending, is_byte_level=is_byte_level)
    space = BYTE_SPACE if is_byte_level else next(filter(None, map(_space_of, steps)), " ")
    # A tokenizer may drop the spaces first, and then no token says that it begins a word.
    is_used = any(token.startswith(space) and token != space for token in tokens)
    return Marks(space=space * is_used, is_byte_level=is_byte_level)


def _steps(stages: list[Any]) -> Iterator[dict[str, Any]]:
    """Yield the steps of a tokenizer's stages, also those within sequences."""
    for stage in stages:
        if isinstance(stage, dict) and "type" in stage:
            yield stage
            for inner in stage.values():
                yield from _steps(inner if isinstance(inner, list) else [])


def _space_of(step: dict[str, Any]) -> str | None:
    """Return what a step writes in place of a space, if that is its job."""
    if step["type"] == "Replace" and step["pattern"] == {"String": " "}:
        return step["content"]
    return step["replacement"] if step["type"] == "Metaspace" else None


def _read_vocabulary(file: InputFile) -> Tokens:
    """Read a vocab.json: an object from tokens to their rows, which says nothing of their marks."""
    table = open_table(file, verbatim=True)
    if table.names != ["word"]:
        raise Error(
            f"{file} doesn't number each row once, from 0. Repair it, or name the model's "
            "tokenizer.json."
        )
    tokens = [token for rows in table.columns([0]) for token in rows.columns[0].to_pylist()]
    if "column" not in file.settings and (marks := _evident_marks(tokens)):
        listener.get().note(
            f"{file} marks words with {quote(marks.space or marks.ending)}, so it is read as a "
            "language model's tokens. To keep them as they are written, add ,column=word."
        )
        tokens = list(map(marks.spell, tokens))
    return Tokens(str(file), dict(enumerate(tokens)), len(tokens))


def _evident_marks(tokens: list[str]) -> Marks | None:
    """Return the marks that many of these tokens bear, if any."""
    least = _MARKED_SHARE * len(tokens)
    if sum(token.endswith(_WORD_END) for token in tokens) > least:
        return Marks(ending=_WORD_END, is_byte_level=BYTE_SPACE + _WORD_END in tokens)
    for space in (BYTE_SPACE, _META_SPACE):
        if sum(token.startswith(space) for token in tokens) > least:
            return Marks(space=space, is_byte_level=space == BYTE_SPACE)
    return None
