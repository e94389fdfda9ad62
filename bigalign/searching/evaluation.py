"""Scores on word similarity, analogy and translation tests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.lookup import fetch_vectors, fetch_words
from bigalign.geometry.affine import unit, widened
from bigalign.geometry.best import NO_ID
from bigalign.geometry.chance import share_interval, spearman_interval
from bigalign.lists.dictionary import Dictionary
from bigalign.lists.testsets import Analogy, Rating
from bigalign.messages.feedback import warn
from bigalign.model.keys import other_spellings
from bigalign.model.table import Table, split
from bigalign.searching.retrieval import paired_scores
from bigalign.searching.searcher import Searcher

RANKS = (1, 5, 10)
DETAIL_RANKS = 100  # How far down a gold answer is sought for --details.
_ANALOGY_CANDIDATES = 8  # The question's own three words come first, in several cases each.


@dataclass(frozen=True)
class Score:
    """A score is taken over the covered items only, and is None when there are too few."""

    test: str
    items: int
    covered: int
    coverage: float
    interval: list[float] | None  # The 95% interval of Spearman, accuracy or P@1.


@dataclass(frozen=True)
class Similarity(Score):
    spearman: float | None


@dataclass(frozen=True)
class AnalogyPart(Score):
    accuracy: float | None


@dataclass(frozen=True)
class Analogies(AnalogyPart):
    semantic: AnalogyPart
    syntactic: AnalogyPart


@dataclass(frozen=True)
class Translation(Score):
    precision_at: dict[str, float | None]
    # Only for `translate`: of the best translations, and of those from a confidence of 0.9 up.
    mean_confidence: float | None = None
    confident_share: float | None = None
    confident_precision: float | None = None


def _coverage(name: str, covered: np.ndarray) -> tuple[str, int, int, float]:
    return name, len(covered), int(covered.sum()), float(covered.mean()) if len(covered) else 0.0


def _share(hits: np.ndarray) -> float | None:
    return float(hits.mean()) if len(hits) else None


def _interval(hits: np.ndarray) -> list[float] | None:
    return share_interval(float(hits.mean()), len(hits)) if len(hits) else None


def _details(
    name: str, items: list[str], gold: list, predictions: list, ranks: np.ndarray
) -> pa.Table:
    """Build the table of --details for one test. A rank of 0 means that the answer wasn't found."""
    columns = {"test": [name] * len(items), "item": items, "gold": gold, "prediction": predictions}
    return pa.table(columns | {"rank": pa.array(ranks, mask=ranks == 0)})


def details_schema(kind: str) -> pa.Schema:
    answer, text = pa.float64() if kind == "similarity" else pa.string(), pa.string()
    return pa.schema(
        {"test": text, "item": text, "gold": answer, "prediction": answer, "rank": pa.int64()}
    )


def _rank(found: list[str], answers: Container[str], key: Callable[[str], str]) -> int:
    return next((n for n, word in enumerate(found, 1) if key(word) in answers), 0)


def _key(searcher: Searcher) -> Callable[[str], str]:
    """Return the function that normalises words for comparison, as the look-up does."""

    @lru_cache(2**14)
    def key(word: str) -> str:
        if searcher.target.header.key_type == "integer":
            return other_spellings(pa.array([word]), "integer")[0][0].as_py()
        return normalize(
            "NFC", pc.utf8_lower(word).as_py() if searcher.options.ignore_case else word
        )

    return key


def score_similarity(
    searcher: Searcher, name: str, ratings: list[Rating], depth: int
) -> tuple[Similarity, pa.Table]:
    from scipy.stats import rankdata, spearmanr

    first = searcher.rows_of(searcher.source, [rating.first for rating in ratings])
    second = searcher.rows_of(searcher.target, [rating.second for rating in ratings])
    covered = (first != NO_ROW) & (second != NO_ROW)
    ours: list[float] = []
    measure = partial(paired_scores, searcher.options.retrieval, searcher.target.header.name)
    for batch in split(range(covered.sum()), searcher.source.header.chunk_rows):
        a = fetch_vectors(searcher.run, searcher.source, first[covered][batch])
        b = fetch_vectors(searcher.run, searcher.target, second[covered][batch])
        ours += list(measure(a, b))
    theirs = np.array([rating.score for rating in ratings])[covered]
    varies = len(set(ours)) > 1 and len(set(theirs)) > 1
    if len(ours) > 1 and not varies:
        same = "score in the test" if len(set(theirs)) == 1 else "similarity in the embedding"
        warn(f"{name}: all {len(ours):,} covered pairs have the same {same}, so none rank.")
    spearman = float(spearmanr(theirs, ours)[0]) if varies else None
    interval = None if spearman is None else spearman_interval(spearman, len(ours))
    predictions, ranks = np.full(len(ratings), None), np.zeros(len(ratings), np.int64)
    predictions[covered], ranks[covered] = [*map(float, ours)], rankdata(np.negative(ours), "min")
    items, gold = [f"{r.first} | {r.second}" for r in ratings], [r.score for r in ratings]
    details = _details(name, items, gold, predictions.tolist(), ranks)
    return Similarity(*_coverage(name, covered), interval, spearman), details


