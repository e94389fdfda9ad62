"""Several embeddings in one space: their maps onto the first or onto their mean, and that mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bigalign.algorithms.fit import Fit, fit_map
from bigalign.algorithms.merge import with_new_words, with_nullable_columns, with_shared_words
from bigalign.algorithms.pairing import join_pairs
from bigalign.engine.operations.join import Matches, join
from bigalign.engine.operations.merge import Weighted
from bigalign.engine.operations.reduce import spread_of
from bigalign.engine.operations.select import Selected
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.staging import checkpoint
from bigalign.engine.tables import mapped
from bigalign.errors import Error
from bigalign.feedback import warn
from bigalign.formats.dictionary import Dictionary
from bigalign.geometry import blending
from bigalign.geometry.affine import IDENTITY, Affine, Solution
from bigalign.geometry.chains import followed_by
from bigalign.mapping import Map
from bigalign.options import FitOptions
from bigalign.table import Table

_MOST_ROUNDS = 50
_SETTLED = 1e-3  # The change in a map, relative to its size, below which the consensus stands.


class Ensemble:
    def __init__(self, run: Run, tables: list[Table], weights: Sequence[float]) -> None:
        self._run, self._tables, self._weights = run, tables, weights
        # The first fit and the first merge move the same rows, so they share the work.
        self._first_pairing = join_pairs(run, tables[1], tables[0])

    def onto_first(self, options: FitOptions, dictionary: Dictionary | None) -> list[Fit]:
        """A map for each of the other tables."""
        first, *others = self._tables
        return [
            fit_map(
                self._run, table, first, options, dictionary, None if n else self._first_pairing
            )
            for n, table in enumerate(others)
        ]

    def onto_consensus(self, options: FitOptions) -> list[Fit]:
        """Generalised Procrustes: fit every table onto the mean, take the mean again, and repeat.
        A mean is shorter than its parts, so each round restores the length of the first."""

        def mean_of(maps: list[Map]) -> tuple[Table, np.ndarray, float]:
            mean = checkpoint(self._run, self.mean(maps, "union"))
            return mean, *spread_of(self._run, mean, centred=options.shift or options.center)

        mean, _, first_spread = mean_of([fit.map for fit in self.onto_first(options, None)])
        maps: list[Map] = []
        for _ in range(_MOST_ROUNDS):
            before = maps
            fits = [fit_map(self._run, table, mean, options) for table in self._tables]
            mean, centre, spread = mean_of(maps := [fit.map for fit in fits])
            keeps_scale = options.scale == "none" or not spread
            factor = 1.0 if keeps_scale else (first_spread / spread) ** 0.5
            restore = Affine(factor * np.eye(len(centre)), centre * (1 - factor))
            mean, maps = mapped(mean, restore), [_rescaled(each, restore, factor) for each in maps]
            if before and all(map(_is_settled, maps, before)):
                break
        else:
            warn(
                f"The consensus had not settled in {_MOST_ROUNDS} rounds. The inputs agree little."
            )
        return [replace(fit, map=mapping) for fit, mapping in zip(fits, maps, strict=True)]

    def mean(self, maps: Sequence[Map], vocabulary: str) -> Table:
        """A running weighted mean, one table at a time. The maps belong to the last tables."""
        transforms = [IDENTITY] * (len(self._tables) - len(maps)) + [*map(_into_target_frame, maps)]
        first = self._shared() if vocabulary == "shared" else self._tables[0]
        total: Table = Weighted(
            mapped(with_nullable_columns(first), transforms[0]), self._weights[0]
        )
        for n, table in enumerate(self._tables[1:], 1):
            if n > 1:  # Or a task would hold a group of rows from every table at once.
                total = checkpoint(self._run, total)
            is_joined = n == 1 and vocabulary != "shared"
            pairing = self._first_pairing if is_joined else join_pairs(self._run, table, total)
            total = with_shared_words(
                total, pairing, transforms[n], self._weights[n], blending.mean
            )
            if vocabulary == "union":
                total = with_new_words(total, pairing, transforms[n], self._weights[n])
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


def _into_target_frame(mapping: Map) -> Affine:
    """Each centred fit has a centre of its own. Without it, all share the target's frame."""
    solution = mapping._solution
    centre = solution.target.offset
    return (
        solution.source if centre is None else followed_by(solution.source, Affine(None, -centre))
    )


def _rescaled(mapping: Map, restore: Affine, factor: float) -> Map:
    solution = mapping._solution
    source = followed_by(followed_by(_into_target_frame(mapping), restore), solution.target)
    rescaled = Solution(source, solution.target, solution.scale * factor)
    statistics = replace(mapping._contents.statistics, scale=rescaled.scale)
    return Map(replace(mapping._contents, solution=rescaled, statistics=statistics, sums=None))


def _is_settled(mapping: Map, before: Map) -> bool:
    change = np.linalg.norm(mapping.matrix - before.matrix)
    return bool(change <= _SETTLED * np.linalg.norm(mapping.matrix))
