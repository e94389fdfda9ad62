from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow.compute as pc

from bigalign.engine.operations.join import NO_ROW
from bigalign.engine.operations.lookup import fetch_table, fetch_vectors
from bigalign.engine.tables import in_memory
from bigalign.errors import UsageError
from bigalign.faults import explained
from bigalign.feedback import recording, warn
from bigalign.formats.dictionary import Dictionary, load_dictionary
from bigalign.formats.testsets import Analogy, Rating, load_analogies, load_similarity
from bigalign.geometry.affine import cosines, lengths, unit
from bigalign.geometry.topk import GAINS
from bigalign.job.job import Job, PathName
from bigalign.job.search import Spaces
from bigalign.location import Location
from bigalign.options import check_choice
from bigalign.table import Table

RANKS = (1, 5, 10)
_ANALOGY_CANDIDATES = 8  # The question's own three words come first, in several cases each.


@dataclass(frozen=True)
class Result:
    """A score is taken over the covered items only, and is None when there are too few."""

    test: str
    items: int
    covered: int
    coverage: float


@dataclass(frozen=True)
class Similarity(Result):
    spearman: float | None


@dataclass(frozen=True)
class AnalogyPart(Result):
    accuracy: float | None


@dataclass(frozen=True)
class Analogies(AnalogyPart):
    semantic: AnalogyPart
    syntactic: AnalogyPart


@dataclass(frozen=True)
class Translation(Result):
    precision_at: dict[str, float | None]


@dataclass(frozen=True)
class Evaluation:
    kind: str
    results: list[Any]  # For each test file, in order.
    warnings: list[str]


def evaluate(
    kind: str,
    source: Any,
    target: Any = None,
    *,
    test: PathName | Sequence[PathName],
    **options: Any,
) -> Evaluation:
    """Score on "similarity", "analogy" or "translation" test files.

    With a `target` these are cross tests: a pair's first word, or an analogy's question, comes from
    `source`, and the second word or the answer from `target`. Takes the search, input and run
    options.
    """
    check_choice("kind", kind, tuple(_KINDS))
    load, score = _KINDS[kind]
    job = Job("evaluate", options)
    if kind == "similarity" and job.searching.retrieval in GAINS:
        raise UsageError("A pair's similarity is by cosine or euclidean. Drop --retrieval.")
    names = [test] if isinstance(test, str | os.PathLike) else list(test)
    if isinstance(test, dict) or not all(isinstance(name, str | os.PathLike) for name in names):
        raise UsageError("`test` is a file or a list of files. Write the items to one.")
    with explained(), recording(job.warnings):
        tests = [(str(Location.of(name)), load(name)) for name in names]
    spaces = Spaces(job, source, target)
    with job:
        spaces.plan()
        results = [score(job, spaces, name, items) for name, items in tests]
        for result in results:
            if result.coverage < 0.5:
                causes = ", or ".join(_causes_of_low_coverage(kind, job, spaces))
                warn(
                    f"{result.test}: only {result.coverage:.0%} of it is covered. Perhaps {causes}."
                )
            elif kind == "translation" and _is_chance(result) and job.searching.map is None:
                warn(f"{result.test}: next to nothing is right. Align the two, or pass --map.")
        return Evaluation(kind, results, job.warnings)


def _causes_of_low_coverage(kind: str, job: Job, spaces: Spaces) -> Iterator[str]:
    if kind == "translation":
        yield "TARGET is missing" if spaces.is_one else "its columns are swapped"
    if job.reading.limit:
        yield "--limit leaves its words out"
    if not job.searching.ignore_case:
        yield "case differs (pass --ignore-case)"
    yield "it is for other words"


def _is_chance(result: Translation) -> bool:
    return result.covered >= 100 and (result.precision_at["10"] or 0) < 0.02


def _coverage(name: str, covered: np.ndarray) -> tuple[str, int, int, float]:
    return name, len(covered), int(covered.sum()), float(covered.mean()) if len(covered) else 0.0


def _share(hits: Sequence[bool] | np.ndarray) -> float | None:
    return float(np.mean(hits)) if len(hits) else None


def _key(job: Job) -> Callable[[str], str]:
    """Words are compared as they were looked up. Python lowers İ and Σ otherwise than Arrow."""

    @lru_cache(2**14)
    def key(word: str) -> str:
        return normalize("NFC", pc.utf8_lower(word).as_py() if job.searching.ignore_case else word)

    return key


