"""Rerun the experiments of Dev, Hassan and Phillips, and Figure 1 of Şahin et al.

paper_experiments.py VECTORS TESTS, with the two folders that docs/papers.md describes.
"""

import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.sparse
from corpus import train, wikipedia_passages
from output import figure, table
from scipy.sparse.linalg import svds

import bigalign

VECTORS, TESTS = map(Path, sys.argv[1:3])
SIMILARITY = [
    TESTS / "similarity" / name
    for name in ("rg-65.txt", "wordsim-353.tsv", "mc-30.txt", "simlex-999.txt")
]
COLUMNS = ["", "RG", "WSIM", "MC", "SIMLEX", "SYN", "SEM"]
ROTATION, SCALING = {"scale": "none"}, {"scale": "fit"}
rng = np.random.default_rng(0)


def scores(source, target=None, **options):
    options["ignore_case"] = True
    similarity = bigalign.evaluate("similarity", source, target, test=SIMILARITY, **options).results
    (analogy,) = bigalign.evaluate(
        "analogy", source, target, test=TESTS / "analogy/questions-words.txt", **options
    ).results
    return [
        *(each.spearman for each in similarity),
        analogy.syntactic.accuracy,
        analogy.semantic.accuracy,
    ]


def gaussian_noise(glove):
    """Figure 1, left."""
    clean, sigmas = glove.to_numpy(), [0.05, 0.1, 0.2, 0.3]

    def rmse(sigma, share):
        noise = rng.standard_normal(clean.shape, np.float32) * (rng.random((len(clean), 1)) < share)
        return bigalign.fit(clean + sigma * noise, clean, **ROTATION).rmse

    series = {
        f"{share:.0%} of rows": [rmse(sigma, share) for sigma in sigmas] for share in (0.1, 0.5, 1)
    }
    figure("figure-1-left", "σ", "RMSE", sigmas, series)


def rmse_between(embeddings, title, options):
    """Table I."""
    rows = (
        [name, *("" if a is b else bigalign.fit(a, b, **options).rmse for b in embeddings.values())]
        for name, a in embeddings.items()
    )
    table(title, ["row onto column", *embeddings], rows)


def cross_tests(news, glove):
    """Tables II and III."""
    variants = {
        "r": ROTATION,
        "r+s": SCALING,
        "r+t": ROTATION | {"center": True},
        "r+s+t": SCALING | {"center": True},
        "normalised": ROTATION | {"pair_weighting": "cosine"},
        "w(r)": ROTATION | {"pair_weighting": "norm"},
        "w(r+s+t)": SCALING | {"center": True, "pair_weighting": "norm"},
        "r, top 10k": ROTATION | {"fit_top": 10_000},
        "normalised, top 10k": ROTATION | {"fit_top": 10_000, "pair_weighting": "cosine"},
    }
    rows = [
        ["en-lower", *scores(glove)],
        ["en-news", *scores(news)],
        ["untransformed", *scores(news, glove, allow="two-spaces")],
    ]
    for name, options in variants.items():
        rows.append([name, *scores(news, glove, map=bigalign.fit(news, glove, **options))])
    table("Tables II and III: en-news onto en-lower", COLUMNS, rows)


def residual_by_frequency(glove, others):
    """Table V, by bands of rank rather than for eight words."""
    compared = {
        name: bigalign.compare(other, glove, **SCALING).by_rank for name, other in others.items()
    }
    rows = (
        [f"{bands[0].stop:,}", *(band.rmse for band in bands)]
        for bands in zip(*compared.values(), strict=False)
    )
    table("Table V: RMSE by rank in en-lower", ["up to rank", *compared], rows)


def ensemble(glove, news):
    """Table VI."""
    mean = bigalign.average([glove, news], center=True, pair_weighting="norm")
    table("Table VI", COLUMNS, [["en-lower and en-news, averaged", *scores(mean)]])


def noise_before_training(passages, clean):
    """Figure 1, middle and right."""
    shares, frequent = [0.01, 0.1, 0.5, 1], clean.index_to_key[:1000]
    phrase = list(rng.choice(clean.index_to_key[1000:3000], 100))

    def rmse(corpus):
        return bigalign.fit(train(corpus, seed=1), clean, **ROTATION).rmse

    def with_added(share, make):
        corpus = passages + [make() for _ in range(int(share * len(passages)))]
        return rmse([corpus[n] for n in rng.permutation(len(corpus))])

    series = {
        "unstructured": [
            with_added(share, lambda: list(rng.choice(frequent, 100))) for share in shares
        ],
        "structured": [with_added(share, lambda: phrase) for share in shares],
    }
    figure("figure-1-middle", "noise added, as a share of the corpus", "RMSE", shares, series)
    shares = [0.1, 0.25, 0.5, 0.75, 1]
    series = {"onto the whole": [rmse(passages[: int(share * len(passages))]) for share in shares]}
    figure("figure-1-right", "share of the corpus", "RMSE", shares, series)


def raw(passages, words, dim=50, window=5):
    """The RAW baseline: co-occurrence counts, L1-normalised, reduced by an SVD."""
    row_of, counts = {word: row for row, word in enumerate(words)}, Counter()
    for passage in passages:
        rows = [row_of[word] for word in passage if word in row_of]
        for gap in range(1, window + 1):
            counts.update(zip(rows, rows[gap:], strict=False))
    matrix = scipy.sparse.csr_array(
        (list(map(float, counts.values())), np.transpose(list(counts))), (len(words),) * 2
    )
    matrix = matrix + matrix.T
    u, singular, _ = svds(
        scipy.sparse.diags_array(1 / matrix.sum(axis=1)) @ matrix, dim, random_state=0
    )
    return bigalign.from_arrays(words, u * singular)


def stability(passages):
    """The second paper's Figure 1: two trainings on the same text, for three sizes of text."""
    series, spreads = {}, {}
    for share in (0.5, 0.75, 1):
        models = [train(passages[: int(share * len(passages))], seed=seed) for seed in (1, 2)]
        overlap = bigalign.compare(*models).overlap
        for kind in ("frequent", "random"):
            label = f"{len(models[0]):,} words, {kind}"
            series[label] = np.array([getattr(each, kind) for each in overlap])
            spreads[label] = np.array([getattr(each, f"{kind}_std") for each in overlap])
    figure("stability", "neighbours", "overlap", [each.size for each in overlap], series, spreads)


def main():
    names = ("en-lower", "en", "en-news", "en-50d")
    real = {name: bigalign.open(VECTORS / f"{name}.bin", limit=100_000) for name in names}
    gaussian_noise(real["en-lower"])
    rmse_between(real, "Table I: RMSE with rotation and scaling", SCALING)
    glove, news = (
        bigalign.convert(real[a], only=real[b])
        for a, b in (("en-lower", "en-news"), ("en-news", "en-lower"))
    )
    cross_tests(news, glove)
    residual_by_frequency(real["en-lower"], {name: real[name] for name in ("en", "en-news")})
    ensemble(glove, news)

    passages = wikipedia_passages()
    cbow = train(passages, seed=0)
    trained = {
        "RAW": raw(passages, cbow.index_to_key),
        "CBOW": cbow,
        "skip-gram": train(passages, seed=0, sg=1),
    }
    rmse_between(trained, "Table I, bottom: one corpus, three mechanisms", SCALING)
    noise_before_training(passages, cbow)
    stability(passages)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=bigalign.DataWarning):
        main()
