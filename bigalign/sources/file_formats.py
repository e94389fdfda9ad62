"""Which reader decodes a file. A new file format is a module, and a line here."""

from bigalign.sources.csv import CsvReader
from bigalign.sources.fasttext import FastTextReader
from bigalign.sources.jsonl import JsonLinesReader
from bigalign.sources.matrix import NpyReader, SafetensorsReader
from bigalign.sources.parquet import ParquetReader
from bigalign.sources.reader import FileReader
from bigalign.sources.text import LineReader, TextReader
from bigalign.sources.word2vec import Word2vecReader
from bigalign.storage.files import InputFile, as_utf8
from bigalign.storage.unsupported import refuse_unread_text, refuse_unsupported

# Tried in this order. What none recognises is read as text, whose errors are the clearest.
FILES: list[type[FileReader]] = [
    FastTextReader,
    ParquetReader,
    NpyReader,
    SafetensorsReader,
    JsonLinesReader,
    Word2vecReader,
    CsvReader,
]


def reader_for(file: InputFile) -> type[FileReader]:
    """Return the class that reads this file, judged by its content."""
    if not SafetensorsReader.recognises(file):  # Its first bytes can look like anything.
        refuse_unsupported(str(file), as_utf8(file.head))
    found = next((kind for kind in FILES if kind.recognises(file)), TextReader)
    if issubclass(found, LineReader):
        refuse_unread_text(str(file), as_utf8(file.head[:65536]))
    return found
