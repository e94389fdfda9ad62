from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigalign.engine.operations.join import NO_ROW
from bigalign.engine.operations.lookup import fetch_table, fetch_words
from bigalign.engine.operations.merge import Appended
from bigalign.engine.operations.spelling import with_suggestions
from bigalign.errors import Error, UsageError, printable
from bigalign.faults import explained
from bigalign.feedback import warn
from bigalign.formats.small_tables import read_small_lines
from bigalign.formats.source import open_source
from bigalign.job.job import Job, PathName
from bigalign.job.search import MAX_K, Hit, Spaces
from bigalign.location import Location
from bigalign.options import check_number


@dataclass(frozen=True)
class Neighbor:
    word: str
    neighbor: str
    score: float
    side: str  # Whose vocabulary the neighbor is in: "source" or "target".


@dataclass(frozen=True)
class Neighbors:
    results: list[Neighbor]  # Each word's in turn, best first. Empty when they went to a file.
    words: int
    unknown: list[str]
    warnings: list[str]


def neighbors(
    source: Any,
    target: Any = None,
    output: PathName | None = None,
    *,
    word: str | list[str] | None = None,
    words: PathName | list[str] | None = None,
    all: bool = False,
    k: int = 10,
    both: bool = False,
    **options: Any,
) -> Neighbors:
    """The `k` nearest words of `target`, or of `source` itself, to words of `source`.

    Ask for a `word` or several, for a file or list of `words`, or for `all`. `both` searches the
    two vocabularies together. With `output`, lines of word, neighbor and score are streamed there.
    Takes the search, input and run options.
    """
    check_number("k", k, int, 1, MAX_K)
    if all == (word is not None or words is not None):
        raise UsageError("Name the words with --word or --words, or ask for --all.")
    if both and target is None:
        raise UsageError("--both searches two vocabularies. Name a TARGET.")
    job = Job("neighbors", options)
    asked = _listed(word)
    asked += _read_words(words) if isinstance(words, str | os.PathLike) else _listed(words)
    job.protect(words)
    spaces = Spaces(job, source, target)
    table = None if output == "-" else job.file(output)
    with job:
        spaces.plan()
        rows, unknown = (None, []) if all else _look_up(job, spaces, list(dict.fromkeys(asked)))
        found = _search(job, spaces, rows, k, both)
        if output is not None:
            with table.draft.create() if table else nullcontext(sys.stdout.buffer) as file:
                for each in found:
                    pair = f"{printable(each.word)}\t{printable(each.neighbor)}"
                    file.write(f"{pair}\t{each.score:.6f}\n".encode())
                file.flush()
        return Neighbors(
            list(found), len(spaces.source if rows is None else rows), unknown, job.warnings
        )


def _listed(words: Any) -> list[str]:
    if words is None:
        return []
    return list(
        map(str, words if isinstance(words, Iterable) and not isinstance(words, str) else [words])
    )


def _read_words(name: PathName) -> list[str]:
    with explained():
        if isinstance(name, str) and name.isalpha() and not Location.of(name).exists():
            raise Error(f"{name}: no such file. --words takes a file, and --word takes a word.")
        return [
            line.strip(" \t").partition("\t")[0] for _, line in read_small_lines(open_source(name))
        ]


def _look_up(job: Job, spaces: Spaces, words: list[str]) -> tuple[np.ndarray, list[str]]:
    if not words:
        raise UsageError("The list of words is empty.")
    rows = spaces.rows_of(spaces.source, words)
    unknown = [word for word, row in zip(words, rows, strict=True) if row == NO_ROW]
    if unknown:
        source = spaces.source
        message = f"{source.header.name} doesn't have {with_suggestions(job.run, source, unknown)}."
        if len(source) == job.reading.limit:
            message += " Only the rows within --limit were searched."
        if len(unknown) == len(words):
            raise Error(message)
        warn(message)
    return rows[rows != NO_ROW], unknown


def _search(
    job: Job, spaces: Spaces, rows: np.ndarray | None, k: int, both: bool
) -> Iterator[Neighbor]:
    source = spaces.source
    count = len(source if rows is None else rows)
    search = spaces.search(Appended(source, spaces.target) if both else spaces.target, count)
    own_rows = len(source) if both or spaces.is_one else 0
    for wave in spaces.waves(count, k + 1):
        numbers = np.arange(wave.start, wave.stop) if rows is None else rows[wave]
        queries = source if rows is None else fetch_table(job.run, source, numbers)
        span = range(wave.start, wave.stop) if rows is None else range(len(numbers))
        words, spare = fetch_words(job.run, source, numbers), int(own_rows > 0)
        while True:  # A repeated word takes up more than one place beside itself.
            lists = spaces.neighbours(search, queries, span, k + spare)
            others = [
                _without(word, found, own_rows)[:k]
                for word, found in zip(words, lists, strict=True)
            ]
            if min(map(len, others)) == k or k + spare >= min(len(search.table), 2 * MAX_K):
                break
            spare *= 4
        for word, found in zip(words, others, strict=True):
            for other, score, row in found:
                yield Neighbor(word, other, score, "source" if row < own_rows else "target")


def _without(word: str, found: list[Hit], own_rows: int) -> list[Hit]:
    return [each for each in found if each[0] != word or each[2] >= own_rows]
