import pyarrow as pa

from bigalign.algorithms.merge import merge_needs, with_nullable_columns
from bigalign.algorithms.update import Updated, apply_update, pair_update, split_off
from bigalign.arguments.checks import refuse
from bigalign.arguments.signatures import Update
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables import View
from bigalign.job.batches import finished_output, is_applied, mark_of, with_mark
from bigalign.job.changes import table_writer
from bigalign.job.claims import Findings
from bigalign.job.in_place import update_in_place
from bigalign.job.job import start
from bigalign.job.maps import fitted_map
from bigalign.job.plan import Lineage, Plan, make_plan, stored_results
from bigalign.job.removal import Removal, keys_to_remove
from bigalign.messages.errors import Error, UsageError
from bigalign.model.table import Table
from bigalign.results.embeddings import Embeddings
from bigalign.results.mapping import Map
from bigalign.verbs import verb


@verb(Update)
def update(args: Update) -> Embeddings:
    """Align `new` onto `base`, append its new words, and "blend", "keep" or "replace" the words
    that both have. The space doesn't move, and rows keep their order.

    Without `output` the result is lazy, unless `in_place` commits it to a Lance `base`. Its
    `summary` says what changed.
    """
    if args.in_place:
        return update_in_place(args, _update)
    batch = None if args.batch is None else str(args.batch)
    sides = {"base": args.base} | ({} if args.new is None else {"update": args.new})
    removal = Removal(args.remove)
    if (done := finished_output(args, sides, removal)) is not None:
        return done
    settings = {} if args.remove is None else {"remove": removal.digest}
    with start(
        args, sides, [args.output], files=[args.changes], map_file=args.save_map, settings=settings
    ) as job:
        if job.is_up_to_date:
            return stored_results(job)[0]
        (base, *new), (output,), (changes,) = job.inputs, job.outputs, job.files
        if batch and not output.holds_batches:
            raise UsageError(
                f"{output.location} can't record --batch. Write Zarr, Parquet or Lance."
            )
        listed = removal.listed(job, base)
        shares_chunks = base.format == "zarr" and output.holds_weights and args.existing == "keep"
        plan = make_plan(
            job,
            merge_needs(args, new[0].header, base.header) if new else Needs(),
            Lineage(output, base, "every word" if shares_chunks else "every row", exact=True),
            *(Lineage(output, each, "every word") for each in new),
        )
        write_changes = table_writer(job, changes) if changes else None
        if args.existing == "blend":
            output.needs_weights("the next update needs for its running mean")

        old, *fresh = plan.read_all([base, *new], extras=bool(changes or batch))
        if old.header.is_limited:
            fault = f"The limit would cut {base.name} too. Limit NEW alone, as NEW#limit=N."
            refuse([fault], args)
        night = fresh[0] if fresh else None
        mark = mark_of(job.run, args, night, removal)
        if is_retry := is_applied(mark, old.header, args):
            night, keys = None, pa.array([], pa.string())
        else:
            keys = keys_to_remove(job.run, listed, old, night)
        updated, maps = _update(plan, args, old, night, keys)
        if not len(updated.table):
            raise Error(f"--remove names every row of {base.name}. Check the keys.")
        if write_changes:
            write_changes(
                output.finished(updated.changes(), output.dtype_for(old.header, old.header.dtype))
            )
        batches = with_mark(old.header.batches, None if is_retry else mark)
        summary = updated.summary | {"batch": batch, "applied": not is_retry}
        return plan.publish([View(updated.table, batches=batches)], Findings(maps, summary))[0]


def _update(
    plan: Plan, args: Update, old: Table, fresh: Table | None, keys: pa.Array
) -> tuple[Updated, list[Map]]:
    """A key to remove is removed even if `fresh` has a row for it."""
    kept, removed = split_off(plan.run, with_nullable_columns(old), keys)
    pairing, maps = None, []
    if fresh is not None and len(fresh := split_off(plan.run, fresh, keys)[0]):
        pairing = pair_update(plan.run, fresh, kept)
        if not args.no_align:
            base, new = plan.job.inputs
            maps = [fitted_map(plan, new, base, pairing=pairing, tables=(fresh, kept))]
            plan.job.save_map(maps[0])
    return apply_update(kept, removed, pairing, maps[0] if maps else None, args), maps
