"""What dictionaries, test sets and lists of words all forgive, and what they say of it."""

import gzip
import re
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest

import bigalign
from bigalign.lists.dictionary import load_dictionary
from bigalign.lists.testsets import load_analogies, load_similarity
from tests.lists.test_dictionary import read
from tests.support import Data, cli, process

WORDS = ["sea", "new york", "año", "word", "other"]


@pytest.fixture
def vectors(rng):
    return Data(WORDS, rng.normal(size=(5, 3))).save("a.zarr")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "\ufeff sea \r\n\r\nnew york\xa0\r\naño\t\r\n"),
        ("l.txt", "# my own list\rsea\rnew york\raño"),
        ("l.txt", '"sea"\n"new york"\n"año"\n'),
        ("l.txt", "sea;;\nnew york;;\n;;\naño;;\n"),
        ("l.txt", "sea\t31\nnew york\t7\naño\n"),
        ("l.txt", "Counts\n\nword,count\nsea,31\nnew york,7\naño,2\n"),
        ("l.csv", "Corpus,2020s\nword,count\nsea,31\nnew york,7\naño,2\n"),
        ("l.csv", "term\nsea\nnew york\naño\n"),
        ("l.csv#column=word", "word\nsea\nnew york\naño\n"),
        ("l.csv", ",word\n0,sea\n1,new york\n2,año\n"),
        ("l.csv#column=place", "kind;place\nx;sea\ny;new york\nz;año\n"),
    ],
)
def test_only_and_words_read_a_list_alike(vectors, name, text):
    Path(name.partition("#")[0]).write_bytes(text.encode())
    assert list(bigalign.convert(vectors, only=name).words) == WORDS[:3]
    assert [each.word for each in bigalign.neighbors(vectors, words=name, k=1).results] == WORDS[:3]


def test_a_list_may_start_with_a_word_like_a_heading(vectors):
    Path("l.txt").write_text("word\nsea\n")
    assert list(bigalign.convert(vectors, only="l.txt").words) == ["sea", "word"]
    assert list(bigalign.convert(vectors, only=iter(["año"])).words) == ["año"]


@pytest.mark.parametrize("marks", ["\t\t,;\t", ",,,  "])
def test_a_dictionary_with_several_separators_is_refused(marks):
    with pytest.raises(bigalign.Error, match=r"lacks the file's separator.*Use one separator"):
        read("".join(f"uno{n}{mark}one{n}\n" for n, mark in enumerate(marks)))


@pytest.mark.parametrize("marks", ["\t\t\t  ", "\t    ", " " * 12 + "\t" * 12])
def test_spaces_and_tabs_are_one_separator_where_no_line_has_a_phrase(marks):
    text = "".join(f"uno{n}{mark}one{n}\n" for n, mark in enumerate(marks))
    assert read(text) == [(f"uno{n}", f"one{n}") for n in range(len(marks))]


def test_a_missing_cell_shifts_no_column():
    with pytest.warns(bigalign.DataWarning, match="1 line skipped.*line 2"):
        assert read("a\tb\t1\n\tc\t2\nd\te\t3\n") == [("a", "b"), ("d", "e")]


def test_lines_above_the_table_are_counted(vectors):
    Path("d.txt").write_text("Glossary\n\nsource,target\nsea,año\n")
    said = cli("evaluate translation a.zarr --test d.txt").err
    assert "title or heading: 'Glossary'" in said and "title or heading: 'source target'" in said


def spearman(heading, setting=""):
    """The second of three columns of numbers is in the order of the cosines."""
    angles = np.array([0, 0.2, 0.6, 1.2])
    Data(list("pqrs"), np.stack([np.cos(angles), np.sin(angles)], 1)).save("a.vec", overwrite=True)
    Path("t.csv").write_text(f"{heading}p,q,1,9.5,2\np,r,2,5.5,3\np,s,3,0.5,1\n")
    return bigalign.evaluate("similarity", "a.vec", test=f"t.csv{setting}").results[0].spearman


@pytest.mark.parametrize(
    "names", ["1,Mean rating,2", "score 1,Avg. score,score 2", "SD (score),gold,n", "a,sim,b"]
)
def test_the_score_is_found_by_its_heading(names):
    assert spearman(f"Term 1,Term 2,{names}\n") == pytest.approx(1)


def test_the_score_is_never_guessed_silently():
    for names in ("ann,bo,cy", "1,2,3", "score a,score b,c"):
        with pytest.raises(bigalign.Error, match=r"could hold the score.*#score=.* or #score="):
            spearman(f"word1,word2,{names}\n")
    assert spearman("word1,word2,ann,bo,cy\n", "#score=bo") == pytest.approx(1)
    with pytest.raises(bigalign.Error, match=r"#score=4 .* or #score=5"):
        spearman("")
    assert spearman("", "#score=4") == pytest.approx(1)


def test_the_index_of_a_filtered_frame_is_no_column():
    def frame(*row):
        return pd.DataFrame([row, row], [7, 3])

    assert load_dictionary(frame(5, 6)).target.to_pylist() == ["6", "6"]
    assert load_similarity(frame("a", "b", 2))[0].score == 2
    assert load_analogies(frame(*"pqrs"))[0].words == tuple("pqrs")


