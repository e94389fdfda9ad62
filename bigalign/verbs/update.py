from dataclasses import replace
from functools import cache, partial

import pyarrow as pa

from bigalign.algorithms.merge import merge_needs, with_nullable_columns
from bigalign.algorithms.pairing import PairRule, join_pairs
from bigalign.algorithms.repeated_keys import pairs_to_revise
from bigalign.algorithms.update import Changes, anchor_cosine, apply_update, pair_update, split_off
from bigalign.arguments.signatures import UpdateArgs
from bigalign.checks.other_columns import other_columns_apart
from bigalign.checks.refusal import refuse
from bigalign.checks.requests import cut_base, no_weights
from bigalign.engine.running import memory
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables import View
from bigalign.job.job import Job, start
from bigalign.job.plan import Lineage, Plan, make_plan, stored_results, written
from bigalign.messages.errors import Error, UsageError
from bigalign.model.table import Header, Table
from bigalign.results.embeddings import Embeddings
from bigalign.results.mapping import Map
from bigalign.sinks.sink import Findings, Sink
from bigalign.sinks.store import StoreSink
from bigalign.sources.inputs import Input
from bigalign.steps.anchors import keep_anchor
from bigalign.steps.batches import earlier_try, is_applied, mark_of, with_mark
from bigalign.steps.change_feed import feed_writer
from bigalign.steps.maps import fitted_map
from bigalign.steps.named_rows import columns_to_carry, keyed_table, table_to_change
from bigalign.steps.removal import Removal, keys_to_remove
from bigalign.verbs import verb

_MAY_HOLD_WEIGHTS = ("zarr", "parquet", "lance", "delta", "frame", "array")


@verb(UpdateArgs)
def update(args: UpdateArgs) -> Embeddings:
    """Align `new` onto `base`, append its new words, and "blend", "keep" or "replace" the words
    that both have. The space doesn't move, and rows keep their order.

    Without `output` the result is lazy, unless `in_place` commits it to a Lance `base`. Its
    `summary` says what changed.
    """
    batch, removal = None if args.batch is None else str(args.batch), Removal(args.remove)
    named = {"base": args.base, "update": args.new, "anchor": args.anchor}
    with start(
        args,
        {role: given for role, given in named.items() if given is not None},
        [] if args.in_place else [args.output],
        files=[args.changes],
        map_file=args.save_map,
        digests={} if args.remove is None else {"remove": removal.digest},
        in_place=args.in_place,
        batch=batch,
    ) as job:
        base, new = job.inputs[0], None if args.new is None else job.inputs[1]
        (output,), (feed,), run = job.outputs, job.files, job.run
        keyed = table_to_change(run, base) if args.in_place else None
        tried = earlier_try(job, args)
        if batch and not tried:
            job.claim()
        if job.is_up_to_date:
            return stored_results(job)[0]
        listed, write_feed = removal.open(job), feed_writer(job, feed) if feed else None
        plan = _plan(job, args)
        job.last_checks.append(partial(keep_anchor, job))

        night = plan.read(new, extras=bool(feed or batch)) if new else None
        mark = mark_of(run, args, night, removal)

        @cache  # The list may be a pipe, which is read only once.
        def rows_and_keys(given: Input) -> tuple[Table, pa.Array]:
            rows = keyed or plan.read(given, extras=bool(feed or batch))
            keys = keys_to_remove(run, listed, given, rows, night)
            if isinstance(rows, Table):
                return rows, keys
            named = [keys, night] if night else [keys]
            return rows.read(args, named, columns_to_carry(base, new)), keys

        def rehearse(given: Input) -> Changes:
            # A heavy row hardly moves in a blend, however far the new one is from it.
            plain = replace(args, existing="replace") if args.existing == "blend" else args
            return _changes(plan, plain, *rows_and_keys(given), night)[0]

        if tried and is_applied(mark, tried.header, args, partial(rehearse, tried)):
            return _finish_earlier_try(job, tried.header, batch)
        if tried:
            job.claim()

        if is_held := not keyed and is_applied(mark, base.header, args, partial(rehearse, base)):
            old, night, keys = plan.read(base, extras=True), None, pa.array([], pa.string())
        else:
            old, keys = rows_and_keys(base)
        if old.header.is_limited:
            refuse([cut_base(base.name)], args)

        changes, maps = _changes(plan, args, old, keys, night)
        unread = base.header.rows - len(old) if keyed else 0
        if not len(changes.table) + unread:
            raise Error(f"--remove names every row of {base.name}. Check the keys.")
        if write_feed:
            write_feed(plan.finished(output, changes.feed()))
        batches = with_mark(old.header.batches, None if is_held else mark)
        changes = replace(changes, table=View(changes.table, batches=batches))
        left = changes.summary["left"] + unread
        summary = changes.summary | {"left": left, "batch": batch, "applied": not is_held}
        return plan.publish_changes(changes, Findings(maps, summary), len(changes.table) + unread)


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


def _finish_earlier_try(job: Job, header: Header, batch: str | None) -> Embeddings:
    """Publish the side files and update the indexes, which that try may have left undone."""
    (output,) = job.outputs
    keep_anchor(job)
    output.adopt(header, batch)
    job.finish()
    version = {} if output.version is None else {"version": output.version}
    summary = {"batch": batch, "applied": False, **version}
    return Embeddings(written(header, output.path_to_read(header) or ""), summary=summary)


def _changes(
    plan: Plan, args: UpdateArgs, old: Table, keys: pa.Array, night: Table | None
) -> tuple[Changes, list[Map]]:
    """Fit the map and compute the changes. A key to remove is removed even if `night` has it."""
    job, run = plan.job, plan.run
    kept, removed = split_off(run, with_nullable_columns(old), keys)
    if night is None or not len(night := split_off(run, night, keys)[0]):
        return apply_update(kept, removed, args), []
    base, new, *anchors = job.inputs
    pairing = pair_update(run, night, kept)
    # Lance's merge needs one row to a key, and columns that weren't read can't be compared.
    may_copy = not args.in_place and bool(kept.header.columns or not base.other_columns)
    revising = pairs_to_revise(pairing, only_fills=args.existing == "keep", may_copy=may_copy)
    if args.no_align:
        return apply_update(kept, removed, args, pairing, revising), []
    measured = {}
    if anchors:
        keyed = keyed_table(run, anchors[0])
        fixed = keyed.read(args, [night], []) if keyed else plan.read(anchors[0])
        rule = PairRule(job.dictionary, args.ignore_case, args.fit_top)
        anchored = join_pairs(run, night, fixed, rule)
        mapping = fitted_map(plan, new, anchors[0], pairing=anchored, tables=(night, fixed))
        measured["anchor_cosine"] = anchor_cosine(anchored, kept, mapping, args)
    else:
        mapping = fitted_map(plan, new, base, pairing=pairing, tables=(night, kept))
    job.save_map(mapping)
    if pairing.extras and (job.outputs[0].keeps_columns or args.changes is not None):
        refuse(other_columns_apart(run, pairing.source, kept), args, mapping)
    changes = apply_update(kept, removed, args, pairing, revising, mapping)
    return replace(changes, summary=changes.summary | measured), [mapping]
