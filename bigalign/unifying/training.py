"""Training a hub and its first inputs against each other, on their frequent rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from bigalign.engine.pairing.gather import Gathered
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance, spread_over
from bigalign.engine.tables.views import take
from bigalign.fitting.learning import frequent_rows
from bigalign.fitting.methods import contrastive, induction
from bigalign.fitting.methods.orthogonal import best_rotation
from bigalign.fitting.reduce import first_pairs
from bigalign.geometry.affine import Affine, Solution, unit
from bigalign.geometry.chains import followed_by
from bigalign.model.table import Table
from bigalign.unifying import multiway


def descend_together(
    run: Run, hub: Table, common: Affine, spokes: Sequence[tuple[Gathered, Solution]]
) -> list[Affine]:
    """Train a hub and several inputs against each other, and return the transform of each.

    They start from the hub's `common` transform, and each input's pairs and two-sided fit with it.
    """
    none = np.empty(0, np.int64)
    firsts = (first_pairs(run, pairs, contrastive.MOST_PAIRS, none)[0] for pairs, _ in spokes)
    listed = [(each.source_rows, each.target_rows) for each in firsts]
    tables = [hub, *(pairs.source for pairs, _ in spokes)]
    paired = [np.concatenate([partners for _, partners in listed]), *(rows for rows, _ in listed)]
    pools = []
    for table, rows in zip(tables, paired, strict=True):
        frequent = frequent_rows(run, table, rows, contrastive.POOL_ROWS)
        pools.append(np.concatenate([frequent, np.setdiff1d(rows, frequent)]))
    slots = [
        np.stack([_places(pool, rows), _places(pools[0], partners)])
        for pool, (rows, partners) in zip(pools[1:], listed, strict=True)
    ]
    fits, threads = [fit for _, fit in spokes], run.helper_threads(1)
    work = partial(_descend_together, tables, pools, slots, common, fits, threads)
    return run.call("Training the inputs together", work, multiway.STAGES * multiway.STAGE_STEPS)


def _places(pool: np.ndarray, rows: np.ndarray) -> np.ndarray:
    order = np.argsort(pool)
    return order[np.searchsorted(pool, rows, sorter=order)]


def _descend_together(
    tables: list[Table],
    pools: list[np.ndarray],
    listed: list[np.ndarray],
    common: Affine,
    fits: list[Solution],
    threads: int,
) -> list[Affine]:
    hub, starts = take(tables[0], pools[0][: induction.LEARNING_ROWS]), [common]
    for fit in fits:  # Each gave the hub a rotation of its own.
        turn = best_rotation(fit.target.of_words(hub).T @ common.of_words(hub))
        starts.append(followed_by(fit.source, Affine(turn)))
    directions = [
        unit(start.of_words(take(table, pool))).astype(np.float32, copy=False)
        for start, table, pool in zip(starts, tables, pools, strict=True)
    ]
    with spread_over(threads) as each:
        corrections = multiway.train_together(directions, listed, partial(advance, 1), each)
    return list(map(followed_by, starts, map(Affine, corrections)))
