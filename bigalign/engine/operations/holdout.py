"""Scoring a trial map on the pairs that it was not fitted on."""

from functools import partial

import numpy as np

from bigalign.engine.operations.gather import Pairs
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance
from bigalign.geometry.affine import Solution, cosines, unit
from bigalign.geometry.chance import HeldOut, cosines_beat_chance, hits_beat_chance
from bigalign.geometry.topk import Best, offer_products
from bigalign.table import Table

MAX_CANDIDATES = 20_000
_FEWEST_WORDS = 5  # Fewer can fail the test by bad luck.


def score(run: Run, target: Table, pairs: Pairs, trial: Solution) -> HeldOut:
    """The candidates are the held-out pairs' targets, and the target's first rows."""
    others = min(len(target), max(0, MAX_CANDIDATES - len(pairs[1])))
    work = partial(_score, target, others, pairs, trial)
    return run.call("Scoring held-out pairs", work, others, "rows")


def _score(target: Table, others: int, pairs: Pairs, trial: Solution) -> HeldOut:
    source, targets = pairs
    mapped, answers = trial.source(source.vectors), trial.target(targets)
    _, word_pairs, word_of_pair = np.unique(source.source_rows, True, True)
    answer_rows, answer_pairs = np.unique(source.target_rows, True)
    queries = unit(mapped[word_pairs])
    best = Best(len(queries), 1, queries.dtype)
    offer_products(best, queries, unit(answers[answer_pairs]), answer_rows)
    for rows in target.steps(range(others)):
        chunk = unit(trial.target.of_words(target.vectors(rows)))
        offer_products(best, queries, chunk, np.arange(rows.start, rows.stop))
        advance(len(rows))

    hits = len(np.unique(word_of_pair[best.ids[word_of_pair, 0] == source.target_rows]))
    candidates = others + int((answer_rows >= others).sum())
    beats_chance = hits_beat_chance(hits, len(queries), candidates) or cosines_beat_chance(
        mapped[word_pairs], answers[word_pairs]
    )
    is_decidable = beats_chance or len(queries) >= _FEWEST_WORDS
    cosine = float(cosines(mapped, answers).mean(dtype=float))
    return HeldOut(
        len(queries),
        candidates,
        cosine,
        hits / len(queries),
        beats_chance if is_decidable else None,
    )
