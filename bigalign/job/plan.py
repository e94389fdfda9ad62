"""A job that fits in memory and on disk. Rows are read and written only through its plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from bigalign.arguments.signatures import ConvertArgs
from bigalign.engine.pairing.join import join
from bigalign.engine.running import memory
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.tables.views import Mapped, Quantised, View
from bigalign.files.location import Location
from bigalign.formats.shared.sink import Sink
from bigalign.formats.zarr.store import Store
from bigalign.formats.zarr.zarr_writer import StoreSink
from bigalign.job.disk_space import has_room, require_disk
from bigalign.job.inputs import Input, read_inputs
from bigalign.job.job import Job, start
from bigalign.job.outcome import Outcome
from bigalign.messages.dry_run import DryRun, Planned, PlannedOutput
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.feedback import warn
from bigalign.model.changes import Changes
from bigalign.model.table import Header, Table
from bigalign.results.embeddings import Embeddings, Written

_REPEATS_KEPT = ", kept. Look-ups and pairing use a word's first row."


@dataclass(frozen=True)
class Lineage:
    """Which rows an output takes from an input, so that what it can't hold is refused early."""

    output: Sink
    input: Input
    takes: Literal["every row", "every word", "some rows"] = "every row"
    dim: int | None = None  # If it isn't the input's.
    columns: bool = True  # Whether the input's other columns come along.
    exact: bool = False  # Rows stay bit for bit: the type is kept, and a store shares chunks.


class Plan:
    """Reads a job's inputs and writes its outputs, once `make_plan` has found room for them."""

    def __init__(self, job: Job, lineages: Sequence[Lineage], in_place: Sequence[Input]) -> None:
        self.job, self.run, self.lineages = job, job.run, lineages
        self._tables: dict[Input, Table] = {}
        self._in_place, self._copies = in_place, dict[Store, Scratch]()

    def keep_local_copies(self, store: Store) -> None:
        """Have a remote store's chunks kept in scratch space, until the job ends."""
        scratch = self.run.scratch()
        assert scratch is not None
        self._copies[store] = scratch
        store.keep_local_copies(scratch.location)

    def _drop_local_copies(self, but_for: Sequence[Lineage] = ()) -> None:
        """Delete copies as soon as they have served, while the job waits for something else."""
        for store in self._copies.keys() - {each.input.contents for each in but_for}:
            store.keep_local_copies(None)
            del self._copies[store]

    def read(self, given: Input, *, extras: bool = False, expect_repeats: bool = False) -> Table:
        return self.read_all([given], extras=extras, expect_repeats=expect_repeats)[0]

    def read_all(
        self, inputs: Sequence[Input], *, extras: bool = False, expect_repeats: bool = False
    ) -> list[Table]:
        """Return the inputs as tables, reading each file only the first time.

        Columns beside the key and the vector are read if `extras` or an output wants them.
        """
        unread = [each for each in inputs if each not in self._tables]
        uses = {given: [each for each in self.lineages if each.input is given] for given in unread}
        wants_extras = {given: extras or any(map(_keeps_columns, uses[given])) for given in unread}
        for given in unread:
            if given.reader:
                given.reader.keeps_extras = wants_extras[given]
        for given, table in zip(unread, read_inputs(self.run, unread, self._in_place), strict=True):
            if table.header.columns and not wants_extras[given]:
                table = View(table, columns=None)
            self._tables[given] = table
            for each in uses[given]:
                if each.takes != "some rows":
                    each.output.check_words(table)
            if given.reader and table.header.key_type != "position" and not expect_repeats:
                is_merged = any(each.takes == "every word" for each in uses[given])
                self.job.last_checks.append(partial(_warn_of_repeats, self.run, table, is_merged))
        return [self._tables[each] for each in inputs]

    def publish(self, tables: Sequence[Table], outcome: Outcome | None = None) -> list[Embeddings]:
        """Write a table to each output, and end the job."""
        return self.publish_each(tables, [outcome or Outcome()] * len(tables))

    def publish_each(
        self, tables: Iterable[Table | None], outcomes: Sequence[Outcome]
    ) -> list[Embeddings]:
        """Write each output's table and outcome, and end the job. None is a whole store."""
        job, results = self.job, []
        self._drop_local_copies(but_for=self.lineages)
        for output, table, found in zip(job.outputs, tables, outcomes, strict=True):
            if table is not None:
                if (
                    output.is_text
                    and isinstance(table, Mapped)
                    and table not in self._tables.values()
                ):
                    table = View(table, is_computed=True)
                table = self.finished(output, self._checked(output, table))
                output.write(table, *self._stored_with_rows(output, found))
            results.append(None if isinstance(output, StoreSink) else table)
        self._drop_local_copies()
        job.commit()
        return [_result(job, *each) for each in zip(job.outputs, results, outcomes, strict=True)]

    def publish_changes(self, changes: Changes, outcome: Outcome, rows: int) -> Embeddings:
        """Apply an update to the job's one output, which will have `rows`, and end the job."""
        (output,) = self.job.outputs
        changes = changes.through(partial(self.finished, output))
        output.apply(changes, *self._stored_with_rows(output, outcome))
        self._drop_local_copies()
        self.job.commit()
        return _result(self.job, output, View(changes.table, rows=rows), outcome)

    def finished(self, output: Sink, table: Table) -> Table:
        """Return a table as the output will hold it, in its type and after the output options."""
        kept = next((each.input.header for each in self._into(output) if each.exact), None)
        table = output.finished(table, output.dtype_for(table.header, kept.dtype if kept else None))
        if not (kept and kept.integer_type and output.holds_integers) or output.options.dtype:
            return table
        if output.options.normalize:
            raise Error(
                f"{kept.name} holds {kept.integer_type}, and unit rows don't fit that. Drop "
                "--normalize, or write floats with -o OUT --dtype float32."
            )
        return Quantised(table, kept.integer_type)

    def _into(self, output: Sink) -> list[Lineage]:
        return [each for each in self.lineages if each.output is output]

    def _checked(self, output: Sink, table: Table) -> Table:
        if any(each.takes == "some rows" for each in self._into(output)):
            output.check_words(table)  # The inputs' words were checked if all of them come along.
        return table

    def _stored_with_rows(
        self, output: Sink, outcome: Outcome
    ) -> tuple[dict[str, Any], list[bytes], bool]:
        space = self.job.inputs[0].space if outcome.space is None else outcome.space
        record = self.job.provenance | {"summary": outcome.summary, "space": space}
        may_link = any(each.exact for each in self._into(output))
        return record, [each.to_bytes() for each in outcome.maps], may_link


