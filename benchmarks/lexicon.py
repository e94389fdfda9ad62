"""Approximate search on real vectors: lexicon.py VECTORS TESTS [PART ...] [--folder DIR]

All of ru.bin, after a whitened map, into all of en.bin. Times are single runs of whole processes.
"""

import argparse
import tempfile
from pathlib import Path

from cluster import servers_for, two_workers_over_one
from run import Bench

LEXICON = "bigalign neighbors {0}ru.zarr {0}en.zarr --all -k 1 -o out.tsv --overwrite"
SAMPLE_SHARE = 1 / 25  # Exact search is linear in the queries, so it is timed on a sample.


def prepare(bench, vectors, tests):
    if not (bench.folder / "sample.txt").exists():
        train = tests / "dictionaries/ru-en.train.txt"
        bench.once(
            f"bigalign align {vectors}/ru.bin {vectors}/en.bin --dictionary {train} "
            "--method whitened -o ru.zarr --target-output en.zarr"
        )
        bench.once(f"lexicon_steps.py sample ru.zarr {SAMPLE_SHARE} sample.txt")


def whole(bench, tests):
    """beside exact search and faiss, and on a quarter of both sides"""
    exact = bench.measure(
        "bigalign neighbors ru.zarr en.zarr --words sample.txt -k 1 -o exact.tsv --overwrite"
    )
    ours = bench.measure(f"{LEXICON.format('')} --recall 0.9", keep=True)
    bench.target("speed over exact search", exact.seconds / SAMPLE_SHARE / ours.seconds, least=8)
    bench.within_memory(ours)
    bench.target(
        "true recall", bench.value("lexicon_steps.py recall out.tsv exact.tsv"), least=0.89
    )
    test = tests / "dictionaries/ru-en.test.txt"
    loss = bench.value(f"lexicon_steps.py precision_loss out.tsv ru.zarr en.zarr {test}")
    bench.target("points of test P@1 lost", loss, most=1)

    for side in ("ru", "en"):
        bench.once(f"lexicon_steps.py resize {side}.zarr 0.25 small-{side}.zarr")
    small = bench.measure(f"{LEXICON.format('small-')} --recall 0.9")
    bench.target("time over that of a quarter", ours.seconds / small.seconds, most=10)

    peers = []
    for kind in ("IVF2048,Flat 1", "IVF2048,PQ150x4fs,RFlat 100", "IVF2048,PQ150x4fsr,RFlat 30"):
        peers.append(bench.value(f"lexicon_steps.py faiss ru.zarr en.zarr {kind}"))
        print(f"| faiss {kind}, built and searched | {peers[-1]:.0f} s | |", flush=True)
    bench.target("time over faiss's best", ours.seconds / min(peers), most=1)


def large(bench, tests):
    """four times the rows on both sides, each new one a blend of two real ones"""
    for side in ("ru", "en"):
        bench.once(f"lexicon_steps.py resize {side}.zarr 4 large-{side}.zarr")
    bench.within_memory(bench.measure(f"{LEXICON.format('large-')} --recall 0.9"))
    bench.remove("large-*")


def cluster(bench, tests):
    """two one-thread workers over one, on half of both sides"""
    for side in ("ru", "en"):
        bench.once(f"lexicon_steps.py resize {side}.zarr 0.5 half-{side}.zarr")
    with servers_for(bench) as (site, _):
        two_workers_over_one(bench, site, f"{LEXICON.format('half-')} --recall 0.9")


def csls(bench, tests):
    """1,000 words, on 200,000 rows of each side"""
    bench.once("lexicon_steps.py sample ru.zarr#limit=200000 0.005 thousand.txt")
    line = "bigalign neighbors ru.zarr en.zarr --limit 200000 --words thousand.txt"
    for k in (10, 1):
        search = f"{line} --retrieval csls -k {k} --overwrite"
        exact = bench.measure(f"{search} -o exact-csls.tsv")
        quick = bench.measure(f"{search} --recall 0.99 -o out.tsv", keep=True)
        bench.target("speed over exact CSLS", exact.seconds / quick.seconds, least=5)
        recall = bench.value("lexicon_steps.py recall out.tsv exact-csls.tsv")
        bench.target("true recall", recall, least=0.98)


def main():
    parts = {part.__name__: part for part in (whole, csls, cluster, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("tests", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--folder", type=Path, help="keep the aligned stores here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        bench, tests = Bench(arguments.folder or Path(temporary), 1, 1), arguments.tests.resolve()
        prepare(bench, arguments.vectors.resolve(), tests)
        for name in arguments.parts or parts:
            print(f"\n{name}: {parts[name].__doc__}\n\n| | | |\n|---|---|---|", flush=True)
            parts[name](bench, tests)
    return bench.missed


if __name__ == "__main__":
    raise SystemExit(main())
