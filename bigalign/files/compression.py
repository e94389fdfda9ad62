"""The compression formats. In each, concatenated streams read as one, so pieces of an output can
be compressed in parallel."""

import bz2
import io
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

MAGIC_BYTES = 32  # Enough for any signature, and for the header of a zstd frame.
_READ_BYTES = 2**16
_ZSTD_FRAME = b"\x28\xb5\x2f\xfd"


class _AllStreams(io.RawIOBase):
    """Decompresses every stream of a file, and fails on any byte that is neither data nor padding.

    `lzma.open` and `bz2.open` end in silence at padding, or at a later stream that starts badly.
    """

    def __init__(self, new_decoder: Callable[[], Any], packed: IO[bytes]) -> None:
        self._new_decoder, self._packed = new_decoder, packed
        self._decoder = new_decoder()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        plain = b""
        while not plain:
            data = b""
            if self._decoder.eof:
                if not (data := self._past_padding(self._decoder.unused_data)):
                    return 0
                self._decoder = self._new_decoder()
            elif self._decoder.needs_input and not (data := self._packed.read(_READ_BYTES)):
                raise EOFError
            plain = self._decoder.decompress(data, len(buffer))
        buffer[: len(plain)] = plain
        return len(plain)

    def _past_padding(self, data: bytes) -> bytes:
        """Return the first bytes of the next stream, or nothing at the end of the file."""
        while not (start := data.lstrip(b"\0")) and (data := self._packed.read(_READ_BYTES)):
            pass
        return start


def _open_streams(new_decoder: Callable[[], Any], packed: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_AllStreams(new_decoder, packed))


def _open_zstd(packed: IO[bytes]) -> Any:
    return zstd.open(packed, options={zstd.DecompressionParameter.window_log_max: 31})


def window_bytes(start: bytes) -> int:
    """Return how many plain bytes the decoder of a zstd file must hold, or 0 for other files.

    `start` is the file's first bytes. After `zstd --long` the answer may be 2 GB (RFC 8878).
    """
    if not start.startswith(_ZSTD_FRAME) or len(start) < MAGIC_BYTES:
        return 0
    if start[4] & 0x20:  # A single segment, whose window is all of its content.
        return zstd.get_frame_info(start).decompressed_size or 0
    exponent, eighths = divmod(start[5], 8)
    return 2 ** (exponent + 7) * (8 + eighths)


@dataclass(frozen=True)
class Compression:
    """How one format is recognised, read and written."""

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
    Compression(
        "bzip2",
        (".bz2",),
        rb"BZh[1-9](1AY&SY|\x17rE8P)",
        partial(_open_streams, bz2.BZ2Decompressor),
        bz2.compress,
    ),
    Compression(
        "xz",
        (".xz",),
        rb"\xfd7zXZ\x00",
        partial(_open_streams, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)),
        partial(lzma.compress, preset=1),
    ),
    Compression(
        "zstd",
        (".zst", ".zstd"),
        rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18",
        _open_zstd,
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
    """Return the compression of a file that starts with these bytes, or None if it has none."""
    return next((kind for kind in COMPRESSIONS if re.match(kind.magic, start)), None)


def by_name(name: str) -> tuple[str, Compression | None]:
    """Split a file's name, in lower case, into its stem and the compression that it ends in."""
    name = name.lower()
    for kind in COMPRESSIONS:
        if name.endswith(kind.suffixes):
            return name.rpartition(".")[0], kind
    return name, None
