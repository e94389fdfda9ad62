"""Table IV of Dev et al.: LRA, affine and orthogonal alignment. baselines.py VECTORS TESTS"""

import sys
from pathlib import Path

from output import table

import bigalign

vectors, tests = Path(sys.argv[1]), Path(sys.argv[2]) / "similarity"
TESTS = [tests / name for name in ("rg-65.txt", "wordsim-353.tsv", "mc-30.txt", "simlex-999.txt")]


def scores(source, target):
    return [
        each.spearman
        for each in bigalign.evaluate("similarity", source, target, test=TESTS).results
    ]


rows = []
for limit in (10_000, 100_000):
    source, target = (
        bigalign.open(vectors / f"{name}.bin", limit=limit) for name in ("en", "en-lower")
    )
    for dim in (50, 250):
        both = bigalign.joint(source, target, dim=dim)
        rows.append([f"LRA, {dim} dimensions", f"{limit:,}", *scores(both, both.target)])
    for method in ("ridge", "orthogonal"):
        rows.append(
            [method, f"{limit:,}", *scores(bigalign.align(source, target, method=method), target)]
        )
table("Table IV: en against en-lower", ["", "words", "RG", "WSIM", "MC", "SIMLEX"], rows)
