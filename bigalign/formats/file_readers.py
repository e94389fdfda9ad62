"""Which reader decodes a file. A new file format is a module, and a line here."""

from bigalign.files.input_file import InputFile, as_utf8
from bigalign.files.unsupported import refuse_unread_text, refuse_unsupported
from bigalign.formats.csv.csv_reader import CsvReader
from bigalign.formats.fasttext import FastTextReader
from bigalign.formats.jsonl import JsonLinesReader
from bigalign.formats.matrix.matrix_reader import NpyReader, SafetensorsReader
from bigalign.formats.parquet.parquet_reader import ParquetReader
from bigalign.formats.shared.reader import FileReader
from bigalign.formats.text import LineReader, TextReader
from bigalign.formats.word2vec import Word2vecReader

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
