"""Signatures of files that are often mistaken for vector files, with a message for each."""

import re

from bigalign.messages.errors import Error

_IS_PICKLE = (
    "is a Python pickle, which can run code, so bigalign never opens one. If you trust it, export "
    "it. From gensim: `m = gensim.utils.SaveLoad.load(PATH); "
    "getattr(m, 'wv', m).save_word2vec_format('out.bin', binary=True)`. From PyTorch: "
    "`numpy.save('out.npy', torch.load(PATH, weights_only=True).detach().float().numpy())`."
)
_IS_PICKLED_LIST = (
    "is a Python pickle, which can run code, so bigalign never opens one. If you trust it, save "
    "its list or dict as JSON: `json.dump(pickle.load(open(PATH, 'rb')), open('out.json', 'w'))`."
)
MAP_MEMBERS = {"format.npy", "matrix.npy"}  # These make a zip file one of our maps.
_SAVE_AS_UTF8 = "is UTF-16 or UTF-32 text. Save it as UTF-8."
_IS_SPARSE = "holds sparse rows, which bigalign doesn't read. Export a dense matrix."
OTHER_ARCHIVES = {  # By how the name of a zip file's member ends.
    ("xl/workbook.xml", "META-INF/manifest.xml"): "is a spreadsheet. Save the sheet as CSV UTF-8.",
    ("/data.pkl",): _IS_PICKLE,
    ("indptr.npy",): _IS_SPARSE,
}
_SIGNATURES = {
    rb"\s*\Z": "is empty. Download or export it again.",
    rb"\xff\xfe|\xfe\xff|\x00\x00\xfe\xff|(?:[\t-~]\x00){4}|(?:\x00[\t-~]){4}": _SAVE_AS_UTF8,
    rb"(?i)\s*<(!doctype html|html[>\s]+[<a-z]|head>\s*<|\?xml\s+version)": (
        "is an HTML or XML page, probably a server's error message. Check the link and download "
        "the file again."
    ),
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself. Run `git lfs pull`.",
    rb"\x80[\x02-\x05][\x8a\x95c}\](]": _IS_PICKLE,
    rb"(?s).{257}ustar(\x0000|  \x00)": "is a tar archive. Extract the vector file from it first.",
    rb"\xd0\xcf\x11\xe0": "is an Excel workbook. Save the sheet as CSV UTF-8.",
    rb"\x89HDF": "is an HDF5 file. Export its matrix as .npy and its words as a list.",
    rb"ARROW1\0\0|\xff{4}..\0\0\x10\0{3}": "is an Arrow or Feather file. Save it as Parquet.",
    rb"%%MatrixMarket matrix coordinate": _IS_SPARSE,
}
_UNREAD_TEXT = {  # Sought near the start of what would be read as text or CSV.
    rb"\A(.*\n){0,2}.*[ \t,](\d+:-?[\d.][-\d.e]*[ \t,])\d+:-?[\d.][-\d.e]* *\r?\n"
    rb"|\(\d+, ?\[\d[\d, ]*\], ?\[-?\d": _IS_SPARSE,
    rb"\A(\d+ ){6}[^\d\s] [^\d\s]\r?\n": (
        "is a floret table, whose rows are hash buckets and not words. Use the .vec file that "
        "floret writes beside it."
    ),
    rb"\[[-+.\de,\s]{3,200} \.\.\.,?\s[-+.\de,\s]{0,200}\.[-+\de ]{0,30}\]": (
        "has '...' in place of values: NumPy or PyTorch shortened the vectors in printing them, "
        "and the rest are lost. Export them again as lists, with tolist(), or as Parquet."
    ),
    rb'[,;\t]"\[ *-?\d+\.[-+.\de ]+\r?\n +-?\d': (
        "has vectors as NumPy prints them, over several lines. Export them again as lists, with "
        "tolist(), or as Parquet."
    ),
    rb"\A\d+ \d+\r?\n[^\n]+[ \t](-?\d\.[-\de]+,)+-?\d\.[-\de]+\r?\n": (
        "has a word2vec header, but commas between its values. Remove the first line."
    ),
    rb'\A\s*(\[\s*(\{\s*"|\[\s*-?\d\S*,)|\{\s*\n\s*".*":)': (
        "is one JSON document. Save it as JSON Lines, with one object to a line."
    ),
}


def refuse_unread_text(name: str, start: bytes) -> None:
    """Raise an error with the cause if this text holds vectors in a form that isn't read."""
    for pattern, message in _UNREAD_TEXT.items():
        if re.search(pattern, start):
            raise Error(f"{name} {message}")


def refuse_unsupported(name: str, head: bytes, *, is_list: bool = False) -> None:
    """Raise an error that says what the file is, if its first bytes show an unreadable kind."""
    start = head[:65536] if head.strip() else b""
    for pattern, message in _SIGNATURES.items():
        if re.match(pattern, start):
            message = _IS_PICKLED_LIST if is_list and message == _IS_PICKLE else message
            raise Error(f"{name} {message}")
    if not is_list and b"\n" not in head and re.search(rb"[\d ]\r[^\r\0]+[\d ]\r", start):
        raise Error(f"{name} ends its lines with CR alone. Save it with LF or CRLF line endings.")
