"""The space of a hub that moves, from its two-sided fits with the first inputs: its founders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bigalign.arguments.options import FitOptions
from bigalign.engine.pairing.gather import Filtered, Gathered
from bigalign.engine.running.memory import MB, Needs
from bigalign.engine.running.run import Run
from bigalign.fitting.fit_map import Fitted
from bigalign.fitting.methods import contrastive
from bigalign.fitting.pair_rules import PairRule, join_pairs, pair_rows
from bigalign.geometry.affine import IDENTITY, Affine
from bigalign.lists.dictionary import Dictionary
from bigalign.model.table import Header, Table
from bigalign.unifying import multiway
from bigalign.unifying.generalised_procrustes import common_hub
from bigalign.unifying.training import descend_together

FOUNDERS = 5  # The cost of training them together grows with the square of their number.
_EDGE_BYTES = 24
_TILES = 60 * MB

Founder = tuple[Table, Dictionary | None, Fitted]


def founding_needs(options: FitOptions, hub: Header, founders: Sequence[Header]) -> Needs:
    if options.method not in ("auto", "contrastive") or options.fixed_target or len(founders) < 2:
        return Needs()
    most_rows = contrastive.POOL_ROWS + contrastive.MOST_PAIRS
    pools = [min(each.rows, most_rows) for each in (hub, *founders)]
    crossing = sum(min(rows, multiway.CROSS_ROWS) for rows in pools[1:]) * (len(founders) - 1) // 2
    edges = (sum(pools[1:]) + crossing) * 2 * multiway.NEGATIVES * _EDGE_BYTES
    inducing = 4 * hub.dim * 4 * max(pools)  # The copies that standardise two sides.
    return Needs(alone=_TILES + 4 * hub.dim * sum(pools) + max(edges, inducing), compiles=True)


def found_hub(
    run: Run, hub: Table, founders: Sequence[Founder], options: FitOptions
) -> tuple[Affine, dict[int, Affine]]:
    """Return the hub's transform, and by their numbers those of the founders trained with it.

    The hub stays as it is if most fits left it so.
    """
    solutions = [fit.map.solution for _, _, fit in founders]
    sides = [each.target for each in solutions if each.two_sided]
    if 2 * len(sides) < len(founders):
        return IDENTITY, {}
    with run.on_client("Solving"):
        common = common_hub(sides)
    learners = [n for n, (_, _, fit) in enumerate(founders) if _gained_from_training(fit)]
    if len(learners) < 2:
        return common, {}
    spokes = [(_kept_pairs(run, hub, founders[n], options), solutions[n]) for n in learners]
    common, *moves = descend_together(run, hub, common, spokes)
    return common, dict(zip(learners, moves, strict=True))


def _gained_from_training(fit: Fitted) -> bool:
    statistics = fit.map.contents.statistics
    return (
        statistics.method == "contrastive" and contrastive.Settings(**statistics.settings).went_well  # type: ignore[arg-type]
    )


def _kept_pairs(run: Run, hub: Table, founder: Founder, options: FitOptions) -> Gathered:
    table, dictionary, fit = founder
    if fit.induced is None:
        pairing = join_pairs(
            run, table, hub, PairRule(dictionary, options.ignore_case, options.fit_top)
        )
    else:
        pairing = pair_rows(run, table, hub, fit.induced)
    gathered = replace(pairing, only_fitted=True).gathered
    return Filtered(gathered, fit.admits) if fit.admits else gathered
