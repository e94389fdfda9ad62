"""The words that a user asks about, and the way in which the answers reach them."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import PathName
from bigalign.arguments.signatures import NeighborsArgs, TranslateArgs
from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.spelling import with_suggestions
from bigalign.engine.running.list_memory import WORD_BYTES
from bigalign.files.location import Location
from bigalign.job.job import Job
from bigalign.lists.key_lists import KeyList
from bigalign.messages.errors import Error, UsageError
from bigalign.messages.feedback import warn
from bigalign.model.keys import named_words
from bigalign.searching.checkpoints import Batches, resumable
from bigalign.searching.searcher import Searcher
from bigalign.tabular.result_tables import ResultTable

_RESULT_BYTES = 250  # As Python objects.


class AskedWords:
    """The words of --word and --words. Making it reserves memory for results that will be held."""

    def __init__(self, job: Job, args: NeighborsArgs | TranslateArgs, results_each: int) -> None:
        self._job, self.unknown = job, list[str]()
        # No Arrow array yet: the first one imports pandas, which a head start can overlap.
        self._named = named_words(args.word)
        self._listed = None if args.words is None else open_list(job, args.words)
        self.count = len(self._named) + (self._listed.entries if self._listed else 0)
        if args.output is None:
            count = self.count or job.inputs[0 if args.all else -1].header.rows
            reserve = job.lists.reserve(_RESULT_BYTES, "name an --output")
            reserve("The result", results_each * count, 0)

    def rows(self, searcher: Searcher) -> np.ndarray:
        """Return the rows of the words that the source has, and note the others as `unknown`."""
        source, words = searcher.source, self._named
        if self._listed:
            vocabulary = searcher.vocabulary(source, self._job.inputs[0].key_column)
            words = words + self._listed.read(vocabulary).to_pylist()
        if not (words := list(dict.fromkeys(words))):
            raise UsageError("The list of words is empty.")
        rows = searcher.rows_of(source, words)
        self.unknown = [word for word, row in zip(words, rows, strict=True) if row == NO_ROW]
        if self.unknown:
            lacking = with_suggestions(searcher.run, source, self.unknown)
            message = f"{source.header.name} doesn't have {lacking}."
            if source.header.is_limited:
                message += " Only the rows within --limit were searched."
            if len(self.unknown) == len(words):
                raise Error(message)
            warn(message)
        return rows[rows != NO_ROW]


def open_list(job: Job, name: Any, entry_bytes: int = WORD_BYTES) -> KeyList:
    """Open what --words gives, and reserve memory for each of its words."""
    if name is None:
        return KeyList(())
    if isinstance(name, str) and name.isalpha() and not Location.of(name).exists():
        raise Error(f"{name}: no such file. --words takes a file, and --word takes a word.")
    return KeyList(name, job.lists.reserve(entry_bytes))


def results_file(output: PathName | None) -> PathName | None:
    """Return the file that an output names, or None for standard output."""
    return None if output == "-" else output


def deliver(
    job: Job, form: ResultTable, find: Batches, output: PathName | None, *, is_long: bool
) -> tuple[list[dict[str, Any]], int]:
    """Write the results to the job's file or to standard output, or else return their rows.

    Their number is returned too. A search that `is_long` keeps its finished batches, so that it
    can resume.
    """
    (file,), sizes = job.files, list[int]()

    def written(table: pa.Table) -> pa.Table:
        sizes.append(len(table))
        return table.select(form.schema.names)

    with resumable(job, file if is_long else None, find) as found:
        if output is None:
            return (rows := [row for table in found for row in table.to_pylist()]), len(rows)
        with file.draft.create() if file else nullcontext(sys.stdout.buffer) as stream:
            form.write(stream, map(written, found))
    return [], sum(sizes)
