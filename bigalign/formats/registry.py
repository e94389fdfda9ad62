"""The table of formats. A new one is a module, and an entry here."""

from collections.abc import Callable
from dataclasses import dataclass

from bigalign.errors import UsageError
from bigalign.formats import csv, fasttext, jsonl, matrix, parquet, text, word2vec
from bigalign.formats.base import Reader, Writer
from bigalign.formats.compression import by_name
from bigalign.formats.source import Source, as_utf8
from bigalign.formats.unsupported import refuse_unread_text, refuse_unsupported
from bigalign.location import Location


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...] = ()
    recognises: Callable[[Source], bool] = lambda source: False
    reader: type[Reader] = text.TextReader
    writer: type[Writer] | None = None


# Tried in this order. What none recognises is read as text, whose errors are the clearest.
FORMATS = {
    "fasttext": Format((), fasttext.is_fasttext, fasttext.FastTextReader),
    "parquet": Format(
        (".parquet",), parquet.is_parquet, parquet.ParquetReader, parquet.ParquetWriter
    ),
    "npy": Format((".npy",), matrix.is_npy, matrix.NpyReader, matrix.NpyWriter),
    "safetensors": Format(
        (".safetensors",), matrix.is_safetensors, matrix.SafetensorsReader, matrix.SafetensorsWriter
    ),
    "jsonl": Format(
        (".jsonl", ".ndjson"), jsonl.is_json_lines, jsonl.JsonLinesReader, jsonl.JsonLinesWriter
    ),
    "bin": Format(
        (".bin",), word2vec.is_word2vec_binary, word2vec.BinaryReader, word2vec.BinaryWriter
    ),
    "csv": Format((".csv",), csv.is_table, csv.TableReader, csv.CsvWriter),
    "tsv": Format((".tsv",), writer=csv.TsvWriter),
    "pgvector": Format(writer=csv.PgvectorWriter),
    "vec": Format((".vec", ".txt"), writer=text.VecWriter),
    "glove": Format(writer=text.GloveWriter),
}


def format_of(source: Source) -> str:
    """The name of a file's format, detected from its content."""
    if not matrix.is_safetensors(source):  # It starts with a length, which can look like anything.
        refuse_unsupported(str(source), as_utf8(source.head))
    found = next((name for name, kind in FORMATS.items() if kind.recognises(source)), "vec")
    if issubclass(FORMATS[found].reader, text.LineReader):
        refuse_unread_text(str(source), as_utf8(source.head[:65536]))
    return found


def format_for(output: Location, is_folder: bool) -> str:
    """The format that an output's name asks for."""
    name, _ = by_name(output.name)
    if name == "-":
        return "vec"
    suffixes = {".zarr": "zarr", ".lance": "lance"}
    suffixes |= {s: key for key, kind in FORMATS.items() for s in kind.suffixes}
    for suffix, key in suffixes.items():
        if name.endswith(suffix):
            return key
    if is_folder:
        return "parquet"
    raise UsageError(
        f"{output}: the name doesn't say which format to write. End it in one of "
        f"{', '.join(suffixes)}, or pass --format."
    )
