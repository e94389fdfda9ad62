"""A matrix's words in a list beside it."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import bigalign
from tests.support import Data, aligned_by_numpy, assert_holds, cli, plain, related


@pytest.fixture
def data(rng):
    made = Data(["river", "new york", "sky"], rng.normal(size=(3, 4)).astype("f4"))
    Path("a.words.txt").write_text("\n".join(made.words))
    np.save("a.npy", made.vectors)
    return made


def test_rows_pair_by_the_words_beside_them(rng):
    source, target = related(rng, overlap=1)
    for name, side in (("cc.es", source), ("cc.en", target)):
        np.save(f"{name}.npy", side.vectors)
        Path(f"{name}.words.txt").write_text("\n".join(side.words))
    aligned = bigalign.align("cc.es.npy", "cc.en.npy", **plain())
    assert_holds(aligned, aligned_by_numpy(source, target), atol=1e-6)


def test_every_kind_of_matrix_finds_its_list(data):
    save_file({"rows": data.vectors}, "a.safetensors"), np.savez("a.npz", data.vectors)
    Path("a.npy.gz").write_bytes(gzip.compress(Path("a.npy").read_bytes()))
    for name in ("a.npy", "a.safetensors", "a.npz", "a.npy.gz", Path("a.npy").absolute()):
        assert_holds(name, data)
    assert_holds("a.npy#key=", Data(["0", "1", "2"], data.vectors))
    assert "lies in an input" in cli("convert a.npy -o a.words.txt --overwrite").err


def test_words_that_came_with_the_rows_come_first(data):
    other = Data(["iphone 15", "pixel 9"], data.vectors[:2])
    for name in ("a.npy", "a.parquet"):
        assert_holds(other.save(name, overwrite=True), other)


def test_a_list_that_a_user_wrote_may_have_counts(data):
    Path("a.words.txt").write_text("river 90\nstone 80\nsky 70\n")
    with pytest.raises(bigalign.Error, match=r"a\.npy#words=a\.words\.txt: .* ,column=1"):
        bigalign.open("a.npy")
    assert list(bigalign.open("a.npy#words=a.words.txt,column=1").words)[1] == "stone"


def test_another_format_without_words_is_refused_beside_a_list(data):
    np.savetxt("a.txt", data.vectors)
    with pytest.raises(bigalign.Error, match=r"#words=a\.words\.txt .* empty #key="):
        bigalign.open("a.txt")
    assert_holds("a.txt#words=a.words.txt", data)
    assert_holds("a.txt#key=", Data(["0", "1", "2"], data.vectors))