def make_plan(
    job: Job,
    needs: Needs | None = None,
    *lineages: Lineage,
    looked_up: Sequence[Input] = (),
    read_once: Sequence[Input] = (),
    read_whole: Sequence[Input] = (),
) -> Plan:
    """Refuse a job that wouldn't fit in memory or on disk, before any row is read.

    `needs` are the algorithm's own. Of the inputs in `looked_up`, only a few rows will be read.
    Those in `read_once` get a single pass, and so are not worth a copy. Every row of those in
    `read_whole` will be wanted, so they can be fetched at once. A dry run ends here.
    """
    for each in lineages:
        # An output has the columns of its first input.
        first = next(other.input for other in lineages if other.output is each.output)
        carried = first.other_columns if _keeps_columns(each) and first.header.columns else []
        if others := [name for name in each.input.other_columns if name not in carried]:
            names = ", ".join(map(quote, others))
            warn(f"The output leaves out these columns of {each.input.name}: {names}.")
    compiles = any(each.reader and each.reader.is_compiled for each in job.inputs)
    compiles |= any(each.is_text for each in job.outputs)
    reading = max(each.contents.task_bytes for each in job.inputs)
    libraries = [each.source.library_megabytes for each in job.inputs]
    library = max(libraries + [each.library_megabytes for each in job.outputs]) * memory.MB
    needs = Needs(job.lists.bytes + library, reading, compiles=compiles) | (needs or Needs())

    run, read = job.run, [each for each in job.inputs if each not in looked_up]
    copied = [each for each in read if each.reader and each not in read_once]
    scratch_bytes = needs.spilled + sum(each.header.bytes for each in copied)
    kept = _remote_stores_to_keep(job, [e for e in read if e not in read_once], scratch_bytes)
    places = [run.scratch_parent, *job.places, *(p for each in job.inputs for p in each.places)]
    run.make_plan(replace(needs, is_remote=not all(place.is_local for place in places)))

    sizes = _output_sizes(lineages)
    require_disk(
        [(run.scratch_parent, each.header.bytes) for each in copied]
        + [(place.parent, size) for place, size in sizes.items()]
    )
    if job.args.dry_run:
        raise Planned(_dry_run(job, read, scratch_bytes, kept, sizes))
    plan = Plan(job, lineages, _left_in_place(job, read_once))
    for store in kept:
        plan.keep_local_copies(store)
    for whole in read_whole:
        if isinstance(whole.contents, Store) and whole.contents in kept and not whole.options.limit:
            whole.contents.download(job.downloads, range(len(whole.contents)))
    return plan


