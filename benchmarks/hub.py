"""Five languages in one space: hub.py VECTORS TESTS

`unify --method auto` into the first 200,000 English words, scored by cosine on MUSE's test splits.
Then the same with Polish left out, and brought in by --add.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from run import Bench

import bigalign

VECTORS, TESTS = (Path(argument).resolve() for argument in sys.argv[1:3])
LANGUAGES, ADDED = ("es", "fr", "pl", "zh", "ru"), "pl"


def inputs(languages):
    pairs = TESTS / "dictionaries"
    return " ".join(f"{VECTORS / n}.bin#dictionary={pairs / n}-en.train.txt" for n in languages)


def precision(folder, source, target="en"):
    test = TESTS / f"dictionaries/{source}-{target}.test.txt"
    stores = (folder / f"{name}.zarr" for name in (source, target))
    return 100 * bigalign.evaluate("translation", *stores, test=test).results[0].precision_at["1"]


def main(folder):
    bench, start = Bench(folder, 1, 1), f"bigalign unify {VECTORS}/en.bin#limit=200000"
    whole = bench.measure(f"{start} {inputs(LANGUAGES)} --method auto -o all")
    bench.once(f"{start} {inputs(n for n in LANGUAGES if n != ADDED)} --method auto -o grown")
    bench.measure(f"bigalign unify {inputs([ADDED])} --add -o grown")
    scores = {language: precision(folder / "all", language) for language in LANGUAGES}
    print("| P@1 |", ", ".join(f"{name} {score:.1f}" for name, score in scores.items()), "| |")
    bench.target("mean P@1", statistics.mean(scores.values()), least=67.3)
    bench.target("es to fr", precision(folder / "all", "es", "fr"), least=90)
    bench.target(
        "points lost by --add", scores[ADDED] - precision(folder / "grown", ADDED), most=1.5
    )
    bench.within_memory(whole)
    return bench.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
