"""Keys and rows in the files that other tools export."""

import json
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigalign
from tests.support import Data, assert_holds, shrunk

pytestmark = pytest.mark.filterwarnings("ignore::bigalign.DataWarning")
WORDS = ["oak", "elm", "ash", "fir"]
MATRIX = np.arange(12).reshape(4, 3) / 4 - 1.125
ROWS = MATRIX.tolist()
TREES = Data(WORDS, MATRIX)
IDS = [uuid.UUID(int=n * 7**40) for n in range(4)]


def refused(name, message):
    with pytest.raises(bigalign.Error, match=message):
        bigalign.open(name)


def write(name="a.parquet", /, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), name)


def write_lines(objects):
    Path("a.jsonl").write_text("".join(json.dumps(each) + "\n" for each in objects))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (pa.array([each.bytes for each in IDS], pa.uuid()), list(map(str, IDS))),
        (pa.array([each.bytes for each in IDS], pa.binary(16)), list(map(str, IDS))),
        (pa.array([b"oak", b"\xff", b"\\xff", b""]), ["oak", "\\xff", "\\x5cxff", ""]),
        (pa.array([word.encode() for word in WORDS]).dictionary_encode(), WORDS),
        (pa.array(map(Decimal, "7319"), pa.decimal128(38)), list("7319")),
    ],
)
def test_keys_are_read_and_keep_their_type(keys, words):
    write(k=keys, v=ROWS)
    assert_holds(bigalign.convert("a.parquet", "b.parquet"), Data(words, MATRIX))
    after = pq.read_table("b.parquet")["k"]
    assert (after.type, after.to_pylist()) == (keys.type, keys.to_pylist())
    assert_holds(bigalign.from_arrays(keys, MATRIX), Data(words, MATRIX))


@pytest.mark.parametrize("index", [pd.RangeIndex(40, 0, -10), pd.RangeIndex(4, name="item")])
def test_a_range_index_is_the_key(index):
    pd.DataFrame({"v": ROWS}, index).to_parquet("a.parquet")
    with shrunk(30):
        assert_holds(
            bigalign.convert("a.parquet", "b.parquet"), Data(list(map(str, index)), MATRIX)
        )
    pd.testing.assert_index_equal(pd.read_parquet("b.parquet").index, index, exact="equiv")
    assert_holds(bigalign.convert(pd.DataFrame(MATRIX, index)), Data(list(map(str, index)), MATRIX))


def test_each_part_has_its_own_index():
    Path("parts").mkdir()
    pd.DataFrame({"v": ROWS[:2]}).to_parquet("parts/0.parquet")
    pd.DataFrame({"v": ROWS[2:]}, [9, 5]).to_parquet("parts/1.parquet", index=True)
    assert_holds("parts", Data("0195", MATRIX))


def test_what_may_be_the_key_is_named():
    write(id=[1.0, 2, 3, 4], v=ROWS)
    refused("a.parquet", r"'id' \(double\)")
    assert_holds("a.parquet#key=", Data("0123", MATRIX))
    write(meta=[{"url": word} for word in WORDS], v=ROWS)
    refused("a.parquet", "'meta.url'")
    assert_holds("a.parquet#key=meta.url", TREES)
    pd.DataFrame({"n": [4, 2, 2, 1], "v": ROWS}, WORDS).to_parquet("a.parquet")
    refused("a.parquet", "'n', '__index_level_0__'")
    keyed = pd.DataFrame(MATRIX).rename(columns=str).assign(user_id=range(5, 9))
    assert_holds(bigalign.convert(keyed), Data("5678", MATRIX))
    with pytest.raises(bigalign.Error, match="'user_id'"):
        bigalign.from_arrays(None, keyed)


def test_a_column_to_a_dimension():
    write(e10=MATRIX[:, 2], k=WORDS, e2=MATRIX[:, 1], score=[0.5] * 4, e1=MATRIX[:, 0])
    assert_holds(bigalign.convert("a.parquet", "b.parquet", dtype="float64"), TREES)
    assert pq.read_table("b.parquet").equals(pq.read_table("a.parquet"))
    assert_holds(bigalign.convert("a.parquet", "b.jsonl"), TREES)


def test_integer_lists_and_spark_vectors():
    write(k=["a", "b"], v=pa.array([[1, -128], [3, 4]], pa.list_(pa.int8())))
    assert_holds(bigalign.convert("a.parquet", "b.parquet"), Data("ab", [[1, -128], [3, 4]]))
    fields = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32())}
    kind = pa.struct(fields | {"values": pa.list_(pa.float64())})
    write(k=WORDS, v=pa.array([{"type": 1, "values": row} for row in ROWS], kind))
    assert_holds(bigalign.convert("a.parquet", "c.parquet"), TREES)
    assert pq.read_table("c.parquet").equals(pq.read_table("a.parquet"))
    write(k=["a"], v=pa.array([{"type": 0, "size": 9, "indices": [4], "values": [1]}], kind))
    refused("a.parquet", "sparse")