def _ranked_words(searcher: Searcher, queries: Table, k: int, skip: int) -> Iterator[list[str]]:
    for batch in searcher.batches(queries, k, skip):
        best = searcher.search.nearest(queries, batch, k)
        words = iter(fetch_words(searcher.run, searcher.search.table, best.ids[best.ids != NO_ID]))
        yield from (list(islice(words, count)) for count in (best.ids != NO_ID).sum(axis=1))


def score_analogies(
    searcher: Searcher, name: str, analogies: list[Analogy], depth: int
) -> tuple[Analogies, pa.Table]:
    asked = searcher.rows_of(
        searcher.source, [w for each in analogies for w in each.words[:3]]
    ).reshape(-1, 3)
    answers = searcher.rows_of(searcher.target, [each.words[3] for each in analogies])
    covered = (asked != NO_ROW).all(axis=1) & (answers != NO_ROW)

    def vectors_for(batch: range) -> np.ndarray:
        distinct, slots = np.unique(asked[covered][batch], return_inverse=True)
        vectors = widened(fetch_vectors(searcher.run, searcher.source, distinct))
        vectors = vectors if searcher.options.retrieval in ("dot", "euclidean") else unit(vectors)
        a, b, c = slots.reshape(-1, 3).T
        return vectors[b] - vectors[a] + vectors[c]

    ranks, key = np.zeros(len(analogies), np.int64), _key(searcher)
    predictions: list[str | None] = [None] * len(analogies)
    k = _ANALOGY_CANDIDATES + depth - 1
    for index, found in zip(
        np.flatnonzero(covered),
        _ranked_words(searcher, searcher.staged(int(covered.sum()), vectors_for), k, 0),
        strict=True,
    ):
        *question, answer = map(key, analogies[index].words)
        others = [word for word in found if key(word) not in question][:depth]
        predictions[index], ranks[index] = next(iter(others), None), _rank(others, [answer], key)

    def part(label: str, members: np.ndarray) -> AnalogyPart:
        hits = ranks[members & covered] == 1
        return AnalogyPart(*_coverage(label, covered[members]), _interval(hits), _share(hits))

    syntactic = np.array([each.is_syntactic for each in analogies])
    parts: dict[str, Any] = {
        "semantic": part("semantic", ~syntactic),
        "syntactic": part("syntactic", syntactic),
    }
    items = ["{} : {} :: {}".format(*each.words[:3]) for each in analogies]
    details = _details(name, items, [each.words[3] for each in analogies], predictions, ranks)
    return Analogies(**vars(part(name, np.ones_like(covered))), **parts), details


def score_translation(
    searcher: Searcher,
    name: str,
    dictionary: Dictionary,
    depth: int,
    translations_of: Callable[[np.ndarray, int], Iterator[list[str]]] | None = None,
) -> tuple[Translation, pa.Table]:
    """Score translation precision on a test dictionary.

    As in MUSE: a source word is right if any of its translations is among its nearest.
    `translations_of` some source rows, k of each, take the place of those nearest.
    """
    words, translations = dictionary.source.to_pylist(), dictionary.target.to_pylist()
    rows, key = searcher.rows_of(searcher.source, words), _key(searcher)
    partners = searcher.rows_of(searcher.target, translations)
    entries = defaultdict(list)
    for n, word in enumerate(words):
        entries[key(word)].append(n)
    items, usable = list(entries.values()), (rows != NO_ROW) & (partners != NO_ROW)
    firsts = np.array([next((n for n in item if usable[n]), NO_ROW) for item in items])
    covered = firsts != NO_ROW
    queries, k = rows[firsts[covered]], max(*RANKS, depth)
    ranks = np.zeros(len(items), np.int64)
    predictions: list[str | None] = [None] * len(items)
    if translations_of:
        ranked = translations_of(queries, k)
    else:
        own_row = searcher.own_rows > 0
        ranked = _ranked_words(searcher, searcher.queries_at(queries), k + own_row, own_row)
    for index, found in zip(np.flatnonzero(covered), ranked, strict=True):
        own = key(words[firsts[index]]) if searcher.own_rows else None
        others = [word for word in found if key(word) != own][:k]
        answers = {key(translations[n]) for n in items[index] if usable[n]}
        predictions[index], ranks[index] = next(iter(others), None), _rank(others, answers, key)
    hits = {rank: (ranks[covered] > 0) & (ranks[covered] <= rank) for rank in RANKS}
    gold = [" | ".join(dict.fromkeys(translations[n] for n in item)) for item in items]
    details = _details(name, [words[item[0]] for item in items], gold, predictions, ranks)
    precisions = {str(rank): _share(hits[rank]) for rank in RANKS}
    return Translation(*_coverage(name, covered), _interval(hits[1]), precisions), details
