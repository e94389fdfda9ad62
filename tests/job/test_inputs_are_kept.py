"""No output replaces a file that its verb reads, even with --overwrite."""

from pathlib import Path

import numpy as np
import pytest

import bigalign
from tests.support import cli, process, related


@pytest.fixture
def lists(rng):
    source, target = related(rng, overlap=1)
    source.save("a.vec"), target.save("b.vec"), np.save("a.npy", source.vectors)
    forms = {"counts.tsv": "{0}\t50\n", "pairs.tsv": "{0}\t{0}\n", "keys.tsv": "{0}\n"}
    texts = {name: "".join(map(form.format, source.words)) for name, form in forms.items()}
    for name, text in texts.items():
        Path(name).write_text(text)
    Path("other.tsv").write_text(texts["pairs.tsv"])
    return texts


@pytest.mark.parametrize(
    "line",
    [
        "track a.vec#counts=counts.tsv b.vec -o counts.tsv",
        "track a.vec b.vec#counts=counts.tsv#column=1+2 --report ./counts.tsv",
        "track a.vec b.vec --control a.vec#counts=counts.tsv b.vec -o counts.tsv",
        "unify a.vec b.vec#dictionary=pairs.tsv --outliers pairs.tsv -o hub",
        "evaluate translation a.vec b.vec --test other.tsv pairs.tsv --details pairs.tsv",
        "compare a.vec b.vec --dictionary pairs.tsv --drift pairs.tsv",
        "convert a.npy#words=keys.tsv -o keys.tsv",
        "convert a.vec --only keys.tsv -o keys.tsv",
        "neighbors a.vec --words keys.tsv -o keys.tsv",
        "update a.vec --remove keys.tsv -o new.vec --changes keys.tsv",
    ],
)
def test_a_list_that_is_read_is_not_replaced(lists, line):
    done = cli(f"{line} --overwrite")
    assert done.status == 1 and "lies in an input" in done.err
    assert {name: Path(name).read_text() for name in lists} == lists


def test_nor_is_the_file_behind_standard_input(lists):
    with open("keys.tsv") as listed:
        done = process("neighbors a.vec --words - -o keys.tsv --overwrite", stdin=listed)
    assert done.returncode == 1 and b"lies in an input" in done.stderr
    assert Path("keys.tsv").read_text() == lists["keys.tsv"]


def test_a_word_is_not_taken_for_a_file(rng):
    given = bigalign.from_arrays(["out.tsv", "other"], rng.normal(size=(2, 3)))
    bigalign.neighbors(given, output="out.tsv", words=["out.tsv"])
    assert Path("out.tsv").read_text().startswith("out.tsv\tother\t")
