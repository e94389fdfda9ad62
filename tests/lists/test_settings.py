"""Settings after a path, and the lists that they describe."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import bigalign
from bigalign.job.named_inputs import named_inputs
from bigalign.lists.counts import Counts
from tests.support import Data, assert_holds

TREES = Data(["oak", "elm", "ash"], np.array([[0.5, 1.5], [2.5, -0.5], [1.5, 0.25]]))


def counts(name):
    return [
        (w, c)
        for words, numbers in Counts(name)
        for w, c in zip(words.to_pylist(), numbers, strict=True)
    ]


@pytest.mark.parametrize(
    "settings",
    [
        "counts=c.tsv,column=1+3,name=x",
        "name=x,counts=c.tsv#column=1+3",
        "counts=c.tsv,name=x,column=1+3",
    ],
)
def test_columns_belong_to_the_file_named_before_them(settings):
    Path("c.tsv").write_text("oak\tN\t90\nelm\tV\t7\n")
    (era,) = named_inputs([f"a.npy#words=w.txt,column=2,{settings},limit=5"], "counts")
    assert (era.name, era.given) == ("x", "a.npy#words=w.txt,column=2,limit=5")
    assert counts(era.file) == [("oak", 90), ("elm", 7)]


def test_a_member_belongs_to_the_archive_before_it():
    np.savez("a.npz", p=TREES.vectors, q=-TREES.vectors)
    Path("w.txt").write_text("\n".join(TREES.words))
    with zipfile.ZipFile("w.zip", "w") as archive:
        archive.write("w.txt"), archive.writestr("other.txt", "a\nb\nc\n")
    assert_holds("a.npz#words=w.txt,member=p.npy", TREES)
    assert_holds("a.npz#member=p.npy,words=w.zip,member=w.txt", TREES)


def test_a_path_may_hold_what_looks_like_a_setting():
    Path("run#key=1").mkdir()
    TREES.save("a.vec")
    Path("a.vec").rename("run#key=1/a.vec")
    assert_holds("run#key=1/a.vec", TREES)
    assert list(bigalign.open("run#key=1/a.vec#limit=1").words) == ["oak"]


def test_numbered_columns_of_csv_are_chosen_by_their_stem():
    Path("a.csv").write_text("id,d0,d1,d2,e0,e1\noak,9,9,9,0.5,1.5\nelm,9,9,9,2.5,-0.5\n")
    assert_holds("a.csv#key=id,vector=e*", Data(TREES.words[:2], TREES.vectors[:2]))


def test_only_takes_a_matrix_whose_list_has_columns():
    np.save("m.npy", np.ones((2, 2)))
    Path("w.tsv").write_text("oak\tash\nfir\telm\n")
    kept = bigalign.convert(TREES.embeddings, only="m.npy#words=w.tsv,column=2")
    assert list(kept.words) == ["elm", "ash"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.json", '{"oak": 1, "elm": 0}'),  # As row numbers, these would give words alone.
        ("c.json", '{\n "oak": 1,\n "elm": 0\n}'),
        ("c.txt#column=1+2", "2\noak 1 word\nelm 0 word\n"),
        ("c.txt", "2\noak 1\nelm 0\n"),
    ],
)
def test_counts_as_tools_write_them(name, text):
    Path(name.partition("#")[0]).write_text(text)
    assert counts(name) == [("oak", 1), ("elm", 0)]


def test_the_first_word_of_counts_may_look_like_a_heading():
    Path("c.txt").write_text("n 9\nelm 5\n")
    assert counts("c.txt") == [("n", 9), ("elm", 5)]


def test_a_phrase_never_shifts_a_count():
    Path("c.txt").write_text("oak 9 word\nroute 66 7 word\nelm 5 word\n")
    with pytest.raises(bigalign.Error, match="line 2 has more cells"):
        counts("c.txt#column=1+2")


def test_a_pickled_list_is_told_how_to_become_json():
    np.save("m.npy", TREES.vectors)
    Path("w.pkl").write_bytes(pickle.dumps(TREES.words))
    with pytest.raises(bigalign.Error, match=r"json\.dump\(pickle\.load"):
        bigalign.open("m.npy#words=w.pkl")
    Path("out.json").write_text(json.dumps(pickle.loads(Path("w.pkl").read_bytes())))
    assert_holds("m.npy#words=out.json", TREES)


@pytest.mark.parametrize(
    ("words", "row"), [({"elm": 1, "ash": 2}, 0), ({"0": "oak", "2": "ash"}, 1)]
)
def test_a_json_vocabulary_with_a_gap_names_the_row(words, row):
    np.save("m.npy", TREES.vectors)
    Path("w.json").write_text(json.dumps(words))
    with pytest.raises(bigalign.Error, match=f"no word for row {row}.*padding"):
        bigalign.open("m.npy#words=w.json")


def test_a_matrix_of_text_may_stand_under_its_size():
    np.savetxt("m.txt", TREES.vectors, header="3 2", comments="")
    Path("w.txt").write_text("\n".join(TREES.words))
    assert_holds("m.txt#words=w.txt", TREES)
    assert_holds("m.txt#key=", Data("012", TREES.vectors))
    Path("ids.vec").write_text("2 2\n7 0.5 1.5\n9 2.5 -0.5\n")
    assert_holds("ids.vec", Data("79", TREES.vectors[:2]))
