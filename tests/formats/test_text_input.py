"""Text and binary vector files, as users really have them."""

import bz2
import gzip
import lzma
import pickle
import re
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bigalign
from bigalign.files.compression import zstd
from tests.support import Data, assert_holds, cli, process, related, shrunk

CLEAN = Data(["the", "of", "and"], np.float32([[0.5, -1.25, 3], [0.25, 2, -4.5], [1.5, 0, 8]]))
PACKINGS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


def as_bytes(word):
    return word if isinstance(word, bytes) else word.encode()


def as_text(words=CLEAN.words, header=b"3 3\n"):
    rows = zip(words, CLEAN.vectors.tolist(), strict=True)
    return header + b"".join(b"%b %a %a %a\n" % (as_bytes(word), *row) for word, row in rows)


def as_binary(words=CLEAN.words, header=b"3 3\n", end=b"\n"):
    rows = zip(words, CLEAN.vectors, strict=True)
    return header + b"".join(as_bytes(word) + b" " + row.tobytes() + end for word, row in rows)


def saved(content, name="a.vec"):
    Path(name).write_bytes(content)
    return name


def refusal(name, **options):
    with pytest.raises(bigalign.Error) as caught:
        bigalign.open(name, **options)
    return str(caught.value)


BLANKS = [
    chr(code) for code in range(sys.maxunicode) if chr(code).isspace() and chr(code) not in " \t\n"
]
ODD_WORDS = [
    *(". . .", "at name@domain.com", "new  york", "route 66", "1 2 3", "a nan", "x\ty"),
    *("nan", "null", "NA", '"', "#", "1.0", "inf", "-", "1e5", "'", ",", "a,b;c", "\\", "<html>"),
    *BLANKS,
    *(f"a{blank}b" for blank in BLANKS),
]


@pytest.mark.parametrize("header", [b"3 3\n", b""])
@pytest.mark.parametrize("row", [0, 2])
def test_odd_words_are_kept_whole(header, row):
    for word in ODD_WORDS:
        words = [word if index == row else usual for index, usual in enumerate(CLEAN.words)]
        assert_holds(saved(as_text(words, header)), Data(words, CLEAN.vectors))


def test_most_words_may_end_in_a_number():
    words = ["item 1", "item 2", "other"]
    with pytest.warns(bigalign.DataWarning, match="end in a space and a number.*: 2"):
        assert_holds(saved(as_text(words, b"")), Data(words, CLEAN.vectors))


@given(
    header=st.sampled_from([b"", b"3 3\n"]),
    start=st.sampled_from([b"", b"\xef\xbb\xbf", b"\n"]),
    gap=st.sampled_from([b" ", b"\t", b"  "]),
    end=st.sampled_from([b"\n", b" \n", b"\r\n", b" \r\n", b"\t\n", b"\n\n"]),
    tail=st.sampled_from([None, b"", b"\n\n", b" \r\n"]),
    limit=st.sampled_from([None, 2]),
)
def test_spacing_changes_nothing(header, start, gap, end, tail, limit):
    content = start + as_text(header=header).replace(b" ", gap).replace(b"\n", end)
    name = saved(content.rstrip() if tail is None else content + tail)
    with shrunk(20):
        assert_holds(
            bigalign.open(name, limit=limit), Data(CLEAN.words[:limit], CLEAN.vectors[:limit])
        )


@pytest.mark.parametrize("make", [as_text, as_binary])
def test_a_wrong_count_in_the_header(make):
    with pytest.warns(bigalign.DataWarning, match="promises 2 rows, and the file has 3"):
        assert_holds(saved(make(header=b"2 3\n")), CLEAN)
    for claim in (4, 10**18):
        name = saved(make(header=b"%d 3\n" % claim))
        assert re.search("the file has 3.*allow_truncated=True", refusal(name))
        assert_holds(bigalign.open(name, allow_truncated=True), CLEAN)


