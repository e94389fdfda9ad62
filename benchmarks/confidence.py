"""Precision and confidence of `translate`: confidence.py VECTORS TESTS CACHE [PART ...] [--tune]

Five languages into the first 200,000 English words, compared without regard to case. Every
language is scored with weights that were trained without it.
"""

import argparse
import json
import warnings
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from run import Bench
from train_confidence import LANGUAGES, make_stores, weights_from, without_words

import bigalign
from bigalign.translating.confidence import Model
from bigalign.translating.precision import CONFIDENT

TUNING_WORDS, FEW_PAIRS = 1000, 300


class Data:
    """MUSE's splits, or with `tunes` its training split alone, whose last words are the test."""

    def __init__(self, tests, folder, tunes):
        self.tests, self.folder, self.tunes = tests, folder, tunes
        self.split = "tune" if tunes else "test"

    def store(self, language):
        return self.folder / f"{language}.zarr"

    def pairs(self, language):
        train, test = (
            [tuple(line.split()) for line in path.read_text("utf-8").splitlines()]
            for part in ("train", "test")
            for path in [self.tests / f"dictionaries/{language}-en.{part}.txt"]
        )
        if not self.tunes:
            return train, test
        last = set(list(dict(train))[-TUNING_WORDS:])
        return [p for p in train if p[0] not in last], [p for p in train if p[0] in last]

    def map(self, language, name, pairs):
        if not (path := self.folder / f"{language}-{self.split}-{name}.npz").exists():
            sides = self.store(language), self.store("en")
            bigalign.fit(*sides, path, dictionary=pairs, method="auto")
        return path

    def weights_without(self, *languages):
        if not (path := self.folder / f"without-{'-'.join(sorted(languages))}.json").exists():
            others = [each for each in LANGUAGES if each not in languages]
            path.write_text(json.dumps(weights_from(self.folder, others)))
        model = Model.from_json(json.loads(path.read_text()))
        return patch("bigalign.translating.translator.shipped_model", lambda: model)

    def scored(self, sides, pairs, retrieval, mapping=None):
        """Return the score, and the details of each covered word."""
        with TemporaryDirectory() as folder:
            test, details = Path(folder, "test.txt"), Path(folder, "details.parquet")
            test.write_text("".join(f"{word}\t{other}\n" for word, other in pairs), "utf-8")
            options = {"map": mapping, "retrieval": retrieval, "ignore_case": True}
            found = bigalign.evaluate("translation", *sides, test=test, details=details, **options)
            return found.results[0], pd.read_parquet(details).dropna(subset="prediction")

    def score(self, sides, pairs, retrieval, mapping=None):
        """Return the score, and P@1 among the words that aren't spelt as a translation."""
        score, rows = self.scored(sides, pairs, retrieval, mapping)
        is_alike = rows["item"].isin({word for word, other in pairs if word == other})
        return score, 100 * (rows["rank"][~is_alike] == 1).mean()


def percent(score):
    return 100 * score.precision_at["1"]


def table(rows, columns):
    """Print each row of figures with its mean, and return the rows by name."""
    print(f"| | {' | '.join(columns)} | Mean |\n{'|---' * (len(columns) + 2)}|")
    figures = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    for name, own in figures.items():
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in (*own, mean(own)))} |", flush=True)
    return figures


def into_english(data, language):
    (train, test), sides = data.pairs(language), (data.store(language), data.store("en"))
    mapping = data.map(language, "all", train)
    csls, csls_unlike = data.score(sides, test, "csls", mapping)
    lacking = data.folder / f"en-{data.split}-{language}.zarr"
    without_words(sides[1], {translation for _, translation in test}, lacking)
    with data.weights_without(language):
        ours, unlike = data.score(sides, test, "translate", mapping)
        asked = {"words": list(dict(test)), "map": mapping, "ignore_case": True}
        unanswerable = bigalign.translate(sides[0], lacking, **asked).to_pandas()
    return {
        "CSLS": percent(csls),
        "translate": percent(ours),
        "CSLS, spelt otherwise": csls_unlike,
        "translate, spelt otherwise": unlike,
        "mean confidence": 100 * ours.mean_confidence,
        "confident": 100 * ours.confident_share,
        "right, of those": 100 * ours.confident_precision,
        "confident without an answer": 100 * (unanswerable.confidence >= CONFIDENT).mean(),
    }


