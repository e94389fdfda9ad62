"""Which rows --remove, --only and --words name, and when they refuse to say."""

import re
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigalign
from tests.support import cli

PRODUCTS = ["iphone 15", "pixel 9", "#1 Dad mug", "iphone", "pixel", "id", "a,b", "a", "0107", "42"]
NUMBERS = [0, 1, 2, 3, 7, 500, 600, 2**60 + 1]


def table(keys, name="t.parquet"):
    rows = np.random.default_rng(0).normal(size=(len(keys), 3)).tolist()
    bigalign.convert(pa.table({"sku": keys, "v": rows}), name, overwrite=True)
    return name


def removed(keys, listed, name="t.parquet"):
    left = bigalign.update(table(keys, name), remove=listed, existing="keep").words
    return [key for key in keys if str(key) not in list(map(str, left))]


def removed_in_place(keys, listed):
    pytest.importorskip("lance")
    name = table(keys, "t.lance")
    assert (done := cli(f"update {name} --remove {listed} --existing keep")).status == 0, done.err
    return [key for key in keys if str(key) not in list(map(str, bigalign.open(name).words))]


def kept(keys, listed):
    words = list(map(str, bigalign.convert(table(keys), only=listed).words))
    return [key for key in keys if str(key) in words]


def asked(keys, listed):
    words = {each.word for each in bigalign.neighbors(table(keys), words=listed, k=1).results}
    return [key for key in keys if str(key) in words]


def saved(name, text):
    Path(name.partition("#")[0]).write_text(text)
    return name


@pytest.mark.parametrize(
    ("keys", "name", "text", "named"),
    [
        (PRODUCTS, "l.txt", "iphone 15\npixel 9\n", PRODUCTS[:2]),
        (PRODUCTS, "l.csv", "iphone 15\npixel 9\n", PRODUCTS[:2]),
        (PRODUCTS, "l.txt", "#1 Dad mug\npixel\n", ["#1 Dad mug", "pixel"]),
        (PRODUCTS, "l.txt", "id\na,b\n", ["id", "a,b"]),
        (PRODUCTS, "l.txt#column=id", "id\npixel\n", ["pixel"]),
        (PRODUCTS, "l.csv", "sku,why\niphone,a\tb\npixel,c\n", ["iphone", "pixel"]),
        (PRODUCTS, "l.txt#column=1", "iphone 31\npixel 4\n", ["iphone", "pixel"]),
        (PRODUCTS, "l.csv", 'why,sku\n"gone,\nfor good","a,b"\nid,a\n', ["a,b", "a"]),
        (PRODUCTS, "l.csv", ",count\niphone,42\npixel,3\n", ["iphone", "pixel"]),
        (NUMBERS, "l.csv", ",0\n0,500\n1,600\n", [500, 600]),
        (NUMBERS, "l.txt", ",item\n0,500\n1,600\n", [500, 600]),
        (NUMBERS, "l.csv", '"","x"\n"1",500\n"2",600\n', [500, 600]),
        (NUMBERS, "l.csv", "index,item\n0,500\n1,600\n", [500, 600]),
        (NUMBERS, "l.csv", ",sku\n3,500\n7,600\n", [500, 600]),
        (NUMBERS, "l.csv", "id\n500.0\n600.0\n", [500, 600]),
        (NUMBERS, "l.jsonl", f'{{"sku": 2, "n": 3}}\n{{"sku": {2**60 + 1}}}\n', [2, 2**60 + 1]),
        (NUMBERS, "l.jsonl", '{"id": 7}\n', [7]),
        (NUMBERS, "l.json", "[7, 500]", [7, 500]),
    ],
)
def test_a_list_names_the_same_rows_everywhere(keys, name, text, named):
    for rows in (removed, kept, asked):
        assert rows(keys, saved(name, text)) == named


@pytest.mark.parametrize(
    ("keys", "name", "text", "readings"),
    [
        (PRODUCTS, "l.txt", "iphone 14\npixel 8\n", {"line": [], "1": ["iphone", "pixel"]}),
        (PRODUCTS, "l.csv", "id\npixel\n", {"id": ["pixel"], "1": ["pixel", "id"]}),
        (PRODUCTS, "l.csv", "a,b\nc,d\n", {"line": ["a,b"], "1": ["a"]}),
        (NUMBERS, "l.csv", "0\n500\n600\n", {"0": [500, 600], "1": [0, 500, 600]}),
        (NUMBERS, "l.csv", "0,500\n1,600\n", {"1": [0, 1], "2": [500, 600]}),
        (NUMBERS, "l.csv", ",stock\n500,3\n600,7\n", {"1": [500, 600], "stock": [3, 7]}),
        (NUMBERS, "l.tsv", "800\t3\n900\t7\n", {"1": [], "2": [3, 7]}),
    ],
)
def test_two_readings_are_refused_with_settings_that_work(keys, name, text, readings):
    with pytest.raises(bigalign.Error) as refusal:
        removed(keys, saved(name, text))
    assert set(readings) <= set(re.findall(r"#column=(\w+)", str(refusal.value)))
    assert {each: removed(keys, f"{name}#column={each}") for each in readings} == readings


