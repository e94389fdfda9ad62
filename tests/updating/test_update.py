"""Nightly updates of a table with columns, against a replay in pandas."""

from pathlib import Path

import lance
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bigalign
from tests.support import cli, rotation, seeds, shrunk

DIM = 3


def items(rng, ids, **columns):
    vectors = list(rng.normal(size=(len(ids), DIM)).astype(np.float32))
    return pd.DataFrame({"item_id": np.asarray(ids, np.int32), "emb": vectors, **columns})


def as_rows(frame, key="item_id", vector="emb"):
    return {
        int(row.pop(key)): row | {vector: np.array(row[vector])} for row in frame.to_dict("records")
    }


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, row in found.items():
        np.testing.assert_allclose(row["emb"], expected[key]["emb"], atol=1e-5)
        for name in row.keys() - {"emb"}:
            assert (
                row[name] == expected[key][name] or pd.isna([row[name], expected[key][name]]).all()
            )


def replayed(rows, new, remove, existing, min_change):
    """`replace` and `keep` need no weights."""
    rows = {key: dict(row) for key, row in rows.items() if key not in remove}
    for key, row in as_rows(new).items():
        if key in remove or not row["emb"].any():
            continue
        old = rows.get(key)
        if old is None:
            rows[key] = {"title": None} | row
        elif existing == "replace":
            move = np.linalg.norm(row["emb"] - old["emb"]) / np.linalg.norm(old["emb"])
            if min_change is None or move > min_change:
                old.update({k: v for k, v in row.items() if k == "emb" or not pd.isna(v)})
    return rows


def read(path):
    if path.endswith(".parquet"):
        return as_rows(pd.read_parquet(path))
    if ".lance" in path:
        return as_rows(lance.dataset(path).to_table().to_pandas())
    store = bigalign.open(path)
    return {int(w): {"emb": row} for w, row in zip(store.words, store.to_numpy(), strict=True)}


def upserted(rows, path):
    changes = pd.read_parquet(path).rename(columns={"word": "item_id", "vector": "emb"})
    rows = dict(rows)
    for key, row in as_rows(changes).items():
        change = row.pop("change")
        assert (key in rows) == (change != "added")
        assert change != "changed" or str(row) != str(rows[key])
        rows.pop(key) if change == "removed" else rows.update({key: row})
    return rows


steps = st.tuples(
    st.sampled_from(["update", "update", "retry", "restore"]),
    st.sampled_from(["replace", "keep"]),
    st.sampled_from([None, 1.3]),
)


@pytest.mark.parametrize("suffix", ["parquet", "zarr", "lance"])
@settings(max_examples=5)
@given(seed=seeds, nights=st.lists(steps, min_size=3, max_size=5))
def test_any_sequence_of_nights_equals_a_replay(suffix, seed, nights, tmp_path_factory):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("nights")
    first = items(rng, range(40), title=[f"t{n}" for n in range(40)], price=rng.random(40))
    first.to_parquet(folder / "first.parquet")
    in_place = suffix == "lance"
    with shrunk(150):
        path = str(folder / f"0.{suffix}")
        bigalign.convert(f"{folder}/first.parquet#key=item_id", path)
        history = [(path, as_rows(first), set(), 1)]  # The path, rows, batches and version.
        for night, (action, existing, min_change) in enumerate(nights, 1):
            path, rows, batches, _ = history[-1]
            if action == "restore":
                path, rows, batches, version = history[rng.integers(len(history))]
                if in_place:
                    bigalign.restore(path, version=version)
            else:
                batch = str(rng.integers(1, night + 1) if action == "retry" else night)
                draw = np.random.default_rng([seed, int(batch)])  # A retry has the same data.
                new = items(draw, draw.permutation(60)[:15], price=draw.choice([np.nan, 7.0], 15))
                new.at[0, "emb"] = np.zeros(DIM, np.float32)
                new.to_parquet(folder / "new.parquet")
                remove, before = draw.permutation(60)[: draw.integers(4)].tolist(), read(path)
                output = (
                    {"in_place": True}
                    if in_place
                    else {"output": str(folder / f"{night}.{suffix}")}
                )
                changes = folder / f"c{night}.parquet"
                result = bigalign.update(
                    path, folder / "new.parquet", existing=existing, no_align=True, remove=remove,
                    min_change=min_change, batch=batch, changes=changes,
                    memory="1GB" if in_place else "100kB", **output,
                )  # fmt: skip
                assert result.summary["applied"] == (batch not in batches)
                path = output.get("output", path)
                if batch not in batches:
                    rows = replayed(rows, new, remove, existing, min_change)
                    assert_same(upserted(before, changes), read(path))
                    counts = pd.read_parquet(changes).change.value_counts()
                    assert all(result.summary[name] == count for name, count in counts.items())
                batches = batches | {batch}
            assert_same(read(path), rows)
            version = lance.dataset(path).version if in_place else None
            history.append((path, rows, batches, version))


