"""Finding a vocabulary's frequent words, whether or not its file lists them first."""

from __future__ import annotations

import math
import operator
from functools import partial

import numpy as np
import pyarrow.compute as pc

from bigalign.engine.pairing.lookup import fetch_vectors, fetch_word_array
from bigalign.engine.pairing.select import Taken
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.staging import checkpoint
from bigalign.engine.tables.views import head
from bigalign.fitting.learning import frequent_rows
from bigalign.fitting.too_few_pairs import is_alphabetical
from bigalign.formats.matrix.token_spelling import PIECE
from bigalign.geometry.affine import unit
from bigalign.geometry.best import NO_ID, Best
from bigalign.geometry.topk import Ranker
from bigalign.model.table import Table

_FIRST_ROWS, _SPREAD_ROWS = 300, 2000
_ORDERED_ROWS = 20_000  # Rows this far down are long enough to compare with, and quick to read.
_STANDARD_ERRORS = 4
_GUIDES = 1000
_TOP_WORDS = 4000
_SHARED_BY_LANGUAGES = 0.25  # Names and numbers stay below this, and one language's words above.
_TOKEN_ROWS = 300_000  # The largest vocabularies of models end here.
_PIECES_AMONG_TOKENS = 0.05  # Uncased BERT, which has few, has 0.19.


def lists_frequent_first(run: Run, table: Table) -> bool:
    """Return whether a table's first words are clearly the shorter ones, as frequent words are."""
    first = np.arange(min(_FIRST_ROWS, len(table) // 10))
    if len(first) < _FIRST_ROWS // 3 or table.header.key_type != "text" or is_alphabetical(table):
        return False
    rows = np.concatenate([first, _spread(head(table, _ORDERED_ROWS))])
    early, late = np.split(np.log1p(_lengths(run, table, rows)), [len(first)])
    if (np.diff(early) >= 0).all():  # Numbered keys grow longer too.
        return False
    error = math.sqrt(early.var() / len(early) + late.var() / len(late))
    return bool(late.mean() - early.mean() > _STANDARD_ERRORS * error)


def are_two_languages(run: Run, source: Table, target: Table, shared: int) -> bool:
    """Return whether two tables hold words, and have few of their frequent ones in common.

    `shared` counts all the words that both have.
    """
    if shared > len(source) * (1 - _SHARED_BY_LANGUAGES):
        return False
    # A model's tokens may be of many languages, so its first rows don't say which it knows.
    if _holds_tokens(run, source) or _holds_tokens(run, target):
        return False
    are_ordered = [lists_frequent_first(run, table) for table in (source, target)]
    if not all(are_ordered):
        return any(are_ordered) and shared < _SHARED_BY_LANGUAGES * min(len(source), len(target))
    top = np.arange(min(_TOP_WORDS, len(source), len(target)))
    one, other = (pc.utf8_lower(fetch_word_array(run, table, top)) for table in (source, target))
    return bool(pc.is_in(one, other).true_count < _SHARED_BY_LANGUAGES * len(top))


def _holds_tokens(run: Run, table: Table) -> bool:
    """Return whether many keys are pieces of words, as in a language model's vocabulary."""
    if table.header.key_type != "text":
        return False
    words = fetch_word_array(run, table, _spread(head(table, _TOKEN_ROWS)))
    pieces = pc.or_(pc.starts_with(words, PIECE), pc.ends_with(words, PIECE))
    return bool(pieces.true_count > _PIECES_AMONG_TOKENS * len(words))


def frequent_of_both(
    run: Run, tables: list[Table], are_ordered: list[bool], count: int
) -> list[np.ndarray]:
    """Return the rows of `count` frequent words in each of two tables that lie in one space.

    One table leads, by its order or else by its short words. Unless the other is in order too, its
    frequent rows are those most like the neighbours of the leader's.
    """
    found = [np.arange(min(count, len(table))) for table in tables]
    unknown = [len(tables[side]) > count and not are_ordered[side] for side in (0, 1)]
    if all(unknown):
        lengths = _lengths(run, tables[0], rows := _spread(tables[0]))
        short = rows[lengths <= np.quantile(lengths, 0.25)]
        found[0], unknown[0] = frequent_rows(run, tables[0], short, count), False
    if any(unknown):
        side = unknown.index(True)
        guides = unit(fetch_vectors(run, tables[1 - side], found[1 - side][:_GUIDES]))
        work = partial(_nearest, guides, tables[side])
        nearest = run.fold("Finding frequent words", work, run.groups(tables[side]), operator.add)
        found[side] = frequent_rows(run, tables[side], nearest.ids[nearest.ids != NO_ID], count)
    return [np.sort(rows[rows != NO_ID]) for rows in found]


def as_table(run: Run, table: Table, rows: np.ndarray) -> Table:
    """Return some ascending rows as a small table that is quick to read again."""
    return head(table, len(rows)) if rows[-1] < len(rows) else checkpoint(run, Taken(table, rows))


def _nearest(guides: np.ndarray, table: Table, group: range) -> Best:
    ranker = Ranker(guides, 1)
    for rows in table.scan(group, "vectors"):
        ranker.offer(unit(table.vectors(rows)).astype(guides.dtype, copy=False), np.asarray(rows))
    return ranker.best


def _spread(table: Table) -> np.ndarray:
    return np.arange(0, len(table), math.ceil(len(table) / _SPREAD_ROWS))


def _lengths(run: Run, table: Table, rows: np.ndarray) -> np.ndarray:
    return pc.utf8_length(fetch_word_array(run, table, rows)).to_numpy()
