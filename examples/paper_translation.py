"""Section IV-B and Tables VII and VIII of Dev et al.: paper_translation.py VECTORS TESTS"""

import sys
from pathlib import Path

from output import table

import bigalign

WORDS = {"es": ["casa", "caballo", "sol"], "fr": ["heureux", "cheval", "soleil"]}
APART = {"allow": "two-spaces"}  # The tables show the two spaces before alignment too.

vectors, dictionaries = Path(sys.argv[1]), Path(sys.argv[2]) / "dictionaries"
en = bigalign.open(vectors / "en-lower.bin", limit=20_000)


def nearest(word, source, target, **options):
    return ", ".join(
        each.neighbor
        for each in bigalign.neighbors(source, target, word=word, k=5, both=True, **options).results
    )


for language, words in WORDS.items():
    other = bigalign.open(vectors / f"{language}.bin")
    splits = {split: dictionaries / f"{language}-en.{split}.txt" for split in ("train", "test")}
    moved = bigalign.align(
        other, en, dictionary=splits["train"], center=True, pair_weighting="norm"
    )
    centred = bigalign.apply(moved.map, en, side="target")
    rows = []
    for when, sides, options in (("before", (other, en), APART), ("after", (moved, centred), {})):
        results = bigalign.evaluate(
            "translation", *sides, test=list(splits.values()), **options
        ).results
        rows += [
            [f"{split}, {when}", *each.precision_at.values()]
            for split, each in zip(splits, results, strict=True)
        ]
    table(f"{language} to English", ["", "P@1", "P@5", "P@10"], rows)
    rows = [
        [word, nearest(word, en, other, **APART), nearest(word, centred, moved)]
        for word in ("woman", "week")
    ]
    rows += [
        [word, nearest(word, other, en, **APART), nearest(word, moved, centred)] for word in words
    ]
    table(f"Neighbours in {language} and English together", ["word", "before", "after"], rows)
