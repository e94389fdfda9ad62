"""The public `Map`."""

from __future__ import annotations

import io
import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bigalign.arguments.options import check_choice
from bigalign.engine.arrays import is_dask_array, map_rows
from bigalign.formats.lance import Version, is_lance
from bigalign.geometry import chains
from bigalign.geometry.affine import Affine, Solution, working_type
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.sketch import Sketch
from bigalign.messages.errors import Error, counted
from bigalign.model.table import float_type
from bigalign.report.rendering import render
from bigalign.results import mapfile
from bigalign.results.verdict import Statistics, verdict
from bigalign.storage.faults import explained
from bigalign.storage.files import require_present, split_settings
from bigalign.storage.location import Location
from bigalign.store.reading import Store
from bigalign.store.writing import stored_maps


class Map:
    """A fitted transform, `rows @ matrix + offset`. Get one from `fit` or `Map.load`.

    Printing it gives the verdict of its fit.
    """

    def __init__(self, contents: mapfile.Contents) -> None:
        self._contents = contents
        self._cast: dict[tuple[str, np.dtype], Affine] = {}  # A cast costs more than one query.

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Map:
        """Load a map from its file, or from a store or a Lance version that holds one."""
        name, settings = split_settings(os.fspath(path))
        location = Location.of(name)
        with explained():
            require_present(location)
            if location.is_folder():
                if is_lance(location):
                    maps = maps_in(Version(location, settings.get("version")).maps(), location)
                else:
                    maps = [] if (store := Store.open(location)) is None else maps_of(store)
                if len(maps) != 1:
                    raise Error(
                        f"{location} is a folder that holds {counted(len(maps), 'map')}. Name a "
                        "map file first, or a store that align, apply or update wrote."
                    )
                return maps[0]
            with location.open() as file:
                return cls(mapfile.load(file, str(location)))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        mapfile.require_map_name(location := Location.of(path))
        with explained():
            if location.exists() and not overwrite:
                raise Error(f"{location} exists. Pass overwrite=True, or choose another name.")
            location.write(self._dump(), sync="now")

    def transform(self, rows: Any, *, side: str = "source") -> Any:
        """Map one vector or a matrix of rows. NumPy in, NumPy out; Dask in, Dask out.

        A row of zeros is a missing word, and stays zeros.
        """
        rows = rows if is_dask_array(rows) else np.asarray(rows)
        transform = self._side(side, rows.shape[-1] if rows.ndim else 0, "The input")
        dtype = working_type(float_type(rows.dtype))
        if (side, dtype) not in self._cast:
            self._cast[side, dtype] = transform.astype(dtype)
        move = partial(_moved_words, self._cast[side, dtype])
        if is_dask_array(rows):
            return map_rows(rows.astype(dtype), move, self.dim, dtype)
        return move(rows.astype(dtype, copy=False))

    def inverse(self) -> Map:
        """Return the map that takes mapped rows back, unless this one loses information."""
        inputs, sketches = self._contents.inputs[::-1], self._contents.sketches[::-1]
        if self.two_sided:  # Its rows come from a space that neither input was in.
            inputs, sketches = [], []
        return self._derived(chains.inverse(self._solution), inputs, sketches)

    def then(self, following: Map) -> Map:
        """Return one map that does this one and then `following`."""
        following._side("source", self.dim, "The first map's output")
        first, second = self._contents, following._contents
        ends = first.sketches[:1] + second.sketches[1:]
        return self._derived(
            chains.compose(first.solution, second.solution),
            first.inputs + second.inputs if first.inputs and second.inputs else [],
            ends if len(ends) == 2 else [],
        )

    @property
    def _solution(self) -> Solution:
        return self._contents.solution

    def _dump(self) -> bytes:
        return mapfile.dump(self._contents)

    def _dual(self) -> Map:
        solution = self._solution
        return self._derived(
            Solution(
                chains.dual(solution.source), chains.dual(solution.target), 1 / solution.scale
            ),
            [],
            [],
        )

    def _normalized(self) -> Map:
        return Map(replace(self._contents, solution=self._solution.normalized()))

    def _with_solution(self, solution: Solution) -> Map:
        """Return this map with another transform, which its moments no longer give."""
        statistics = replace(self._contents.statistics, scale=solution.scale)
        return Map(replace(self._contents, solution=solution, statistics=statistics, sums=None))

    def _onto_moved(self, transform: Affine, target_map: Map) -> Map:
        """Return this map as one `transform`, onto its target as `target_map` leaves that."""
        own, moved = self._with_solution(Solution(transform))._contents, target_map._contents
        return Map(
            replace(
                own,
                options=own.options | {"fixed_target": True},
                inputs=[own.inputs[0], moved.inputs[1]],
                sketches=[own.sketches[0], moved.sketches[1]],
            )
        )

    def _fitted_on(self, *inputs: dict[str, Any]) -> Map:
        return Map(replace(self._contents, inputs=[*self._contents.inputs, *inputs]))

    @staticmethod
    def _derived(solution: Solution, inputs: list[dict[str, Any]], sketches: list[Sketch]) -> Map:
        statistics = Statistics(scale=solution.scale)
        return Map(mapfile.Contents(solution, {}, statistics, inputs, sketches=sketches))

    def _side(self, side: str, dim: int, name: str) -> Affine:
        """Return one side's transform, and refuse an input of another dimension."""
        check_choice("side", side, ("source", "target"))
        transform: Affine = getattr(self._solution, side)
        expected = self.dim if transform.matrix is None else len(transform.matrix)
        if dim != expected:
            raise Error(
                f"{name} has {dim:,} dimensions, and the map's {side} has {expected:,}. Use the "
                "map that was fitted on this embedding."
            )
        return transform

    @property
    def matrix(self) -> np.ndarray:
        return self._solution.source.dense_matrix(0)

    @property
    def offset(self) -> np.ndarray:
        return self._solution.source.dense_offset(self.dim)

    @property
    def two_sided(self) -> bool:
        """Whether the target moves too, by `target_matrix` and `target_offset`."""
        return self._solution.two_sided

    @property
    def target_matrix(self) -> np.ndarray | None:
        return self._solution.target.dense_matrix(self.dim) if self.two_sided else None

    @property
    def target_offset(self) -> np.ndarray | None:
        return self._solution.target.dense_offset(self.dim) if self.two_sided else None

    @property
    def normalize_input(self) -> bool:
        return self._solution.source.normalize_input

    @property
    def normalize_output(self) -> bool:
        return self._solution.source.normalize_output

    @property
    def dim(self) -> int:
        """The dimension of mapped rows."""
        return int(self.matrix.shape[1])

    @property
    def options(self) -> dict[str, Any]:
        return dict(self._contents.options)

    @property
    def pairs(self) -> int:
        return self._contents.statistics.pairs

    @property
    def scale(self) -> float:
        return self._contents.statistics.scale

    @property
    def rmse(self) -> float | None:
        return self._contents.statistics.rmse

    @property
    def method(self) -> str | None:
        """Under `method="auto"`, the one that won. None for a map derived from others."""
        return self.options.get("method")

    @property
    def outlier_share(self) -> float | None:
        """Of the pairs, those that disagree with the rest."""
        return self._contents.statistics.outlier_share

    @property
    def held_out(self) -> HeldOut:
        """Its `cosine` and `precision` are None when there were too few pairs to hold any out."""
        return self._contents.statistics.held_out

    def __str__(self) -> str:
        return verdict(self._contents.statistics)

    def _repr_html_(self) -> str:
        return render("map.html", map=self)

    def __repr__(self) -> str:
        sides = ", two-sided" if self.two_sided else ""
        shape = f"{len(self.matrix)} to {self.dim} dimensions{sides}"
        return f"<bigalign.Map: {shape}, {self.pairs:,} pairs>"


def _moved_words(transform: Affine, rows: np.ndarray) -> np.ndarray:
    """Transform the vectors along the last axis of an array of any shape."""
    moved = transform.of_words(rows.reshape(-1, rows.shape[-1]))
    return moved.reshape(*rows.shape[:-1], moved.shape[1])


def maps_of(store: Store) -> list[Map]:
    return maps_in(stored_maps(store), store.location)


def maps_in(contents: list[bytes], location: Location) -> list[Map]:
    return [Map(mapfile.load(io.BytesIO(each), str(location))) for each in contents]


def as_map(given: Map | str | os.PathLike[str]) -> Map:
    if isinstance(given, str | os.PathLike):
        return Map.load(given)
    if not isinstance(given, Map):
        raise Error(f"Expected a Map or the path of one, and got a {type(given).__name__}.")
    return given
