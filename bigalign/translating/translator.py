"""Searching for each word's candidate translations, and ranking them with a confidence."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.options import Options
from bigalign.arguments.signatures import SearchOptions
from bigalign.checks.finding_pairs import dead_map
from bigalign.checks.refusal import refuse
from bigalign.engine.pairing.lookup import fetch_vectors, fetch_word_array
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import mapped
from bigalign.fitting import learning
from bigalign.fitting.frequent_words import as_table, frequent_of_both, lists_frequent_first
from bigalign.fitting.methods.induction import FREQUENT_ROWS
from bigalign.geometry.affine import IDENTITY, Affine, Solution, nonzero, unit
from bigalign.geometry.best import CSLS_NEIGHBOURS, NO_ID
from bigalign.lists.dictionary import Dictionary
from bigalign.model.table import Header, Table, split, within
from bigalign.searching.searcher import Searcher
from bigalign.translating.confidence import Model, shipped_model
from bigalign.translating.evidence import (
    LOOKING_BACK,
    RIVALS,
    SEARCHED,
    Candidates,
    Found,
    LanguagePair,
    candidates_of,
)
from bigalign.translating.neighbourhood import Neighbourhood
from bigalign.translating.pivot import Pivot
from bigalign.translating.spelling import Endings

_BLOCK_WORDS = 2048  # A task's features and hidden units take about 20 kB a word.
_CENTRING_ROWS = 4000


def translation_needs(targets: list[Header], has_pivot: bool = False) -> Needs:
    """Return the memory that translating takes beyond that of its searches."""
    rows, dim = max(each.rows for each in targets), max(each.dim for each in targets)
    frequent = 2 * 4 * dim * min(FREQUENT_ROWS, rows)
    # The residuals of induced pairs, a pivot's rows, and the sums of either for a batch.
    probing = (4 + has_pivot) * 4 * dim * FREQUENT_ROWS
    held = LOOKING_BACK.itemsize * rows + probing
    return Needs(held=held, alone=3 * frequent, compiles=True)


@dataclass(frozen=True)
class Ranked:
    """Some words' translations, best first. Arrays have a row to a word."""

    words: pa.Array
    translations: pa.Array  # Flat.
    confidences: np.ndarray  # NaN where a word has no more candidates.


