"""The table that a timeline keeps after its job has ended."""

import pickle

import numpy as np
import pyarrow.parquet as pq

import bigalign
from bigalign.tabular import kept_table


def test_a_table_on_disk_equals_the_output_and_leaves_no_file(rng, monkeypatch, tmp_path):
    monkeypatch.setattr(kept_table, "_HELD_BYTES", 100)
    words, rows = [f"w{n}" for n in range(500)], rng.normal(size=(500, 8))
    eras = {name: bigalign.from_arrays(words, rng.normal(rows, 0.05)) for name in "ab"}
    timeline = bigalign.track(eras)
    assert not list(tmp_path.iterdir())
    bigalign.track(eras, output="out.parquet")
    written = pq.read_table("out.parquet").to_pandas()
    for each in (timeline, timeline, pickle.loads(pickle.dumps(timeline))):
        found = each.to_pandas()
        assert list(found.word) == list(written.word) and np.allclose(found.score, written.score)