def dictionaries(bench, data):
    """after --method auto on the whole training split"""
    found = table([into_english(data, language) for language in LANGUAGES], LANGUAGES)
    gains = found["translate"] - found["CSLS"]
    bench.target("mean gain over CSLS", gains.mean(), least=4.5)
    bench.target("least gain over CSLS", gains.min(), least=0)
    bench.target("least precision of confident pairs", found["right, of those"].min(), least=88)
    bench.target("mean share of confident words", found["confident"].mean(), least=40)
    gaps = abs(found["mean confidence"] - found["translate"])
    bench.target("widest gap between confidence and P@1", gaps.max(), most=6)
    bench.target(
        "most confident without an answer", found["confident without an answer"].max(), most=10
    )


def few_pairs(bench, data):
    """--method auto on 300 training pairs, drawn at random from the usable ones"""
    rows, english = [], set(bigalign.open(data.store("en")).words)
    for language in LANGUAGES:
        (train, test), sides = data.pairs(language), (data.store(language), data.store("en"))
        words = set(bigalign.open(sides[0]).words)
        usable = [pair for pair in train if pair[0] in words and pair[1] in english]
        few = [usable[n] for n in np.random.default_rng(0).choice(len(usable), FEW_PAIRS, False)]
        maps = {"all": data.map(language, "all", train), "few": data.map(language, "few", few)}
        rows.append({n: percent(data.score(sides, test, "cosine", m)[0]) for n, m in maps.items()})
    found = table(rows, LANGUAGES)
    bench.target("mean loss, by cosine", (found["all"] - found["few"]).mean(), most=5)


def hub(bench, data):
    """between members of a hub: one's test words, joined to the other's words through English"""
    folder, inputs, rows = data.folder / f"hub-{data.split}", [data.store("en")], []
    for language in LANGUAGES:
        listed = data.folder / f"{language}-{data.split}.txt"
        listed.write_text("".join(f"{a}\t{b}\n" for a, b in data.pairs(language)[0]), "utf-8")
        inputs.append(f"{data.store(language)}#dictionary={listed}")
    if not folder.exists():
        bigalign.unify(inputs, folder, method="auto")
    ring = list(zip(LANGUAGES, (*LANGUAGES[1:], LANGUAGES[0]), strict=True))
    for source, target in ring:
        onward = {}
        for word, english in (pair for part in data.pairs(target) for pair in part):
            onward.setdefault(english, []).append(word)
        gold = [(a, b) for a, english in data.pairs(source)[1] for b in onward.get(english, ())]
        sides = folder / f"{source}.zarr", folder / f"{target}.zarr"
        _, answers = data.scored(sides, gold, "cosine")
        with data.weights_without(source, target):
            asked = {"from_": source, "to": target, "words": list(answers["item"])}
            found = bigalign.translate(folder, **asked, ignore_case=True).results
        known = set(gold)
        right = {e.word.lower() for e in found if (e.word.lower(), e.translation.lower()) in known}
        rows.append(
            {
                "cosine": 100 * (answers["rank"] == 1).mean(),
                "translate": 100 * answers["item"].isin(right).mean(),
                "words": len(answers),
            }
        )
    found = table(rows, [f"{source} to {target}" for source, target in ring])
    bench.target("mean gain over cosine", (found["translate"] - found["cosine"]).mean(), least=6)


def main():
    parts = {part.__name__: part for part in (dictionaries, few_pairs, hub)}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("vectors", "tests", "cache"):
        parser.add_argument(name, type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--tune", action="store_true", help="score on training pairs alone")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    data = Data(arguments.tests, arguments.cache, arguments.tune)
    make_stores(arguments.vectors, data.folder)
    bench = Bench(data.folder, 1, 1)
    for name in arguments.parts or parts:
        print(f"\n{name}: {parts[name].__doc__}\n", flush=True)
        parts[name](bench, data)
    return bench.missed


if __name__ == "__main__":
    raise SystemExit(main())
