"""Which `Sink` writes an output. A new format is a module, and a line here."""

import os
from collections.abc import Callable

from bigalign.arguments.options import OutputOptions, PathName
from bigalign.engine.running.run import Run
from bigalign.messages.errors import UsageError
from bigalign.sinks.csv import CsvEncoder, PgvectorEncoder, TsvEncoder
from bigalign.sinks.encoder import Encoder
from bigalign.sinks.file import FileSink
from bigalign.sinks.jsonl import JsonLinesEncoder
from bigalign.sinks.lance import LanceInPlace, LanceSink
from bigalign.sinks.matrix import NpyEncoder, SafetensorsEncoder
from bigalign.sinks.parquet import ParquetEncoder
from bigalign.sinks.parts import PartsSink
from bigalign.sinks.sink import Sink
from bigalign.sinks.store import StoreSink
from bigalign.sinks.text import GloveEncoder, VecEncoder
from bigalign.sinks.word2vec import Word2vecEncoder
from bigalign.sources.lance import LanceSource
from bigalign.sources.source import Source
from bigalign.storage.compression import by_name
from bigalign.storage.location import Location

FOLDERS: dict[str, Callable[[Run, OutputOptions, Location], Sink]] = {
    "zarr": StoreSink,
    "lance": LanceSink,
}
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
    formats = [each for each in (*FOLDERS, *ENCODERS) if each not in _NO_SUFFIX]
    suffixes = {f".{each}": each for each in formats} | _OTHER_SUFFIXES
    if found := next((each for suffix, each in suffixes.items() if name.endswith(suffix)), None):
        return found
    if name == "-" or is_folder:
        return "parquet" if is_folder else "vec"
    raise UsageError(
        f"{output}: the name doesn't say which format to write. End it in one of "
        f"{', '.join(suffixes)}, or pass --format."
    )


def sink_for(run: Run, options: OutputOptions, name: PathName | None) -> Sink:
    """Return the sink for an output's name, or with None one that leaves the result lazy."""
    if name is None:
        return Sink(run, options)
    location, is_folder = Location.of(name), os.fspath(name).endswith("/")
    if location.name.lower().endswith(".zip"):
        raise UsageError(f"{location}: zip is read, but not written. Use .gz, .zst, .xz or .bz2.")
    format = options.format or format_for(location, is_folder)
    if format in FOLDERS:
        return FOLDERS[format](run, options, location)
    if not is_folder:
        return FileSink(run, options, location, ENCODERS[format])
    if format != "parquet":
        raise UsageError(f"{location}/ names a folder of parts, which are Parquet. Drop the slash.")
    return PartsSink(run, options, location)


def sink_in_place(run: Run, options: OutputOptions, source: Source) -> Sink:
    """Return the sink that commits a new version to the table that `source` reads."""
    if not isinstance(source, LanceSource):
        raise UsageError(
            f"{source.location or 'The input'} is not a Lance table, so it has no versions. "
            "Name an output with -o, or convert it to .lance."
        )
    return LanceInPlace(run, options, source.version)
