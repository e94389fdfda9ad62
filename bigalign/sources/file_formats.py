"""Which reader decodes a file. A new file format is a module, and a line here."""

from bigalign.sources.base import BlockSource
from bigalign.sources.csv import CsvSource
from bigalign.sources.fasttext import FastTextSource
from bigalign.sources.jsonl import JsonLinesSource
from bigalign.sources.matrix import NpySource, SafetensorsSource
from bigalign.sources.parquet import ParquetSource
from bigalign.sources.text import LineSource, TextSource
from bigalign.sources.word2vec import Word2vecSource
from bigalign.storage.files import InputFile, as_utf8
from bigalign.storage.unsupported import refuse_unread_text, refuse_unsupported

# Tried in this order. What none recognises is read as text, whose errors are the clearest.
FILES: list[type[BlockSource]] = [
    FastTextSource,
    ParquetSource,
    NpySource,
    SafetensorsSource,
    JsonLinesSource,
    Word2vecSource,
    CsvSource,
]


def source_for(file: InputFile) -> type[BlockSource]:
    """Return the class that reads this file, judged by its content."""
    if not SafetensorsSource.recognises(file):  # Its first bytes can look like anything.
        refuse_unsupported(str(file), as_utf8(file.head))
    found = next((kind for kind in FILES if kind.recognises(file)), TextSource)
    if issubclass(found, LineSource):
        refuse_unread_text(str(file), as_utf8(file.head[:65536]))
    return found
