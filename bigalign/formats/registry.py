"""Which `Source` reads a path, and which `Sink` writes one. A new format gets a line here."""

from __future__ import annotations

import os
from collections.abc import Callable

from bigalign.arguments.options import OutputOptions, PathName
from bigalign.engine.running.run import Run
from bigalign.files.compression import by_name
from bigalign.files.input_file import (
    SERIES_SETTINGS,
    is_pipe,
    refuse_settings,
    require_present,
    split_settings,
)
from bigalign.files.location import Location
from bigalign.formats import delta
from bigalign.formats.csv.csv_writer import CsvEncoder, PgvectorEncoder, TsvEncoder
from bigalign.formats.file_sink import FileSink
from bigalign.formats.file_source import FileSource, PartsSource
from bigalign.formats.jsonl import JsonLinesEncoder
from bigalign.formats.lance import lance_reader
from bigalign.formats.lance.lance_reader import LanceSource
from bigalign.formats.lance.lance_writer import LanceInPlace, LanceSink
from bigalign.formats.matrix.matrix_writer import NpyEncoder, SafetensorsEncoder
from bigalign.formats.parquet.parquet_writer import ParquetEncoder
from bigalign.formats.parquet.parts import PartsSink
from bigalign.formats.shared.encoder import Encoder
from bigalign.formats.shared.sink import Sink
from bigalign.formats.shared.source import Source
from bigalign.formats.text import GloveEncoder, VecEncoder
from bigalign.formats.word2vec import Word2vecEncoder
from bigalign.formats.zarr import zarr_reader
from bigalign.formats.zarr.hub_store import HubSource
from bigalign.formats.zarr.zarr_writer import StoreSink
from bigalign.messages.errors import UsageError

# Tried in this order. A folder that none recognises is read as Parquet parts.
FOLDER_SOURCES: list[type[Source]] = [
    delta.DeltaSource,
    lance_reader.LanceSource,
    zarr_reader.ZarrSource,
    HubSource,
]


def source_at(name: str) -> Source:
    """Return the source for a path or URL, which may end in #settings."""
    path, settings = split_settings(name)
    require_present(location := Location.of(path))
    refuse_settings(location, settings.keys() & {"score", *SERIES_SETTINGS})
    kind: type[Source] = FileSource
    if not is_pipe(location) and location.is_folder():
        kind = next((each for each in FOLDER_SOURCES if each.recognises(location)), PartsSource)
    unused = {"version": not kind.has_versions, "member": kind is not FileSource}
    refuse_settings(location, [setting for setting in settings if unused.get(setting)])
    return kind(location, settings)


FOLDER_SINKS: dict[str, Callable[[Run, OutputOptions, Location], Sink]] = {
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
    formats = [each for each in (*FOLDER_SINKS, *ENCODERS) if each not in _NO_SUFFIX]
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
    if format in FOLDER_SINKS:
        return FOLDER_SINKS[format](run, options, location)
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
