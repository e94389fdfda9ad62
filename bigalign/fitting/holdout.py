"""Scoring trial maps on the pairs that they were not fitted on."""

from functools import partial

import numpy as np

from bigalign.engine.pairing.gather import Pairs
from bigalign.engine.running.run import Run
from bigalign.geometry.affine import IDENTITY, Affine, Solution, cosines, unit
from bigalign.geometry.best import NO_ID
from bigalign.geometry.chance import HeldOut, share_interval
from bigalign.geometry.topk import Ranker
from bigalign.model.table import Table

MAX_CANDIDATES = 20_000
NEIGHBOURS = 10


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
    work = partial(_nearest, target, first_rows, source.target_rows, answers)
    own, *found = run.map("Scoring held-out pairs", work, searches, unit="maps")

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
    target: Table,
    first_rows: int,
    answer_rows: np.ndarray,
    answers: np.ndarray,
    search: tuple[np.ndarray, Affine],
) -> np.ndarray:
    queries, transform = unit(search[0]), search[1]
    ranker = Ranker(queries, NEIGHBOURS + 1)
    for rows in target.scan(range(first_rows), "vectors"):
        chunk = unit(transform.of_words(target.vectors(rows)))
        ranker.offer(chunk, np.asarray(rows))
    ids, picks = np.unique(answer_rows, return_index=True)
    later = ids >= first_rows
    ranker.offer(unit(transform(answers[picks[later]])), ids[later])
    return ranker.best.ids
