"""The suite `nightly`, and as a script its steps: nightly.py STEP ARGUMENT..."""

import sys

DIM, NIGHT_ROWS = 300, 20_000
UPDATE = "bigalign update large.lance large.parquet --existing replace --quiet"


def nightly(bench):
    """20,000 scattered rows into a Lance table of 2M×300 with a vector index"""
    rows, changed = bench.rows(2 * 10**6), bench.rows(NIGHT_ROWS)
    bench.remove("*.lance")
    bench.once(f"nightly.py make large {rows} {changed}")
    costs = {UPDATE: [], "nightly.py merge_insert large.lance large.parquet": []}
    for _ in range(bench.repeats):
        for command, found in costs.items():
            found.append(bench.once(command))
            bench.once("nightly.py go_back large.lance")
    ours, peer = (bench.summary(*each) for each in costs.items())
    allowed = 1.5 * peer.seconds + 1
    bench.target("time over 1.5 × Lance's own + 1 s", ours.seconds / allowed, most=1)
    bench.within_memory(ours)
    bench.remove("*.lance")


def make(name, rows, changed):
    """A table, and some of its rows retrained: turned, with noise."""
    import lance
    import numpy as np

    import bigalign

    rng, rows = np.random.default_rng(0), int(rows)
    vectors = rng.standard_normal((rows, DIM), np.float32)
    bigalign.convert(bigalign.from_arrays(np.arange(rows), vectors), f"{name}.lance")
    table = lance.dataset(f"{name}.lance")
    table.create_index("vector", "IVF_PQ", num_partitions=256, num_sub_vectors=20, sample_rate=32)
    table.tags.create("start", table.version)
    keys = rng.choice(rows, int(changed), replace=False)
    new = vectors[keys] + 0.1 * rng.standard_normal((len(keys), DIM), np.float32)
    new = new @ np.linalg.qr(rng.standard_normal((DIM, DIM), np.float32))[0]
    bigalign.convert(bigalign.from_arrays(keys, new), f"{name}.parquet", overwrite=True)


def merge_insert(table, new):
    import lance
    import pyarrow.parquet as pq

    table = lance.dataset(table)
    merge = table.merge_insert("word").when_matched_update_all().when_not_matched_insert_all()
    merge.execute(pq.read_table(new).cast(table.schema))
    table.optimize.optimize_indices(num_indices_to_merge=1)  # As ours, with no split partitions.


def go_back(table):
    import lance

    lance.dataset(table, "start").restore()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
