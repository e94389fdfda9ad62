"""The suite `nightly`, and as a script its steps: nightly.py STEP ARGUMENT..."""

import sys

DIM, NIGHT_ROWS, NIGHTS = 300, 20_000, 100
UPDATE = "bigalign update {0}.lance {0}.parquet --existing replace --quiet"


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def nightly(bench):
    """20,000 scattered rows into a Lance table of 2M×300, for one night and for a hundred"""
    rows, changed = bench.rows(2 * 10**6), bench.rows(NIGHT_ROWS)
    bench.remove("*.lance")
    for name, count in (("large", rows), ("small", rows // 10)):
        bench.once(f"nightly.py make {name} {count} {changed}")
    commands = [
        *(UPDATE.format(name) for name in ("large", "small")),
        "nightly.py merge_insert large.lance large.parquet",
    ]
    costs, written = {command: [] for command in commands}, 0
    for _ in range(bench.repeats):
        for command, found in costs.items():
            table = command.split()[2]
            before = size_of(bench.folder / table)
            found.append(bench.once(command))
            if command == commands[0]:
                written = max(written, size_of(bench.folder / table) - before)
            bench.once(f"bigalign restore {table} --version 2")
    large, small, peer = (bench.summary(*each) for each in costs.items())
    bench.target("bytes written over the rows' own", written / (changed * DIM * 4), most=3)
    bench.target("time over 2 × merge_insert + 1 s", large.seconds / (2 * peer.seconds + 1), most=1)
    bench.target("time over a table a tenth as large", large.seconds / small.seconds, most=2)
    bench.within_memory(large)

    nights = bench.once(f"nightly.py nights large.lance {rows} {changed}")
    bench.summary(f"{NIGHTS} nights in one process", [nights])
    first, last = bench.compare(
        "bigalign convert large.lance#version=2 -o out.zarr",
        "bigalign convert large.lance -o out.zarr",
    )
    bench.target("a full read, after over before", last.seconds / first.seconds, most=2)
    bench.remove("*.lance")


def make(name, rows, changed):
    """A table, and some of its rows retrained: turned, with noise."""
    import numpy as np

    import bigalign

    rng, rows = np.random.default_rng(0), int(rows)
    vectors = rng.standard_normal((rows, DIM), np.float32)
    bigalign.convert(bigalign.from_arrays(np.arange(rows), vectors), f"{name}.lance")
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


def nights(table, rows, changed):
    import numpy as np

    import bigalign

    rng = np.random.default_rng(1)
    for n in range(NIGHTS):
        keys = rng.choice(int(rows), int(changed), replace=False)
        new = bigalign.from_arrays(keys, rng.standard_normal((len(keys), DIM), np.float32))
        bigalign.update(table, new, existing="replace", no_align=True, in_place=True, batch=str(n))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
