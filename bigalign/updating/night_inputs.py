"""Planning an update and reading its inputs, each only when it is first needed."""

from functools import cached_property

import pyarrow as pa

from bigalign.arguments.signatures import UpdateArgs
from bigalign.checks.refusal import refuse
from bigalign.checks.requests import no_weights
from bigalign.engine.running import memory
from bigalign.engine.running.memory import Needs
from bigalign.formats.shared.sink import Sink
from bigalign.formats.zarr.zarr_writer import StoreSink
from bigalign.job.inputs import Input
from bigalign.job.job import Job
from bigalign.job.plan import Lineage, Plan, make_plan
from bigalign.messages.errors import Error, UsageError
from bigalign.model.table import Table
from bigalign.updating.folding import merge_needs
from bigalign.updating.in_place import columns_to_carry, keyed_table, table_to_change
from bigalign.updating.removal import Removal, keys_to_remove

_MAY_HOLD_WEIGHTS = ("zarr", "parquet", "lance", "delta", "frame", "array")


class NightInputs:
    """The rows and keys that an update reads. Any input may be a pipe, so each is read once."""

    def __init__(self, job: Job, args: UpdateArgs, removal: Removal) -> None:
        self.job, self.args, self.removal = job, args, removal
        self._new = None if args.new is None else job.inputs[1]
        self._keyed = table_to_change(job.run, job.inputs[0]) if args.in_place else None
        self._listed = removal.open(job)
        self._needs_columns = args.changes is not None or args.batch is not None
        self._read: dict[Input, tuple[Table, pa.Array]] = {}

    @cached_property
    def plan(self) -> Plan:
        return _plan(self.job, self.args)

    @cached_property
    def new(self) -> Table | None:
        return self.plan.read(self._new, extras=self._needs_columns) if self._new else None

    def rows_and_removals(self, given: Input) -> tuple[Table, pa.Array]:
        """Return the rows of a table that the night may touch, and the keys to remove from it."""
        if given not in self._read:
            new = self.new
            rows = self._keyed or self.plan.read(given, extras=self._needs_columns)
            keys = keys_to_remove(self.job.run, self._listed, given, rows, new)
            if not isinstance(rows, Table):
                named = [keys, new] if new else [keys]
                rows = rows.read(self.args, named, columns_to_carry(given, self._new))
            self._read[given] = rows, keys
        return self._read[given]


def _plan(job: Job, args: UpdateArgs) -> Plan:
    (base, *others), (output,) = job.inputs, job.outputs
    new, anchors = others[:1], others[1:]
    if args.batch is not None and not output.holds_batches:
        raise UsageError(f"{output.location} can't record --batch. Write Zarr, Parquet or Lance.")
    if anchors and anchors[0].header.dim != base.header.dim:
        raise Error(
            f"The anchor {anchors[0].name} has {anchors[0].header.dim} dimensions and {base.name} "
            f"has {base.header.dim}. Name an earlier version or copy of BASE."
        )
    if args.existing == "blend":
        _require_weights(base, output, args)
    shares_chunks = (
        base.source.format == "zarr" and isinstance(output, StoreSink) and args.existing == "keep"
    )
    revising = Needs(per_task=85 * memory.MB)  # A chunk, its new rows, and the steps of a blend.
    return make_plan(
        job,
        (merge_needs(args, new[0].header, base.header) if new else Needs()) | revising,
        Lineage(
            output,
            base,
            "every word" if shares_chunks or args.in_place else "every row",
            exact=True,
        ),
        *(Lineage(output, each, "every word") for each in new),
        looked_up=[base] * args.in_place + [each for each in anchors if keyed_table(job.run, each)],
    )


def _require_weights(base: Input, output: Sink, args: UpdateArgs) -> None:
    """Refuse a blend between files without weights: chained, the last night counts for half."""
    if output.holds_weights or base.source.format in _MAY_HOLD_WEIGHTS or base.header.weighted:
        output.needs_weights("the next update needs for its running mean")
    else:
        refuse([no_weights(base.name)], args)
