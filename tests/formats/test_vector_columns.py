"""Vectors as list views, as printed lists, and as rows that tokens share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import save_file

import bigalign
from tests.support import Data, assert_holds, cli, shrunk

DATA = Data(["ash", "elm", "oak"], np.array([[0.5, -1], [2, 0.125], [-3, 400]]))
PRINTED = ["[0.5, -1]", "(2.,.125)", " {-3.0,+4E2} "]


@pytest.mark.parametrize("view", [pa.list_view, pa.large_list_view])
def test_list_views_are_vectors(view):
    backwards = pa.array(DATA.vectors[::-1].tolist(), view(pa.float32()))
    table = pa.table({"word": DATA.words, "v": backwards.take([2, 1, 0])})
    assert_holds(bigalign.convert(table, "a.parquet"), DATA)
    pq.write_table(table, "b.parquet")
    assert_holds("b.parquet", DATA)


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "frame"])
def test_strings_that_hold_lists_are_vectors(name):
    frame = pd.DataFrame({"word": DATA.words, "emb": PRINTED})
    frame.to_parquet("a.parquet")
    frame.to_json("a.jsonl", orient="records", lines=True)
    given = bigalign.open(frame, vector="emb") if name == "frame" else name
    assert_holds(bigalign.convert(given, "b.parquet"), DATA)
    assert np.stack(pd.read_parquet("b.parquet").emb).tolist() == DATA.vectors.tolist()


@pytest.mark.parametrize(("names", "setting"), [(["d0", "d1"], ""), (["x", "y"], ",vector=*")])
def test_columns_of_numbers_come_before_strings_that_hold_lists(names, setting):
    columns = dict(zip(names, DATA.vectors.T, strict=True))
    pq.write_table(pa.table({"word": DATA.words, "box": ["[1, 2, 3]"] * 3} | columns), "a.parquet")
    assert_holds(f"a.parquet#key=word{setting}", DATA)


def test_a_string_that_holds_no_list_is_a_bad_row():
    rows = zip([*DATA.words, "yew"], [*PRINTED, "[0.5, ..., 2]"], strict=True)
    Path("a.jsonl").write_text("".join(json.dumps({"word": w, "v": v}) + "\n" for w, v in rows))
    assert "line 4: 'v' is not a list of numbers" in cli("convert a.jsonl -o out.zarr").err
    assert_holds(bigalign.convert("a.jsonl", skip_bad_rows=True), DATA)


@pytest.mark.parametrize("tensors", [["mapping"], ["weights"], ["mapping", "weights"]])
def test_model2vecs_mapping_and_weights_are_obeyed(rng, tensors):
    matrix = rng.normal(size=(40, 6)).astype(np.float32)
    mapping = rng.integers(40, size=100, dtype=np.int32) if "mapping" in tensors else np.arange(40)
    weights = (
        rng.random(len(mapping), np.float32) if "weights" in tensors else np.ones(len(mapping))
    )
    known = {"mapping": mapping, "weights": weights}
    save_file({"embeddings": matrix} | {name: known[name] for name in tensors}, "a.safetensors")
    with shrunk():
        found = bigalign.open("a.safetensors").to_numpy()
    assert found.tolist() == (matrix[mapping] * weights[:, None]).tolist()


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"mapping": np.array([0, 3])}, "'mapping' names row 3"),
        ({"mapping": np.array([0, -1])}, "'mapping' names row -1"),
        ({"weights": np.ones(2)}, "'weights' has the shape (2,), and there are 3 tokens"),
    ],
)
def test_a_mapping_or_weights_that_do_not_fit_are_refused(tensors, cause):
    save_file({"embeddings": DATA.vectors} | tensors, "a.safetensors")
    done = cli("convert a.safetensors -o out.npy")
    assert done.status == 1 and cause in done.err
