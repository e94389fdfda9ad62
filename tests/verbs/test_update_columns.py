"""Updates whose rows bring further lists of numbers, which may be embeddings."""

import json

import lance
import numpy as np
import pyarrow as pa
import pytest

import bigalign
from bigalign.model.table import as_lists
from tests.support import rotation, shrunk

ROWS, OLD, DIM = 330, 300, 16
FORMS = {
    "fixed": lambda rows: {"w": as_lists(rows.astype("f4"))},
    "list": lambda rows: {"w": pa.array(rows.tolist())},
    "text": lambda rows: {"w": list(map(json.dumps, rows.tolist()))},
    "numbered": lambda rows: {f"w{n}": column for n, column in enumerate(rows.T)},
    "struct": lambda rows: {"w": pa.StructArray.from_arrays([as_lists(rows)], ["inner"])},
}


def after_night(rng, old, new, form="fixed", start=0, **options):
    """Update the first rows of `old` with those of `new` from `start`, and return the column."""
    main, turn = np.random.default_rng(1).normal(size=(ROWS, DIM)), main_turn()
    base, night = (
        pa.table({"id": range(ROWS), "v": as_lists(v), **FORMS[form](w)})
        for v, w in ((main, old), (main @ turn, new))
    )
    lance.write_dataset(base[:OLD], "t.lance")
    night = night[start:].take(rng.permutation(ROWS - start))
    options = {"existing": "replace", "in_place": "output" not in options} | options
    opened = bigalign.open(night, key="id", vector="v")
    bigalign.update("t.lance#key=id,vector=v", opened, **options)
    table = lance.dataset(options.get("output", "t.lance")).to_table().sort_by("id")
    if form == "numbered":
        return np.column_stack([table[name] for name in FORMS[form](old)])
    cells = table["w"].to_pylist()
    return np.array(list(map(json.loads, cells)) if form == "text" else cells)


def main_turn():
    return rotation(np.random.default_rng(2), DIM, DIM)


@pytest.mark.parametrize("form", ["fixed", "list", "text", "numbered"])
@pytest.mark.parametrize("space", ["the same", "scaled", "its own", "wider"])
def test_a_second_embedding_lands_in_its_old_space(rng, form, space):
    dim = 24 if space == "wider" else DIM
    old = rng.normal(size=(ROWS, dim)) + 0.5
    turn = {"the same": main_turn(), "scaled": 3 * main_turn()}.get(space, rotation(rng, dim, dim))
    np.testing.assert_allclose(after_night(rng, old, old @ turn, form), old, atol=1e-4)


def test_rows_that_are_only_added_are_aligned_too(rng):
    old = rng.normal(size=(ROWS, DIM))
    new = (old + rng.normal(size=old.shape) / 5) @ (turn := rotation(rng, DIM, DIM))
    with shrunk(4000):
        found = after_night(rng, old, new, existing="keep", output="o.lance")
    np.testing.assert_array_equal(found[:OLD], old[:OLD].astype("f4"))
    assert np.abs(found[OLD:] - new[OLD:] @ turn.T).mean() < 0.05


@pytest.mark.parametrize("dim", [4, DIM])
@pytest.mark.parametrize("kind", ["frozen", "drifted", "doubled", "window", "unrelated"])
def test_other_lists_are_copied(rng, kind, dim):
    old, fresh = rng.normal(size=(2, ROWS, dim)) + 10
    window = np.hstack([old[:, 1:], fresh[:, :1]])
    new = {"frozen": old, "drifted": old + fresh / 3, "doubled": 2 * old, "window": window}
    new = new.get(kind, fresh)
    np.testing.assert_array_equal(after_night(rng, old, new, "list"), new)


@pytest.mark.filterwarnings("ignore::bigalign.DataWarning")
def test_without_alignment_a_second_embedding_is_copied(rng):
    old = rng.normal(size=(ROWS, DIM))
    new = old @ main_turn()
    np.testing.assert_array_equal(
        after_night(rng, old, new, "list", no_align=True, force=True), new
    )


@pytest.mark.parametrize(
    ("form", "start", "cause"),
    [("struct", 0, "not in a form"), ("fixed", 260, "too few shared keys")],
)
def test_a_second_embedding_that_cannot_be_aligned_is_refused(rng, form, start, cause):
    old = rng.normal(size=(ROWS, 64))
    with pytest.raises(bigalign.PoorFit, match=cause):
        after_night(rng, old, old @ rotation(rng, 64, 64), form, start)
    assert lance.dataset("t.lance").version == 1


@pytest.mark.filterwarnings("ignore:The output leaves out")
def test_a_column_that_the_output_drops_is_not_judged(rng):
    main, second = rng.normal(size=(2, ROWS, DIM))
    old, new = (
        pa.table({"id": range(ROWS), "v": as_lists(main @ turn), **FORMS["struct"](second @ turn)})
        for turn in (np.eye(DIM), main_turn())
    )
    sides = (bigalign.open(each, key="id", vector="v") for each in (old, new))
    result = bigalign.update(*sides, "o.zarr", existing="replace", batch="a")
    np.testing.assert_allclose(result.to_numpy(), main, atol=1e-4)