def test_row_numbers_are_not_the_score(rng):
    Data(list("pqrs"), [[1, 0], [1, 0.2], [1, 0.7], [1, 3]]).save("a.vec")
    Path("t.tsv").write_text("p\tq\t1\t9.5\np\tr\t2\t5.5\np\ts\t3\t0.5\n")
    assert bigalign.evaluate("similarity", "a.vec", test="t.tsv").results[0].spearman == 1


@pytest.mark.parametrize(
    ("respell", "cause", "not_the_cause"),
    [(lambda word: normalize("NFD", word), "Unicode", "case"), (str.upper, "case", "Unicode")],
)
@pytest.mark.parametrize("kept", [0, 10])
def test_why_few_words_pair_is_named(rng, respell, cause, not_the_cause, kept):
    words, rows = [f"été{n}" for n in range(40)], rng.normal(size=(40, 3))
    Data(words[:kept] + list(map(respell, words[kept:])), rows).save("a.vec")
    Data(words, rows).save("b.vec")
    Path("d.txt").write_text("".join(f"{word} {word}\n" for word in words))
    Path("s.txt").write_text("".join(f"{word} {word} {n}\n" for n, word in enumerate(words)))
    lists = ["compare a.vec b.vec --dictionary d.txt", "evaluate similarity a.vec --test s.txt"]
    for line in ["compare a.vec b.vec", *lists * (cause == "case")]:  # Lists match either form.
        said = cli(line).err
        assert cause in said and "makes 40 usable" in said and not_the_cause not in said


def test_a_limit_on_an_alphabetical_file_is_named(rng):
    words = [f"w{n:03}" for n in rng.permutation(200)]
    data = Data(words, rng.normal(size=(200, 3)))
    data.save("b.vec"), Data(sorted(words), data.rows_of(sorted(words))).save("a.vec")
    said = cli("compare a.vec b.vec --limit 50").err
    assert "a.vec is in alphabetical" in said and "#limit=N" in said and "b.vec is" not in said
    assert "alphabetical" not in cli("compare a.vec b.vec").err


ODD = ["de", "en", '"', "=1+1", "'=1", "-ing", "@x", "-5", "a,b", "a;b", " pad ", "#a b", 'x"y']


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.tsv.xz", "t.parquet"])
def test_result_tables_read_back_whole(rng, name):
    rows = rng.normal(size=(len(ODD), 4))
    rows[1] = rows[0] + 0.01
    Data(ODD, rows).save("a.zarr")
    expected = bigalign.neighbors("a.zarr", all=True, k=1).results
    bigalign.neighbors("a.zarr", output=name, all=True, k=1)
    bigalign.compare("a.zarr", "a.zarr", drift=f"d{name}", no_align=True)
    if name.endswith("parquet"):
        found, drift, shown = pd.read_parquet(name), pd.read_parquet(f"d{name}"), ODD
    else:
        form = {"sep": "," if "csv" in name else "\t"}
        names = {} if "csv" in name else {"names": ["word", "neighbor", "score"]}
        found, drift = pd.read_csv(name, **form, **names), pd.read_csv(f"d{name}", **form)
        shown = [f"'{word}" if word in ("=1+1", "'=1", "-ing", "@x") else word for word in ODD]
    assert list(found.word) == shown and sorted(drift.word) == sorted(shown)
    assert list(found.score) == pytest.approx([each.score for each in expected], abs=1e-6)

    pairs = read(Path(name).read_bytes())
    assert pairs == [(each.word, each.neighbor) for each in expected]
    for table in (name + "#column=1" * ("tsv" in name), f"d{name}"):
        assert bigalign.neighbors("a.zarr", words=table).words == len(ODD)
        assert list(bigalign.convert("a.zarr", only=table).words) == ODD


def test_escaped_control_characters_read_back(rng):
    Data(["a\tb", "c\u202a", "d"], rng.normal(size=(3, 3))).save("a.zarr")
    bigalign.neighbors("a.zarr", output="t.tsv", all=True, k=1)
    assert bigalign.neighbors("a.zarr", words="t.tsv#column=1").words == 3


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        ("neighbors a.zarr --words", b"sea\n"),
        ("evaluate similarity a.zarr --test", b"a b 1\n"),
        ("compare a.zarr a.zarr --dictionary", b"a b\n"),
    ],
)
def test_a_list_too_large_for_memory_is_refused_before_it_is_parsed(vectors, line, entry):
    # A reader that got as far as the last line would complain of that.
    Path("big.txt").write_bytes(entry * 4_000_000 + b"\xff\n")
    done = cli(f"{line} big.txt --memory 500MB")
    assert done.status == 1 and re.search(r"big.txt has about [\d,]{9} entries.*--memory", done.err)


def test_a_piped_list_is_refused_as_it_grows(vectors):
    packed = gzip.compress(b"sea\n" * 1_000_000, 1)
    done = process("neighbors a.zarr --words - --memory 340MB", input=packed)
    assert done.returncode == 1 and b"standard input has about" in done.stderr
