"""Precision, time and memory of each method: translation.py VECTORS TESTS [CASE ...]

Five languages into the first 200,000 English words, fitted on MUSE's training split and scored by
cosine on its test split. Time and memory are the whole `bigalign fit` process, from stores.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from run import RELEASE, Bench

VECTORS, TESTS = (Path(argument).resolve() for argument in sys.argv[1:3])
VECMAP = {"es": 75.3, "fr": 71.7, "pl": 61.8, "zh": 40.4, "ru": 44.3}  # Its supervised recipe.
CASES = {
    "orthogonal": "--dictionary {}",
    "center": "--dictionary {} --center",
    "ridge": "--dictionary {} --method ridge --center",
    "fixed": "--dictionary {} --method whitened --fixed-target",
    "whitened": "--dictionary {} --method whitened",
    "auto": "--dictionary {} --method auto",
    "auto-fixed": "--dictionary {} --method auto --fixed-target",
    "rcsls": "--dictionary {} --method rcsls",
    "refine": "--method whitened --refine 5",
    "unsupervised": "--method whitened --unsupervised",
}


def printed(folder, line):
    command = [sys.executable, "-m", "bigalign", *line.split(), "--json", "--quiet"]
    return json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


def measure(bench, language, options):
    train, test = (TESTS / f"dictionaries/{language}-en.{part}.txt" for part in ("train", "test"))
    sides = f"{language}.zarr en.zarr"
    line = f"fit {sides} -o out.npz --overwrite {options.format(train)}"
    if RELEASE and options == CASES["auto"]:
        (cost,) = bench.beside_release(f"bigalign {line}", keep=True)
    else:
        cost = bench.once(f"bigalign {line}")
    scores = printed(bench.folder, f"evaluate translation {sides} --map out.npz --test {test}")
    return 100 * scores["results"][0]["precision_at"]["1"], cost


def main(folder):
    bench, scores = Bench(folder, 3, 1), {}
    for name in ("en", *VECMAP):
        limit = "#limit=200000" * (name == "en")
        bench.once(f"bigalign convert {VECTORS / name}.bin{limit} -o {name}.zarr")
    print(f"| Options | {' | '.join(VECMAP)} | Over VecMap | Seconds | MB |\n{'|---' * 9}|")
    for case in sys.argv[3:] or CASES:
        scores[case], costs = zip(
            *(measure(bench, each, CASES[case]) for each in VECMAP), strict=True
        )
        gain = statistics.mean(scores[case]) - statistics.mean(VECMAP.values())
        seconds, megabytes = max(c.seconds for c in costs), max(c.megabytes for c in costs)
        cells = " | ".join(f"{score:.1f}" for score in scores[case])
        print(
            f"| `{CASES[case]}` | {cells} | {gain:+.1f} | {seconds:.0f} | {megabytes:.0f} |",
            flush=True,
        )
        if case == "auto":
            bench.target("auto's mean P@1", statistics.mean(scores[case]), least=68.0)
            bench.within_memory(*costs)
    if {"auto", "whitened"} <= scores.keys():
        losses = (w - own for w, own in zip(scores["whitened"], scores["auto"], strict=True))
        bench.target("auto's worst loss against whitened", max(losses), most=1)
    return bench.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
