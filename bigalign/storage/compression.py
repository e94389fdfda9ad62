"""Compressed streams. In each of these, concatenated streams read as one, so pieces of an
output are compressed in parallel."""

import bz2
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from isal import igzip, isal_zlib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


@dataclass(frozen=True)
class Compression:
    name: str
    suffixes: tuple[str, ...]
    magic: bytes  # A regular expression.
    open: Callable[[IO[bytes]], Any]
    compress: Callable[[Any], bytes]
    compress_numbers: Callable[[Any], Any] | None = None  # A quicker way, for printed vectors.


_gzip = partial(igzip.compress, compresslevel=1, mtime=0)


def _gzip_numbers(content: Any) -> Any:
    from bigalign.kernels.huffman import gzip_numbers

    return gzip_numbers(content, _gzip)


COMPRESSIONS = (
    Compression("gzip", (".gz",), rb"\x1f\x8b", igzip.open, _gzip, _gzip_numbers),
    Compression("bzip2", (".bz2",), rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open, bz2.compress),
    Compression("xz", (".xz",), rb"\xfd7zXZ\x00", lzma.open, partial(lzma.compress, preset=1)),
    Compression(
        "zstd",
        (".zst", ".zstd"),
        rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18",
        zstd.open,
        partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}),
    ),
)

CORRUPT = (
    igzip.BadGzipFile,
    isal_zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)


def by_content(start: bytes) -> Compression | None:
    return next((kind for kind in COMPRESSIONS if re.match(kind.magic, start)), None)


def by_name(name: str) -> tuple[str, Compression | None]:
    """The name in lower case without its compression suffix, and the compression."""
    name = name.lower()
    for kind in COMPRESSIONS:
        if name.endswith(kind.suffixes):
            return name.rpartition(".")[0], kind
    return name, None
