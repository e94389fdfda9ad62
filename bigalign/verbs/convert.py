from collections.abc import Set
from dataclasses import replace
from typing import Any

import numpy as np

from bigalign.embeddings import Embeddings, Words, from_arrays
from bigalign.engine.operations.join import join
from bigalign.engine.operations.select import Selected, matched
from bigalign.errors import Error
from bigalign.feedback import listener
from bigalign.job.inputs import Input
from bigalign.job.job import Job, PathName
from bigalign.job.outputs import Output
from bigalign.table import Table


def convert(
    input: Any, output: PathName | None = None, *, only: Any = None, **options: Any
) -> Embeddings:
    """The same words and vectors in another format.

    `only` keeps the rows named by a word list, by another embedding or by a list of words. Takes
    the output, input and run options. Without `output` the result is lazy.
    """
    job = Job("convert", options)
    rows, result = job.input(input), job.output(output)
    wanted = None if only is None else _word_source(job, only)
    with job:
        result.expect(rows, whole=wanted is None)
        job.plan()
        result.write(lambda: rows.table if wanted is None else _only(job, rows, wanted, result))
    return result.result()


def _word_source(job: Job, only: Any) -> Input:
    if isinstance(only, list | tuple | Set | Words) or getattr(only, "ndim", 0) == 1:
        if not len(only):
            raise Error("`only` is empty. List the words to keep.")
        only = from_arrays(list(map(str, only)), np.zeros((len(only), 1), np.float16))
    wanted = job.input(only, "word list", replace(job.reading, limit=None))
    wanted.may_be_word_list = wanted.expects_repeats = True
    return wanted


def _only(job: Job, rows: Input, wanted: Input, result: Output) -> Table:
    if "position" in (rows.header.key_type, wanted.header.key_type):
        raise Error("--only picks rows by their words. Name a matrix's word list with #words=FILE.")
    links = join(job.run, rows.table, wanted.table)
    if not links.pairs:
        raise Error(f"{rows.name} has none of the words in {wanted.name}. Give one word to a line.")
    listener.get().note(f"Found {links.pairs:,} of the {len(wanted.table):,} words listed.")
    selected = Selected(job.run, links, matched)
    result.vet(selected)
    return selected
