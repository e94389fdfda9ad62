"""Step 1 of the data path: for each source row, the target row that has its word."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.spill import Shuffle, Spill, column, numbers, spill_by
from bigalign.engine.tables.views import read_nonzero
from bigalign.model.table import Table, joined, split, word_bytes

NO_ROW = -1
_SOURCE, _TARGET = range(2)
_MATCH_BYTES = 17
_HASHING_BYTES = 110  # What joining takes for a word, beside five copies of its text.
_HASHED_BYTES = 2**17  # At once, since hashing takes 16 bytes for each byte of text.
_BASE = 0x9E3779B1
_CACHED_WORDS = 150_000  # Hash tables for more than this fall out of the processor's cache.
_MOST_PARTITIONS_FOR_SPEED = 64


@dataclass(frozen=True)
class Matches:
    """Source rows, each with the target row that it matches."""

    rows: np.ndarray
    partners: np.ndarray  # The first target row with the same word, or NO_ROW.
    first: np.ndarray  # Whether this is its word's first row in the source.

    def __getitem__(self, which: np.ndarray | slice) -> Matches:
        return Matches(self.rows[which], self.partners[which], self.first[which])

    def __len__(self) -> int:
        return len(self.rows)

    def paired(self) -> np.ndarray:
        return self.first & (self.partners != NO_ROW)

    def to_arrow(self) -> pa.Table:
        return pa.table({"row": self.rows, "partner": self.partners, "first": self.first})


@dataclass(frozen=True)
class JoinIndex:
    """A source table's matches with a target, spilled in buckets of `group_rows` source rows."""

    source: Table
    group_rows: int
    shuffle: Shuffle
    pairs: int
    repeated: int = 0  # Source rows whose word came before.

    @classmethod
    def of(cls, run: Run, source: Table, rows: np.ndarray, partners: np.ndarray) -> JoinIndex:
        """Return an index of known pairs, such as a dictionary's. A row may have several."""
        group_rows = _group_rows(run, source)
        scratch = run.scratch(len(rows) * _MATCH_BYTES)
        table = Matches(rows, partners, np.ones(len(rows), bool)).to_arrow()
        spill = spill_by(scratch, table, rows // group_rows, math.ceil(len(source) / group_rows))
        return cls(source, group_rows, Shuffle([spill], scratch), len(rows))

    @property
    def groups(self) -> list[range]:
        groups = split(range(len(self.source)), self.group_rows)
        return [rows for index, rows in enumerate(groups) if self.shuffle.size(index)]

    def load(self, group: range) -> Matches:
        """Return the matches of one of `groups`, in the order of their rows."""
        table = pa.concat_tables(self.shuffle.segments(group.start // self.group_rows))
        matches = Matches(*(numbers(table, name) for name in table.column_names))
        return matches[np.argsort(matches.rows, kind="stable")]


def keys(table: Table, rows: range, ignore_case: bool) -> pa.Array:
    words = joined([table.words(part) for part in table.scan(rows, "words")])
    return pc.utf8_lower(words) if ignore_case else words


def hash_words(words: pa.Array) -> np.ndarray:
    """Hash each word's bytes to 32 bits, with a polynomial over many words at once."""
    if words.nbytes > _HASHED_BYTES and len(words) > 1:
        middle = len(words) // 2
        return np.concatenate([hash_words(words[:middle]), hash_words(words[middle:])])
    data, bounds = word_bytes(words)
    powers, inverses = _powers(max(len(data), _HASHED_BYTES).bit_length())
    sums = np.zeros(len(data) + 1, np.uint32)
    np.cumsum(powers[: len(data)] * data, dtype=np.uint32, out=sums[1:])
    return hash_integers(((sums[bounds[1:]] - sums[bounds[:-1]]) * inverses[bounds[:-1]]), 0)


@cache
def _powers(bits: int) -> list[np.ndarray]:
    """Return the first 2**bits powers of the hash's base, modulo 2³², and those of its inverse."""
    bases = _BASE, pow(_BASE, -1, 2**32)
    return [np.full(2**bits, base, np.uint32).cumprod(dtype=np.uint32) for base in bases]


def hash_integers(values: np.ndarray, seed: int) -> np.ndarray:
    """Scramble 64-bit integers one to one, by a seed (the SplitMix64 finaliser)."""
    mixed = values.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def _group_rows(run: Run, source: Table) -> int:
    return run.group_rows(source, source.header.row_bytes + source.extra_bytes + 3 * _MATCH_BYTES)


def join(
    run: Run, source: Table, target: Table, *, ignore_case: bool = False, skip_zeros: bool = False
) -> JoinIndex:
    """Scatter both vocabularies by the hash of each word, and match each partition by itself."""
    sides = [source] if target is source else [source, target]
    words, length = sum(map(len, sides)), max(side.header.word_bytes for side in sides)
    word_cost = _HASHING_BYTES + 5 * length
    most_for_speed = run.slots if run.spills_remotely else _MOST_PARTITIONS_FOR_SPEED
    partitions = max(
        math.ceil(words * word_cost / run.plan.largest_group),
        min(math.ceil(words / _CACHED_WORDS), most_for_speed),
    )

    scratch = run.scratch(words * (length + 13))
    groups = [(n, rows) for n, side in enumerate(sides) for rows in run.groups(side, word_cost)]
    work = partial(_scatter, sides, ignore_case, skip_zeros, scratch, partitions)
    spills = run.map("Hashing words", work, groups, [len(rows) for _, rows in groups])
    scattered = [
        Shuffle([s for (at, _), s in zip(groups, spills, strict=True) if at == side], scratch)
        for side in range(len(sides))
    ]

    group_rows = _group_rows(run, source)
    scratch = run.scratch(len(source) * _MATCH_BYTES)
    match = partial(_match, scattered, scratch, group_rows, math.ceil(len(source) / group_rows))
    nonempty = [partition for partition in range(partitions) if scattered[_SOURCE].size(partition)]
    results = run.map("Matching words", match, nonempty, [words // len(nonempty)] * len(nonempty))
    match_spills, pairs, repeated, distinct_targets = zip(*results, strict=True)
    if not (ignore_case or skip_zeros) and len(nonempty) == partitions:
        source.repeats, target.repeats = sum(repeated), len(target) - sum(distinct_targets)
    return JoinIndex(source, group_rows, Shuffle(match_spills, scratch), sum(pairs), sum(repeated))


def _scatter(
    sides: list[Table],
    ignore_case: bool,
    skip_zeros: bool,
    scratch: Scratch | None,
    partitions: int,
    group: tuple[int, range],
) -> Spill:
    side, rows = group
    words = keys(sides[side], rows, ignore_case)
    table = pa.table({"word": words, "row": np.arange(rows.start, rows.stop)})
    hashes = hash_words(words)
    if skip_zeros:
        live = read_nonzero(sides[side], rows)
        table, hashes = table.filter(live), hashes[live]
    return spill_by(scratch, table, hashes % np.uint64(partitions), partitions)


def _match(
    scattered: list[Shuffle], scratch: Scratch | None, group_rows: int, groups: int, partition: int
) -> tuple[Spill, int, int, int]:
    for shuffle in scattered:
        shuffle.expect(partition)
    sides = [list(shuffle.segments(partition)) for shuffle in scattered]
    both = pa.concat_tables(segment for side in sides for segment in side)
    # Equal words get equal codes, and rows ascend within each side.
    encoded = column(both, "word").dictionary_encode()
    codes, rows = encoded.indices.to_numpy(), numbers(both, "row")
    in_source = slice(sum(map(len, sides[_SOURCE])))
    in_target = slice(in_source.stop, None) if len(sides) > _TARGET else in_source

    def first_rows(side: slice) -> np.ndarray:
        """For each code, the first row on this side with its word."""
        first = np.full(len(encoded.dictionary), NO_ROW).view(np.uint64)  # NO_ROW is the largest.
        np.minimum.at(first, codes[side], rows[side].view(np.uint64))
        return first.view(np.int64)

    own, own_codes, partners = rows[in_source], codes[in_source], first_rows(in_target)
    matches = Matches(own, partners[own_codes], first_rows(in_source)[own_codes] == own)
    spill = spill_by(scratch, matches.to_arrow(), matches.rows // group_rows, groups)
    counts = matches.paired(), ~matches.first, partners != NO_ROW
    pairs, repeated, distinct_targets = (int(each.sum()) for each in counts)
    return spill, pairs, repeated, distinct_targets