def test_parts_are_found_by_content_and_partitions_keep_their_types():
    write("t/_n=7/zip=01/000000_0", k=WORDS[:2], v=ROWS[:2])
    write("t/_n=__HIVE_DEFAULT_PARTITION__/zip=22/0.parquet.gzip", v=ROWS[2:], k=WORDS[2:])
    Path("t/README").write_text("Trees")
    assert_holds(bigalign.convert("t", "b.parquet"), TREES)
    after = pq.read_table("b.parquet").to_pydict()
    assert (after["_n"], after["zip"]) == ([7, 7, None, None], ["01", "01", "22", "22"])
    Path("t/_n=7/zip=01/000001_0").touch()
    refused("t", "000001_0 is cut")


@pytest.mark.parametrize(
    ("marker", "opened", "message"),
    [
        ("data/_delta_log/0.json", "t", "Name the table's own folder"),
        ("data/_delta_log/0.json", "t/data/a=1", "Delta"),
        ("metadata/v1.metadata.json", "t", "Iceberg"),
        ("metadata/v1.metadata.json", "t/data", "Iceberg"),
        ("data/_temporary/0/x", "t", "unfinished"),
        ("data/a=1/0.parquet.tmp", "t", "a copy or unfinished"),
    ],
)
def test_folders_whose_files_are_not_their_rows(marker, opened, message):
    for name in ("data/a=1/0.parquet", marker):
        write(f"t/{name}", k=WORDS, v=ROWS)
    refused(opened, message)


def test_json_lines_keep_their_fields():
    days = [f"2024-01-0{n}" for n in range(1, 5)]
    objects = [
        {"day": day, "v": row, "text": f'"{day}"\né', "meta": {"n": None if row[0] < 0 else 1}}
        for day, row in zip(days, ROWS, strict=True)
    ]
    write_lines(objects)
    with shrunk(100):
        assert_holds(bigalign.convert("a.jsonl#key=day", "b.jsonl"), Data(days, MATRIX))
    assert list(map(json.loads, Path("b.jsonl").read_text().splitlines())) == objects


def test_openai_batch_output():
    bodies = [{"body": {"data": [{"index": 0, "embedding": row}]}} for row in ROWS]
    pairs = zip([*WORDS, "failed"], [*bodies, None], strict=True)
    write_lines({"id": f"r{k}", "custom_id": k, "response": body} for k, body in pairs)
    refused("a.jsonl", "line 5: found 0 values")
    assert_holds(bigalign.open("a.jsonl", skip_bad_rows=True), TREES)
    bodies[0]["body"]["data"] *= 2
    write_lines([{"custom_id": "two", "response": bodies[0]}])
    refused("a.jsonl", "several entries")


@pytest.mark.parametrize("bad", ['{"k":2,"v":[1,', '{"k":2,"v":[1,NaN]}', '{"v":[1,2]}', "7"])
def test_bad_json_lines(bad):
    Path("a.jsonl").write_text(f'\ufeff{{"k":1,"v":[0,0]}}\r\n\r\n{bad}\r\n{{"k":3,"v":[0.5,1]}}')
    refused("a.jsonl", "line 3")
    assert_holds(bigalign.open("a.jsonl", skip_bad_rows=True), Data("13", [[0, 0], [0.5, 1]]))
    assert_holds(bigalign.open("a.jsonl", limit=1), Data("1", [[0, 0]]))


@pytest.mark.parametrize("marks", ["\t,", "\t;", " ,", ", ", ";,", "; ", ":,", ",|", "\t "])
@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_another_separator_after_the_word(marks, name):
    lines = [w + marks[0] + marks[1].join(map(str, r)) for w, r in zip(WORDS, ROWS, strict=True)]
    Path(name).write_text("\n".join(lines))
    assert_holds(name, TREES)


def test_a_list_before_the_word_and_a_row_of_totals():
    rows = zip([*WORDS, "Total"], [*ROWS, MATRIX.sum(axis=0)], strict=True)
    Path("a.tsv").write_text("".join(f"{','.join(map(str, row))}\t{k}\n" for k, row in rows))
    refused("a.tsv", "'Total': it is the sum of the others")
    assert_holds(bigalign.open("a.tsv", skip_bad_rows=True), TREES)


