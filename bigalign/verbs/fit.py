from dataclasses import fields

from bigalign.arguments.options import FitOptions, flag
from bigalign.arguments.signatures import FitArgs
from bigalign.checks.input_spaces import require_side
from bigalign.fitting.fit_needs import fit_needs
from bigalign.fitting.job_map import fitted_map, keep_only_fitted_rows
from bigalign.job.job import start
from bigalign.job.plan import make_plan
from bigalign.messages.errors import Error
from bigalign.results.mapping import Map, as_map
from bigalign.verbs import verb

# These say which pairs to take or when to stop, so they may differ from batch to batch.
_FREE_OPTIONS = (
    "dictionary",
    "fit_top",
    "ignore_case",
    "min_precision",
    "robust",
    "no_robust",
    "outliers",
    "max_outliers",
)


@verb(FitArgs)
def fit(args: FitArgs) -> Map:
    """Fit the map that takes `source` into the space of `target`, and save it to `output`.

    With `extend`, the pairs are added to those of an earlier map, whose data isn't needed.
    """
    previous = None if args.extend is None else as_map(args.extend)
    with start(args, {"source": args.source, "target": args.target}, map_file=args.output) as job:
        source, target = job.inputs
        if previous:
            _check_extension(previous, args)
            previous.transform_of("source", source.header.dim, source.name)
            previous.transform_of("target", target.header.dim, target.name)
        needs = fit_needs(args, source.header, target.header)
        plan = make_plan(job, needs, read_whole=job.inputs if args.pairs_all_over else ())
        if previous:
            require_side(job, previous, "source", source, plan.read(source))
            require_side(job, previous, "target", target, plan.read(target))
        keep_only_fitted_rows(plan, target, args)
        return job.save_map(fitted_map(plan, args, source, target, previous=previous))


def _check_extension(old: Map, options: FitOptions) -> None:
    if old.contents.sums is None:
        raise Error(
            "The map to extend holds no moments: it was derived from other maps, or fitted with "
            "rcsls, --refine or --unsupervised, which need the rows. Fit afresh on all the pairs."
        )
    for each in fields(FitOptions):
        name, was = each.name, old.options.get(each.name, each.default)
        if name == "shift" and old.contents.statistics.offset_gain:
            continue  # The data chose it, and will choose again.
        if name not in _FREE_OPTIONS and getattr(options, name) != was:
            how = f"with {flag(name)}" if was else f"without {flag(name)}"
            how = how if each.type is bool else f"with {flag(name)} {was}"
            raise Error(f"The map to extend was fitted {how}. Give the same options again.")