def _similarity(job: Job, spaces: Spaces, name: str, ratings: list[Rating]) -> Similarity:
    from scipy.stats import spearmanr

    first = spaces.rows_of(spaces.source, [rating.first for rating in ratings])
    second = spaces.rows_of(spaces.target, [rating.second for rating in ratings])
    covered = (first != NO_ROW) & (second != NO_ROW)
    ours: list[float] = []
    for wave in spaces.waves(int(covered.sum()), 1):
        a = fetch_vectors(job.run, spaces.source, first[covered][wave])
        b = fetch_vectors(job.run, spaces.target, second[covered][wave])
        ours += list(cosines(a, b) if job.searching.retrieval == "cosine" else -lengths(a - b))
    theirs = np.array([rating.score for rating in ratings])[covered]
    varies = len(set(ours)) > 1 and len(set(theirs)) > 1
    return Similarity(
        *_coverage(name, covered), float(spearmanr(theirs, ours)[0]) if varies else None
    )


def _ranked_words(
    job: Job, spaces: Spaces, count: int, k: int, queries_for: Callable[[slice], Table]
) -> Iterator[list[str]]:
    search, key = spaces.search(spaces.target, count), _key(job)
    for wave in spaces.waves(count, k):
        queries = queries_for(wave)
        for found in spaces.neighbours(search, queries, range(len(queries)), k):
            yield [key(word) for word, _, _ in found]


def _analogy(job: Job, spaces: Spaces, name: str, analogies: list[Analogy]) -> Analogies:
    asked = spaces.rows_of(
        spaces.source, [w for each in analogies for w in each.words[:3]]
    ).reshape(-1, 3)
    answers = spaces.rows_of(spaces.target, [each.words[3] for each in analogies])
    covered = (asked != NO_ROW).all(axis=1) & (answers != NO_ROW)

    def queries_for(wave: slice) -> Table:
        distinct, slots = np.unique(asked[covered][wave], return_inverse=True)
        vectors = fetch_vectors(job.run, spaces.source, distinct)
        vectors = vectors if job.searching.retrieval == "euclidean" else unit(vectors)
        a, b, c = slots.reshape(-1, 3).T
        return in_memory(vectors[b] - vectors[a] + vectors[c])

    right, key = np.zeros(len(analogies), bool), _key(job)
    ranked = _ranked_words(job, spaces, int(covered.sum()), _ANALOGY_CANDIDATES, queries_for)
    for index, found in zip(np.flatnonzero(covered), ranked, strict=True):
        *question, answer = map(key, analogies[index].words)
        right[index] = next((word for word in found if word not in question), None) == answer

    def part(label: str, members: np.ndarray) -> AnalogyPart:
        return AnalogyPart(*_coverage(label, covered[members]), _share(right[members & covered]))

    syntactic = np.array([each.is_syntactic for each in analogies])
    parts = part("semantic", ~syntactic), part("syntactic", syntactic)
    return Analogies(*_coverage(name, covered), _share(right[covered]), *parts)


def _translation(job: Job, spaces: Spaces, name: str, dictionary: Dictionary) -> Translation:
    """As in MUSE: a source word is right if any of its translations is among its nearest."""
    words, translations, key = (
        dictionary.source.to_pylist(),
        dictionary.target.to_pylist(),
        _key(job),
    )
    rows, partners = (
        spaces.rows_of(spaces.source, words),
        spaces.rows_of(spaces.target, translations),
    )
    answers: dict[int, set[str]] = defaultdict(set)
    spelling: dict[int, str] = {}
    for word, translation, row, partner in zip(
        words, translations, rows.tolist(), partners.tolist(), strict=True
    ):
        if NO_ROW not in (row, partner):
            answers[row].add(key(translation))
            spelling[row] = key(word)
    queries = np.array(list(answers), np.int64)

    def queries_for(wave: slice) -> Table:
        return fetch_table(job.run, spaces.source, queries[wave])

    hits: dict[int, list[bool]] = {rank: [] for rank in RANKS}
    ranked = _ranked_words(job, spaces, len(queries), max(RANKS) + spaces.is_one, queries_for)
    for row, found in zip(answers, ranked, strict=True):
        others = [word for word in found if not (spaces.is_one and word == spelling[row])]
        for rank in RANKS:
            hits[rank].append(not answers[row].isdisjoint(others[:rank]))
    covered = np.arange(len(set(map(key, words)))) < len(queries)
    return Translation(*_coverage(name, covered), {str(rank): _share(hits[rank]) for rank in RANKS})


_KINDS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "similarity": (load_similarity, _similarity),
    "analogy": (load_analogies, _analogy),
    "translation": (load_dictionary, _translation),
}
