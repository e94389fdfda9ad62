import sys
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigalign.algorithms.search import NEIGHBOR_SCHEMA, RESULT_BYTES, Neighbor, Searcher, as_tables
from bigalign.engine.operations.join import NO_ROW
from bigalign.engine.operations.spelling import with_suggestions
from bigalign.errors import Error, UsageError
from bigalign.feedback import warn
from bigalign.formats.result_tables import ResultTable
from bigalign.formats.selection import load_words
from bigalign.job.job import Job, start
from bigalign.job.lists import WORD_BYTES
from bigalign.job.search import plan_search, search_inputs
from bigalign.location import Location
from bigalign.signatures import Neighbors as Arguments
from bigalign.verbs import verb


@dataclass(frozen=True)
class Neighbors:
    results: list[Neighbor]  # Each word's in turn, best first. Empty when they went to a file.
    words: int
    unknown: list[str]
    warnings: list[str]


@verb(Arguments)
def neighbors(args: Arguments) -> Neighbors:
    """The `k` nearest words of `target`, or of `source` itself, to words of `source`.

    With `output`, a table of word, neighbor and score is streamed there.
    """
    saved = None if args.output == "-" else args.output
    with start(args, search_inputs(args.source, args.target), files=[saved]) as job:
        (table,) = job.files
        form = ResultTable(
            table.location.name if table else "-", NEIGHBOR_SCHEMA, ".6f", tsv_heading=False
        )
        asked = list(dict.fromkeys(_listed(args.word) + _read_words(job, args.words)))
        if args.output is None:
            most = job.inputs[0].header.rows
            results = args.k * (most if args.all else min(most, len(asked)))
            job.lists.reserve(RESULT_BYTES, "name an --output")("The result", results, 0)
        searcher = plan_search(job, args, both=args.both)
        rows, unknown = (None, []) if args.all else _look_up(searcher, args.limit, asked)
        found = searcher.neighbors(rows, args.k)
        if args.output is not None:
            with table.draft.create() if table else nullcontext(sys.stdout.buffer) as file:
                form.write(file, as_tables(found))
        count = len(searcher.source if rows is None else rows)
        return Neighbors(list(found), count, unknown, job.warnings)


def _listed(words: Any) -> list[str]:
    if words is None:
        return []
    is_many = isinstance(words, Iterable) and not isinstance(words, str)
    return list(map(str, words if is_many else [words]))


def _read_words(job: Job, name: Any) -> list[str]:
    if name is None:
        return []
    if isinstance(name, str) and name.isalpha() and not Location.of(name).exists():
        raise Error(f"{name}: no such file. --words takes a file, and --word takes a word.")
    return load_words(name, job.lists.reserve(WORD_BYTES)).to_pylist()


def _look_up(
    searcher: Searcher, limit: int | None, words: list[str]
) -> tuple[np.ndarray, list[str]]:
    if not words:
        raise UsageError("The list of words is empty.")
    rows = searcher.rows_of(searcher.source, words)
    unknown = [word for word, row in zip(words, rows, strict=True) if row == NO_ROW]
    if unknown:
        source = searcher.source
        message = (
            f"{source.header.name} doesn't have {with_suggestions(searcher.run, source, unknown)}."
        )
        if len(source) == limit:
            message += " Only the rows within --limit were searched."
        if len(unknown) == len(words):
            raise Error(message)
        warn(message)
    return rows[rows != NO_ROW], unknown
