"""Parquet, matrices, CSV and other tools' Zarr arrays."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import zarr
from hypothesis import given
from hypothesis import strategies as st

import bigalign
from tests.support import (
    Data,
    aligned_by_numpy,
    assert_holds,
    chunk_sizes,
    cli,
    listing,
    related,
    seeds,
    shrunk,
)

CANNOT_HOLD = {
    "vec": " \t\r\n",
    "bin": " \n",
    "npy": "\t\r\n",
    "safetensors": "\t\r\n",
    "csv": "\r\n",
    "tsv": "\r\n",
    "jsonl": "",
}
NAMES = ["zarr", "parquet", "parquet/", *CANNOT_HOLD, "vec.bz2", "bin.xz", "csv.zst", "npy.gz"]


@pytest.fixture
def pair(rng):
    return related(rng, dtype=np.float32)


@pytest.mark.parametrize("name", NAMES)
@given(st.data(), seeds, st.integers(1, 5), chunk_sizes)
def test_round_trip(name, draw, seed, dim, chunk_bytes):
    forbidden = CANNOT_HOLD.get(name.partition(".")[0], "") + "\ufeff"
    letters = st.characters(codec="utf-8", exclude_characters=forbidden) | st.sampled_from(
        '",;#1.e'
    )
    words = draw.draw(st.lists(st.text(letters, max_size=6), min_size=1, max_size=30).filter(any))
    rng = np.random.default_rng(seed)
    data = Data(words, np.float32(rng.normal(size=(len(words), dim)) * 10.0 ** rng.integers(-8, 8)))
    with shrunk(chunk_bytes):
        assert_holds(data.save(f"{name[:2]}.{name}", overwrite=True), data)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_programs_read_our_tables(pair, dtype):
    data = Data([*pair[0].words[1:], 'a "b", c'], pair[0].vectors.astype(dtype))
    for name in ("a.npy", "a.safetensors", "a.parquet", "a.csv"):
        data.save(name, dtype=dtype)
    table = pq.read_table("a.parquet")
    frame = pd.read_csv("a.csv", index_col="word", dtype=str)
    for words, vectors in (
        (Path("a.npy.words.txt").read_text().splitlines(), np.load("a.npy")),
        (data.words, safetensors.numpy.load_file("a.safetensors")["vectors"]),
        (table["word"].to_pylist(), np.stack(table["vector"].to_numpy())),
        (list(frame.index), frame.map(float).to_numpy().astype(dtype)),
    ):
        assert words == data.words and vectors.dtype == dtype
        np.testing.assert_array_equal(vectors, data.vectors)


def database_table(data):
    return pa.table(
        {
            "title": data.words,
            "emb": pa.array(list(data.vectors), pa.list_(pa.float32())),
            "id": pa.array([int(word[4:]) for word in data.words], pa.int32()),
            "tags": [[row, 1] for row in range(len(data.words))],
        }
    )


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_parquet_to_parquet_keeps_everything_else(rng, output):
    source, target = related(rng, dims=(6, 4), dtype=np.float32)
    before = database_table(source)
    pq.write_table(before, "a.parquet", row_group_size=50)
    pq.write_table(database_table(target), "b.parquet")
    assert re.search("#key=NAME.*'title', 'id'", cli("convert a.parquet -o x.zarr").err)
    with shrunk():
        done = cli(f"align a.parquet#key=id b.parquet#key=id,vector=emb -o {output}")
    assert (done.status, done.err) == (0, "")
    after = pq.read_table(output)
    assert after.schema.equals(before.schema) and after.drop(["emb"]).equals(before.drop(["emb"]))
    np.testing.assert_allclose(
        np.stack(after["emb"].to_numpy()), aligned_by_numpy(source, target).vectors, atol=1e-5
    )
    assert "leaves out these columns" in (dropped := cli(f"convert {output} -o x.zarr").err)
    assert "'title', 'tags'" in dropped
    bigalign.convert("x.zarr", "x.parquet")
    assert pq.read_table("x.parquet")["word"].to_pylist() == before["id"].to_pylist()


def test_a_folder_of_parts_is_replaced_only_if_it_is_ours(pair):
    with shrunk(100):
        pair[0].save("out/")
    assert Path("out/_SUCCESS").exists() and Path("out/part-00001.parquet").exists()
    with pytest.raises(bigalign.Error, match="overwrite=True"):
        pair[1].save("out/")
    assert_holds(pair[1].save("out/", overwrite=True), pair[1])
    assert listing() == ["out"]
    Path("out/_SUCCESS").write_bytes(b"")
    with pytest.raises(bigalign.Error, match="never replaced"):
        pair[0].save("out/", overwrite=True)


def test_a_partitioned_folder_keeps_its_partition_column(pair):
    table = database_table(pair[0]).drop(["id"]).append_column("lang", [["en"] * 20 + ["es"] * 100])
    pq.write_to_dataset(table, "parts", partition_cols=["lang"])
    bigalign.convert("parts", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    ("key", "vector", "cause"),
    [
        (None, [1, 2], "key is null"),
        ("b", None, "found 0 values"),
        ("b", [1], "found 1 value,"),
        ("b", [1, None], "missing"),
    ],
)
def test_bad_parquet_rows(key, vector, cause):
    pq.write_table(pa.table({"k": ["a", key, "c"], "v": [[1.0, 2], vector, [3, 4]]}), "a.parquet")
    with pytest.raises(bigalign.Error, match=f"a.parquet, row 1.*{cause}"):
        bigalign.open("a.parquet")
    assert_holds(bigalign.open("a.parquet", skip_bad_rows=True), Data("ac", [[1, 2], [3, 4]]))


@pytest.mark.parametrize("name", ["a.parquet", "a.npy", "a.safetensors"])
def test_a_cut_download(pair, name):
    Path(name).write_bytes(Path(pair[0].save(name)).read_bytes()[:-100])
    with pytest.raises(bigalign.Error, match=f"{name}.*(?i:download)"):
        bigalign.open(name)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4")])
def test_npy_with_a_word_list(pair, layout):
    data = pair[0]
    data.vectors[7, 1] = np.nan
    np.save("a.npy", layout(data.vectors))
    Path("words.txt").write_text("".join(f"{word}\t12\r\n" for word in data.words) + "\r\n")
    with shrunk():
        opened = bigalign.open("a.npy#words=words.txt", skip_bad_rows=True)
        assert_holds(opened, Data(np.delete(data.words, 7), np.delete(data.vectors, 7, 0)))
    with pytest.raises(bigalign.Error, match="would shift all that follow"):
        bigalign.open("a.npy", skip_bad_rows=True)
    Path("words.txt").write_text("\n".join(["surplus", *data.words]))
    with pytest.raises(bigalign.Error, match=r"121 lines and a\.npy has 120 rows"):
        bigalign.open("a.npy#words=words.txt", skip_bad_rows=True)


def test_matrices_without_words_pair_by_position(rng):
    source, target = related(rng, overlap=1, dtype=np.float32)
    np.save("a.npy", source.vectors)
    safetensors.numpy.save_file(
        {"b": target.rows_of(source.words), "c": np.eye(6)}, "b.safetensors"
    )
    source.save("out.npy")
    assert "#vector=NAME" in cli("fit a.npy b.safetensors -o m.npz").err
    assert "pair by position" in cli("fit a.npy b.safetensors#vector=c -o m.npz").err
    assert "has no words" in cli("fit a.npy out.npy -o m.npz").err
    assert cli("align a.npy b.safetensors#vector=b -o out.npy --overwrite").status == 0
    np.testing.assert_allclose(
        np.load("out.npy"), aligned_by_numpy(source, target).vectors, atol=1e-5
    )
    assert listing() == ["a.npy", "b.safetensors", "out.npy"]  # The old word list is gone.


def test_bfloat16():
    header = b'{"x":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]}}'
    Path("a.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + b"\x80\x3f\x20\xc0"
    )
    assert_holds("a.safetensors", Data(["0"], [[1, -2.5]]))


def test_a_pickled_array_is_never_opened():
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    np.save("a.npy", np.array([[Trap()]], object))
    with pytest.raises(bigalign.Error, match="pickled"):
        bigalign.open("a.npy")
    assert listing() == ["a.npy"]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_other_tools_zarr_arrays_are_used_in_place(pair, zarr_format):
    data = pair[0]
    group = zarr.open_group("a.zarr", mode="w", zarr_format=zarr_format)
    group.create_array("emb", data=data.vectors, chunks=(7, 4))
    Path("words.txt").write_text("\n".join(data.words))
    assert_holds("a.zarr/emb#words=words.txt", data)
    group.create_array("tokens", shape=120, dtype=str)[:] = data.words
    with shrunk():
        opened = bigalign.open("a.zarr", scratch="scratch", memory="30kB")
        assert_holds(opened, data)
    assert not list(Path("scratch").iterdir())


SHEET = Data(
    ["the", "nan", "a, b", '"', "1.0", "x;y"],
    np.arange(18, dtype=np.float32).reshape(6, 3) / 4 - 1.25,
)


def sheet(**options):
    frame = pd.DataFrame(SHEET.vectors, pd.Index(SHEET.words, name="word"))
    return frame.to_csv(**options)


@pytest.mark.parametrize(
    "text",
    [
        sheet(),
        sheet(header=False),
        sheet(header=["x", "y", "z"], sep="\t"),
        sheet(sep=";", decimal=",", lineterminator="\r\n"),
        sheet(decimal=","),
        sheet(columns=[2, 0, 1], header=["d2", "d0", "d1"]),
        sheet(quoting=1),
        "\ufeffsep=;\nMy vectors;;;\n;;;\n" + sheet(sep=";") + ";;;\n\n",
        sheet(lineterminator="\n").replace("\n", ",,\n"),
        pd.read_csv(io.StringIO(sheet()), keep_default_na=False).to_csv(),
        pd.DataFrame(SHEET.vectors).add_prefix("d").assign(word=SHEET.words).to_csv(index=False),
        pd.DataFrame({"word": SHEET.words, "count": range(5, 11)})
        .join(pd.DataFrame(SHEET.vectors))
        .to_csv(index=False),
        pd.DataFrame({"text": SHEET.words, "embedding": SHEET.vectors.tolist()}).to_csv(),
    ],
)
def test_tables_as_they_are_saved(text):
    Path("a.csv").write_bytes(text.encode())
    assert_holds("a.csv", SHEET)


def test_tables_with_integer_keys_or_none():
    np.savetxt("bare.tsv", SHEET.vectors, delimiter="\t")
    Path("metadata.tsv").write_text("\n".join(SHEET.words))
    assert_holds("bare.tsv#words=metadata.tsv", SHEET)
    Path("ids.csv").write_text("007,0.5,1.5\n42,2.5,3\n")
    assert_holds("ids.csv", Data(["007", "42"], [[0.5, 1.5], [2.5, 3]]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (sheet() + "late,1,,2\n", "line 8: found 2 values"),
        (sheet() + "late,1,2,3,4\n", "line 8: found 4 values"),
        (sheet() + "late,1,#N/A,3\n", "line 8: '#N/A' is not a number"),
        ("a,b,d1,d2\nx,y,1.5,2\nz,w,3,4\n", "#key=NAME.*'a', 'b'"),
        (sheet() + '"two\nlines",1,2,3\n', "line 8: a quoted cell runs past"),
        ("lemma,0,1,2\nx,.1,.2,.3\n", "may be a heading or a vector"),
    ],
)
def test_tables_that_are_wrong_or_ambiguous(text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(bigalign.Error, match=message):
        bigalign.open("a.csv")


@pytest.mark.parametrize("row", ["b,abc,1.5,2.5", "b,0.5,1.5,2.5", ",b,1.5,2.5", "b,1.5"])
def test_a_bad_row_among_plain_ones_is_no_longer_word(row):
    rows = "".join(f"w{n},0.5,1.5\n" for n in range(100))
    Path("a.csv").write_text(f"word,d0,d1\n{rows}{row}\n")
    with pytest.raises(bigalign.Error, match="line 102"):
        bigalign.open("a.csv")


def test_any_partition_value_comes_back_from_its_folders_name():
    values = ["a/b", "50%", "x=y", "é ü", "", None, "007", ".."]
    words = [f"w{n}" for n in range(len(values))]
    table = pa.table({"word": words, "v": [[1.0, 2.0]] * len(words), "a b": values})
    pq.write_to_dataset(table, "parts", partition_cols=["a b"])
    bigalign.convert("parts", "again/")
    assert {p.name for p in Path("again").glob("*=*")} == {p.name for p in Path("parts").iterdir()}
    bigalign.convert("again", "whole.parquet")
    assert pq.read_table("whole.parquet").sort_by("word")["a b"].to_pylist() == values
