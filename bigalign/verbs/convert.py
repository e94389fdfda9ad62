from collections.abc import Iterator, Set
from typing import Any

import numpy as np

from bigalign.arguments.signatures import ConvertArgs
from bigalign.engine.pairing.listed import match_listed
from bigalign.engine.pairing.lookup import vocabulary_of
from bigalign.engine.pairing.select import Selected, matched
from bigalign.formats.key_list import KeyListReader
from bigalign.job.inputs import WORD_LIST, Input
from bigalign.job.job import start
from bigalign.job.plan import Lineage, Plan, make_plan, stored_results
from bigalign.messages.errors import Error, quote
from bigalign.messages.feedback import listener
from bigalign.model.table import Table
from bigalign.results.embeddings import Embeddings, Words, from_arrays
from bigalign.verbs import verb


@verb(ConvertArgs)
def convert(args: ConvertArgs) -> Embeddings:
    """Write the same words and vectors in another format.

    `only` keeps the rows named by a word list, by another embedding or by a list of words. Without
    `output` the result is lazy.
    """
    only = {} if args.only is None else {WORD_LIST: _as_input(args.only)}
    with start(args, {"input": args.input, **only}, [args.output]) as job:
        if job.is_up_to_date:
            return stored_results(job)[0]
        rows, output = job.inputs[0], job.outputs[0]
        lineage = Lineage(output, rows, "some rows" if only else "every row")
        plan = make_plan(job, None, lineage, read_once=[] if only else [rows])
        return plan.publish([_selected(plan, *job.inputs) if only else plan.read(rows)])[0]


def _as_input(only: Any) -> Any:
    if not (
        isinstance(only, list | tuple | Set | Iterator | Words) or getattr(only, "ndim", 0) == 1
    ):
        return only
    if not len(words := list(map(str, only))):
        raise Error("--only is empty. List the words to keep.")
    return from_arrays(words, np.zeros((len(words), 1), np.float16))


def _selected(plan: Plan, rows: Input, listed: Input) -> Table:
    if "position" in (rows.header.key_type, listed.header.key_type):
        raise Error("--only picks rows by their words. Name a matrix's word list with #words=FILE.")
    table = plan.read(rows)
    vocabulary = vocabulary_of(plan.run, table, rows.key_column)
    if isinstance(listed.reader, KeyListReader):
        listed.reader.settle(vocabulary)
    words = plan.read(listed, expect_repeats=True)
    index = match_listed(plan.run, table, words)
    if not index.pairs:
        first = quote(words.words(range(1))[0].as_py())
        raise Error(
            f"{rows.name} has none of the words in {listed.name}, whose first is {first}. "
            "Give one word to a line, in the same case."
        )
    listener.get().note(f"Found {index.pairs:,} of the {len(words):,} words listed.")
    return Selected(plan.run, index, matched)
