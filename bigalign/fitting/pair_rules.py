"""Which rows of two embeddings stand for the same thing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigalign.checks.finding_pairs import swapped_columns
from bigalign.engine.pairing.gather import Gathered, InOrder, Shuffled
from bigalign.engine.pairing.join import NO_ROW, JoinIndex, join
from bigalign.engine.pairing.lookup import find_rows, vocabulary_of
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import head
from bigalign.fitting.too_few_pairs import (
    ENOUGH,
    causes_of_few_shared,
    causes_of_few_usable,
    usable_either_way,
)
from bigalign.lists.dictionary import Dictionary
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.feedback import warn
from bigalign.messages.finding import Finding
from bigalign.model.table import Header, Table


@dataclass(frozen=True)
class PairRule:
    """How pairs are chosen. By default they are all the words that both sides have."""

    dictionary: Dictionary | None = None
    ignore_case: bool = False
    top: int | None = None  # Only the source's first rows.


BY_WORD = PairRule()
_FEW_USABLE = 0.1  # Another language's dictionary finds fewer, by names and numbers.


@dataclass(frozen=True)
class Pairing:
    """The result of a join. No vector has moved until `gathered` is asked for."""

    run: Run
    source: Table
    target: Table
    index: JoinIndex | None  # None when rows pair by position.
    rule: PairRule = BY_WORD
    rows: np.ndarray | None = None  # Source rows above target rows, if the client has them.
    causes: str = ""  # Why no words pair, if that is known.
    swapped: Finding | None = None  # If the dictionary's columns are plainly swapped.
    extras: bool = False  # Whether the source's other columns are gathered too.
    only_fitted: bool = False  # No merge will read the pairs by range.

    @property
    def count(self) -> int:
        return len(self.source) if self.index is None else self.index.pairs

    @cached_property
    def words(self) -> list[int]:
        """How many distinct rows of the source, and of the target, have a pair."""
        return [self.count] * 2 if self.rows is None else [len(np.unique(r)) for r in self.rows]

    @property
    def nothing_shared(self) -> str:
        """What to tell the user if there is no pair."""
        both = f"{_with_examples(self.source)} and {_with_examples(self.target)}"
        return f"{both} share no words. {self.causes or 'Pass --dictionary with pairs of words.'}"

    @cached_property
    def gathered(self) -> Gathered:
        if self.index is None:
            return InOrder(self.run, self.source, self.target)
        if not self.count:
            raise Error(self.nothing_shared)
        return Shuffled(
            self.run, self.index, self.target, extras=self.extras, by_group=self.only_fitted
        )


def by_position(source: Header, target: Header) -> bool:
    """Return whether the two pair row by row. A matrix without words can pair in no other way."""
    bare = [header for header in (source, target) if header.key_type == "position"]
    if len(bare) == 1:
        raise Error(
            f"{bare[0].name} has no words, so it pairs only with another matrix without words. "
            "Name its word list with PATH#words=FILE, or in Python use bigalign.from_arrays."
        )
    return bool(bare)


def join_pairs(run: Run, source: Table, target: Table, rule: PairRule = BY_WORD) -> Pairing:
    top = head(source, rule.top)
    if rule.dictionary:
        sides = (
            vocabulary_of(run, each, ignore_case=rule.ignore_case) for each in (source, target)
        )
        dictionary = rule.dictionary.without_headings(*sides)
        rows, swapped = dictionary_rows(run, dictionary, top, target, rule.ignore_case)
        pairing = pair_rows(run, top, target, rows, replace(rule, dictionary=dictionary))
        return replace(pairing, swapped=swapped)
    if not by_position(source.header, target.header):
        index, causes = join(run, top, target, ignore_case=rule.ignore_case), ""
        if index.pairs < ENOUGH * min(len(top), len(target)):
            causes = " ".join(causes_of_few_shared(run, top, target, rule.ignore_case))
        if causes and index.pairs:
            names = f"{source.header.name} and {target.header.name}"
            warn(f"{names} share only {counted(index.pairs, 'word')}. {causes}")
        return Pairing(run, top, target, index, rule, causes=causes)
    if len(source) != len(target):
        raise Error(
            f"{source.header.name} has {len(source):,} rows and {target.header.name} has "
            f"{len(target):,}. Without words they pair by position: give both the same rows, "
            "or name their word lists with PATH#words=FILE."
        )
    return Pairing(run, top, head(target, rule.top), None, rule)


def pair_rows(
    run: Run, source: Table, target: Table, rows: np.ndarray, rule: PairRule = BY_WORD
) -> Pairing:
    return Pairing(run, source, target, JoinIndex.of(run, source, *rows), rule, rows)


def dictionary_rows(
    run: Run, dictionary: Dictionary, source: Table, target: Table, ignore_case: bool
) -> tuple[np.ndarray, Finding | None]:
    """Return the distinct pairs of rows for which both words exist, and `Pairing.swapped`."""
    tables, columns = (source, target), (dictionary.source, dictionary.target)
    sides = zip(tables, columns, strict=True)
    found = np.stack([find_rows(run, *side, ignore_case=ignore_case) for side in sides])
    found = found[:, (found != NO_ROW).all(axis=0)]
    count, advice = found.shape[1], []
    if count < ENOUGH * len(dictionary):
        advice = causes_of_few_usable(run, tables, columns, ignore_case)
    usable_share = (
        f"{dictionary.name}: {count:,} of {counted(len(dictionary), 'pair')} can be used."
    )
    if not count:
        first = f"{quote(dictionary.source[0].as_py())}, {quote(dictionary.target[0].as_py())}"
        generic = (
            f"The first is {first}. Check that its first column holds words of "
            f"{_with_examples(source)} and its second words of {_with_examples(target)}."
        )
        raise Error(f"{usable_share} {' '.join(advice) or generic}")
    counts = usable_either_way(run, tables, columns, ignore_case) if advice else None
    if counts and (swapped := swapped_columns(dictionary.name, *counts)):
        return np.unique(found, axis=1), swapped
    if count < _FEW_USABLE * len(dictionary):
        advice.insert(0, f"Check that it pairs {source.header.name} with {target.header.name}.")
    if advice:
        warn(f"{usable_share} {' '.join(advice)}")
    return np.unique(found, axis=1), None


def _with_examples(table: Table) -> str:
    words = table.words(range(min(3, len(table)))).to_pylist()
    return f"{table.header.name} ({', '.join(map(quote, words))}, ...)"


def require_same_dim(first: Header, second: Header) -> None:
    if first.dim != second.dim:
        raise Error(
            f"{first.name} has {first.dim} dimensions and {second.name} has {second.dim}, so they "
            "aren't in one space. Align one onto the other."
        )
