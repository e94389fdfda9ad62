"""Which rows of two embeddings stand for the same thing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigalign.engine.operations.gather import Gathered, InOrder, Shuffled
from bigalign.engine.operations.join import NO_ROW, JoinIndex, join
from bigalign.engine.operations.lookup import find_rows
from bigalign.engine.running.run import Run
from bigalign.engine.tables import head
from bigalign.errors import Error, counted, quote
from bigalign.feedback import warn
from bigalign.formats.dictionary import Dictionary
from bigalign.job.inputs import Input
from bigalign.table import Header, Table


@dataclass(frozen=True)
class Pairing:
    gathered: Gathered
    source_words: int  # How many distinct rows of each side have a pair.
    target_words: int
    rows: np.ndarray | None = None  # Source rows above target rows, if the client has them.
    listed: int | None = None  # The dictionary's pairs, usable or not.


def by_position(source: Header, target: Header) -> bool:
    """Whether the two pair row by row. A matrix without words can pair in no other way."""
    bare = [header for header in (source, target) if header.key_type == "position"]
    if len(bare) == 1:
        raise Error(
            f"{bare[0].name} has no words, so it pairs only with another matrix without words. "
            "Name its word list with PATH#words=FILE, or in Python use bigalign.from_arrays."
        )
    return bool(bare)


class Match:
    """Two embeddings paired by their words, or row by row. Each step runs once, when needed."""

    def __init__(
        self, run: Run, source: Input | Table, target: Input | Table, *, ignore_case: bool = False
    ) -> None:
        self._run, self._ignore_case = run, ignore_case
        self.sides = source, target

    @property
    def source(self) -> Table:
        return _table(self.sides[0])

    @property
    def target(self) -> Table:
        return _table(self.sides[1])

    @cached_property
    def links(self) -> JoinIndex | None:
        """None when rows pair by position."""
        source, target = self.source, self.target
        if not by_position(source.header, target.header):
            return join(self._run, source, target, ignore_case=self._ignore_case)
        if len(source) != len(target):
            raise Error(
                f"{source.header.name} has {len(source):,} rows and {target.header.name} has "
                f"{len(target):,}. Without words they pair by position: give both the same rows, "
                "or name their word lists with PATH#words=FILE."
            )
        return None

    @property
    def count(self) -> int:
        return len(self.source) if self.links is None else self.links.pairs

    @cached_property
    def gathered(self) -> Gathered:
        if self.links is None:
            return InOrder(self._run, self.source, self.target)
        if not self.links.pairs:
            raise Error(
                f"{_with_examples(self.source)} and {_with_examples(self.target)} share no words. "
                "Pass --dictionary with pairs of words, or --ignore-case if only case differs."
            )
        return Shuffled(self._run, self.links, self.target)


def _table(side: Input | Table) -> Table:
    return side.table if isinstance(side, Input) else side


def pair_up(
    run: Run,
    match: Match,
    dictionary: Dictionary | None,
    top: int | None = None,
    ignore_case: bool = False,
) -> Pairing:
    """The pairs to fit on."""
    source, target = head(match.source, top), match.target
    if dictionary:
        rows = dictionary_rows(run, dictionary, source, target, ignore_case)
        return pair_rows(run, source, target, rows, len(dictionary))
    if top or ignore_case:
        if by_position(source.header, target.header) and match.links is None:
            target = head(target, top)
        match = Match(run, source, target, ignore_case=ignore_case)
    return Pairing(match.gathered, match.count, match.count)


def pair_rows(
    run: Run, source: Table, target: Table, rows: np.ndarray, listed: int | None = None
) -> Pairing:
    gathered = Shuffled(run, JoinIndex.of(run, source, rows[0], rows[1]), target)
    return Pairing(gathered, len(np.unique(rows[0])), len(np.unique(rows[1])), rows, listed)


def dictionary_rows(
    run: Run, dictionary: Dictionary, source: Table, target: Table, ignore_case: bool
) -> np.ndarray:
    """The distinct pairs of rows for which both words exist."""

    def usable(*, swapped: bool = False, ignore_case: bool = ignore_case) -> np.ndarray:
        columns = (dictionary.source, dictionary.target)[:: -1 if swapped else 1]
        sides = zip((source, target), columns, strict=True)
        found = np.stack([find_rows(run, *side, ignore_case=ignore_case) for side in sides])
        return found[:, (found != NO_ROW).all(axis=0)]

    found, advice = usable(), []
    count = found.shape[1]
    if count < 0.8 * len(dictionary):  # Enough is lost to look for a reason.
        if (swapped := usable(swapped=True).shape[1]) > 1.5 * count:
            advice.append(
                f"Its columns look swapped: {swapped:,} pairs would be usable the other way round. "
                "Put the source's words first."
            )
        lost = len(dictionary) - count
        if not ignore_case and (caseless := usable(ignore_case=True).shape[1]) - count > lost / 2:
            advice.append(
                f"Letter case loses most of the rest: --ignore-case makes {caseless:,} usable."
            )
    tally = f"{dictionary.name}: {count:,} of {counted(len(dictionary), 'pair')} can be used."
    if not count:
        first = f"{quote(dictionary.source[0].as_py())}, {quote(dictionary.target[0].as_py())}"
        generic = (
            f"The first is {first}. Check that its first column holds words of "
            f"{_with_examples(source)} and its second words of {_with_examples(target)}."
        )
        raise Error(f"{tally} {' '.join(advice) or generic}")
    if advice:
        warn(f"{tally} {' '.join(advice)}")
    return np.unique(found, axis=1)


def _with_examples(table: Table) -> str:
    words = table.words(range(min(3, len(table)))).to_pylist()
    return f"{table.header.name} ({', '.join(map(quote, words))}, ...)"


def require_same_dim(first: Input, second: Input) -> None:
    if first.header.dim != second.header.dim:
        raise Error(
            f"{first.name} has {first.header.dim} dimensions and {second.name} has "
            f"{second.header.dim}, so they aren't in one space. Align one onto the other."
        )
