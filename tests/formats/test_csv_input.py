"""Tables of vectors as R, pandas, NumPy and spreadsheets write them."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import bigalign
from tests.support import Data, assert_holds, shrunk

WORDS = ["oak", "elm", "ash", "fir"]
MATRIX = np.arange(12).reshape(4, 3) / 4 - 1.125
TREES = Data(WORDS, MATRIX)


def saved(text, name="a.csv"):
    Path(name).write_text(text)
    return name


def lines(separator=",", word="{}", value="{}", vector="{}", within=None):
    rows = ((within or separator).join(map(value.format, row)) for row in MATRIX)
    pairs = zip(WORDS, rows, strict=True)
    return "".join(f"{word.format(w)}{separator}{vector.format(row)}\n" for w, row in pairs)


@pytest.mark.parametrize("separator", [" ", "  ", "\t", ",", ";"])
@pytest.mark.parametrize("cell", ["{}", '"{}"'])
def test_a_heading_from_r_is_one_cell_short(separator, cell):
    heading = separator.join(map(cell.format, ["V1", "V2", "V3"]))
    assert_holds(saved(f"{heading}\n{lines(separator, cell)}", "a.txt"), TREES)


def test_r_writes_phrases_and_row_numbers():
    assert_holds(
        saved('"V1" "V2"\n"red oak" 0.5 1\n"elm 2" 2.5 3\n', "a.txt"),
        Data(["red oak", "elm 2"], [[0.5, 1], [2.5, 3]]),
    )
    numbered = '"word" "V1" "V2"\n"1" "oak" 0.5 1\n"2" "elm" 2.5 3\n'
    assert_holds(saved(numbered, "a.txt"), Data(WORDS[:2], [[0.5, 1], [2.5, 3]]))
    np.save("m.npy", MATRIX[:2])
    saved('"word" "n"\n"1" "oak" 7\n"2" "elm" 7\n', "w.txt")
    assert_holds("m.npy#words=w.txt", Data(WORDS[:2], MATRIX[:2]))


@pytest.mark.parametrize(
    "form",
    [
        {"value": "np.float32({})", "vector": '"[{}]"', "within": ", "},
        {"value": "np.float64({})"},
        {"vector": '"{}"'},
        {"within": " "},
        {"within": "|"},
        {"vector": '"{{{}}}"'},
    ],
)
def test_the_ways_to_print_a_vector(form):
    assert_holds(saved(lines(**form)), TREES)
    heading = "id,embedding" if form.keys() - {"value"} else "id,x,y,z"
    assert_holds(saved(f"{heading}\n{lines(**form)}"), TREES)


@pytest.mark.parametrize("inner", [[0, 1, 2], ["x", "y", "z"]])
@pytest.mark.parametrize("index", [None, "word", "column"])
def test_a_heading_of_two_rows(inner, index):
    frame = pd.DataFrame(MATRIX, WORDS, pd.MultiIndex.from_product([["emb"], inner]))
    frame = frame.rename_axis(index and "word")
    frame = frame.reset_index() if index == "column" else frame
    assert_holds(saved(frame.to_csv(index=index != "column")), TREES)


@pytest.mark.parametrize(
    ("heading", "form"),
    [
        ("", {"separator": " "}),
        ("4 3\n", {"separator": " "}),
        ("", {"separator": "\t"}),
        ("", {}),
        ("word,d0,d1,d2\n", {}),
        ("word,vector\n", {"vector": '"[{}]"'}),
    ],
)
def test_a_unicode_minus(heading, form):
    text = heading + lines(word="{}-1", value="{:e}", **form).replace("-", "−")
    assert_holds(saved(text, "a.txt"), Data([f"{word}−1" for word in WORDS], MATRIX))


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_a_line_that_counts_the_rows(separator):
    assert_holds(saved(f"4\n{lines(separator)}", "a.txt"), TREES)


def test_a_count_of_text_vectors_shows_a_cut_file():
    with pytest.raises(bigalign.Error, match="promises 5 rows"):
        bigalign.open(saved(f"5\n{lines(' ')}", "a.txt"))


@pytest.mark.parametrize("block", [7, 150, 2**22])
@pytest.mark.parametrize("paragraphs", [1, 70])
@pytest.mark.parametrize("in_one_cell", [False, True])
def test_cells_of_several_lines(block, paragraphs, in_one_cell):
    texts = [f'{word},1,2,3\n\n"said", "so"\n' * paragraphs for word in WORDS]
    frame = pd.DataFrame({"id": WORDS, "text": texts, "again": texts[::-1]})
    frame = frame.assign(v=MATRIX.tolist()) if in_one_cell else frame.join(pd.DataFrame(MATRIX))
    text = frame.to_csv(index=False)
    with shrunk(block):
        assert_holds(bigalign.convert(f"{saved(text)}#key=id", "b.parquet"), TREES)
        assert pq.read_table("b.parquet")["text"].to_pylist() == texts
        assert list(bigalign.open("a.csv#key=text").words) == texts
        with pytest.raises(bigalign.Error, match=f"line {text.count(chr(10)) + 1}: found 0 values"):
            bigalign.open(saved(f"{text}yew\n") + "#key=id")


def test_two_stray_quotes_never_swallow_the_rows_between():
    text = 'word,d0,d1\n"oak,0.5,1\nelm,1.5,2\nash",2.5,3\nfir,3.5,4\n'
    with pytest.raises(bigalign.Error, match=r"line 2: a quoted cell runs past.*#key=word"):
        bigalign.open(saved(text))


def test_odd_words_in_later_blocks():
    words = ["a b", "route 66", "1,2", '"', "", " pad ", "nan", "a,b", "\ufeffa", "a\xa0"] * 20
    data = Data(words, np.arange(400).reshape(200, 2) / 8)
    with shrunk(60), pytest.warns(bigalign.DataWarning):
        assert_holds(data.save("a.csv"), data)


@pytest.mark.parametrize("row", ["b,abc,1.5,2.5", "b,0.5,1.5,2.5", "b,1.5,,2.5", "b 0.5,1.5"])
def test_a_bad_row_in_a_later_block(row):
    rows = "".join(f"w{n},0.5,1.5\n" for n in range(100))
    saved(f"word,d0,d1\n{rows}{row}\n")
    with shrunk(60):
        with pytest.raises(bigalign.Error, match="line 102"):
            bigalign.open("a.csv")
        assert len(bigalign.open("a.csv", limit=100)) == 100


@pytest.mark.parametrize("row", ["yew,0.5", "yew,0.5,x,1.5"])
def test_a_bad_first_row_is_no_title_or_heading(row):
    with pytest.raises(bigalign.Error, match="line 1"):
        bigalign.open(saved(f"{row}\n{lines()}"))


@pytest.mark.parametrize("cell", ['"[0.5, nan]"', "[]", "none yet"])
def test_a_bad_list_under_the_heading_is_no_second_heading(cell):
    with pytest.raises(bigalign.Error, match="line 2"):
        bigalign.open(saved(f'k,v\na,{cell}\nb,"[1,2]"\nc,"[3,4]"\n'))


@pytest.mark.parametrize("text", ["word 0 1\nelm 3 4\n", "k,a,a\nword,0,1\nelm,3,4\n"])
def test_quantised_values_that_count_up_are_a_row(text):
    assert_holds(saved(text, "a.txt"), Data(["word", "elm"], [[0, 1], [3, 4]]))


def test_short_lines_take_no_memory_for_the_cells_they_lack():
    data = Data([f"w{n}" for n in range(70)], np.full((70, 300), 0.5))
    text = Path(data.save("a.csv")).read_text()
    tracemalloc.start()
    assert_holds(saved(text + "\n" * 100_000), data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 300 * 4
    with pytest.raises(bigalign.Error, match="too many rows have far fewer than 301 cells"):
        bigalign.open(saved(text + "x\n" * 100_000), skip_bad_rows=True)


def test_rows_wider_than_most_are_bad_rows_and_add_no_dimension():
    Path("a.tsv").write_text("word\td1\td2\na\t0.5\t1.5\nb\t1.5\t2.5\nc\t0.5\t1.5\t2.5\t3.5\n")
    with pytest.raises(bigalign.Error, match="line 4"):
        bigalign.open("a.tsv")
