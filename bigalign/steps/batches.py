"""An update's --batch: the same data under the same name is applied once, and other data never."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress

from bigalign.arguments.checks import refuse
from bigalign.arguments.options import ReadOptions
from bigalign.arguments.signatures import UpdateArgs
from bigalign.engine.merging.hashing import digest_of
from bigalign.engine.running.run import Run
from bigalign.job.job import Job
from bigalign.messages.errors import Error, quote
from bigalign.messages.feedback import listener, warn
from bigalign.model.table import BatchMark, Header, Table
from bigalign.sources.inputs import Input
from bigalign.steps.removal import Removal


def mark_of(run: Run, args: UpdateArgs, new: Table | None, removal: Removal) -> BatchMark | None:
    """Return the batch's name with a digest of its rows and its removals."""
    if args.batch is None:
        return None
    content = digest_of(run, new) if new else None, removal.digest
    return BatchMark(str(args.batch), hashlib.sha256(repr(content).encode()).hexdigest()[:16])


def is_applied(mark: BatchMark | None, table: Header, args: UpdateArgs) -> bool:
    """Return whether the table holds this batch, and refuse a name that it holds for other data."""
    digests = dict(table.batches)
    if mark is None or mark.name not in digests:
        return False
    held = f"{table.name} holds the batch {quote(mark.name)} already"
    if digests[mark.name] is None:
        warn(f"{held}, with no digest to compare. Nothing is applied; new data needs a new name.")
    elif digests[mark.name] == mark.digest:
        listener.get().note(f"{held}. Nothing is applied.")
    else:
        refuse([f"{held}, with other data. Give each batch its own name, such as its date."], args)
        return False
    return True


def with_mark(marks: tuple[BatchMark, ...], mark: BatchMark | None) -> tuple[BatchMark, ...]:
    return (*(each for each in marks if each.name != mark.name), mark) if mark else marks


def earlier_try(job: Job, args: UpdateArgs) -> Header | None:
    """Return the header of the job's output, if a batch of this name is in it already."""
    if args.batch is None:
        return None
    if args.in_place:
        header = job.inputs[0].header
        return header if str(args.batch) in dict(header.batches) else None
    if args.overwrite or args.output is None or args.output == "-":
        return None
    with suppress(Error):  # It is missing or unfinished.
        output = Input(os.fspath(args.output), "output", {})
        output.open(job.run, ReadOptions(), "float32", None)
        if [mark.name for mark in output.header.batches[-1:]] == [str(args.batch)]:
            return output.header
    return None
