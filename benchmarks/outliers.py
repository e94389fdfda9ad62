"""The suite `outliers`, and as a script its steps: outliers.py STEP ARGUMENT..."""

import json
import sys
import warnings
from pathlib import Path

ANCHORS, DIM = 20_000, 300


def outliers(bench):
    """a fit on 20,000 corrupted anchors, and its time on 2M×300 with a quarter corrupted"""
    bench.once("outliers.py errors out.json")
    cases = json.loads((bench.folder / "out.json").read_text())
    print(f"| a plain fit's largest error, % | {max(c['plain'] for c in cases):.1f} | |")
    bench.target("the default's largest error, %", max(c["robust"] for c in cases), most=1)
    bench.target("the reported share's, points", max(c["share"] for c in cases), most=1)

    bench.make("a.zarr", "b.zarr", rows=2 * 10**6)
    bench.once("outliers.py corrupt a.zarr corrupted.zarr")
    fit = "bigalign fit corrupted.zarr b.zarr -o out.npz"
    plain, robust = bench.compare(f"{fit} --no-robust", fit)
    bench.target("the default's time over a plain fit's", robust.seconds / plain.seconds, most=2)
    bench.within_memory(robust)
    bench.remove("corrupted.zarr")


def errors(output):
    """Each map's distance from the one fitted on the clean anchors alone."""
    import numpy as np

    import bigalign

    warnings.simplefilter("ignore", bigalign.DataWarning)
    rng, cases = np.random.default_rng(0), []

    def rotation():
        return np.linalg.qr(rng.standard_normal((DIM, DIM), np.float32))[0]

    source = rng.standard_normal((ANCHORS, DIM), np.float32)
    source *= rng.lognormal(0, 0.3, (ANCHORS, 1))
    exact = 2 * source @ rotation() + 0.4 * rng.standard_normal(source.shape, np.float32)
    for share in (0.1, 0.25, 0.4):
        bad = rng.permutation(ANCHORS)[: int(share * ANCHORS)]
        clean = bigalign.fit(np.delete(source, bad, 0), np.delete(exact, bad, 0)).matrix
        for rows in (
            4 * rng.standard_normal((len(bad), DIM)),
            exact[bad] + rng.standard_normal(DIM),
            exact[bad] @ rotation(),
            exact[np.roll(bad, 1)],
        ):
            target = exact.copy()
            target[bad] = rows
            fits = [bigalign.fit(source, target, no_robust=plain) for plain in (True, False)]
            plain, robust = (np.linalg.norm(f.matrix - clean) / np.linalg.norm(clean) for f in fits)
            off = abs(fits[1].outlier_share - share)
            cases.append({"plain": 100 * plain, "robust": 100 * robust, "share": 100 * off})
    Path(output).write_text(json.dumps(cases))


def corrupt(store, output):
    import numpy as np

    import bigalign

    embeddings = bigalign.open(store)
    vectors = embeddings.to_numpy()
    vectors[::4] = np.roll(vectors[::4], 1, axis=1)
    bigalign.convert(bigalign.from_arrays(list(embeddings.words), vectors), output)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
