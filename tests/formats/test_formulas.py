"""Text that a spreadsheet would run, in tables of vectors."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigalign
from tests.support import cli

RUN = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|' /C calc'!A0", "'=1", '=HYPERLINK("x")']
PLAIN = ["-ing", "@name", "-5", "-1e+5", "=", "--", "-LRB-", "'tis", "'-ing", "a=b"]
KEYS = RUN + PLAIN


@pytest.fixture
def source():
    rows = [[n + 0.5, 1.5] for n in range(len(KEYS))]
    pq.write_table(pa.table({"k": KEYS, "=note": KEYS[::-1], "v": rows}), "a.parquet")
    return "a.parquet#key=k"


@pytest.mark.parametrize(("name", "mark"), [("b.csv", ","), ("b.tsv", "\t")])
def test_formulas_are_escaped_and_read_back(source, name, mark):
    assert "13 cells that a spreadsheet would run" in cli(f"convert {source} -o {name}").err
    shown = [f"'{key}" for key in RUN] + PLAIN
    written = pd.read_csv(name, sep=mark, dtype=str)
    assert (list(written.k), list(written["'=note"])) == (shown, shown[::-1])
    bigalign.convert(f"{name}#key=k", "c.parquet")
    assert pq.read_table("c.parquet").to_pydict() == pq.read_table("a.parquet").to_pydict()


def test_a_column_to_a_dimension_is_escaped_too():
    bigalign.convert(bigalign.from_arrays(["=1+1", "-ing"], [[0.5, 1], [2, 3]]), "b.csv")
    assert Path("b.csv").read_text().splitlines()[1].startswith("'=1+1,")
    assert list(bigalign.open("b.csv").words) == ["=1+1", "-ing"]


def test_what_feeds_a_database_is_written_as_it_is(source):
    assert "spreadsheet" not in cli(f"convert {source} -o b.csv --format pgvector").err
    assert list(pd.read_csv("b.csv", dtype=str).k) == KEYS
    bigalign.update(source, remove=RUN, existing="keep", changes="c.csv")
    assert list(pd.read_csv("c.csv").k) == RUN


@pytest.mark.parametrize(
    "options", [{"changes": "c.csv"}, {"output": "c.csv", "format": "pgvector"}]
)
def test_what_feeds_a_database_reads_back_as_it_is(source, options):
    if "changes" in options:
        bigalign.convert(source, "one.parquet", only=["-5"])
        bigalign.update("one.parquet", source, existing="keep", no_align=True, **options)
    else:
        bigalign.convert(source, **options)
    written = pd.read_csv("c.csv", dtype=str)
    assert {"'=1", "'-ing"} <= {*written.k}
    bigalign.convert("c.csv#key=k", "back.parquet")
    back = pd.read_parquet("back.parquet")
    assert (list(back.k), list(back["=note"])) == (list(written.k), list(written["=note"]))
    bigalign.convert(bigalign.from_arrays(["'=1", "=1"], [[1, 2], [3, 4]]), "b.parquet")
    assert list(bigalign.update("b.parquet", remove="c.csv#column=k").words) == ["=1"]
