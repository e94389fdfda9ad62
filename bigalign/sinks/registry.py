"""The table of formats that are written. A new one is a module, and a line here."""

from bigalign.messages.errors import UsageError
from bigalign.sinks.csv import CsvEncoder, PgvectorEncoder, TsvEncoder
from bigalign.sinks.encoder import Encoder
from bigalign.sinks.jsonl import JsonLinesEncoder
from bigalign.sinks.matrix import NpyEncoder, SafetensorsEncoder
from bigalign.sinks.parquet import ParquetEncoder
from bigalign.sinks.text import GloveEncoder, VecEncoder
from bigalign.sinks.word2vec import Word2vecEncoder
from bigalign.storage.compression import by_name
from bigalign.storage.location import Location

ENCODERS: dict[str, type[Encoder]] = {
    "parquet": ParquetEncoder,
    "npy": NpyEncoder,
    "safetensors": SafetensorsEncoder,
    "jsonl": JsonLinesEncoder,
    "bin": Word2vecEncoder,
    "csv": CsvEncoder,
    "tsv": TsvEncoder,
    "pgvector": PgvectorEncoder,
    "vec": VecEncoder,
    "glove": GloveEncoder,
}
# A format's name is its suffix, but for these.
_NO_SUFFIX, _OTHER_SUFFIXES = ("pgvector", "glove"), {".ndjson": "jsonl", ".txt": "vec"}


def format_for(output: Location, is_folder: bool) -> str:
    """Return the format that an output's name asks for."""
    name, _ = by_name(output.name)
    formats = [each for each in ("zarr", "lance", *ENCODERS) if each not in _NO_SUFFIX]
    suffixes = {f".{each}": each for each in formats} | _OTHER_SUFFIXES
    if found := next((each for suffix, each in suffixes.items() if name.endswith(suffix)), None):
        return found
    if name == "-" or is_folder:
        return "parquet" if is_folder else "vec"
    raise UsageError(
        f"{output}: the name doesn't say which format to write. End it in one of "
        f"{', '.join(suffixes)}, or pass --format."
    )