@pytest.mark.parametrize("make", [as_text, as_binary])
def test_words_cut_inside_a_character_stay_apart(make):
    name = saved(make([b"caf\xc3", b"caf", b"caf\xe2\x82"]))
    with pytest.warns(bigalign.DataWarning, match="not valid UTF-8.*: 2"):
        assert_holds(name, Data(["caf\\xc3", "caf", "caf\\xe2\\x82"], CLEAN.vectors))


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_binary_with_and_without_newlines(end):
    with shrunk(7):
        assert_holds(saved(as_binary(end=end)), CLEAN)
    assert "ends in the middle of a row" in refusal(saved(as_binary(end=end)[:-5]))


@pytest.mark.parametrize("make", [as_text, as_binary])
@pytest.mark.parametrize(
    ("words", "warning"), [("aba", "1 row with a repeated"), (["a", "", "b"], "empty words.*1")]
)
def test_repeated_and_empty_words_keep_their_rows(make, words, warning):
    with pytest.warns(bigalign.DataWarning, match=warning):
        assert_holds(saved(make(words)), Data(words, CLEAN.vectors))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("w 1 2", "found 2 values, expected 6"),
        ("1 2 3 4 5 6", "found 5 values"),
        ("w", "found 0 values"),
        ("w 1 2 3 4 5 nan", "'nan' is NaN or infinite"),
        ("w 1 -Infinity 3 4 5 6", "'-Infinity' is NaN or infinite"),
        ("w 1 2 3 4 5 1e39", "'1e39' is NaN or infinite in float32"),
        ("w 1 2 3 4 5 0,5", "'0,5' is not a number.*decimal points"),
        ("w 1 2 3 4 5 1_0", "'1_0' is not a number"),
        ("w" + " 1" * 12, "found 12 values"),
    ],
)
def test_a_bad_row_is_named_or_skipped(rng, row, cause):
    data = related(rng, dtype=np.float32)[0]
    lines = Path(data.save("a.vec")).read_text().splitlines()
    saved("\n".join(["121 6", *lines[1:100], row, *lines[100:]]).encode())
    with shrunk():
        assert re.search(f"a.vec, line 101: .*{cause}.*skip_bad_rows=True", refusal("a.vec"))
        with pytest.warns(bigalign.DataWarning, match="bad rows skipped: 1"):
            assert_holds(bigalign.open("a.vec", skip_bad_rows=True), data)
    assert len(bigalign.open("a.vec", limit=99)) == 99


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("places", range(1, 9))
def test_fixed_decimals_read_as_python_reads_them(rng, places, dtype):
    values = rng.uniform(-9.9, 9.9, (200, 37)) * rng.choice([1, 0.01, 0], (200, 37))
    values[::7, 20] *= 100
    cells = np.char.mod(f"%.{places}f", values)
    saved("".join(f"w{n} {' '.join(row)}\n" for n, row in enumerate(cells)).encode())
    found = bigalign.convert("a.vec", "a.zarr", dtype=dtype).to_numpy()
    assert found.tobytes() == cells.astype(float).astype(dtype).tobytes()


@pytest.mark.parametrize("stray", [b"/", b":", b",", b"\xb0", b"\xff", b"\0"])
@pytest.mark.parametrize("place", range(8))
def test_no_stray_byte_passes_among_fixed_decimals(stray, place):
    lines = [b"w%d 0.1250 -0.5000 0.7500 0.2500\n" % n for n in range(10, 40)]
    lines[9] = lines[9][: 11 + place] + stray + lines[9][12 + place :]
    assert "a.vec, line 11: " in refusal(saved(b"".join([b"30 4\n", *lines])))


def test_a_binary_file_with_no_control_bytes_is_known_by_its_content():
    row = np.float32([-0.1, 0.2])
    assert_holds(saved(b"1 2\nw " + row.tobytes() + b"\n"), Data(["w"], row[None]))


