"""An update's --batch: the same data under the same name is applied once, and other data never."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from bigalign.arguments.options import ReadOptions
from bigalign.arguments.signatures import UpdateArgs
from bigalign.checks.refusal import refuse
from bigalign.checks.requests import reused_batch, unconfirmed_retry
from bigalign.engine.pairing.row_hashes import digest_of
from bigalign.files.location import Location
from bigalign.formats.shared.draft import DraftFile
from bigalign.job.inputs import Input
from bigalign.job.plan import written
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.feedback import listener
from bigalign.model.table import BatchMark, Header
from bigalign.results.embeddings import Embeddings
from bigalign.updating.anchors import keep_anchor
from bigalign.updating.night import Update
from bigalign.updating.night_inputs import NightInputs

# How far rounding alone moves a row, as a share of its length.
_OF_A_FIT, _OF_INTEGERS = 1e-4, 0.03


class BatchedJob:
    """An update's job, which a retry under the same --batch finishes and never repeats.

    `rehearse` gives what the night would still change in a table, where no digest can tell.
    """

    def __init__(self, night: NightInputs, rehearse: Callable[[Input], Update]) -> None:
        self._night, self._rehearse = night, rehearse
        self._job, self._args = night.job, night.args
        self.name = None if night.args.batch is None else str(night.args.batch)

    def finish_earlier_try(self) -> Embeddings | None:
        """Return the output, if an earlier try committed this batch to it.

        That try may have been killed before it published its side files or updated the indexes.
        """
        tried = None if self._args.dry_run else self._output_with_this_name()
        if not (tried and self._is_in(tried)):
            return None
        job, (output,) = self._job, self._job.outputs
        keep_anchor(job)
        output.adopt(tried.header, self.name)
        job.finish()
        version = {} if output.version is None else {"version": output.version}
        table = written(tried.header, output.path_to_read(tried.header) or "")
        return Embeddings(table, summary={"batch": self.name, "applied": False, **version})

    @cached_property
    def is_in_base(self) -> bool:
        """Whether BASE holds the batch already, so that the output is only a copy of it."""
        return not self._args.in_place and self._is_in(self._job.inputs[0])

    def marks_after(self, marks: tuple[BatchMark, ...]) -> tuple[BatchMark, ...]:
        """Return the batches that the output will hold, given those of BASE."""
        if self.name is None or self.is_in_base:
            return marks
        others = (each for each in marks if each.name != self.name)
        return (*others, BatchMark(self.name, self._digest))

    @cached_property
    def _digest(self) -> str:
        new = self._night.new
        content = digest_of(self._job.run, new) if new else None, self._night.removal.digest
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]

    def _output_with_this_name(self) -> Input | None:
        args = self._args
        if self.name is None or args.in_place:
            return self._job.inputs[0] if self.name else None
        if args.overwrite or args.output is None or args.output == "-":
            return None
        with suppress(Error):  # It is missing or unfinished.
            output = Input(os.fspath(args.output), "output", {})
            output.open(self._job.run, ReadOptions(), "float32", None)
            if [mark.name for mark in output.header.batches[-1:]] == [self.name]:
                return output
        return None

    def _is_in(self, given: Input) -> bool:
        """Return whether a table holds this batch, and refuse a name that it has for other data."""
        table, name, digests = given.header, self.name, dict(given.header.batches)
        if name is None or name not in digests:
            return False
        if digests[name] is None:
            if left := _left_to_do(self._rehearse(given), table, self._args):
                refuse([unconfirmed_retry(table.name, name, left)], self._args)
                return False
        elif digests[name] != self._digest:
            refuse([reused_batch(table.name, name)], self._args)
            return False
        note = f"{table.name} holds the batch {quote(name)} already. Nothing is applied."
        listener.get().note(note)
        return True


class PendingFile(DraftFile):
    """A side file of a batch. It waits under a name that a retry can find, until the commit."""

    def __init__(self, batch: str, location: Location, token: str) -> None:
        super().__init__(location, token)
        self._pending = location.plus(f".{hashlib.sha256(batch.encode()).hexdigest()[:12]}.pending")

    def prepare(self) -> None:
        if self.draft.exists():
            self.draft.flush()
            self.draft.move_to(self._pending)

    def withdraw(self) -> None:
        self._pending.remove()

    def commit(self) -> None:
        if self._pending.exists():
            self._pending.move_to(self.location)


def _left_to_do(changes: Update, table: Header, args: UpdateArgs) -> str | None:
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