def test_a_row_of_totals_below_several_blocks(rng):
    data = Data([*(f"w{n}" for n in range(999)), "total"], rng.normal(size=(1000, 30)).round(3))
    sheet = pd.DataFrame(data.vectors, data.words)
    sheet.to_csv("honest.csv")
    pd.concat([sheet, sheet.sum().to_frame("Grand Total").T]).to_csv("totals.csv")
    with shrunk(50_000):
        assert_holds("honest.csv", data, atol=1e-6)
        refused("totals.csv", "'Grand Total': it is the sum of the others")
        assert_holds(bigalign.open("totals.csv", skip_bad_rows=True), data, atol=1e-6)


def test_brackets_and_dots_are_words():
    data = Data(["[[", "[", "...", "]"], MATRIX)
    assert_holds(
        bigalign.convert(bigalign.from_arrays(data.words, MATRIX), "a", format="glove"), data
    )


def test_an_index_in_csv_that_is_not_row_numbers():
    pd.DataFrame(MATRIX, range(1, 5)).to_csv("a.csv")
    assert_holds("a.csv", Data("1234", MATRIX))
    ids, matrix = [*range(99), 150], np.tile(MATRIX, (25, 1))
    pd.DataFrame(matrix, ids).to_csv("a.csv")
    refused("a.csv", "line 101: the first column stops counting")
    assert_holds("a.csv#key=column1", Data(list(map(str, ids)), matrix))


def test_lists_as_bigquery_nests_them():
    write(k=WORDS, v=[{"list": [{"element": value} for value in row]} for row in ROWS])
    assert_holds(bigalign.convert("a.parquet", "b.parquet"), TREES)


def test_quotes_that_belong_to_the_words():
    Path("a.tsv").write_text('"oak"\t0.5\t1.5\n"elm"@en\t2.5\t3.5\n')
    assert_holds("a.tsv", Data(['"oak"', '"elm"@en'], [[0.5, 1.5], [2.5, 3.5]]))


@pytest.mark.parametrize("options", [{}, {"header": "my trees"}, {"fmt": "%8.3f"}])
def test_savetxt(options):
    np.savetxt("a.txt", MATRIX, **options)
    Path("w.txt").write_text("\n".join(WORDS))
    assert_holds("a.txt#words=w.txt", TREES)
    with pytest.warns(bigalign.DataWarning, match="pair by position"):
        assert_holds("a.txt", Data("0123", MATRIX))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("w.json", '{"elm": 1, "oak": 0, "fir": 3, "ash": 2}'),
        ("w.json", json.dumps(dict(enumerate(WORDS)), indent=1)),
        ("w.json", json.dumps(WORDS, indent=1)),
        ("w.jsonl", "\n".join(json.dumps({"id": word}) for word in WORDS)),
        ("w.txt", "token\noak\nelm\nash\nfir\n"),
        ("w.txt", "oak \nelm \nash \nfir \n"),
        ("w.txt", "word count\noak 9\nelm 9\nash 2\nfir 1\n"),
        ("w.txt", "oak\nelm\t7\nash\t9\nfir\t8\n"),
        ("w.txt", "4\noak\nelm\nash\nfir\n"),
        ("w.txt", "4\noak\t0\nelm\t1\nash\t2\nfir\t3\n"),
        ("w.txt", "0\toak\n1\telm\n2\tash\n3\tfir\n"),
        ("w.txt,order=2", "fir\t3\noak\t0\nash\t2\nelm\t1\n"),
        ("w.txt,order=line", "oak\t3\nelm\t0\nash\t2\nfir\t1\n"),
        ("w.txt,column=1", "oak 1\nelm 9\nash 2\nfir 1\n"),
        ("w.tsv", "Freq\tLemma\n1\toak\n5\telm\n2\tash\n1\tfir\n"),
        ("w.tsv,column=2", "0\toak\n1\telm\n2\tash\n3\tfir\n"),
        ("w.csv", pd.Series(WORDS).to_csv()),
        ("w.csv", pd.DataFrame({"word": WORDS, "n": 3}).to_csv(sep=";", quoting=1)),
        ("w.csv", pd.DataFrame({"word": WORDS}).to_csv(index=False, quoting=1)),
    ],
)
def test_word_lists(name, text):
    np.save("a.npy", MATRIX)
    Path(name.partition(",")[0]).write_text(text)
    assert_holds(f"a.npy#words={name}", TREES)