def test_nan_in_a_binary_file():
    name = saved(as_binary().replace(struct.pack("<f", 2), struct.pack("<f", np.nan)))
    assert "row 1 (word 'of')" in refusal(name)
    assert list(bigalign.open(name, skip_bad_rows=True).words) == ["the", "and"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b"0 3\n", "no usable vectors"),
        (b"<!DOCTYPE html>\n<title>404</title>", "HTML"),
        (b"<html>\n<head><title>403</title>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:1\nsize 12\n", "Git LFS"),
        (as_text().decode().encode("utf-16"), "UTF-16"),
        (as_text().replace(b"\n", b"\r"), "CR alone"),
        (as_text(header=b"").replace(b".", b","), "decimal commas"),
        (as_text(header=b"3 2\n"), "header says 2 dimensions"),
        (as_text(header=b"3 999999999999\n"), "1 to 4,096"),
        (b"w" + b" 1" * 5000, "5,000 dimensions"),
        (b"w" * 3_000_000, "line 1: the line is longer than the limit"),
        (as_text() + b"w" * 9_000_000, "line 5: the line is longer than the limit"),
        (as_text(["a", "w" * 70_000, "b"]), "line 3: the word is longer"),
        (as_binary(["a", "w" * 70_000, "b"]), "row 1: the word is longer"),
        (as_binary(["a", "b", "c d"]) + as_binary(header=b""), "no newline follows"),
        (pickle.dumps({"a": 1}), "pickle.*save_word2vec_format"),
        *(
            (pack(as_text())[:-9], "stream is cut short|cut or corrupt")
            for pack in PACKINGS.values()
        ),
        (gzip.compress(as_text())[:-8] + bytes(8), "gzip data is cut or corrupt"),
        (bz2.compress(as_text())[:14] + bytes(60), "bzip2 data is cut or corrupt"),
        (b"\xef\xbb\xbf", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_wrong_is_named(content, cause):
    assert re.match(f"a.vec.*({cause})", refusal(saved(content)))


@pytest.mark.parametrize("make", [as_text, as_binary])
@pytest.mark.parametrize("pack", [bytes, *PACKINGS.values()])
@pytest.mark.parametrize("name", ["a.txt", "a.bin.gz", "a.parquet", "a"])
def test_content_decides_where_the_name_misleads(make, pack, name):
    assert_holds(saved(pack(make()[:20]) + pack(make()[20:]), name), CLEAN)


def test_a_zip_gives_its_one_vector_file_or_lists_them():
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("README.txt", "__MACOSX/._50d.txt", "v/50d.txt"):
            archive.writestr(name, as_text() if name.startswith("v") else "notes")
    assert_holds("a.zip", CLEAN)
    with zipfile.ZipFile("a.zip", "a") as archive:
        archive.writestr("v/a,b.bin.gz", gzip.compress(as_binary("xyz")))
    assert re.search("#member=.*'v/50d.txt', 'v/a,b.bin.gz'", refusal("a.zip"))
    assert_holds("a.zip#member=v/a,b.bin.gz", Data("xyz", CLEAN.vectors))
    assert "cut or corrupt" in refusal(saved(Path("a.zip").read_bytes()[:-40]))


@pytest.mark.parametrize("name", ["a.vec.gz", "a.parquet"])
def test_pipes(name):
    content = Path(CLEAN.save(name)).read_bytes()
    done = process("convert - -o - --format bin", input=content)
    assert (done.returncode, done.stdout) == (0, as_binary())
    assert b"3 rows" in done.stderr


def test_only_keeps_the_rows_of_a_list_or_an_embedding(rng):
    data, other = related(rng, dtype=np.float32)
    data.save("a.vec"), other.save("b.txt", format="glove"), other.save("b.zarr")
    Path("list.txt").write_text("\ufeff" + "\r\n".join(other.words) + "\r\n\r\n")
    shared = data.shared_with(other)
    with shrunk():
        for only in ("list.txt", "b.txt", "b.zarr"):
            assert cli(f"convert a.vec -o out.zarr --overwrite --only {only}").status == 0
            assert_holds("out.zarr", Data(shared, data.rows_of(shared)))
        assert list(bigalign.convert("a.vec", only=shared[::-9]).words) == shared[::-9][::-1]
    with pytest.raises(bigalign.Error, match="none of the words"):
        bigalign.convert("a.vec", only=["absent"])
