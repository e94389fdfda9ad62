"""The suite `many`, and as a script its inputs: many.py COUNT ROWS"""

import sys

INPUTS, DIM = 20, 100


def many(bench):
    """unify and track on twenty stores of 1M×100, beside twenty aligns"""
    names = [f"era{n}.zarr" for n in range(INPUTS)]
    if not (bench.folder / names[-1]).exists():
        bench.once(f"many.py {INPUTS} {bench.rows(10**6)}")
    pairs = list(zip(names, names[1:] + names[:1], strict=True))
    aligns = [bench.once(f"bigalign align {a} {b} -o out-{a}").seconds for a, b in pairs]
    print(f"| twenty aligns, once | {sum(aligns):.1f} s | |")
    for verb, output in ("unify", "out"), ("track", "out.parquet"):
        line = f"bigalign {verb} {{}} -o {output} --quiet"
        whole, few, alone = bench.compare(
            line.format(" ".join(names)),
            line.format(" ".join(names[:5])),
            line.format(" ".join(names)) + " --workers 1",
        )
        bench.target(f"{verb} over twenty aligns", whole.seconds / sum(aligns), most=1.2)
        bench.target("memory over that of five inputs", whole.megabytes / few.megabytes, most=1.1)
        bench.target("two workers over one", alone.seconds / whole.seconds, least=1.7)
        bench.within_memory(whole)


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
