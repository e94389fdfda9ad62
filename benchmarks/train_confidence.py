"""Train the weights by which `translate` ranks candidates and gives them a confidence.

python benchmarks/train_confidence.py VECTORS CACHE [--without LANGUAGE] [-o WEIGHTS]

It learns from word_lists/ and freely licensed vectors alone, so that the weights may ship. Maps are
fitted on each list's first words, and the others are the examples.
"""

import argparse
import json
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.neural_network import MLPClassifier

import bigalign
from bigalign.arguments.signatures import SearchOptions, TranslateArgs
from bigalign.job.job import start
from bigalign.searching.search_plan import plan_search
from bigalign.translating.confidence import with_contest
from bigalign.translating.translator import Translator, translation_needs

HERE = Path(__file__).resolve().parent
LANGUAGES = ("es", "fr", "pl", "zh", "ru")
ALPHABETICAL = ("ru",)  # The first rows of such a file are no small vocabulary.
ENGLISH_WORDS, FITTED_WORDS = 200_000, 500
SMALL_VOCABULARY = 5000


@dataclass(frozen=True)
class Condition:
    """A kind of job that the confidence must be true for, and the share of its words to use."""

    fit: dict
    share: float
    rows: int | None = None  # Of both vocabularies.
    lacks_answers: bool = False  # The target has none of the right translations.
    is_noise: bool = False  # The words' vectors mean nothing.


AUTO = {"method": "auto"}
CONDITIONS = {
    "auto": Condition(AUTO, 1),
    "rotation": Condition({"refine": 2}, 0.2),
    "weak": Condition({"method": "whitened"}, 0.2),
    "unanswerable": Condition(AUTO, 0.05, lacks_answers=True),
    "small": Condition(AUTO, 1, SMALL_VOCABULARY),
    "small-unanswerable": Condition(AUTO, 0.4, SMALL_VOCABULARY, lacks_answers=True),
    "small-noise": Condition(AUTO, 0.2, SMALL_VOCABULARY, is_noise=True),
}
# A file in no order of frequency has these features at zero.
WITHOUT_ORDER = {
    "source": ("has_word_rank", "word_rank", "rank_gap", "rank_distance"),
    "target": ("has_rank", "rank", "rank_among_candidates", "rank_gap", "rank_distance"),
}
UNORDERED_SHARE = 0.2
HIDDEN_UNITS = 32
NETWORKS = 5  # One network's mean confidence on a new language varies by some points with its seed.


@contextmanager
def translator_for(source, target, mapping):
    """Yield a translator, and a function that finds the source's rows of some words."""
    args = TranslateArgs(source, target, all=True, map=mapping, force=True)
    with start(args, {"source": source, "target": target}) as job:
        needs = translation_needs([job.inputs[1].header])
        searcher, tables = plan_search(job, SearchOptions(), ["source", "target"], more=needs)
        yield Translator(job.run, *tables, args), lambda words: searcher.rows_of(tables[0], words)


def examples(source, target, mapping, answers):
    """Return each candidate's features, whether it is there, and whether it is right."""
    with translator_for(source, target, mapping) as (translator, rows_of):
        rows = rows_of(list(answers))
        blocks = list(translator.candidates(rows[rows >= 0]))
    found = {name: np.vstack([b.features[name] for b in blocks]) for name in blocks[0].features}
    is_present = np.vstack([block.is_present for block in blocks])
    spellings = np.reshape([w.lower() for b in blocks for w in b.spellings.to_pylist()], (-1, 10))
    wanted = (each for each, row in zip(answers.values(), rows, strict=True) if row >= 0)
    is_right = np.array([np.isin(own, each) for own, each in zip(spellings, wanted, strict=True)])
    return found | {"is_present": is_present, "is_right": is_right & is_present}


def without_words(target, words, path):
    """Write a copy of the target that lacks these lower-case words, in any case."""
    kept = [word for word in bigalign.open(target).words if word.lower() not in words]
    bigalign.convert(target, path, only=kept, overwrite=True)
    return path


def make_stores(vectors, cache):
    cache.mkdir(exist_ok=True)
    for name in ("en", *LANGUAGES):
        if not (store := cache / f"{name}.zarr").exists():
            rows = ENGLISH_WORDS if name == "en" else None
            bigalign.convert(vectors / f"{name}.bin", store, limit=rows)


def with_noise(source, words):
    """Return a source in which the values of these words' vectors are shuffled."""
    vectors, is_noise = source.to_numpy(), np.isin(list(source.words), words)
    vectors[is_noise] = np.random.default_rng(0).permuted(vectors[is_noise], axis=1)
    return bigalign.from_arrays(list(source.words), vectors)


