import os
import re
from typing import Any

from bigalign.arguments.options import CheckedFit, CheckOptions, FitOptions
from bigalign.arguments.signatures import UnifyArgs
from bigalign.engine.running.budget import Budget
from bigalign.engine.running.list_memory import PAIR_BYTES, Lists
from bigalign.engine.tables.views import mapped
from bigalign.files.faults import explained
from bigalign.formats.shared.sink import Sink
from bigalign.formats.zarr.zarr_writer import StoreSink
from bigalign.job.inputs import Input
from bigalign.job.job import Job, start
from bigalign.job.named_inputs import NamedInput, named_inputs, require_distinct_names
from bigalign.job.outcome import Outcome
from bigalign.job.plan import Lineage, Plan, make_plan
from bigalign.lists.dictionary import load_dictionary
from bigalign.messages.errors import UsageError, quote
from bigalign.model.table import Table
from bigalign.results.embeddings import Embeddings
from bigalign.results.mapping import Map
from bigalign.unifying.hub import Hub, Spoke, unify_needs
from bigalign.unifying.hub_folder import HubFolder
from bigalign.unifying.routes import in_order_of_fitting
from bigalign.verbs import verb


class Unified(dict[str, Embeddings]):
    """The result of `unify`: each input's embeddings by its name, with its map as `.map`."""


@verb(UnifyArgs)
def unify(args: UnifyArgs) -> Unified:
    """Put a list of embeddings, or a dict of them by name, into one space around the first.

    Without `output` the results are lazy.
    """
    named = named_inputs(args.inputs, "dictionary")
    names = [each.name for each in named]
    with explained(), HubFolder.opened(args.output, adds=args.add, dry_run=args.dry_run) as folder:
        hub_name, method = folder.hub() if folder and args.add else (names[0], "orthogonal")
        _require_usable(args, named, hub_name)
        reserve = Lists(Budget.of(args.memory, 1).most).reserve(PAIR_BYTES)
        dictionaries = {e.name: load_dictionary(e.file, reserve) for e in named if e.file}
        inputs = {f"input {each.name}": each.given for each in named}
        earlier = list(folder.members()) if folder and args.add else []
        earlier = [name for name in earlier if name != hub_name and name not in names]
        routes = {each.name: each.to for each in named if each.to and each.to != hub_name}
        in_order_of_fitting(routes, dict.fromkeys([hub_name, *names, *earlier]))  # Or refuse them.
        members = {
            f"member {name}": _store(args, name) for name in earlier if name in routes.values()
        }
        with start(
            args,
            {"hub": _store(args, hub_name)} | inputs | members if args.add else inputs,
            [_store(args, name) for name in names],
            reads=[each.file for each in named],
            digests={"names": " ".join(names)}
            | {f"to {name}": str(to) for name, to in routes.items()}
            | {f"dictionary {name}": each.fingerprint() for name, each in dictionaries.items()},
        ) as job:
            if folder and not args.dry_run:
                folder.keep_one_space(job, names)
            chosen: Any = args.changed(FitOptions) | {"method": args.method or method}
            options = CheckedFit(**chosen, **args.changed(CheckOptions))
            given = job.inputs[args.add :][: len(names)]
            spokes = [
                Spoke(name, each, output, dictionaries.get(name), routes.get(name))
                for name, each, output in zip(names, given, job.outputs, strict=True)
            ][not args.add :]
            plan = _plan(job, options, given, spokes)
            own = None if args.add else job.outputs[0]
            hub = Hub(
                plan, options, job.inputs[0], own, spokes, folder.stores(earlier) if folder else {}
            )

            maps, summary = hub.maps(), {"hub": hub_name, "method": options.method}
            outcomes = [Outcome([job.save_map(m)], summary, hub.space_after(m)) for m in maps]
            tables = [_rows(plan, *each) for each in zip(given, job.outputs, maps, strict=True)]
            results = plan.publish_each(tables, outcomes)
            hub.forget_saved_maps()
            return Unified(zip(names, results, strict=True))


def _plan(job: Job, options: CheckedFit, given: list[Input], spokes: list[Spoke]) -> Plan:
    hub = job.inputs[0].header
    lineages = [Lineage(*each, dim=hub.dim) for each in zip(job.outputs, given, strict=True)]
    return make_plan(job, unify_needs(options, hub, spokes), *lineages)


def _rows(plan: Plan, given: Input, output: Sink, mapping: Map) -> Table | None:
    """Return an input's mapped rows, or None if an earlier run has written them all."""
    if isinstance(output, StoreSink) and output.has_all_rows():
        return None
    return mapped(plan.read(given), mapping.solution.source)


def _store(args: UnifyArgs, name: str) -> str | None:
    return None if args.output is None else f"{os.fspath(args.output).rstrip('/')}/{name}.zarr"


def _require_usable(args: UnifyArgs, named: list[NamedInput], hub_name: str) -> None:
    require_distinct_names([hub_name] * args.add + [each.name for each in named])
    for each in named:
        if re.search(r"^\.|[/\\#\x00-\x1f]", each.name):
            raise UsageError(f"{quote(each.name)} can't name a store. Give another with #name=.")
        if each.file and args.unsupervised:
            raise UsageError("--unsupervised uses no pairs. Drop it, or #dictionary=.")
    if (named[0].file or named[0].to) and not args.add:
        raise UsageError(
            f"The first input, {quote(hub_name)}, is the hub, with which the others' dictionaries "
            "pair. Put the hub first, without #dictionary= or #to=."
        )
