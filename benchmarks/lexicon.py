"""Approximate search on real vectors: lexicon.py VECTORS TESTS [PART ...] [--folder DIR]

All of ru.bin, after a whitened map, into all of en.bin. Times are medians of whole processes.
"""

import argparse
import statistics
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
    """beside exact search and faiss"""
    has_vnni = bench.value("lexicon_steps.py has_vnni")
    (exact,) = bench.beside_release(
        "bigalign neighbors ru.zarr en.zarr --words sample.txt -k 1 -o exact.tsv --overwrite"
    )
    line = f"{LEXICON.format('')} --recall 0.9"
    (ours,) = bench.beside_release(line, keep=True)
    print(f"| speed over exact search | {exact.seconds / SAMPLE_SHARE / ours.seconds:.1f} | |")
    bench.within_memory(ours)
    bench.target(
        "true recall", bench.value("lexicon_steps.py recall out.tsv exact.tsv"), least=0.89
    )
    test = tests / "dictionaries/ru-en.test.txt"
    loss = bench.value(f"lexicon_steps.py precision_loss out.tsv ru.zarr en.zarr {test}")
    bench.target("points of test P@1 lost", loss, most=1)

    kind = "IVF2048,PQ150x4fs,RFlat 100"  # The quickest of three that were tried.
    line = f"lexicon_steps.py faiss ru.zarr en.zarr {kind}"
    faiss = statistics.median(bench.value(line) for _ in range(bench.repeats))
    print(f"| faiss {kind}, built and searched | {faiss:.0f} s | |", flush=True)
    bench.target("speed over faiss", faiss / ours.seconds, least=1.5 if has_vnni else 1.2)


def translations(bench, tests):
    """`translate` beside the search by CSLS that it improves on"""
    every = "ru.zarr en.zarr --all --recall 0.9 -o out.tsv"
    csls, ours = bench.compare(
        f"bigalign neighbors {every} --retrieval csls -k 10", f"bigalign translate {every}"
    )
    bench.target("time over that of neighbors", ours.seconds / csls.seconds, most=1.5)
    bench.within_memory(ours)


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


def main():
    parts = {part.__name__: part for part in (whole, translations, cluster, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("tests", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--folder", type=Path, help="keep the aligned stores here")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(arguments.folder or Path(temporary), arguments.repeats, 1)
        tests = arguments.tests.resolve()
        prepare(bench, arguments.vectors.resolve(), tests)
        for name in arguments.parts or parts:
            print(f"\n{name}: {parts[name].__doc__}\n\n| | | |\n|---|---|---|", flush=True)
            parts[name](bench, tests)
    return bench.missed


if __name__ == "__main__":
    raise SystemExit(main())
