"""The suites `many` and `many_workers`, and as a script their inputs: many.py COUNT ROWS"""

import os
import sys
from collections import defaultdict

INPUTS, DIM = 20, 100
LINES = {
    "unify": "bigalign unify {} -o out --quiet",
    "track": "bigalign track {} -o out.parquet --quiet",
}


def many(bench):
    """unify and track on twenty stores of 1M×100, beside twenty aligns"""
    names = inputs(bench)
    pairs = list(zip(names, names[1:] + names[:1], strict=True))
    aligns = [bench.once(f"bigalign align {a} {b} -o out-{a}").seconds for a, b in pairs]
    print(f"| twenty aligns, once | {sum(aligns):.1f} s | |")
    for verb, line in LINES.items():
        whole, few = bench.compare(line.format(" ".join(names)), line.format(" ".join(names[:5])))
        bench.target(f"{verb} over twenty aligns", whole.seconds / sum(aligns), most=1.2)
        bench.target("memory over that of five inputs", whole.megabytes / few.megabytes, most=1.1)
        bench.within_memory(whole)


def many_workers(bench):
    """the same on a scheduler, with one worker of one thread and with two"""
    from tests.servers import Cluster

    names, costs = inputs(bench), defaultdict(list)
    for _ in range(bench.repeats):  # In turns, since a machine's speed drifts.
        with Cluster(bench.folder / "site", {}) as site:
            os.environ |= site.settings
            for workers in (1, 2):
                site.add_worker()
                where = f" --scheduler {site.address} --workers {workers}"
                bench.once(f"bigalign fit {names[0]} {names[1]} -o out.npz{where}")  # Imports.
                for verb, line in LINES.items():
                    costs[verb, workers].append(bench.once(line.format(" ".join(names)) + where))
                    bench.remove("out*")
        bench.remove("site")
    for verb in LINES:
        one, two = (bench.summary(f"{verb} --workers {n}", costs[verb, n]) for n in (1, 2))
        bench.target(f"{verb}: two workers over one", one.seconds / two.seconds, least=1.7)


def inputs(bench):
    names = [f"era{n}.zarr" for n in range(INPUTS)]
    if not (bench.folder / names[-1]).exists():
        bench.once(f"many.py {INPUTS} {bench.rows(10**6)}")
    return names


def make(count, rows):
    """Each has three quarters of its words in common with the others, in an order of its own."""
    import numpy as np
    from data import SHARED, save, view_of

    rng = np.random.default_rng(0)
    things, common = rng.standard_normal((rows, DIM), np.float32), np.arange(rows)
    for n in range(count):
        ids = rng.permutation(np.where(common < rows * SHARED, common, common + (n + 1) * rows))
        save(f"era{n}.zarr", ids, view_of(things, ids, DIM, rng))


if __name__ == "__main__":
    make(*map(int, sys.argv[1:]))
