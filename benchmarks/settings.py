"""Validate a method's settings on training pairs: settings.py VECTORS TESTS whitened|contrastive

No test split is read. Each setting is varied with the others at their defaults.
"""

import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import bigalign
from bigalign.arguments.options import FitOptions
from bigalign.fitting.methods.catalogue import summation_for
from bigalign.fitting.methods.contrastive import Settings
from bigalign.fitting.methods.whitened import solve_whitened
from bigalign.geometry.affine import unit

VECTORS, TESTS = map(Path, sys.argv[1:3])
GRID = {
    "restoring_power": (0, 0.125, 0.25, 0.375, 0.5),
    "agreement_power": (0.25, 0.5, 0.75, 1),
    "shrinkage": (0, 0.3, 1, 3, 10),
}
CONTRASTIVE_GRID = {
    "steps": (0, 20, 40, 80),
    "induces": (False,),
    "rate": (0.5, 2),
    "momentum": (0, 0.8),
    "temperature": (0.05, 0.15),
    "negatives": (16, 64),
}
FOLDS = 5


def load(name, limit):
    embeddings = bigalign.open(VECTORS / f"{name}.bin", limit=limit)
    return {word: row for row, word in enumerate(embeddings.words)}, embeddings.to_numpy()


def task(language, target_rows):
    rows, vectors = load(language, None)
    lines = (TESTS / f"dictionaries/{language}-en.train.txt").read_text().splitlines()
    words = (line.split() for line in lines)
    return vectors, np.array(
        [(rows[a], target_rows[b]) for a, b in words if a in rows and b in target_rows]
    )


def precision(source, target, pairs, options, most_pairs=None, **settings):
    hits = []
    for fold in range(FOLDS):
        held = pairs[:, 0] % FOLDS == fold
        training = np.random.default_rng(fold).permutation(pairs[~held])[:most_pairs]
        sums = summation_for(options, 300, 300)(source[training[:, 0]], target[training[:, 1]])
        solution = solve_whitened(sums, options, **settings)
        words, candidates = np.unique(pairs[held, 0]), unit(solution.target(target))
        cosines = candidates @ unit(solution.source(source[words])).T
        density = np.partition(cosines, -2, axis=1)[:, -2:].mean(
            axis=1
        )  # 2 of 800, as 10 of 4,000.
        best = (2 * cosines - density[:, None]).argmax(axis=0)
        right = set(map(tuple, pairs[held].tolist()))
        hits += [pair in right for pair in zip(words.tolist(), best.tolist(), strict=True)]
    return 100 * np.mean(hits)


def whitened():
    """Five folds by source word, scored with CSLS among the first 30,000 English words."""
    target_rows, target = load("en", 30_000)
    tasks = [task(language, target_rows) for language in ("es", "fr")]
    cases = [(name, {}, None) for name in GRID]
    cases += [("shrinkage", {}, 500), ("shrinkage", {"fixed_target": True}, None)]
    for name, more, most_pairs in cases:
        options = FitOptions(method="whitened", **more)
        for value in GRID[name]:
            scores = [
                precision(source, target, pairs, options, most_pairs, **{name: value})
                for source, pairs in tasks
            ]
            case = f"{name}={value} {more or ''} pairs={most_pairs or 'all'}"
            print(f"{case}: es {scores[0]:.1f}, fr {scores[1]:.1f}")


def contrastive():
    """One fold of five, since a fit takes minutes, scored by cosine among 200,000 words."""
    target = bigalign.open(VECTORS / "en.bin", limit=200_000)
    for language in ("pl", "ru"):
        source = bigalign.open(VECTORS / f"{language}.bin")
        lines = (TESTS / f"dictionaries/{language}-en.train.txt").read_text().splitlines()
        pairs = [tuple(line.split()) for line in lines]
        held = set(list(dict(pairs))[::FOLDS])
        training, test = ([p for p in pairs if (p[0] in held) == is_test] for is_test in (0, 1))
        for name, value in ((n, v) for n, values in CONTRASTIVE_GRID.items() for v in values):
            with patch(
                "bigalign.fitting.methods.contrastive.Settings", partial(Settings, **{name: value})
            ):
                fitted = bigalign.fit(source, target, dictionary=training, method="contrastive")
            scores = bigalign.evaluate("translation", source, target, map=fitted, test=[test])
            print(
                f"{language} {name}={value}: {scores.results[0].precision_at['1']:.1%}", flush=True
            )


if __name__ == "__main__":
    globals()[sys.argv[3]]()
