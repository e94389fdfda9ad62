from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.arguments.signatures import NeighborsArgs
from bigalign.geometry.topk import GAINS
from bigalign.job.job import start
from bigalign.searching.asking import AskedWords, deliver, results_file
from bigalign.searching.head_start import head_start
from bigalign.searching.lexicon import SCHEMA, Queries, lexicon
from bigalign.searching.search_plan import plan_search, search_inputs
from bigalign.tabular.result_tables import ResultTable
from bigalign.verbs import verb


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
    with start(args, inputs, files=[results_file(args.output)]) as job:
        (file,) = job.files
        form = ResultTable(file.location.name if file else "-", SCHEMA, ".6f", tsv_heading=False)
        asked = AskedWords(job, args, args.k)
        sides = ["target" if role == "target" else "source" for role in inputs]
        is_short = args.words is None and args.vectors is None and not (args.all or args.mutual)
        one_pass = is_short and args.retrieval not in GAINS
        searcher, tables = plan_search(job, args, sides, both=args.both, one_pass=one_pass)

        rows, named_by = None, tables[0 if args.vectors is None else -1]
        scanned = job.inputs[0 if args.target is None else 1]
        with head_start(job, scanned, asked.count if one_pass and not args.both else 0):
            if not args.all and args.vectors is None:
                rows = asked.rows(searcher)
            vectors = named_by if rows is None else searcher.queries_at(rows)
        find = partial(lexicon, searcher, Queries(vectors, named_by, rows), args)
        found, _ = deliver(job, form, find, args.output, is_long=args.all)
        results = [Neighbor(**row) for row in found]
        return Neighbors(results, len(vectors), asked.unknown, job.warnings, searcher.search.recall)
