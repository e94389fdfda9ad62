"""An update's --batch: the same data under the same name is applied once, and other data never."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from bigalign.algorithms.update import Changes
from bigalign.arguments.options import ReadOptions
from bigalign.arguments.signatures import UpdateArgs
from bigalign.checks.refusal import refuse
from bigalign.checks.requests import reused_batch, unconfirmed_retry
from bigalign.engine.merging.hashing import digest_of
from bigalign.engine.running.run import Run
from bigalign.job.job import Job
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.feedback import listener
from bigalign.model.table import BatchMark, Header, Table
from bigalign.sources.inputs import Input
from bigalign.steps.removal import Removal

# How far rounding alone moves a row, as a share of its length.
_OF_A_FIT, _OF_INTEGERS = 1e-4, 0.03


def mark_of(run: Run, args: UpdateArgs, new: Table | None, removal: Removal) -> BatchMark | None:
    """Return the batch's name with a digest of its rows and its removals."""
    if args.batch is None:
        return None
    content = digest_of(run, new) if new else None, removal.digest
    return BatchMark(str(args.batch), hashlib.sha256(repr(content).encode()).hexdigest()[:16])


def is_applied(
    mark: BatchMark | None, table: Header, args: UpdateArgs, rehearse: Callable[[], Changes]
) -> bool:
    """Return whether the table holds this batch, and refuse a name that it holds for other data.

    Where the name has no digest, `rehearse` gives what the batch would still change in the table.
    """
    digests = dict(table.batches)
    if mark is None or mark.name not in digests:
        return False
    if digests[mark.name] is None:
        if left := _left_to_do(rehearse(), table, args):
            refuse([unconfirmed_retry(table.name, mark.name, left)], args)
            return False
    elif digests[mark.name] != mark.digest:
        refuse([reused_batch(table.name, mark.name)], args)
        return False
    listener.get().note(
        f"{table.name} holds the batch {quote(mark.name)} already. Nothing is applied."
    )
    return True


def _left_to_do(changes: Changes, table: Header, args: UpdateArgs) -> str | None:
    """Say what the changes do beyond the rounding of stored rows, if anything."""
    if added := len(changes.added):
        return f"add {counted(added, 'row')}"
    if removed := len(changes.removed):
        return f"remove {counted(removed, 'row')}"
    rounding = (
        _OF_INTEGERS if table.integer_type else max(_OF_A_FIT, float(np.finfo(table.dtype).eps))
    )
    if changes.movement.edited or changes.movement.most > rounding + (args.min_change or 0):
        return f"change {counted(len(changes.changed), 'row')}"
    return None


def with_mark(marks: tuple[BatchMark, ...], mark: BatchMark | None) -> tuple[BatchMark, ...]:
    return (*(each for each in marks if each.name != mark.name), mark) if mark else marks


def earlier_try(job: Job, args: UpdateArgs) -> Input | None:
    """Return the job's output as an input, if a batch of this name is in it already."""
    if args.batch is None:
        return None
    if args.in_place:
        base = job.inputs[0]
        return base if str(args.batch) in dict(base.header.batches) else None
    if args.overwrite or args.output is None or args.output == "-":
        return None
    with suppress(Error):  # It is missing or unfinished.
        output = Input(os.fspath(args.output), "output", {})
        output.open(job.run, ReadOptions(), "float32", None)
        if [mark.name for mark in output.header.batches[-1:]] == [str(args.batch)]:
            return output
    return None