def cached_examples(cache, language, name):
    if not (path := cache / f"{language}-{name}.npz").exists():
        lines = (HERE / f"word_lists/{language}.txt").read_text("utf-8").splitlines()
        entries = [(word, translations) for word, *translations in map(str.split, lines)]
        pairs = [(word, each) for word, own in entries[:FITTED_WORDS] for each in own]
        answers, condition = dict(entries[FITTED_WORDS:]), CONDITIONS[name]
        source, target = cache / f"{language}.zarr", cache / "en.zarr"
        if not (mapping := cache / f"{language}-{condition.fit.get('method')}.map.npz").exists():
            known = {"dictionary": pairs, "ignore_case": True}
            bigalign.fit(source, target, mapping, **known, **condition.fit, force=True)
        if condition.rows:
            source, target = (
                bigalign.open(each, limit=condition.rows) for each in (source, target)
            )
        if condition.lacks_answers:
            gone = {each for word in bigalign.open(source).words for each in answers.get(word, ())}
            target = without_words(target, gone, cache / f"en-for-{language}.zarr")
        if condition.is_noise:
            source, answers = with_noise(source, list(answers)), dict.fromkeys(answers, ())
        np.savez(path, **examples(source, target, mapping, answers))
    return dict(np.load(path))


def training_set(parts, rng):
    """Draw each condition's share of words, and hide the order by frequency from some."""
    drawn = [(part, rng.random(len(part["is_right"])) < share) for part, share in parts]
    whole = {name: np.vstack([part[name][kept] for part, kept in drawn]) for name in parts[0][0]}
    for names in WITHOUT_ORDER.values():
        is_unordered = rng.random(len(whole["is_right"])) < UNORDERED_SHARE
        for name in names:
            whole[name][is_unordered] = 0
    return whole.pop("is_present"), whole.pop("is_right"), whole


def ranking_weights(values, is_present, is_right):
    """Fit a linear softmax that gives the right candidates of a word the most weight."""
    answerable = is_right.any(axis=1)
    values, is_present, is_right = (each[answerable] for each in (values, is_present, is_right))

    def loss(weights):
        shares = softmax(np.where(is_present, values @ weights, -1e4), axis=1)
        right = (shares * is_right).sum(axis=1, keepdims=True) + 1e-12
        slope = np.einsum("wc,wcf->f", shares - shares * is_right / right, values)
        return -np.log(right).sum() + weights @ weights, slope + 2 * weights

    return minimize(loss, np.zeros(values.shape[2]), jac=True, method="L-BFGS-B").x


def trained(parts):
    is_present, is_right, features = training_set(parts, np.random.default_rng(0))
    values = np.stack(list(features.values()), axis=2).astype(float)
    spread = values[is_present].std(axis=0) + 1e-9
    ranking = ranking_weights(values / spread, is_present, is_right) / spread
    inputs = with_contest(values, values @ ranking, is_present)[is_present]
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 1e-9
    networks = [
        MLPClassifier((HIDDEN_UNITS,), alpha=0.05, batch_size=1024, max_iter=50, random_state=seed)
        for seed in range(NETWORKS)
    ]
    fitted = [each.fit((inputs - mean) / spread, is_right[is_present]) for each in networks]
    # Side by side they make one wider network, whose logit is the mean of theirs.
    first = np.hstack([each.coefs_[0] for each in fitted])
    first_bias = np.concatenate([each.intercepts_[0] for each in fitted])
    second = np.vstack([each.coefs_[1] for each in fitted]) / NETWORKS
    weights = {
        "ranking": ranking,
        "hidden": np.vstack([first / spread[:, None], first_bias - (mean / spread) @ first]),
        "output": np.append(second, np.mean([each.intercepts_[1] for each in fitted])),
    }
    return {"features": list(features)} | {k: v.round(4).tolist() for k, v in weights.items()}


def weights_from(cache, languages):
    parts = [
        (cached_examples(cache, language, name), condition.share)
        for language in languages
        for name, condition in CONDITIONS.items()
        if not (condition.rows and language in ALPHABETICAL)
    ]
    return trained(parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("vectors", type=Path)
    parser.add_argument("cache", type=Path, help="a folder for the maps and the examples")
    parser.add_argument("--without", choices=LANGUAGES, help="a language to leave out")
    shipped = HERE.parent / "bigalign/translating/weights.json"
    parser.add_argument("-o", "--output", type=Path, default=shipped)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    make_stores(arguments.vectors, arguments.cache)
    languages = [each for each in LANGUAGES if each != arguments.without]
    weights = weights_from(arguments.cache, languages)
    arguments.output.write_text(json.dumps(weights) + "\n")


if __name__ == "__main__":
    main()
