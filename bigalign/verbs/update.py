from dataclasses import replace
from functools import partial

import pyarrow as pa

from bigalign.arguments.signatures import UpdateArgs
from bigalign.checks.other_columns import other_columns_apart
from bigalign.checks.refusal import refuse
from bigalign.checks.requests import cut_base
from bigalign.engine.tables.views import View
from bigalign.fitting.job_map import fitted_map
from bigalign.fitting.pair_rules import PairRule, join_pairs
from bigalign.formats.shared.draft import DraftFile
from bigalign.job.inputs import Input
from bigalign.job.job import locked
from bigalign.job.outcome import Outcome
from bigalign.job.plan import Plan, stored_results
from bigalign.messages.errors import Error
from bigalign.model.table import Table
from bigalign.results.embeddings import Embeddings
from bigalign.results.mapping import Map
from bigalign.updating.anchors import keep_anchor
from bigalign.updating.batches import (
    BatchedJob,
    PendingFile,
)
from bigalign.updating.change_feed import feed_of, feed_writer
from bigalign.updating.folding import with_nullable_columns
from bigalign.updating.in_place import keyed_table
from bigalign.updating.night import (
    Update,
    anchor_cosine,
    apply_update,
    no_shared_keys,
    pair_update,
    split_off,
)
from bigalign.updating.night_inputs import NightInputs
from bigalign.updating.removal import Removal
from bigalign.updating.repeated_keys import pairs_to_revise
from bigalign.verbs import verb


@verb(UpdateArgs)
def update(args: UpdateArgs) -> Embeddings:
    """Align `new` onto `base`, append its new words, and "blend", "keep" or "replace" the words
    that both have. The space doesn't move, and rows keep their order.

    Without `output` the result is lazy, unless `in_place` commits it to a Lance `base`. Its
    `summary` says what changed.
    """
    removal = Removal(args.remove)
    named = {"base": args.base, "update": args.new, "anchor": args.anchor}
    with locked(
        args,
        {role: given for role, given in named.items() if given is not None},
        [] if args.in_place else [args.output],
        files=[args.changes],
        map_file=args.save_map,
        digests={} if args.remove is None else {"remove": removal.digest},
        in_place=args.in_place,
        draft=DraftFile if args.batch is None else partial(PendingFile, str(args.batch)),
    ) as job:
        job.open_inputs()
        night = NightInputs(job, args, removal)
        batch = BatchedJob(night, partial(_rehearsal, night))
        if finished := batch.finish_earlier_try():
            return finished
        job.claim()
        if job.is_up_to_date:
            return stored_results(job)[0]
        job.last_checks.append(partial(keep_anchor, job))
        return _apply(night, batch)


def _apply(night: NightInputs, batch: BatchedJob) -> Embeddings:
    job, args, base = night.job, night.args, night.job.inputs[0]
    (output,), (feed,) = job.outputs, job.files
    write_feed, plan = feed_writer(job, feed) if feed else None, night.plan
    if batch.is_in_base:
        new, old, keys = None, plan.read(base, extras=True), pa.array([], pa.string())
    else:
        new, (old, keys) = night.new, night.rows_and_removals(base)
    if old.header.is_limited:
        refuse([cut_base(base.name)], args)
    marks = batch.marks_after(old.header.batches)

    changes, maps = _changes(plan, args, old, keys, new)
    unread = base.header.rows - len(old) if args.in_place else 0
    if not len(changes.table) + unread:
        raise Error(f"--remove names every row of {base.name}. Check the keys.")
    if write_feed:
        write_feed(plan.finished(output, feed_of(changes)))
    changes = replace(changes, table=View(changes.table, batches=marks))
    left = changes.summary["left"] + unread
    summary = changes.summary | {"left": left, "batch": batch.name, "applied": not batch.is_in_base}
    return plan.publish_changes(changes, Outcome(maps, summary), len(changes.table) + unread)


def _rehearsal(night: NightInputs, table: Input) -> Update:
    """Compute what the night would change in a table, without writing it."""
    # A heavy row hardly moves in a blend, however far the new one is from it.
    args = replace(night.args, existing="replace") if night.args.existing == "blend" else night.args
    return _changes(night.plan, args, *night.rows_and_removals(table), night.new)[0]


def _changes(
    plan: Plan, args: UpdateArgs, old: Table, keys: pa.Array, night: Table | None
) -> tuple[Update, list[Map]]:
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
    if not (pairing.count or anchors or job.dictionary or args.induces_pairs or args.ignore_case):
        raise no_shared_keys(pairing)
    measured = {}
    if anchors:
        keyed = keyed_table(run, anchors[0])
        fixed = keyed.read(args, [night], []) if keyed else plan.read(anchors[0])
        rule = PairRule(job.dictionary, args.ignore_case, args.fit_top)
        anchored = join_pairs(run, night, fixed, rule)
        mapping = fitted_map(plan, args, new, anchors[0], pairing=anchored, tables=(night, fixed))
        measured["anchor_cosine"] = anchor_cosine(anchored, kept, mapping, args)
    else:
        mapping = fitted_map(plan, args, new, base, pairing=pairing, tables=(night, kept))
    job.save_map(mapping)
    if pairing.extras and (job.outputs[0].keeps_columns or args.changes is not None):
        refuse(other_columns_apart(run, pairing.source, kept), args, mapping)
    changes = apply_update(kept, removed, args, pairing, revising, mapping)
    return replace(changes, summary=changes.summary | measured), [mapping]
