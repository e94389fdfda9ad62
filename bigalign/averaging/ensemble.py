"""Several embeddings in one space: their maps onto the first or onto their mean, and that mean."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from bigalign.arguments.options import FitOptions
from bigalign.checks.refusal import all_passed, catching_refusals
from bigalign.engine.pairing.bundle import Bundle
from bigalign.engine.pairing.join import Matches, join
from bigalign.engine.pairing.merge import Merge, Weighted
from bigalign.engine.pairing.select import Selected
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.staging import checkpoint
from bigalign.engine.tables.views import mapped
from bigalign.fitting.fit_map import Fitted, fit_map
from bigalign.fitting.pair_rules import join_pairs
from bigalign.geometry import blending
from bigalign.geometry.affine import IDENTITY, Solution
from bigalign.geometry.chains import followed_by, into_target_frame
from bigalign.lists.dictionary import Dictionary
from bigalign.messages.errors import Error
from bigalign.model.table import Table
from bigalign.results.derived_maps import with_solution
from bigalign.results.mapping import Map
from bigalign.unifying.consensus import find_consensus
from bigalign.updating.folding import with_new_words, with_nullable_columns, with_shared_words


class Ensemble:
    def __init__(self, run: Run, tables: list[Table], weights: Sequence[float]) -> None:
        self._run, self._tables, self._weights = run, tables, weights
        # The first fit and the first merge move the same rows, so they share the work.
        self._first_pairing = join_pairs(run, tables[1], tables[0])

    def onto_first(
        self, options: FitOptions, dictionary: Dictionary | None, vocabulary: str
    ) -> list[Fitted]:
        """Fit a map from each of the other tables onto the first."""
        first, *others = self._tables
        fit = partial(catching_refusals(fit_map), writes_unpaired=vocabulary == "union")
        return all_passed(
            [
                fit(
                    self._run, table, first, options, dictionary, None if n else self._first_pairing
                )
                for n, table in enumerate(others)
            ]
        )

    def onto_consensus(self, fits: list[Fitted], options: FitOptions) -> list[Map]:
        """Refine the fits onto the first table into maps onto the mean of all.

        The first table gets a map only if it is scaled too.
        """
        bundle = Bundle(self._run, self._tables, ignore_case=options.ignore_case)
        starts = [None, *((0, fit) for fit in fits)]
        found = find_consensus(self._run, bundle, starts, options, self._weights)
        centring = fits[0].map.solution.target
        first, *others = (
            Solution(followed_by(each.source, centring), centring, each.scale) for each in found
        )
        maps = [with_solution(fit.map, each) for fit, each in zip(fits, others, strict=True)]
        return maps if first.scale == 1 else [Map.unfitted(first), *maps]

    def mean(self, maps: Sequence[Map], vocabulary: str) -> Table:
        """Return the weighted mean of the mapped tables. The maps belong to the last tables."""
        moves = [IDENTITY] * (len(self._tables) - len(maps)) + [
            into_target_frame(each.solution) for each in maps
        ]
        first = self._shared() if vocabulary == "shared" else self._tables[0]
        total: Table = Weighted(mapped(with_nullable_columns(first), moves[0]), self._weights[0])
        for n in range(1, len(self._tables)):
            if n > 1:  # Or a task would hold a group of rows from every table at once.
                total = checkpoint(self._run, total)
            is_joined = n == 1 and vocabulary != "shared"
            pairing = (
                self._first_pairing if is_joined else join_pairs(self._run, self._tables[n], total)
            )
            total = with_shared_words(
                total, pairing, Merge(moves[n], self._weights[n], blending.mean)
            )
            if vocabulary == "union":
                total = with_new_words(total, pairing, moves[n], self._weights[n])
        return total

    def _shared(self) -> Table:
        shared, *others = self._tables
        for table in others if shared.header.key_type != "position" else []:
            index = join(self._run, shared, table, skip_zeros=True)
            shared = Selected(self._run, index, Matches.paired)
            if not len(shared):
                raise Error(
                    f"No word of {table.header.name} is in all the inputs. Use --vocabulary union."
                )
        return shared
