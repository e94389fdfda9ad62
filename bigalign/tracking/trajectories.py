"""Following a few words through eras in one space: their neighbours, places and similarity."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
import pyarrow as pa

from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.lookup import fetch_vectors, fetch_words, find_rows
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import in_memory
from bigalign.geometry.affine import Affine, nonzero, unit
from bigalign.geometry.best import NO_ID
from bigalign.geometry.picture import on_main_axes
from bigalign.messages.errors import Error, quote
from bigalign.model.table import Table
from bigalign.searching.exact import Search
from bigalign.tracking.change import similarity_to_first

NEIGHBOURS = 8
_LANDMARKS = 18

Point = tuple[float, float]


@dataclass(frozen=True)
class Trajectory:
    """One word in each era. Lists run over the eras, with None where the word is missing."""

    word: str
    neighbors: list[list[str] | None]  # The nearest in that era's whole vocabulary.
    similarity: list[float | None]  # The cosine to its first era, in the common space.
    places: list[Point | None]  # On a plane that it shares with the landmarks.
    landmarks: list[tuple[str, int, Point]]  # Neighbours, each with an era in which it is one.
    scores: list[float | None] | None = None  # Of a change in that era, if the word is scored.
    control_limits: list[float | None] | None = None  # From which such a score is significant.


@dataclass(frozen=True)
class Surroundings:
    """A word's moved row in one era, with its neighbours and theirs."""

    direction: np.ndarray
    neighbors: dict[str, np.ndarray]


def trajectories(
    run: Run, words: Sequence[str], eras: Sequence[Table], moves: Sequence[Affine], rows: np.ndarray
) -> list[Trajectory]:
    """Follow words whose `rows`, eras by words, are known. `moves` lead into the common space."""
    found = [surroundings(run, *era) for era in zip(eras, moves, rows, strict=True)]
    return [
        _trajectory(word, [each.get(n) for each in found])
        for n, word in enumerate(words)
        if any(n in each for each in found)
    ]


def surroundings(run: Run, era: Table, move: Affine, rows: np.ndarray) -> dict[int, Surroundings]:
    """Search an era around some rows. The result is by place in `rows`, less any missing ones."""
    if not len(known := np.flatnonzero(rows != NO_ROW)):
        return {}
    vectors = fetch_vectors(run, era, rows[known])
    search = Search(run, era, "cosine", era)
    nearest = search.nearest(in_memory(vectors), range(len(known)), NEIGHBOURS + 1).ids
    listed = nearest.clip(0).ravel()
    names = np.array(fetch_words(run, era, listed), object).reshape(nearest.shape)
    theirs = unit(move(fetch_vectors(run, era, listed))).reshape(*nearest.shape, -1)
    found = {}
    for n in np.flatnonzero(nonzero(vectors)):
        others = np.flatnonzero((nearest[n] != NO_ID) & (nearest[n] != rows[known[n]]))[:NEIGHBOURS]
        neighbors = dict(zip(names[n, others], theirs[n, others], strict=True))
        found[int(known[n])] = Surroundings(unit(move(vectors[n])), neighbors)
    return found


def _trajectory(word: str, eras: list[Surroundings | None]) -> Trajectory:
    present = {n: era for n, era in enumerate(eras) if era}
    own = np.stack([era.direction for era in present.values()])
    # Each era's nearest, then each one's second nearest, and so on.
    by_era = ([(name, n) for name in era.neighbors] for n, era in present.items())
    chosen: dict[str, int] = {}
    for name, n in filter(None, chain.from_iterable(zip_longest(*by_era))):
        if len(chosen) < max(_LANDMARKS, len(present)):
            chosen.setdefault(name, n)
    rows = np.vstack([own, *(present[n].neighbors[name] for name, n in chosen.items())])
    points = [(x, y) for x, y in on_main_axes(rows, rows).tolist()]
    cosines = similarity_to_first(own[:, None], np.ones((len(own), 1), bool))[:, 0].clip(-1, 1)
    similarity = dict(zip(present, cosines.tolist(), strict=True))
    places = dict(zip(present, points, strict=False))
    return Trajectory(
        word,
        [list(era.neighbors) if era else None for era in eras],
        [similarity.get(n) for n in range(len(eras))],
        [places.get(n) for n in range(len(eras))],
        [(*each, point) for each, point in zip(chosen.items(), points[len(own) :], strict=True)],
    )


def spellings(
    run: Run, typed: pa.Array, eras: Sequence[Table], ignore_case: bool
) -> list[str | None]:
    """Return words as the first era that has each spells it, and None for one that none has."""
    spelt: dict[int, str] = {}
    for era in eras:
        if len(spelt) < len(typed):
            rows = find_rows(run, era, typed, ignore_case=ignore_case)
            found = np.flatnonzero(rows != NO_ROW)
            spelt = (
                dict(zip(found.tolist(), fetch_words(run, era, rows[found]), strict=True)) | spelt
            )
    return [spelt.get(n) for n in range(len(typed))]


def as_spelt(run: Run, typed: pa.Array, eras: Sequence[Table], ignore_case: bool) -> list[str]:
    """Return the words of --word as the eras spell them, and refuse one that none has."""
    spelt = spellings(run, typed, eras, ignore_case)
    if None in spelt:
        missing = quote(typed[spelt.index(None)].as_py())
        raise Error(f"{missing} is in none of the inputs. Check its spelling and case.")
    return [word for word in spelt if word is not None]
