from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.arguments.signatures import CompareArgs
from bigalign.checks.input_spaces import require_one_space, require_side
from bigalign.checks.refusal import refuse
from bigalign.checks.spaces import DROP_NO_ALIGN
from bigalign.comparing.comparison import Comparison, compare_pairs, picture, with_adjusted_scores
from bigalign.comparing.comparison_report import comparison_page
from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.lookup import find_rows
from bigalign.engine.running.memory import Needs
from bigalign.fitting.fit_needs import fit_needs
from bigalign.fitting.job_map import fitted_map
from bigalign.fitting.pair_distances import SCHEMA, sort_drift
from bigalign.fitting.pair_rules import Pairing, PairRule, join_pairs, require_same_dim
from bigalign.formats.shared.streaming import write_results
from bigalign.geometry.affine import IDENTITY, Solution
from bigalign.geometry.chance import HeldOut
from bigalign.job.job import start
from bigalign.job.named_inputs import named_inputs
from bigalign.job.plan import make_plan
from bigalign.messages.feedback import warn
from bigalign.model.keys import listed_words
from bigalign.tabular.result_tables import ResultTable
from bigalign.tracking.trajectories import Trajectory, as_spelt, trajectories
from bigalign.verbs import verb


@verb(CompareArgs)
def compare(args: CompareArgs) -> Comparison:
    """Align `source` onto `target`, or take `map`, and measure how and where the two differ."""
    sides = {"source": args.source, "target": args.target}
    with start(args, sides, files=[args.report, args.drift]) as job:
        (source, target), (page, table), given = job.inputs, job.files, job.map
        form = ResultTable(
            table.location.name if table else "", SCHEMA.append(pa.field("adjusted", pa.float64()))
        )
        if given:
            given.transform_of("source", source.header.dim, source.name)
            given.transform_of("target", target.header.dim, target.name)
            if (fitted_with := given.options.get("dictionary")) and not job.dictionary:
                warn(
                    f"The map was fitted with the dictionary {fitted_with}, and words are paired "
                    "here by their spelling. Pass --dictionary to compare translations."
                )
            plan = make_plan(job, Needs(held=8 * given.matrix.nbytes))
        elif args.no_align:
            require_same_dim(source.header, target.header)
            plan = make_plan(job)
        else:
            plan = make_plan(job, fit_needs(args, source.header, target.header))

        rule = PairRule(job.dictionary, args.ignore_case)
        moving, fixed = plan.read_all(job.inputs)
        asked = as_spelt(plan.run, listed_words(args.word), [moving, fixed], args.ignore_case)
        pairing = join_pairs(plan.run, moving, fixed, rule)
        if given or args.no_align:
            refuse([pairing.swapped], args)
        if given:
            require_side(job, given, "source", source, moving)
            require_side(job, given, "target", target, fixed)
            solution, held_out, how = given.solution, HeldOut(), "Compared through the given map."
        elif args.no_align:
            require_one_space(job, job.inputs, [moving, fixed], DROP_NO_ALIGN)
            solution, held_out, how = Solution(IDENTITY), HeldOut(), "Compared as they are."
        else:
            mapping = fitted_map(plan, args, source, target, pairing=pairing)
            solution, held_out, how = mapping.solution, mapping.held_out, str(mapping)
        result, drift = compare_pairs(plan.run, pairing.gathered, solution, held_out, job.warnings)
        result = replace(result, trajectories=_follow(pairing, solution, asked))

        if page:
            names = [each.name for each in named_inputs([args.source, args.target], "")]
            names = names if len(set(names)) == 2 and names[0] != "1" else list(sides)
            words, points = picture(plan.run, pairing.gathered, solution, drift)
            page.write(comparison_page(result, how, names, words, points).encode())
        if table:
            records = sort_drift(plan.run, pairing.gathered, solution)
            scored = partial(with_adjusted_scores, records, drift.sampled)
            write_results(plan.run, form, scored, table.draft)
        return result


def _follow(pairing: Pairing, solution: Solution, words: list[str]) -> list[Trajectory]:
    """Follow words from the source into the target: by the dictionary, or else by spelling."""
    run, sides, listed = pairing.run, [pairing.source, pairing.target], listed_words(words)
    ignore_case = pairing.rule.ignore_case
    rows = np.stack([find_rows(run, side, listed, ignore_case=ignore_case) for side in sides])
    if pairing.rows is not None:
        partners = dict(pairing.rows.T[::-1].tolist())
        rows[1] = [
            other if row == NO_ROW else partners.get(row, NO_ROW) for row, other in rows.T.tolist()
        ]
    return trajectories(run, words, sides, [solution.source, solution.target], rows)
