"""Scoring trial maps on the pairs that they were not fitted on."""

import operator
from functools import partial, reduce

import numpy as np

from bigalign.engine.pairing.gather import Pairs
from bigalign.engine.running.run import Run
from bigalign.geometry.affine import IDENTITY, Affine, Solution, cosines, unit
from bigalign.geometry.best import NO_ID, Best
from bigalign.geometry.chance import HeldOut, share_interval
from bigalign.geometry.topk import Ranker
from bigalign.model.table import Table

MAX_CANDIDATES = 20_000
NEIGHBOURS = 10

Search = tuple[np.ndarray, Affine]  # The queries, and the transform of the candidates.


def score(run: Run, target: Table, pairs: Pairs, trials: list[Solution]) -> list[HeldOut]:
    """Score maps by retrieving the partners of held-out pairs.

    The candidates are the held-out pairs' targets, and the target's first rows.
    """
    source, answers = pairs
    first_rows = min(len(target), max(0, MAX_CANDIDATES - len(answers)))
    candidates = first_rows + int((np.unique(source.target_rows) >= first_rows).sum())
    _, words, word_of_pair = np.unique(source.source_rows, True, True)
    searches = [(answers[words], IDENTITY)]  # A partner's own neighbours come first.
    searches += [(trial.source(source.vectors[words]), trial.target) for trial in trials]
    own, *found = _nearest(run, target, first_rows, pairs, searches)

    def without_partner(ids: np.ndarray) -> np.ndarray:
        is_partner = ids == source.target_rows[words, None]
        order = np.argsort(is_partner, axis=1, kind="stable")[:, :NEIGHBOURS]
        return np.take_along_axis(np.where(is_partner, NO_ID, ids), order, axis=1)

    wanted, count, scores = without_partner(own), len(words), []
    for trial, ids in zip(trials, found, strict=True):
        moved, fixed = trial.source(source.vectors), trial.target(answers)
        hits = len(np.unique(word_of_pair[ids[word_of_pair, 0] == source.target_rows]))
        is_recalled = (wanted[:, :, None] == without_partner(ids)[:, None]).any(axis=2)
        scores.append(
            HeldOut(
                words=count,
                candidates=candidates,
                cosine=float(cosines(moved, fixed).mean(dtype=float)),
                precision=hits / count,
                recall=float(is_recalled[wanted != NO_ID].mean()),
                precision_interval=share_interval(hits / count, count),
            )
        )
    return scores


def _nearest(
    run: Run, target: Table, first_rows: int, pairs: Pairs, searches: list[Search]
) -> list[np.ndarray]:
    """Return each search's nearest candidates. Chunks are shared out if slots would be idle."""
    ids, picks = np.unique(pairs[0].target_rows, return_index=True)
    later = ids[ids >= first_rows], pairs[1][picks[ids >= first_rows]]
    steps = list(target.steps(range(first_rows)))
    shards = max(1, min(len(steps), run.slots // len(searches)))
    scans = [
        partial(_scan, target, steps[shard::shards], None if shard else later, search)
        for search in searches
        for shard in range(shards)
    ]
    found = run.map("Scoring held-out pairs", operator.call, scans, unit="searches")
    return [reduce(operator.add, found[n : n + shards]).ids for n in range(0, len(found), shards)]


def _scan(
    target: Table, steps: list[range], later: tuple[np.ndarray, np.ndarray] | None, search: Search
) -> Best:
    """Search some chunks of the target, and the `later` rows, which come with their numbers."""
    ranker, transform = Ranker(unit(search[0]), NEIGHBOURS + 1), search[1]
    for rows in steps:
        target.expect(rows)
    for rows in steps:
        ranker.offer(unit(transform.of_words(target.vectors(rows))), np.asarray(rows))
    if later:
        ranker.offer(unit(transform(later[1])), later[0])
    return ranker.best
