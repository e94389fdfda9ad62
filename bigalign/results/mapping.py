"""The public `Map`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bigalign.arguments.options import check_choice
from bigalign.engine.tables.arrays import is_dask_array, map_rows
from bigalign.files.faults import explained
from bigalign.files.input_file import require_present, split_settings
from bigalign.files.location import Location
from bigalign.files.survey import consulting
from bigalign.formats.lance.versions import Version, is_lance
from bigalign.formats.zarr.store import Store
from bigalign.formats.zarr.store_writing import stored_maps
from bigalign.geometry import chains
from bigalign.geometry.affine import Affine, Solution, working_type
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.sketch import Sketch
from bigalign.maps import mapfile
from bigalign.maps.verdict import Statistics, verdict
from bigalign.messages.errors import Error, UsageError, counted
from bigalign.model.table import float_type
from bigalign.report.rendering import render


class Map:
    """A fitted transform, `rows @ matrix + offset`. Get one from `fit` or `Map.load`.

    Printing it gives the verdict of its fit.
    """

    def __init__(self, contents: mapfile.Contents) -> None:
        self.contents = contents  # What its file holds.
        self._cast: dict[tuple[str, np.dtype], Affine] = {}  # A cast costs more than one query.

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Map:
        """Load a map from its file, or from a store or a Lance version that holds one."""
        name, settings = split_settings(os.fspath(path))
        location = Location.of(name)
        with explained(), consulting([location.survey()]):
            require_present(location)
            has_versions = location.is_folder() and is_lance(location)
            if unused := settings.keys() - ({"version"} if has_versions else set()):
                raise UsageError(f"{location} is read for its map alone. Drop #{min(unused)}=.")
            if location.is_folder():
                if has_versions:
                    maps = Version(location, settings.get("version")).maps()
                else:
                    maps = [] if (store := Store.open(location)) is None else stored_maps(store)
                if len(maps) != 1:
                    raise Error(
                        f"{location} is a folder that holds {counted(len(maps), 'map')}. Name a "
                        "map file first, or a store that align, apply or update wrote."
                    )
                return cls(mapfile.parse(maps[0], location))
            with location.open() as file:
                return cls(mapfile.load(file, str(location)))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        mapfile.require_map_name(location := Location.of(path))
        with explained():
            if location.exists() and not overwrite:
                raise Error(f"{location} exists. Pass overwrite=True, or choose another name.")
            location.write(self.to_bytes(), sync="now")

    def transform(self, rows: Any, *, side: str = "source") -> Any:
        """Map one vector or a matrix of rows. NumPy in, NumPy out; Dask in, Dask out.

        A row of zeros is a missing word, and stays zeros.
        """
        rows = rows if is_dask_array(rows) else np.asarray(rows)
        transform = self.transform_of(side, rows.shape[-1] if rows.ndim else 0, "The input")
        dtype = working_type(float_type(rows.dtype))
        if (side, dtype) not in self._cast:
            self._cast[side, dtype] = transform.astype(dtype)
        move = partial(_moved_words, self._cast[side, dtype])
        if is_dask_array(rows):
            return map_rows(rows.astype(dtype), move, self.dim, dtype)
        return move(rows.astype(dtype, copy=False))

    def inverse(self) -> Map:
        """Return the map that takes mapped rows back, unless this one loses information."""
        inputs, sketches = self.contents.inputs[::-1], self.contents.sketches[::-1]
        if self.two_sided:  # Its rows come from a space that neither input was in.
            inputs, sketches = [], []
        return self.unfitted(chains.inverse(self.solution), inputs, sketches)

    def then(self, following: Map) -> Map:
        """Return one map that does this one and then `following`."""
        following.transform_of("source", self.dim, "The first map's output")
        first, second = self.contents, following.contents
        ends = first.sketches[:1] + second.sketches[1:]
        return self.unfitted(
            chains.compose(first.solution, second.solution),
            first.inputs + second.inputs if first.inputs and second.inputs else [],
            ends if len(ends) == 2 else [],
        )

    @property
    def solution(self) -> Solution:
        """The transform of each side, as the engine applies them."""
        return self.contents.solution

    def to_bytes(self) -> bytes:
        """Return the content of the map's file."""
        return mapfile.dump(self.contents)

    @classmethod
    def unfitted(
        cls,
        solution: Solution,
        inputs: Sequence[dict[str, Any]] = (),
        sketches: Sequence[Sketch] = (),
    ) -> Map:
        """Return a map that has no fit of its own, because it is derived from others."""
        statistics = Statistics(scale=solution.scale)
        return cls(mapfile.Contents(solution, {}, statistics, [*inputs], sketches=[*sketches]))

    def transform_of(self, side: str, dim: int, name: str) -> Affine:
        """Return one side's transform, and refuse an input of another dimension."""
        check_choice("side", side, ("source", "target"))
        transform: Affine = getattr(self.solution, side)
        expected = self.dim if transform.matrix is None else len(transform.matrix)
        if dim != expected:
            raise Error(
                f"{name} has {dim:,} dimensions, and the map's {side} has {expected:,}. Use the "
                "map that was fitted on this embedding."
            )
        return transform

    @property
    def matrix(self) -> np.ndarray:
        return self.solution.source.dense_matrix(0)

    @property
    def offset(self) -> np.ndarray:
        return self.solution.source.dense_offset(self.dim)

    @property
    def two_sided(self) -> bool:
        """Whether the target moves too, by `target_matrix` and `target_offset`."""
        return self.solution.two_sided

    @property
    def target_matrix(self) -> np.ndarray | None:
        return self.solution.target.dense_matrix(self.dim) if self.two_sided else None

    @property
    def target_offset(self) -> np.ndarray | None:
        return self.solution.target.dense_offset(self.dim) if self.two_sided else None

    @property
    def normalize_input(self) -> bool:
        return self.solution.source.normalize_input

    @property
    def normalize_output(self) -> bool:
        return self.solution.source.normalize_output

    @property
    def dim(self) -> int:
        """The dimension of mapped rows."""
        return int(self.matrix.shape[1])

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.contents.options)

    @property
    def pairs(self) -> int:
        return self.contents.statistics.pairs

    @property
    def scale(self) -> float:
        return self.contents.statistics.scale

    @property
    def rmse(self) -> float | None:
        return self.contents.statistics.rmse

    @property
    def method(self) -> str | None:
        """Under `method="auto"`, the one that won. None for a map derived from others."""
        return self.options.get("method")

    @property
    def outlier_share(self) -> float | None:
        """Of the pairs, those that disagree with the rest."""
        return self.contents.statistics.outlier_share

    @property
    def held_out(self) -> HeldOut:
        """Its `cosine` and `precision` are None when there were too few pairs to hold any out."""
        return self.contents.statistics.held_out

    def __str__(self) -> str:
        return verdict(self.contents.statistics)

    def _repr_html_(self) -> str:
        return render("results/map.html", map=self)

    def __repr__(self) -> str:
        sides = ", two-sided" if self.two_sided else ""
        shape = f"{len(self.matrix)} to {self.dim} dimensions{sides}"
        return f"<bigalign.Map: {shape}, {self.pairs:,} pairs>"


def _moved_words(transform: Affine, rows: np.ndarray) -> np.ndarray:
    """Transform the vectors along the last axis of an array of any shape."""
    moved = transform.of_words(rows.reshape(-1, rows.shape[-1]))
    return moved.reshape(*rows.shape[:-1], moved.shape[1])


def as_map(given: Map | str | os.PathLike[str]) -> Map:
    if isinstance(given, str | os.PathLike):
        return Map.load(given)
    if not isinstance(given, Map):
        raise Error(f"Expected a Map or the path of one, and got a {type(given).__name__}.")
    return given