@pytest.fixture
def night(rng):
    """Tonight's model has its own space, 100 of the table's items and ten new ones."""
    base = items(rng, range(200), title=[f"t{n}" for n in range(200)])
    base.to_parquet("raw.parquet")
    bigalign.convert("raw.parquet#key=item_id", "base.parquet")
    vectors = np.vstack([np.stack(base.emb[100:]), rng.normal(size=(10, DIM))])
    new = pd.DataFrame({"id": range(100, 210), "v": list(vectors @ rotation(rng, DIM, DIM))})
    return base, new


def test_a_batch_counts_once_however_often_it_is_tried(night):
    night[1].to_parquet("new.parquet")
    bigalign.convert("base.parquet", "base.zarr")
    line = "new.parquet --existing blend --batch 2026-01-31 --json"
    first = cli(f"update base.zarr {line} -o one.zarr --changes c.parquet").json
    assert (first["added"], first["left"] + first["changed"], first["applied"]) == (10, 200, True)
    for again in (
        f"base.zarr {line} -o one.zarr --changes c.parquet",
        f"one.zarr {line} -o two.zarr",
    ):
        outcome = cli(f"update {again}")
        assert outcome.status == 0 and not outcome.json["applied"] and "already" in outcome.err
    assert Path("two.zarr/weight/c/0").read_bytes() == Path("one.zarr/weight/c/0").read_bytes()
    assert "can't record --batch" in cli(f"update base.zarr {line} -o out.vec").err


def test_broken_rows_are_counted_and_zeros_change_nothing(night):
    base, new = night
    vectors = np.stack(new.v)
    vectors[:20], vectors[20:35], vectors[35:37] = 0, vectors[20], 1e4 * vectors[35:37]
    new.assign(v=list(vectors)).to_parquet("new.parquet")
    outcome = cli(
        "update base.parquet new.parquet -o out.parquet --existing replace --force --json"
    )
    assert [outcome.json[name] for name in ("zeros", "identical", "odd_lengths")] == [20, 15, 2]
    assert outcome.err.count("warning: new.parquet ") == 3
    out = pd.read_parquet("out.parquet")
    assert out.dtypes.equals(base.dtypes) and list(out.title[:200]) == list(base.title)
    np.testing.assert_array_equal(np.stack(out.emb[:120]), np.stack(base.emb[:120]))


@pytest.mark.parametrize("content", ["3\n5\n", "reason,item_id\nsold,3\nsold,5\n", ""])
def test_a_night_may_only_remove(night, content):
    Path("gone.csv").write_text(content)
    outcome = cli("update base.parquet --remove gone.csv --existing keep -o out.parquet")
    gone = [3, 5] if content else []
    assert f"{len(gone)} removed" in outcome.out
    assert list(pd.read_parquet("out.parquet").item_id) == list(night[0].item_id.drop(gone))


def test_new_is_keyed_like_base(night):
    new = night[1].rename(columns={"id": "item_id"}).assign(title="new", stock=1)
    new.to_parquet("new.parquet")
    for each in (new, "new.parquet"):
        assert bigalign.update("base.parquet", each, existing="keep").summary["added"] == 10


def test_an_average_keeps_the_first_table_s_columns(night):
    base, new = night
    new.assign(title="new").to_parquet("new.parquet")
    with shrunk(400):
        bigalign.average(["base.parquet", "new.parquet#key=id", "base.parquet"], "mean.parquet")
    mean = pd.read_parquet("mean.parquet")
    assert mean.dtypes.equals(base.dtypes) and list(mean.title) == [*base.title, *["new"] * 10]
    np.testing.assert_allclose(np.stack(mean.emb[:200]), np.stack(base.emb), atol=1e-4)
