"""Precision, time and memory of each method: translation.py VECTORS TESTS [CASE ...]

Spanish and French into the first 200,000 English words, fitted on MUSE's training split and scored
on its test split. Time and memory are the whole `bigalign fit` process, from stores.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from run import Bench

VECTORS, TESTS = (Path(argument).resolve() for argument in sys.argv[1:3])
# Each case's options, and the least P@1 with CSLS that it should reach for es and fr.
CASES = {
    "orthogonal": ("--dictionary all.txt", None),
    "center": ("--dictionary all.txt --center", None),
    "shift": ("--dictionary all.txt --shift", None),
    "ridge": ("--dictionary all.txt --method ridge --center", None),
    "whitened": ("--dictionary all.txt --method whitened", (82.5, 80)),
    "fixed": ("--dictionary all.txt --method whitened --fixed-target", (78, 75)),
    "rcsls": ("--dictionary all.txt --method rcsls", (79, 76)),
    "orthogonal-500": ("--dictionary 500.txt", None),
    "whitened-500": ("--dictionary 500.txt --method whitened", None),
    "refine-25": ("--dictionary 25.txt --method whitened --refine 5", None),
    "refine": ("--method whitened --refine 5", (81, 77)),
    "unsupervised": ("--method whitened --unsupervised", (81, 76)),
}
RENAME = (
    "import sys, bigalign; e = bigalign.open(sys.argv[1]); "
    "bigalign.convert(bigalign.from_arrays([f'<{w}>' for w in e.words], e.vectors), sys.argv[2])"
)


def write_dictionaries(folder, language):
    """The whole training split, and evenly spaced parts of the pairs that the vectors cover."""
    lines = (TESTS / f"dictionaries/{language}-en.train.txt").read_text().splitlines()
    source, target = (
        set((folder / f"{name}.npy.words.txt").read_text().split("\n")) for name in (language, "en")
    )
    usable = [line for line in lines if line.split()[0] in source and line.split()[1] in target]
    for name, part in (
        ("all", lines),
        ("500", usable[:: len(usable) // 500][:500]),
        ("25", usable[:: len(usable) // 25][:25]),
    ):
        (folder / f"{name}.txt").write_text("\n".join(part))


def precision(folder, language, retrieval):
    test = TESTS / f"dictionaries/{language}-en.test.txt"
    line = f"-m bigalign evaluate translation {language}.zarr en.zarr --map out.npz --json --quiet"
    command = [sys.executable, *line.split(), "--retrieval", retrieval, "--test", test]
    printed = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
    return 100 * json.loads(printed)["results"][0]["precision_at"]["1"]


def main(folder):
    bench, missed = Bench(folder, 1, 1), False
    for name in ("en", "es", "fr"):
        for suffix in ("zarr", "npy"):
            bench.once(f"bigalign convert {VECTORS / name}.bin -o {name}.{suffix} --limit 200000")
        if name != "en":
            subprocess.run(
                [sys.executable, "-c", RENAME, f"{name}.zarr", f"{name}-renamed.zarr"],
                cwd=folder,
                check=True,
            )
    print(
        "| Options | es cosine | es CSLS | fr cosine | fr CSLS | Seconds | MB |\n"
        + "|---" * 7
        + "|"
    )
    for case in sys.argv[3:] or CASES:
        (options, least), scores, costs = CASES[case], [], []
        for language in ("es", "fr"):
            write_dictionaries(folder, language)
            source = f"{language}-renamed" if case == "unsupervised" else language
            costs.append(
                bench.once(
                    f"bigalign fit {source}.zarr en.zarr -o out.npz --overwrite --quiet {options}"
                )
            )
            scores += [precision(folder, language, retrieval) for retrieval in ("cosine", "csls")]
        short = least and (scores[1] < least[0] or scores[3] < least[1])
        missed |= bool(short)
        cells = [f"`{options}`", *(f"{score:.1f}" for score in scores)]
        cells += [
            f"{max(cost.seconds for cost in costs):.0f}",
            f"{max(cost.megabytes for cost in costs):.0f}",
        ]
        print(f"| {' | '.join(cells)} |{f' MISSED {least}' if short else ''}", flush=True)
    return missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
