"""Files that people take for vector files, and what to tell them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from bigalign.errors import Error

if TYPE_CHECKING:
    from bigalign.formats.source import Source

IS_PICKLE = (
    "is a Python pickle, which can run code, so bigalign never opens one. If you trust it, export "
    "it. From gensim: `m = gensim.utils.SaveLoad.load(PATH); "
    "getattr(m, 'wv', m).save_word2vec_format('out.bin', binary=True)`. From PyTorch: "
    "`numpy.save('out.npy', torch.load(PATH, weights_only=True).detach().float().numpy())`."
)
MAP_MEMBERS = {"format.npy", "matrix.npy"}  # These make a zip file one of our maps.
_SAVE_AS_UTF8 = "is UTF-16 or UTF-32 text. Save it as UTF-8."

_SIGNATURES = {
    rb"\s*\Z": "is empty. Download or export it again.",
    rb"\xff\xfe|\xfe\xff|\x00\x00\xfe\xff|(?:[\t-~]\x00){4}|(?:\x00[\t-~]){4}": _SAVE_AS_UTF8,
    rb"(?i)\s*<(!doctype html|html[>\s]+[<a-z]|head>\s*<|\?xml\s+version)": (
        "is an HTML or XML page, probably a server's error message. Check the link and download "
        "the file again."
    ),
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself. Run `git lfs pull`.",
    rb"\x80[\x02-\x05][\x8a\x95c}\](]": IS_PICKLE,
    rb"(?s).{257}ustar(\x0000|  \x00)": "is a tar archive. Extract the vector file from it first.",
    rb"\xd0\xcf\x11\xe0": "is an Excel workbook. Save the sheet as CSV UTF-8.",
    rb"\x89HDF": "is an HDF5 file. Export its matrix as .npy and its words as a list.",
}


def refuse_unsupported(source: Source, *, cr_ends_lines: bool = False) -> None:
    head = source.head.removeprefix(b"\xef\xbb\xbf")
    for pattern, verdict in _SIGNATURES.items():
        if re.match(pattern, head[:65536] if head.strip() else b""):
            raise Error(f"{source} {verdict}")
    if (
        not cr_ends_lines
        and b"\n" not in head
        and re.search(rb"[\d ]\r[^\r\0]+[\d ]\r", head[:65536])
    ):
        raise Error(f"{source} ends its lines with CR alone. Save it with LF or CRLF line endings.")