def _remote_stores_to_keep(job: Job, read_again: list[Input], scratch_bytes: int) -> list[Store]:
    """Settle where scratch space lies, and return the remote stores that it has room for too."""
    run, tables = job.run, (each.contents for each in read_again)
    if run.cluster or not has_room(run.scratch_parent, scratch_bytes):
        if not run.cluster:
            job.use_remote_scratch()
        return []
    remote = [each for each in tables if isinstance(each, Store) and not each.location.is_local]
    size = scratch_bytes + sum(each.header.bytes for each in remote)
    return remote if remote and has_room(run.scratch_parent, size) else []


def _left_in_place(job: Job, read_once: Sequence[Input]) -> Sequence[Input]:
    """Return the files that needn't be copied. A lazy result must outlive its files."""
    if job.args.copies_files or any(type(each) is Sink for each in job.outputs):
        return []
    return job.inputs if job.run.cluster else read_once


def _output_sizes(lineages: Sequence[Lineage]) -> Counter[Location]:
    sizes: Counter[Location] = Counter()
    for each in lineages:
        if each.takes == "every row" and (location := each.output.location):
            header = each.input.header
            dtype = each.output.dtype_for(header, header.dtype if each.exact else None)
            header = replace(header, dim=each.dim or header.dim, dtype=dtype)
            sizes[location] += each.output.expected_bytes(header)
    return sizes


def _dry_run(
    job: Job, read: list[Input], scratch_bytes: int, kept: list[Store], sizes: Counter[Location]
) -> DryRun:
    run, remote = job.run, [e for e in read if not all(place.is_local for place in e.places)]
    moved = sum(each.header.bytes for each in remote)
    moved += sum(size for place, size in sizes.items() if not place.is_local)
    if not run.scratch_parent.is_local:  # It is written and read, and paired rows are read again.
        moved += 2 * scratch_bytes + run.needs.spilled * bool(sizes)
    return DryRun(
        threads=run.slots,
        workers=run.cluster.worker_count if run.cluster else None,
        memory=run.memory_bytes,
        scratch=str(run.scratch_parent),
        scratch_bytes=scratch_bytes + sum(each.header.bytes for each in kept),
        input_bytes=sum(each.header.bytes for each in job.inputs),
        remote_bytes=moved,
        outputs=[PlannedOutput(str(e), sizes.get(e), e.exists()) for e in job.places],
    )


def stored_results(job: Job) -> list[Embeddings]:
    """End a job that an earlier run has finished, and return the stores that it left."""
    for mapping in job.stored.maps:
        job.save_map(mapping)
    job.commit()
    return [_result(job, output, None, job.stored) for output in job.outputs]


def _keeps_columns(lineage: Lineage) -> bool:
    return lineage.columns and lineage.output.keeps_columns and bool(lineage.input.header.columns)


def _warn_of_repeats(run: Run, table: Table, is_merged: bool) -> None:
    """Warn of rows whose word came before. Most verbs have counted them in a join by now."""
    if repeats := join(run, table, table).repeated if table.repeats is None else table.repeats:
        fate = ". Only a word's first row is merged." if is_merged else _REPEATS_KEPT
        warn(f"{table.header.name}: {counted(repeats, 'row')} with a repeated word{fate}")


def _result(job: Job, output: Sink, table: Table | None, outcome: Outcome) -> Embeddings:
    reads = []
    if isinstance(output, StoreSink):
        table = output.store
    elif table is not None and (path := output.path_to_read(table.header)):
        table = written(replace(table.header, name=str(output.location)), path)
    else:
        reads = [place for each in job.inputs for place in each.read_in_place]
    assert table is not None
    summary = outcome.summary | ({} if output.version is None else {"version": output.version})
    return Embeddings(table, outcome.maps, summary, reads)


def written(header: Header, path: str) -> Table:
    """Return a file that was just written as a table, which reads it only on demand."""
    return Written(header, path, partial(_read_back, path, header.dtype.type))


def _read_back(path: str, dtype: type) -> Table:
    with start(ConvertArgs(path, dtype=dtype), {"input": path}, [None]) as job:
        plan = make_plan(job)
        return plan.publish([plan.read(job.inputs[0], extras=True)])[0].table
