"""Several embeddings in one space: their maps onto the first or onto their mean, and that mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bigalign.algorithms.fit import Fitted, fit_map
from bigalign.algorithms.fit_checks import check_fit
from bigalign.algorithms.merge import with_new_words, with_nullable_columns, with_shared_words
from bigalign.algorithms.pairing import join_pairs
from bigalign.arguments.checks import refuse
from bigalign.arguments.options import FitOptions
from bigalign.engine.fitting.reduce import spread_of
from bigalign.engine.merging.merge import Merge, Weighted
from bigalign.engine.pairing.join import Matches, join
from bigalign.engine.pairing.select import Selected
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.staging import checkpoint
from bigalign.engine.tables import mapped
from bigalign.geometry import blending
from bigalign.geometry.affine import IDENTITY, Affine, Solution
from bigalign.geometry.chains import followed_by
from bigalign.lists.dictionary import Dictionary
from bigalign.messages.errors import Error
from bigalign.model.table import Table
from bigalign.results.mapping import Map

_MOST_ROUNDS = 50
_SETTLED = 1e-3  # The change in a map, relative to its size, below which the consensus stands.


class Ensemble:
    def __init__(self, run: Run, tables: list[Table], weights: Sequence[float]) -> None:
        self._run, self._tables, self._weights = run, tables, weights
        # The first fit and the first merge move the same rows, so they share the work.
        self._first_pairing = join_pairs(run, tables[1], tables[0])

    def onto_first(self, options: FitOptions, dictionary: Dictionary | None) -> list[Fitted]:
        """Fit a map from each of the other tables onto the first."""
        first, *others = self._tables
        return [
            fit_map(
                self._run, table, first, options, dictionary, None if n else self._first_pairing
            )
            for n, table in enumerate(others)
        ]

    def onto_consensus(self, options: FitOptions) -> list[Fitted]:
        """Fit each table in turn onto the mean of the others, until no map changes.

        This is generalised Procrustes. A table is never part of its own target, which would
        flatter its verdict. A mean is shorter than its parts, so each is given the length that
        the plain average has.
        """
        fits = self.onto_first(options, None)
        for fit, table in zip(fits, self._tables[1:], strict=True):
            names = ({"name": each.header.name} for each in (table, self._tables[0]))
            check_fit(fit.map._fitted_on(*names), options)
        moves = [IDENTITY, *(_into_target_frame(fit.map) for fit in fits)]
        has_offsets = options.center or any(move.offset is not None for move in moves)
        # Every table needs an offset if one does, or its map would waver between rounds.
        each_fit = replace(
            options, shift=has_offsets and not options.center, no_shift=not has_offsets
        )
        _, plain_spread = spread_of(self._run, self._mean(moves), centred=has_offsets)

        def restoring(mean: Table) -> tuple[Affine, float]:
            centre, spread = spread_of(self._run, mean, centred=has_offsets)
            factor = (
                1.0 if options.scale == "none" or not spread else (plain_spread / spread) ** 0.5
            )
            return Affine(
                factor * np.eye(len(centre)), centre * (1 - factor) if has_offsets else None
            ), factor

        for _ in range(_MOST_ROUNDS):
            before, fits = list(moves), []
            for n, table in enumerate(self._tables):
                others = checkpoint(self._run, self._mean(moves, without=n))
                fits.append(
                    fit_map(self._run, table, mapped(others, restoring(others)[0]), each_fit)
                )
                moves[n] = _into_target_frame(fits[-1].map)
            if all(map(_is_settled, moves, before)):
                break
        else:
            fault = f"The consensus had not settled in {_MOST_ROUNDS} rounds. Drop --consensus."
            refuse([fault], options)
        restore = restoring(self._mean(moves))
        return [replace(fit, map=_rescaled(fit.map, *restore)) for fit in fits]

    def mean(self, maps: Sequence[Map], vocabulary: str) -> Table:
        """Return the weighted mean of the mapped tables. The maps belong to the last tables."""
        moves = [IDENTITY] * (len(self._tables) - len(maps)) + [*map(_into_target_frame, maps)]
        return self._mean(moves, vocabulary)

    def _mean(
        self, moves: list[Affine], vocabulary: str = "union", without: int | None = None
    ) -> Table:
        start, *rest = (n for n in range(len(self._tables)) if n != without)
        first = self._shared() if vocabulary == "shared" else self._tables[start]
        total: Table = Weighted(
            mapped(with_nullable_columns(first), moves[start]), self._weights[start]
        )
        for n in rest:
            if n != rest[0]:  # Or a task would hold a group of rows from every table at once.
                total = checkpoint(self._run, total)
            is_joined = (start, n) == (0, 1) and vocabulary != "shared"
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


def _into_target_frame(mapping: Map) -> Affine:
    """Undo a map's centring of the target, so that all maps lead into one space."""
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


def _is_settled(move: Affine, before: Affine) -> bool:
    matrix = move.dense_matrix(0)
    change = np.linalg.norm(matrix - before.dense_matrix(len(matrix)))
    return bool(change <= _SETTLED * np.linalg.norm(matrix))
