"""JSON Lines: exact integers, bad lines, and JSON that is not a row to a line."""

import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow.json
import pytest

import bigalign
from tests.support import COMMAND, Data, assert_holds, cli


def save(rows):
    Path("a.jsonl").write_text(
        "".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows)
    )


@pytest.mark.parametrize(
    "ids", [[7, 2**63, 2**63 + 1, 2**64 - 1], [-1, 2**63 + 1, 2**64 - 1, -(2**63)]]
)
def test_wide_integers_keep_every_digit(ids):
    rows = [{"id": n, "v": [0.5, 2.0], "owner": n, "size": 1e19} for n in ids]
    save(rows)
    assert_holds("a.jsonl#key=id", Data(list(map(str, ids)), [[0.5, 2]] * 4))
    bigalign.convert("a.jsonl#key=id", "b.parquet")
    bigalign.convert("b.parquet", "c.jsonl")
    assert list(map(json.loads, Path("c.jsonl").read_text().splitlines())) == rows


def test_a_wide_integer_past_the_first_lines_is_refused_rather_than_rounded(monkeypatch):
    monkeypatch.setattr("bigalign.files.input_file.HEAD_BYTES", 200)
    save({"id": n, "v": [0.5, 2]} for n in [*range(50), 2**63 + 1])
    done = cli("convert a.jsonl -o out.zarr")
    assert done.status == 1 and "line 51" in done.err and str(2**63 + 1) in done.err


def test_bad_lines_are_found_without_parsing_each_line_alone(monkeypatch):
    count, bad = 20_000, [0, 7, 8, 12_345, 19_999]
    save('{"id": 1, "v": [0.' if n in bad else {"id": n, "v": [n, 0.5]} for n in range(count))
    kept = np.delete(np.arange(count), bad)
    read, calls = pyarrow.json.read_json, []
    monkeypatch.setattr(pyarrow.json, "read_json", lambda *a: calls.append(1) or read(*a))
    found = bigalign.convert("a.jsonl", skip_bad_rows=True)
    assert len(calls) < count / 20
    assert_holds(found, Data(list(map(str, kept)), np.c_[kept, np.full(len(kept), 0.5)]))
    assert "line 1:" in cli("convert a.jsonl -o out.zarr").err


@pytest.mark.slow
def test_a_run_stops_when_told_to_among_bad_lines():
    save([*({"id": n, "v": [1.5, 2.5]} for n in range(90_000)), *['{"id": 1, "v": [0.'] * 400_000])
    line = "convert a.jsonl -o out.parquet --skip-bad-rows --workers 2"
    with subprocess.Popen([*COMMAND, *line.split()]) as run:
        try:
            time.sleep(5)  # It is then among the bad lines, which take far longer.
            run.terminate()
            assert run.wait(timeout=10) == 143
        finally:
            run.kill()


def test_one_object_of_columns_is_refused_with_its_cause():
    save([{"ids": ["a", "b"], "embeddings": [[0.5, 1], [2, 3]]}])
    done = cli("convert a.jsonl -o out.zarr")
    assert done.status == 1 and "'embeddings' holds a list of lists" in done.err
