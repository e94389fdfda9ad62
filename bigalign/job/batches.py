"""An update's --batch: the same data under the same name is applied once, and other data never."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bigalign.arguments.checks import refuse
from bigalign.arguments.signatures import Open, Update
from bigalign.engine.merging.hashing import digest_of
from bigalign.engine.running.run import Run
from bigalign.job.job import start
from bigalign.job.plan import make_plan, read_back
from bigalign.job.removal import Removal
from bigalign.messages.errors import Error, quote
from bigalign.messages.feedback import listener, warn
from bigalign.model.table import BatchMark, Header, Table
from bigalign.results.embeddings import Embeddings, Written


def mark_of(run: Run, args: Update, new: Table | None, removal: Removal) -> BatchMark | None:
    """Return the batch's name with a digest of its rows and its removals."""
    if args.batch is None:
        return None
    content = digest_of(run, new) if new else None, removal.digest
    return BatchMark(str(args.batch), hashlib.sha256(repr(content).encode()).hexdigest()[:16])


def is_applied(mark: BatchMark | None, table: Header, args: Update) -> bool:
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


def holds_batch(table: Header, args: Update, inputs: dict[str, object], removal: Removal) -> bool:
    """Read NEW only to ask `is_applied`, before any output is claimed: a retry's exist already."""
    with start(replace(args, outliers=None), inputs) as job:
        new = make_plan(job).read_all(job.inputs[1:], extras=True, expect_repeats=True)
        return is_applied(mark_of(job.run, args, next(iter(new), None), removal), table, args)


def finished_output(args: Update, inputs: dict[str, object], removal: Removal) -> Embeddings | None:
    """Return the output, if an earlier try of this batch has written it."""
    if args.batch is None or args.overwrite or args.output in (None, "-"):
        return None
    path, header = os.fspath(args.output or ""), None
    with suppress(Error), start(Open(path), {"output": path}) as job:
        header = job.inputs[0].header
    is_last = header and header.batches and header.batches[-1].name == str(args.batch)
    if not (header and is_last and holds_batch(header, args, inputs, removal)):
        return None
    table = Written(header, path, partial(read_back, path, header.dtype.type))
    return Embeddings(table, summary={"batch": str(args.batch), "applied": False})
