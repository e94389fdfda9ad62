"""An inverted file in scratch space: a table's rows, shuffled into lists around centroids."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.running.task import advance
from bigalign.engine.shuffling.spill import Shuffle, Spill, column, numbers, spill_by
from bigalign.engine.tables.views import read_rows, read_vectors
from bigalign.geometry.affine import nonzero, unit
from bigalign.geometry.best import Best
from bigalign.model.sampling import draw
from bigalign.model.table import CHUNK_BYTES, Table, as_lists, as_matrix
from bigalign.searching import inverted_lists
from bigalign.searching.retrieval import Score, ScoreRanker

SAMPLE_BYTES = 96 * 2**20
_SAMPLED_CHUNKS = 64


class InvertedFile:
    """An index of a table, whose rows are clustered into lists so that a query scans only a few."""

    def __init__(self, run: Run, table: Table, score: Score) -> None:
        header, self._name = table.header, table.header.name
        sampled = min(SAMPLE_BYTES // (4 * header.dim), len(table))
        count = min(inverted_lists.list_count(len(table)), max(1, sampled // 8))
        train = partial(
            _train, table, count, min(sampled, inverted_lists.ROWS_PER_CENTROID * count), run.seed
        )
        trained = run.call("Clustering", train)

        buckets = min(len(trained), math.ceil(header.bytes / CHUNK_BYTES))
        scratch = run.scratch(header.bytes + 12 * len(table))
        work = partial(_scatter, table, score, trained, scratch, buckets)
        spills, sums = run.fold("Assigning rows", work, run.groups(table), _merged)
        shuffle = Shuffle(spills, scratch)
        self._scratch = run.scratch(header.bytes + 12 * len(table))
        work_on_bucket = partial(_sort, shuffle, self._scratch, run.plan.largest_group // 2)
        self._sorted = run.map("Sorting lists", work_on_bucket, range(buckets), unit="groups")
        self._trained, self.centroids = trained, unit(sums)

    def closeness_to(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return how close each query is to the lists that hold its `rows`.

        `rows` is queries by k by dimensions.
        """
        flat = unit(rows.reshape(-1, rows.shape[2])).astype(np.float32)
        lists = inverted_lists.nearest_list(flat, self._trained).reshape(rows.shape[:2])
        closeness = np.hstack(list(inverted_lists.closeness(self.centroids, queries)))
        return np.take_along_axis(closeness.T, lists, axis=1)

    def scan(
        self, score: Score, k: int, screens: bool, bound: float, queries: Table, block: range
    ) -> Best:
        """Find each query's k best rows in the lists that it probes, in one pass over the index."""
        asked = read_vectors(queries, block, score.queries)
        probes = inverted_lists.probes(self.centroids, asked, bound)
        ranker = ScoreRanker(score, self._name, asked, k, screens)
        for number, spill in enumerate(self._sorted):
            for segment in map(spill.read, range(len(spill.checksums))):
                lists, ids = numbers(segment, "list"), numbers(segment, "row")
                rows = ranker.admit(as_matrix(column(segment, "vector")))
                penalty = score.penalty(rows, ids)
                for part in map(slice, *_runs(lists)):
                    asking = np.flatnonzero(np.unpackbits(probes[lists[part.start]]).view(bool))
                    own = None if penalty is None else penalty[part]
                    ranker.offer(rows[part], ids[part], own, asking)
            advance(
                len(block) * (number + 1) // len(self._sorted)
                - len(block) * number // len(self._sorted)
            )
        return score.finished(ranker.best, asked)


def _runs(lists: np.ndarray) -> tuple[list[int], list[int]]:
    bounds = [0, *(np.flatnonzero(np.diff(lists)) + 1).tolist(), len(lists)]
    return bounds[:-1], bounds[1:]


def _train(table: Table, count: int, size: int, seed: int) -> np.ndarray:
    """Cluster a sample of `size` rows from all over the table, and return `count` centroids."""
    steps = list(table.steps())
    chunks = [
        steps[n] for n in np.unique(np.linspace(0, len(steps) - 1, _SAMPLED_CHUNKS, dtype=int))
    ]
    rows = np.concatenate([np.asarray(each) for each in chunks])
    sample = unit(read_rows(table, np.sort(draw(rows, size, seed)), table.vectors))
    sample = sample.astype(np.float32, copy=False)
    live = nonzero(sample)
    return inverted_lists.train_centroids(
        sample if live.all() or not live.any() else sample[live], count, seed
    )


Scattered = tuple[list[Spill], np.ndarray]


def _scatter(
    table: Table,
    score: Score,
    centroids: np.ndarray,
    scratch: Scratch | None,
    buckets: int,
    group: range,
) -> Scattered:
    """Spill some rows into the buckets of their lists. Also sum each list's directions."""
    rows, ids = read_vectors(table, group, score.rows), np.asarray(group)
    if not (live := nonzero(rows)).all():
        rows, ids = rows[live], ids[live]
    directions = (rows if score.is_by_direction else unit(rows)).astype(np.float32, copy=False)
    lists = inverted_lists.nearest_list(directions, centroids)
    sent = pa.table({"list": lists.astype(np.int32), "row": ids, "vector": as_lists(rows)})
    spill = spill_by(scratch, sent, lists * buckets // len(centroids), buckets)
    return [spill], inverted_lists.list_sums(directions, lists, len(centroids))


def _merged(one: Scattered, other: Scattered) -> Scattered:
    return one[0] + other[0], one[1] + other[1]


def _sort(shuffle: Shuffle, scratch: Scratch | None, capacity: int, bucket: int) -> Spill:
    """Sort one bucket's rows by list, in pieces of about `capacity` bytes at most."""

    def pieces() -> Iterator[pa.Table]:
        held: list[pa.Table] = []
        for segment, following in pairwise(chain(shuffle.segments(bucket), [None])):
            held.append(segment)
            if following is None or sum(each.nbytes for each in held) > capacity:
                yield pa.concat_tables(held).sort_by("list").combine_chunks()
                held = []

    return Spill.write(scratch, pieces())
