"""Scores on word similarity, analogy and translation tests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from unicodedata import normalize

import numpy as np
import pyarrow.compute as pc

from bigalign.algorithms.search import Searcher
from bigalign.engine.operations.join import NO_ROW
from bigalign.engine.operations.lookup import fetch_table, fetch_vectors
from bigalign.engine.tables import in_memory
from bigalign.formats.dictionary import Dictionary
from bigalign.formats.testsets import Analogy, Rating
from bigalign.geometry.affine import cosines, lengths, unit
from bigalign.table import Table

RANKS = (1, 5, 10)
_ANALOGY_CANDIDATES = 8  # The question's own three words come first, in several cases each.


@dataclass(frozen=True)
class Score:
    """A score is taken over the covered items only, and is None when there are too few."""

    test: str
    items: int
    covered: int
    coverage: float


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


def _coverage(name: str, covered: np.ndarray) -> tuple[str, int, int, float]:
    return name, len(covered), int(covered.sum()), float(covered.mean()) if len(covered) else 0.0


def _share(hits: Sequence[bool] | np.ndarray) -> float | None:
    return float(np.mean(hits)) if len(hits) else None


def _key(searcher: Searcher) -> Callable[[str], str]:
    """Words are compared as they were looked up. Python lowers İ and Σ otherwise than Arrow."""

    @lru_cache(2**14)
    def key(word: str) -> str:
        return normalize(
            "NFC", pc.utf8_lower(word).as_py() if searcher.options.ignore_case else word
        )

    return key


def score_similarity(searcher: Searcher, name: str, ratings: list[Rating]) -> Similarity:
    from scipy.stats import spearmanr

    first = searcher.rows_of(searcher.source, [rating.first for rating in ratings])
    second = searcher.rows_of(searcher.target, [rating.second for rating in ratings])
    covered = (first != NO_ROW) & (second != NO_ROW)
    ours: list[float] = []
    for batch in searcher.batches(int(covered.sum()), 1):
        a = fetch_vectors(searcher.run, searcher.source, first[covered][batch])
        b = fetch_vectors(searcher.run, searcher.target, second[covered][batch])
        ours += list(cosines(a, b) if searcher.options.retrieval == "cosine" else -lengths(a - b))
    theirs = np.array([rating.score for rating in ratings])[covered]
    varies = len(set(ours)) > 1 and len(set(theirs)) > 1
    return Similarity(
        *_coverage(name, covered), float(spearmanr(theirs, ours)[0]) if varies else None
    )


def _ranked_words(
    searcher: Searcher, count: int, k: int, queries_for: Callable[[range], Table]
) -> Iterator[list[str]]:
    key = _key(searcher)
    for batch in searcher.batches(count, k):
        queries = queries_for(batch)
        for found in searcher.nearest(queries, range(len(queries)), k):
            yield [key(word) for word, _, _ in found]


def score_analogies(searcher: Searcher, name: str, analogies: list[Analogy]) -> Analogies:
    asked = searcher.rows_of(
        searcher.source, [w for each in analogies for w in each.words[:3]]
    ).reshape(-1, 3)
    answers = searcher.rows_of(searcher.target, [each.words[3] for each in analogies])
    covered = (asked != NO_ROW).all(axis=1) & (answers != NO_ROW)

    def queries_for(batch: range) -> Table:
        distinct, slots = np.unique(asked[covered][batch], return_inverse=True)
        vectors = fetch_vectors(searcher.run, searcher.source, distinct)
        vectors = vectors if searcher.options.retrieval == "euclidean" else unit(vectors)
        a, b, c = slots.reshape(-1, 3).T
        return in_memory(vectors[b] - vectors[a] + vectors[c])

    right, key = np.zeros(len(analogies), bool), _key(searcher)
    ranked = _ranked_words(searcher, int(covered.sum()), _ANALOGY_CANDIDATES, queries_for)
    for index, found in zip(np.flatnonzero(covered), ranked, strict=True):
        *question, answer = map(key, analogies[index].words)
        right[index] = next((word for word in found if word not in question), None) == answer

    def part(label: str, members: np.ndarray) -> AnalogyPart:
        return AnalogyPart(*_coverage(label, covered[members]), _share(right[members & covered]))

    syntactic = np.array([each.is_syntactic for each in analogies])
    parts = part("semantic", ~syntactic), part("syntactic", syntactic)
    return Analogies(*_coverage(name, covered), _share(right[covered]), *parts)


def score_translation(searcher: Searcher, name: str, dictionary: Dictionary) -> Translation:
    """As in MUSE: a source word is right if any of its translations is among its nearest."""
    words, translations = dictionary.source.to_pylist(), dictionary.target.to_pylist()
    rows, key = searcher.rows_of(searcher.source, words), _key(searcher)
    partners = searcher.rows_of(searcher.target, translations)
    answers: dict[int, set[str]] = defaultdict(set)
    spelling: dict[int, str] = {}
    for word, translation, row, partner in zip(
        words, translations, rows.tolist(), partners.tolist(), strict=True
    ):
        if NO_ROW not in (row, partner):
            answers[row].add(key(translation))
            spelling[row] = key(word)
    queries = np.array(list(answers), np.int64)

    def queries_for(batch: range) -> Table:
        return fetch_table(searcher.run, searcher.source, queries[batch])

    hits: dict[int, list[bool]] = {rank: [] for rank in RANKS}
    ranked = _ranked_words(
        searcher, len(queries), max(RANKS) + (searcher.own_rows > 0), queries_for
    )
    for row, found in zip(answers, ranked, strict=True):
        others = [word for word in found if not (searcher.own_rows and word == spelling[row])]
        for rank in RANKS:
            hits[rank].append(not answers[row].isdisjoint(others[:rank]))
    covered = np.arange(len(set(map(key, words)))) < len(queries)
    return Translation(*_coverage(name, covered), {str(rank): _share(hits[rank]) for rank in RANKS})