@pytest.mark.parametrize("rows", [removed, kept])
@pytest.mark.parametrize(
    ("keys", "text", "cause"),
    [
        (PRODUCTS, "42\n107\n", "'107' where .* has '0107'.*leading zeros"),
        (PRODUCTS, "42.0\n", "decimal point"),
        (NUMBERS, "7\n1.15292E+18\n", "rounded"),
        (NUMBERS, "7.000\n500\n", "'7.000' is an id written as"),
    ],
)
def test_ids_that_were_handled_as_numbers_are_refused(rows, keys, text, cause):
    with pytest.raises(bigalign.Error, match=cause):
        rows(keys, saved("l.txt", text))


def test_frames_and_parquet_are_read_by_their_key_column():
    frame = pd.DataFrame({"stock": [3, 7]}, pd.RangeIndex(500, 700, 100, name="sku"))
    frame.to_parquet("l.parquet")
    for listed in (frame, "l.parquet", pd.DataFrame({"item": [500, None, 600]}), [500.0, 600]):
        assert removed(NUMBERS, listed) == [500, 600]


@pytest.mark.parametrize("rows", [removed, removed_in_place, kept, asked])
def test_accents_match_in_either_form_and_an_exact_match_wins(rows):
    nfc, nfd = (lambda word, form=form: normalize(form, word) for form in ("NFC", "NFD"))
    keys = [nfc("año"), nfd("café"), nfc("été"), nfd("été"), "sea"]
    listed = saved("l.txt", "\n".join([nfd("año"), nfc("café"), nfd("été")]))
    assert rows(keys, listed) == [keys[0], keys[1], keys[3]]


def test_in_place_a_list_is_read_alike():
    assert removed_in_place(NUMBERS, saved("l.csv", ",0\n0,500.0\n1,600.0\n")) == [500, 600]


def test_an_empty_column_of_keys_is_not_replaced_by_another():
    assert removed(NUMBERS, saved("l.csv", "sku,stock\n,3\n,7\n")) == []


def test_an_empty_list_removes_nothing():
    pd.DataFrame({"sku": []}).to_parquet("l.parquet")
    files = [saved("l.json", "[]"), saved("l.jsonl", ""), saved("l.csv", "sku\n"), "l.parquet"]
    for listed in (*files, [], pd.DataFrame({"sku": []})):
        assert removed(NUMBERS, listed) == []


def test_a_key_cut_at_a_comma_is_refused():
    with pytest.raises(bigalign.Error, match="line 3 has more cells"):
        removed(PRODUCTS, saved("l.csv", "sku\npixel\na,c\niphone\n"))


def test_a_parquet_list_that_fails_its_checksum_removes_nothing():
    options = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    pq.write_table(pa.table({"sku": ["item7"]}), listed := Path("gone.parquet"), **options)
    assert removed(["item7", "item8"], listed) == ["item7"]
    listed.write_bytes(listed.read_bytes().replace(b"item7", b"item8"))
    with pytest.raises(bigalign.Error, match=r"gone\.parquet.*checksum"):
        removed(["item7", "item8"], listed)


@pytest.mark.parametrize("line", ["convert t.parquet --only", "neighbors t.parquet --words"])
def test_a_cut_parquet_list_is_named(line):
    table(["a", "b"])
    pq.write_table(pa.table({"sku": ["a"]}), listed := Path("keys.parquet"))
    listed.write_bytes(listed.read_bytes()[:-20])
    done = cli(f"{line} keys.parquet -o out.tsv")
    assert done.status == 1 and "keys.parquet is cut or corrupt Parquet" in done.err


@pytest.mark.parametrize("score", ["0.9", "0.900000"])
def test_two_columns_of_keys_are_unclear_whatever_the_scores_digits(score):
    keys, name = list("abcde"), saved("l.tsv", f"a\tc\t{score}\nb\td\t{score}\n")
    with pytest.raises(bigalign.Error, match=r"#column=1 .* or #column=2"):
        removed(keys, name)
    assert removed(keys, f"{name}#column=2") == ["c", "d"]
