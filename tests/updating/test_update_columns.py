"""Updates whose rows bring further lists of numbers, which may be embeddings."""

import json

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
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


def after_night(rng, old, new, form="fixed", **options):
    """Update the first rows of `old` with those of `new`, and return the column."""
    main, turn = np.random.default_rng(1).normal(size=(ROWS, DIM)), main_turn()
    base, night = (
        pa.table({"id": range(ROWS), "v": as_lists(v), **FORMS[form](w)})
        for v, w in ((main, old), (main @ turn, new))
    )
    lance.write_dataset(base[:OLD], "t.lance")
    night = night.take(rng.permutation(ROWS))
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


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("existing", ["replace", "keep"])
def test_a_second_embedding_from_another_space_is_refused(rng, form, existing):
    old = rng.normal(size=(ROWS, 24)) + 0.5
    with pytest.raises(bigalign.PoorFit, match="#vector=w") as refusal:
        after_night(rng, old, old @ rotation(rng, 24, 24), form, existing=existing)
    assert refusal.value.check == "unaligned-column" and lance.dataset("t.lance").version == 1


def test_aligning_the_second_embedding_first_is_a_way_out(rng):
    main, second = rng.normal(size=(2, ROWS, DIM))
    for name, turn in (("old", np.eye(DIM)), ("new", main_turn())):
        columns = {"id": range(ROWS), "v": as_lists(main @ turn), "w": as_lists(second @ turn.T)}
        pq.write_table(pa.table(columns), f"{name}.parquet")
    with shrunk(4000):
        bigalign.align("new.parquet#vector=w", "old.parquet#vector=w", "half.parquet")
        bigalign.update(
            "old.parquet#vector=v", "half.parquet#vector=v", "o.parquet", existing="replace"
        )
    for column, expected in (("v", main), ("w", second)):
        np.testing.assert_allclose(bigalign.open(f"o.parquet#vector={column}"), expected, atol=1e-4)


@pytest.mark.parametrize("dim", [4, DIM])
@pytest.mark.parametrize("kind", ["frozen", "drifted", "doubled", "window", "unrelated"])
def test_other_lists_are_copied(rng, kind, dim):
    old, fresh = rng.normal(size=(2, ROWS, dim)) + 10
    if kind == "window":  # Of prices, each near its own level.
        old = old + 10 * rng.normal(size=(ROWS, 1))
    window = np.hstack([old[:, 1:], old[:, -1:] + fresh[:, :1] - 10])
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
