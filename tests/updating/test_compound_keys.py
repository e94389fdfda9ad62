"""Tables keyed by tenant and item, through nights and rollbacks."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bigalign
from bigalign.model.compound_keys import joined_key, key_parts
from tests.support import cli, rotation

lance = pytest.importorskip("lance")
KEY, TENANTS, DIM = ["tenant", "item"], ["acme", "a+b", "50%2B", "o'neil"], 6


def items(rng, count=60, first=0):
    keys = pd.MultiIndex.from_product(
        [TENANTS, np.arange(first, first + count, dtype="i4")], names=KEY
    )
    vectors = list(rng.normal(size=(len(keys), DIM)).astype("f4"))
    return keys.to_frame(index=False).assign(emb=vectors, price=rng.integers(1, 99, len(keys)) / 2)


def by_key(frame):
    rows = zip(frame.tenant, frame["item"], frame.emb, frame.price, strict=True)
    found = {(t, int(i)): (np.float32(v).tolist(), float(p)) for t, i, v, p in rows}
    assert len(found) == len(frame)
    return found


def in_lance(version=None):
    return by_key(lance.dataset("t.lance", version).to_table().to_pandas())


@pytest.fixture
def table(rng):
    (frame := items(rng)).to_parquet("base.parquet")
    assert cli("convert base.parquet#key=tenant+item -o t.lance").status == 0
    return frame


@given(st.lists(st.tuples(*[st.text("a+%2B5\\")] * 3), min_size=1, unique=True))
def test_different_keys_get_different_words_and_come_back(keys):
    columns = [pa.array(each, pa.string()) for each in zip(*keys, strict=True)]
    words = joined_key(columns)
    assert len(words.unique()) == len(keys)
    assert list(key_parts(words, "xyz").values()) == columns


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl", "lance"])
def test_rows_pair_by_both_columns_and_keep_them(table, rng, suffix):
    turned = np.stack(table.emb) @ rotation(rng, DIM, DIM).astype("f4")
    shuffled = table.assign(emb=list(turned)).sample(frac=1, random_state=0)
    shuffled.to_parquet("turned.parquet", index=False)
    bigalign.convert("turned.parquet#key=tenant+item", f"new.{suffix}")
    bigalign.align(f"new.{suffix}#key=tenant+item", "t.lance", "out.parquet")
    out = pd.read_parquet("out.parquet")
    assert list(out.columns) == list(table.columns)
    assert suffix in ("csv", "jsonl") or out["item"].dtype == "int32"
    both = table.merge(out.astype({"item": "i4"}), on=KEY, validate="1:1")
    np.testing.assert_allclose(np.stack(both.emb_y), np.stack(table.emb), atol=1e-4)


def test_a_night_for_one_tenant_leaves_the_others_alone(table, rng):
    (night := items(rng, 5, 58).query("tenant == 'a+b'")).to_parquet("night.parquet", index=False)
    done = cli("update t.lance night.parquet --existing replace --no-align --changes c.parquet")
    assert done.status == 0 and in_lance() == by_key(table) | by_key(night)
    feed = pd.read_parquet("c.parquet")
    assert by_key(feed) == by_key(night) and list(feed.change) == ["changed"] * 2 + ["added"] * 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gone.csv", "item,why,tenant\n7,sold,a+b\n8,lost,acme\n"),
        ("gone.csv#column=2+1", "7,a+b\n8,acme\n"),
        ("gone.csv#column=shop+sku", "shop,sku\na+b,7\nacme,8\n"),
        ("gone.txt", "a%2Bb+7\nacme+8\n"),
        ([("a+b", 7), ("acme", 8)], None),
        (pd.DataFrame({"item": [7, 8], "tenant": ["a+b", "acme"]}), None),
    ],
)
def test_every_form_of_list_removes_the_same_rows(table, name, text):
    if text:
        Path(name.partition("#")[0]).write_text(text)
    bigalign.update("t.lance", remove=name, in_place=True)
    assert by_key(table).keys() - in_lance().keys() == {("a+b", 7), ("acme", 8)}


def test_a_list_without_headings_is_asked_for_its_columns(table):
    Path("gone.csv").write_text("acme,7\nacme,8\n")
    done = cli("update t.lance --remove gone.csv")
    assert done.status == 1 and "#column=1+2" in done.err and in_lance() == by_key(table)


def test_a_key_is_looked_up_as_text_or_as_a_tuple(table):
    opened, (vector, _) = bigalign.open("t.lance"), by_key(table)["a+b", 3]
    assert opened["a%2Bb+3"].tolist() == opened[[("a+b", 3)]][0].tolist() == vector
    cosines = np.stack(table.emb) @ vector / np.linalg.norm(np.stack(table.emb), axis=1)
    (found,) = bigalign.neighbors("t.lance", word=[("a+b", 3)], k=1).results
    assert found.neighbor == opened.words[np.argsort(-cosines)[1]]


def test_a_key_that_repeats_is_told_the_column_that_it_lacks(table):
    table[:60].to_parquet("night.parquet")
    line = "update base.parquet#key={0} night.parquet#key={0} --existing replace -o out.parquet"
    assert "#key=tenant+item" in cli(line.format("item")).err
    assert cli(line.format("tenant+item")).status == 0


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("item+tenant", "Give both #key=tenant+item"),
        ("item+item", "twice"),
        ("item+shop", "'shop'"),
    ],
)
def test_a_wrong_key_is_refused(table, key, cause):
    done = cli(f"update t.lance base.parquet#key={key} --existing replace --no-align")
    assert done.status == 1 and cause in done.err


def test_a_night_of_only_new_keys_is_told_of_no_align(table, rng):
    items(rng, 5, 100).to_parquet("night.parquet")
    line = "update t.lance night.parquet --existing replace"
    assert "--no-align" in cli(line).err and cli(line, "--no-align").status == 0


def night_after(rng, number):
    """Commit a night that retrains most rows in a new space, adds some, and removes some."""
    now = lance.dataset("t.lance").to_table().to_pandas()
    night = pd.concat([now.sample(frac=0.7, random_state=number), items(rng, 2, 100 + 2 * number)])
    rows = np.stack(night.emb) + rng.normal(scale=0.05, size=(len(night), DIM))
    night = night.assign(emb=list((rows @ rotation(rng, DIM, DIM)).astype("f4")), price=number)
    night.astype({"price": float}).to_parquet("night.parquet", index=False)
    now.sample(5, random_state=100 + number)[KEY].to_csv("gone.csv", index=False)
    line = f"update t.lance night.parquet --existing replace --remove gone.csv --batch n{number}"
    assert cli(line, "--min-change=0.05", f"--changes={number}.csv", "--overwrite").status == 0


def test_a_rollback_lists_exactly_the_rows_that_differ(table, rng):
    lance.dataset("t.lance").tags.create("good", 1)
    night_after(rng, 1)
    latest, restored = in_lance(), by_key(table)
    for _ in range(2):  # A retry finds the same rows.
        done = cli("restore t.lance --version good --changes back.parquet --overwrite --json")
        assert done.json["restored"] == 1 and in_lance() == restored
        feed = {
            kind: by_key(rows) for kind, rows in pd.read_parquet("back.parquet").groupby("change")
        }
        assert feed == {
            "added": {k: v for k, v in restored.items() if k not in latest},
            "changed": {k: v for k, v in restored.items() if latest.get(k, v) != v},
            "removed": {k: v for k, v in latest.items() if k not in restored},
        }


def test_a_version_is_read_by_its_tag(table, rng):
    lance.dataset("t.lance").tags.create("good", 1)
    night_after(rng, 1)
    assert by_key(bigalign.open("t.lance#version=good").to_pandas()) == by_key(table)
    assert "the tag 'good'" in cli("info t.lance#version=god").err


@pytest.mark.slow
def test_postgresql_follows_thirty_nights_and_two_rollbacks(table, rng, psql):
    bigalign.convert("t.lance", "all.csv")
    columns = f"tenant text, item int, emb vector({DIM}), price float"
    psql(f"create extension vector; create table t ({columns}, primary key (tenant, item))")
    psql(f"create table feed ({columns}, change text)")
    psql(r"\copy t from all.csv with (format csv, header match)")

    def follow(feed):
        psql(rf"\copy feed from {feed} with (format csv, header match)")
        psql(
            "delete from t using feed f where (f.tenant, f.item) = (t.tenant, t.item) and change "
            "<> 'added'; insert into t select tenant, item, emb, price from feed where change <> "
            "'removed'; truncate feed"
        )
        copy = pd.DataFrame(json.loads(psql("select json_agg(t) from t")))
        assert by_key(copy.assign(emb=copy.emb.map(json.loads))) == in_lance()

    versions = {}
    for number in range(1, 31):
        night_after(rng, number), follow(f"{number}.csv")
        versions[number] = lance.dataset("t.lance").version
        if back := {12: 9, 28: 15}.get(number):
            bigalign.restore("t.lance", version=versions[back], changes=f"back-{number}.csv")
            follow(f"back-{number}.csv")
            assert in_lance() == in_lance(versions[back])
