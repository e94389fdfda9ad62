"""The counts of `track`'s eras as tables, and the check that every word has one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.options import CheckedFit
from bigalign.checks.control_and_counts import missing_counts
from bigalign.checks.refusal import refuse
from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.lookup import find_rows
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.staging import Part, Staged, stage_batches
from bigalign.lists.counts import Counts
from bigalign.messages.errors import Error, quote
from bigalign.model.keys import other_spellings
from bigalign.model.table import Batch, Header, KeyType, Table
from bigalign.tracking.series import Series

_JUDGED_WORDS = 1000
_TOO_MANY = 2.0**63  # For the column `least_count`.


def read_counts(
    run: Run, files: Sequence[Counts | None], eras: Sequence[Table], ignore_case: bool
) -> dict[int, Table]:
    """Copy files of counts to scratch space as tables of one dimension, by their eras' numbers."""
    given = {number: file for number, file in enumerate(files) if file}
    scratch = run.scratch() if given else None
    parts = run.map("Reading counts", partial(_stage, scratch), [*given.values()], unit="files")
    tables: dict[int, Table] = {}
    for (number, file), part in zip(given.items(), parts, strict=True):
        era, header = eras[number], Header(file.name, 0, 1, np.dtype(float))
        typed = Staged(header, [part], scratch)
        work = partial(_stage_respelt, scratch, typed, era.header.key_type)
        # A word's first row is used, so one that is there as typed keeps its own count.
        respelt = run.map("Reading counts", work, run.groups(typed))
        tables[number] = counts = Staged(header, [part, *respelt], scratch)
        first = era.words(range(min(len(era), era.step, _JUDGED_WORDS)))
        is_missing = find_rows(run, counts, first, ignore_case=ignore_case, exact=True) == NO_ROW
        if is_missing.mean() > 0.5:
            raise Error(
                f"{file.name} lacks most of the first words of {era.header.name}. "
                f"{_remedy(run, counts, first.filter(is_missing))}"
            )
    return tables


def require_counted(
    run: Run, series: Series, counts: dict[int, Table], options: CheckedFit
) -> None:
    """Refuse words without counts, which would be judged against words of another frequency."""
    if not counts or not (found := series.uncounted(run, list(counts))).words:
        return
    era = found.examples[0][0]
    words = [word for its_era, _, word in found.examples if its_era == era]
    name, shown = series.bundle.headers[era].name, ", ".join(map(quote, words))
    if era in counts:
        cause = f"{counts[era].header.name} lacks {shown} of {name}"
        remedy = _remedy(run, counts[era], pa.array(words))
    else:
        cause, remedy = f"{name} has {shown}, but no #counts=", "Give each era its own counts."
    refuse([missing_counts(name, found.words, tuple(words), cause, remedy)], options)


def _remedy(run: Run, counts: Table, missing: pa.Array) -> str:
    if (find_rows(run, counts, missing, ignore_case=True, exact=True) != NO_ROW).mean() > 0.5:
        return "The counts have them in another case: pass --ignore-case, or spell them alike."
    return "Give each era counts for all its words, spelt as they are there, or drop #counts=."


def _stage(scratch: Scratch | None, counts: Counts) -> Part:
    """Stage a file of counts, and refuse numbers that no corpus gives."""

    def batches() -> Iterator[Batch]:
        remedy, most = "Give the number of times that each word occurs, or drop #counts=.", 0.0
        for words, found in counts:
            if (most := found.max(initial=most)) >= _TOO_MANY:
                word = quote(words[found.argmax()].as_py())
                raise Error(f"{counts.name}: {most:g} is too large a count for {word}. {remedy}")
            yield Batch(words, found[:, None])
        if not most:
            raise Error(f"{counts.name} has no count above 0. {remedy}")

    return stage_batches(scratch, batches())


def _stage_respelt(scratch: Scratch | None, counts: Table, key_type: KeyType, group: range) -> Part:
    """Stage some counts again, under the other spellings of their words."""

    def batches() -> Iterator[Batch]:
        for rows in counts.steps(group):
            words, values = counts.words(rows), counts.vectors(rows)
            for spelt in other_spellings(words, key_type):
                differs = pc.not_equal(spelt, words).to_numpy(zero_copy_only=False)
                yield Batch(spelt.filter(differs), values[differs])

    return stage_batches(scratch, batches())
