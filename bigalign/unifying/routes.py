"""Which member of a hub each input's dictionary leads to."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np

from bigalign.checks import limits
from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.lookup import find_rows
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import head
from bigalign.fitting.frequent_words import lists_frequent_first
from bigalign.fitting.methods.induction import FREQUENT_ROWS
from bigalign.lists.dictionary import Dictionary
from bigalign.messages.errors import UsageError, quote
from bigalign.messages.finding import Finding
from bigalign.model.table import Table


def in_order_of_fitting(routes: Mapping[str, str], members: Collection[str]) -> list[str]:
    """Order the inputs that have a #to=, so that each comes after the one that it leads to."""
    for name, to in routes.items():
        if to not in members:
            raise UsageError(
                f"{quote(name)} has #to={to}, and there is no such input. Name one of "
                f"{', '.join(each for each in members if each != name)}."
            )
    try:
        order = list(TopologicalSorter({name: [to] for name, to in routes.items()}).static_order())
    except CycleError as circle:
        raise UsageError(
            f"#to= leads in a circle: {', '.join(circle.args[1])}. Give one of them a dictionary "
            "with the hub."
        ) from None
    return [name for name in order if name in routes]


def other_language(
    run: Run, name: str, dictionary: Dictionary, hub: Table, others: Mapping[str, Table]
) -> Finding | None:
    """Find that a dictionary's translations are another member's words far more than the hub's."""

    def share_in(table: Table) -> float:
        # A large vocabulary has the words of many languages, but not among its frequent ones.
        words = head(table, FREQUENT_ROWS) if lists_frequent_first(run, table) else table
        rows = find_rows(run, words, dictionary.target, ignore_case=True, exact=True)
        return float(np.mean(rows != NO_ROW))

    if (limit := limits.GAIN_FROM_OTHER_MEMBER * (own := share_in(hub))) > 1 or not others:
        return None
    share, best = max((share_in(table), member) for member, table in others.items())
    if share <= max(limit, limits.LEAST_SHARE_FOUND):
        return None
    cause = (
        f"{dictionary.name} seems to lead from {name} to {best}, and not to the hub: {share:.0%} "
        f"of its translations are common words of {best}, and {own:.0%} of {hub.header.name}."
    )
    way_out = f"Add to={best} to the settings of {name}, as in #to={best},dictionary=FILE."
    return Finding("other-language", (name,), cause, way_out, share, limit)