def test_word_lists_that_leave_a_choice():
    np.save("a.npy", MATRIX)
    write(id=range(4), name=WORDS)
    refused("a.npy#words=a.parquet", ",column=id .* or ,column=name")
    assert_holds("a.npy#words=a.parquet,column=name", TREES)
    words = ["Apollo 11", "Area 51", "Catch 22", "Route 66"]
    Path("w.txt").write_text("\n".join(words))
    refused("a.npy#words=w.txt", "a count or part of the word")
    assert_holds("a.npy#words=w.txt,column=line", Data(words, MATRIX))
    Path("w.txt").write_text("oak 9\nelm 9\nash 2\nfir 1\n")  # Falling numbers prove nothing.
    refused("a.npy#words=w.txt", ",column=line .* or ,column=1")
    Path("w.txt").write_text("fir\t3\noak\t0\nash\t2\nelm\t1\n")
    for setting in ("", ",column=1"):
        refused(f"a.npy#words=w.txt{setting}", "row numbers, out of order.*,order=2.*,order=line")


def test_row_numbers_that_go_out_of_order_late():
    np.save("a.npy", np.ones((900, 2)))
    Path("w.txt").write_text("".join(f"w{n}\t{n}\n" for n in [*range(898), 899, 898]))
    refused("a.npy#words=w.txt", "out of order")
    assert list(bigalign.open("a.npy#words=w.txt,order=2").words) == [f"w{n}" for n in range(900)]


def test_a_heading_never_shifts_the_words_of_a_limited_matrix():
    np.savetxt("a.txt", MATRIX)
    Path("w.txt").write_text("\n".join(["word", *WORDS]))
    with pytest.raises(bigalign.Error, match="may be a heading or a word"):
        bigalign.open("a.txt#words=w.txt", limit=2)


@pytest.mark.parametrize("mark", [" ", ","])
def test_whole_numbers_alone_need_a_setting(mark):
    rows = [[7, -1, 2], [3, 4, 5], [9, 0, -6], [8, 2, 2]]
    np.savetxt("a.txt", rows, "%d", mark)
    Path("w.txt").write_text("\n".join(WORDS))
    refused("a.txt", "#key=1.*#words=FILE or an empty #key=")
    assert_holds("a.txt#key=1", Data("7398", [row[1:] for row in rows]))
    assert_holds("a.txt#key=", Data("0123", rows))
    assert_holds("a.txt#words=w.txt", Data(WORDS, rows))


@pytest.mark.parametrize("row", ["elm 0.25 0.5 1.5", "elm -1 0.5 1.5", "elm 1 2 3"])
def test_a_value_too_many_is_not_part_of_the_word(row):
    Path("a.vec").write_text(f"3 2\noak 0.5 1.5\n{row}\niphone 15 2.5 1\n")
    refused("a.vec", "line 3: found 3 values, expected 2")
    kept = bigalign.open("a.vec", skip_bad_rows=True)
    assert_holds(kept, Data(["oak", "iphone 15"], [[0.5, 1.5], [2.5, 1]]))


@pytest.mark.parametrize(
    ("name", "words", "rest"),
    [("a.txt", ["oak:", "elm:", "ash:"], " 0.5 0.25"), ("a.csv", ["v 3.11", "w 2.7"], ",0.5,0.25")],
)
def test_words_that_all_end_alike_need_a_setting(name, words, rest):
    Path(name).write_text("".join(f"{word}{rest}\n" for word in words))
    refused(name, "every word ends in.*#key=1")
    assert_holds(f"{name}#key=1", Data(words, [[0.5, 0.25]] * len(words)))


def test_unnumbered_floats_are_the_vector_only_when_asked():
    write(k=WORDS, x=MATRIX[:, 0], y=MATRIX[:, 1], z=MATRIX[:, 2])
    refused("a.parquet", r"'x', 'y', 'z', add #vector=\*")
    bigalign.convert("a.parquet#vector=*", "b.parquet")
    assert_holds("b.parquet", TREES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("oak 3:1 17:0.5\nelm 2:1 4:2\n", "sparse"),
        ('k,v\noak,"(9,[1,4],[0.5,1.0])"\n', "sparse"),
        ("2 2 4 5 2 2166136261 < >\n0 0.5 1.5\n1 0.5 2.5\n", "floret"),
        (f'k,v\noak,"{np.arange(2000) / 7}"\n', r"'\.\.\.'"),
        (f'k,v\noak,"{np.arange(30) / 7}"\n', "several lines"),
        ("1 2\noak\t0.5,1.5\n", "commas between"),
        (json.dumps([{"k": "oak", "v": [0.5, 1]}]), "JSON Lines"),
    ],
)
def test_what_is_not_read_is_named(text, message):
    Path("a.csv").write_text(text)
    refused("a.csv", message)
