import sys
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.arguments.signatures import NeighborsArgs
from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.spelling import with_suggestions
from bigalign.engine.running.list_memory import WORD_BYTES
from bigalign.files.location import Location
from bigalign.geometry.topk import GAINS
from bigalign.job.job import Job, start
from bigalign.lists.key_lists import KeyList
from bigalign.messages.errors import Error, UsageError
from bigalign.messages.feedback import warn
from bigalign.model.keys import listed_words
from bigalign.searching.checkpoints import resumable
from bigalign.searching.lexicon import SCHEMA, Queries, lexicon
from bigalign.searching.search_plan import plan_search, search_inputs
from bigalign.searching.searcher import Searcher
from bigalign.tabular.result_tables import ResultTable
from bigalign.verbs import verb

_NEIGHBOR_BYTES = 250  # As Python objects.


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
    recall: float = 1.0  # As measured against an exact search.

    def to_pandas(self) -> Any:
        schema = SCHEMA.append(pa.field("side", pa.string()))
        return pa.Table.from_pylist(list(map(vars, self.results)), schema).to_pandas()


@verb(NeighborsArgs)
def neighbors(args: NeighborsArgs) -> Neighbors:
    """List the `k` nearest words of `target`, or else `source`, to some words or vectors.

    With `output`, a table of word, neighbor and score is streamed there.
    """
    is_one_vector = (
        isinstance(args.vectors, np.ndarray | list | tuple) and np.ndim(args.vectors) == 1
    )
    inputs = search_inputs(
        args.source, args.target, [args.vectors] if is_one_vector else args.vectors
    )
    with start(args, inputs, files=[None if args.output == "-" else args.output]) as job:
        (file,) = job.files
        form = ResultTable(file.location.name if file else "-", SCHEMA, ".6f", tsv_heading=False)
        named, listed = listed_words(args.word).to_pylist(), _open_list(job, args.words)
        if args.output is None:
            count = len(named) + listed.entries or job.inputs[0 if args.all else -1].header.rows
            job.lists.reserve(_NEIGHBOR_BYTES, "name an --output")("The result", args.k * count, 0)
        sides = ["target" if role == "target" else "source" for role in inputs]
        is_short = not (args.all or args.mutual or args.words or args.vectors is not None)
        one_pass = is_short and args.retrieval not in GAINS
        searcher, tables = plan_search(job, args, sides, both=args.both, one_pass=one_pass)

        rows, unknown = None, list[str]()
        named_by = vectors = tables[0 if args.vectors is None else -1]
        if not args.all and args.vectors is None:
            words = listed.read(searcher.vocabulary(searcher.source, job.inputs[0].key_column))
            rows, unknown = _look_up(searcher, list(dict.fromkeys(named + words.to_pylist())))
            vectors = searcher.queries_at(rows)
        find = partial(lexicon, searcher, Queries(vectors, named_by, rows), args)
        results = []
        with resumable(job, file if args.all else None, find) as found:
            if args.output is None:
                results = [Neighbor(**row) for table in found for row in table.to_pylist()]
            else:
                with file.draft.create() if file else nullcontext(sys.stdout.buffer) as stream:
                    form.write(stream, (table.select(SCHEMA.names) for table in found))
        return Neighbors(results, len(vectors), unknown, job.warnings, searcher.search.recall)


def _open_list(job: Job, name: Any) -> KeyList:
    if name is None:
        return KeyList(())
    if isinstance(name, str) and name.isalpha() and not Location.of(name).exists():
        raise Error(f"{name}: no such file. --words takes a file, and --word takes a word.")
    return KeyList(name, job.lists.reserve(WORD_BYTES))


def _look_up(searcher: Searcher, words: list[str]) -> tuple[np.ndarray, list[str]]:
    if not words:
        raise UsageError("The list of words is empty.")
    rows = searcher.rows_of(searcher.source, words)
    unknown = [word for word, row in zip(words, rows, strict=True) if row == NO_ROW]
    if unknown:
        source = searcher.source
        message = (
            f"{source.header.name} doesn't have {with_suggestions(searcher.run, source, unknown)}."
        )
        if source.header.is_limited:
            message += " Only the rows within --limit were searched."
        if len(unknown) == len(words):
            raise Error(message)
        warn(message)
    return rows[rows != NO_ROW], unknown
