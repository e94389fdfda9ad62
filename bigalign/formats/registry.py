"""The table of formats. A new one is a module, and an entry here."""

from collections.abc import Callable
from dataclasses import dataclass

from bigalign.errors import UsageError
from bigalign.formats import text, word2vec
from bigalign.formats.base import Reader, Writer
from bigalign.formats.compression import by_name
from bigalign.formats.impostors import refuse_impostors
from bigalign.formats.source import Source
from bigalign.location import Location


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...] = ()
    recognises: Callable[[Source], bool] = lambda source: False
    reader: type[Reader] = text.TextReader
    writer: type[Writer] | None = None


# Tried in this order. What none recognises is read as text, which says best what is wrong.
FORMATS = {
    "bin": Format(
        (".bin",), word2vec.is_word2vec_binary, word2vec.BinaryReader, word2vec.BinaryWriter
    ),
    "vec": Format((".vec", ".txt"), writer=text.VecWriter),
    "glove": Format(writer=text.GloveWriter),
}


def format_of(source: Source) -> str:
    """The content decides, since names mislead."""
    refuse_impostors(source)
    return next((name for name, kind in FORMATS.items() if kind.recognises(source)), "vec")


def format_for(output: Location) -> str:
    """The format that an output's name asks for."""
    name, _ = by_name(output.name)
    if name == "-":
        return "vec"
    suffixes = {".zarr": "zarr"} | {s: key for key, kind in FORMATS.items() for s in kind.suffixes}
    for suffix, key in suffixes.items():
        if name.endswith(suffix):
            return key
    raise UsageError(
        f"{output}: the name doesn't say which format to write. End it in one of "
        f"{', '.join(suffixes)}, or pass --format."
    )