class Translator:
    """Translates the words of `source` into those of `target`, which lie in one space.

    `options` may lift the check that the space is a live one. A `pivot` is a third language in that
    space, with which both were aligned.
    """

    def __init__(
        self,
        run: Run,
        source: Table,
        target: Table,
        options: Options,
        recall: float = 1,
        dictionary: Dictionary | None = None,
        pivot: Table | None = None,
    ) -> None:
        self._run = run
        are_ordered, tables, frequent = _prepared(run, [source, target])
        induced = learning.induce(run, frequent[0], frequent[1], Solution(IDENTITY))
        refuse([dead_map((source.header.name, target.header.name), induced.margin)], options)

        words = [pc.utf8_lower(fetch_word_array(run, t, np.arange(len(t)))) for t in frequent]
        known = [own.take(paired) for own, paired in zip(words, induced.rows, strict=True)]
        if dictionary:
            listed = (pc.utf8_lower(each) for each in (dictionary.source, dictionary.target))
            known = [pa.concat_arrays(both) for both in zip(known, listed, strict=True)]
        endings = Endings.learned(*known)
        self._pair = LanguagePair(are_ordered, endings, words[0], induced.cosine, induced.margin)

        self._forward = Searcher(run, tables[0], tables[1], SearchOptions(recall=recall))
        self._backward = Searcher(run, tables[1], frequent[0], SearchOptions())
        self._neighbourhood = Neighbourhood(run, tables[0], frequent, induced)
        self._pivot = None
        if pivot is not None:
            _, _, (_, its_frequent) = _prepared(run, [source, pivot])
            self._pivot = Pivot(run, tables[0], its_frequent)
        self._looking_back = np.zeros(len(target), LOOKING_BACK)
        self._looking_back["density"] = np.nan  # Until that row has been searched from.
        self.model: Model = shipped_model()

    def ranked(self, rows: np.ndarray | None, start: int = 0) -> Iterator[tuple[range, Ranked]]:
        """Translate some source rows, or all of them, in batches from number `start` on."""
        for batch, blocks in self._searched(rows, start):
            work, sizes = partial(_rank, self._pair, self.model), [len(b.rows) for b in blocks]
            parts = self._run.map("Ranking translations", work, blocks, sizes)
            yield (
                batch,
                Ranked(
                    pa.concat_arrays([each.words for each in parts]),
                    pa.concat_arrays([each.translations for each in parts]),
                    np.concatenate([each.confidences for each in parts]),
                ),
            )

    @property
    def recall(self) -> float:
        """That of the search for candidates, as measured so far."""
        return self._forward.search.recall

    def candidates(self, rows: np.ndarray) -> Iterator[Candidates]:
        """Describe the candidates of some source rows, as a model is trained on them."""
        for _, blocks in self._searched(rows, 0):
            yield from (candidates_of(block, self._pair) for block in blocks)

    def _searched(self, rows: np.ndarray | None, start: int) -> Iterator[tuple[range, list[Found]]]:
        run, forward = self._run, self._forward
        queries = forward.source if rows is None else forward.queries_at(rows)
        if (len(queries) - start) * SEARCHED > 4 * len(forward.target):  # Nearly all will be found.
            self._look_back(None)
        for batch in forward.batches(queries, SEARCHED, 0, start):
            nearest = forward.search.nearest(queries, batch, SEARCHED)
            own, ids = (
                np.asarray(batch) if rows is None else rows[within(batch)],
                nearest.ids.clip(0),
            )
            is_new = np.isnan(self._looking_back["density"][ids]) & (nearest.ids != NO_ID)
            if is_new.any():
                self._look_back(np.unique(ids[is_new]))
            words, width = fetch_word_array(run, forward.source, own), ids.shape[1]
            neighbours = fetch_word_array(run, forward.target, ids.ravel())
            surroundings = self._neighbourhood.around(queries, batch, forward.target, ids)
            by_pivot = np.zeros(ids.shape, np.float32)
            if self._pivot:
                by_pivot = self._pivot.cosines(queries, batch, forward.target, ids)
            yield (
                batch,
                [
                    Found(
                        words[block],
                        own[block],
                        nearest[block],
                        neighbours.slice(block.start * width, len(own[block]) * width),
                        np.nan_to_num(self._looking_back[ids[block]]),
                        surroundings[block],
                        by_pivot[block],
                    )
                    for block in map(within, split(range(len(own)), _BLOCK_WORDS))
                ],
            )

    def _look_back(self, rows: np.ndarray | None) -> None:
        """Search from some target rows, or from all, among the source's frequent words."""
        backward = self._backward
        queries = backward.source if rows is None else backward.queries_at(rows)
        for batch in backward.batches(queries, CSLS_NEIGHBOURS, 0):
            best = backward.search.nearest(queries, batch, CSLS_NEIGHBOURS)
            found = np.zeros(len(batch), LOOKING_BACK)
            found["density"], width = best.density(), min(RIVALS, best.ids.shape[1])
            found["cosines"][:, :width] = best.scores[:, :width].clip(-1)
            found["rivals"][:, :width] = best.ids[:, :width]
            self._looking_back[within(batch) if rows is None else rows[within(batch)]] = found


def _prepared(run: Run, tables: list[Table]) -> tuple[list[bool], list[Table], list[Table]]:
    """Return which of two tables are in order of frequency, both centred, and their top rows."""
    are_ordered = [lists_frequent_first(run, table) for table in tables]
    rows = frequent_of_both(run, tables, are_ordered, FREQUENT_ROWS)
    tables = [_centred(run, *side) for side in zip(tables, rows, strict=True)]
    return are_ordered, tables, [as_table(run, *side) for side in zip(tables, rows, strict=True)]


def _centred(run: Run, table: Table, frequent: np.ndarray) -> Table:
    """Centre a table's directions on its frequent words, so that any method's cosines compare."""
    rows = unit(fetch_vectors(run, table, frequent[:_CENTRING_ROWS]))
    centre = rows.sum(axis=0, dtype=float) / max(1, nonzero(rows).sum())
    return mapped(table, Affine(None, -centre, normalize_input=True))


def _rank(pair: LanguagePair, model: Model, found: Found) -> Ranked:
    candidates = candidates_of(found, pair)
    confidences = np.where(candidates.is_present, model.confidences(candidates), np.nan)
    order = np.argsort(-confidences, axis=1, kind="stable")
    flat = np.arange(len(order))[:, None] * order.shape[1] + order
    return Ranked(found.words, candidates.spellings.take(flat.ravel()), confidences.take(flat))
