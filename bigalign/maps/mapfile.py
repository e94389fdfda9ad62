"""Map format 1: one .npz, with no pickle."""

from __future__ import annotations

import io
import json
import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from bigalign.files.location import Location
from bigalign.files.unsupported import MAP_MEMBERS
from bigalign.geometry.affine import IDENTITY, Affine, Solution
from bigalign.geometry.moments import Moments, Side
from bigalign.geometry.sketch import Sketch
from bigalign.geometry.sums import Sums
from bigalign.maps.verdict import Statistics
from bigalign.messages.errors import Error, UsageError
from bigalign.model.table import MAX_DIM

FORMAT = 1
_SIDES = ("source", "target")
_OTHER_FORMATS = re.compile(
    r"(?i)\.(onnx|ort|safetensors|npy|pth?|pkl|pickle|joblib|h5|hdf5|mat|pb|tflite|gguf|jsonl?|"
    r"[ct]sv|txt|vec|parquet|zarr|lance|gz|zst|xz|bz2)$"
)
_LARGEST_MEMBER = 8 * MAX_DIM**2 + 4096


@dataclass(frozen=True)
class Contents:
    solution: Solution
    options: dict[str, Any] = field(default_factory=dict)
    statistics: Statistics = field(default_factory=Statistics)
    inputs: list[dict[str, Any]] = field(default_factory=list)  # Names and fingerprints.
    sums: Sums | None = None
    sketches: list[Sketch] = field(default_factory=list)  # Of the source's space and the target's.


def parse(content: bytes, location: Location) -> Contents:
    """Load a map from the bytes that a store or a table at `location` keeps."""
    return load(io.BytesIO(content), str(location))


def dump(contents: Contents) -> bytes:
    source, target = contents.solution.source, contents.solution.target
    assert source.matrix is not None
    dim = source.matrix.shape[1]
    arrays: dict[str, Any] = {
        "format": FORMAT,
        "matrix": source.matrix,
        "offset": source.dense_offset(dim),
        "normalize_input": source.normalize_input,
        "normalize_output": source.normalize_output,
        "options": json.dumps(contents.options),
        "statistics": json.dumps(asdict(contents.statistics)),
        "inputs": json.dumps(contents.inputs),
    }
    if contents.solution.two_sided:
        arrays |= {
            "target_matrix": target.dense_matrix(dim),
            "target_offset": target.dense_offset(dim),
        }
    for side, sketch in zip(_SIDES, contents.sketches, strict=False):
        arrays |= {f"{side}_{name}": part for name, part in vars(sketch).items()}
    for prefix, moments in vars(contents.sums or Sums()).items():
        if moments:
            arrays |= {
                f"{prefix}_{name}": getattr(moments, name) for name in ("count", "weight", "cross")
            }
            for side in _SIDES:
                parts = vars(getattr(moments, side)).items()
                arrays |= {
                    f"{prefix}_{side}_{name}": part for name, part in parts if part is not None
                }
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def require_map_name(location: Location) -> None:
    """Refuse to save a map under a name that promises another format than npz."""
    if found := _OTHER_FORMATS.search(location.name):
        raise UsageError(
            f"{location}: a map is saved as npz, not as {found[1]}. End its name in .npz. "
            "`bigalign export` turns it into ONNX or safetensors."
        )


def holds_map(location: Location) -> bool:
    """Return whether a file is a saved map, whatever its name."""
    with suppress(zipfile.BadZipFile), location.open() as file:
        return file.read(2) == b"PK" and MAP_MEMBERS.issubset(zipfile.ZipFile(file).namelist())
    return False


def load(file: Any, name: str) -> Contents:
    try:
        if any(entry.file_size > _LARGEST_MEMBER for entry in zipfile.ZipFile(file).infolist()):
            raise ValueError("an array in it is too large")
        file.seek(0)
        with np.load(file, allow_pickle=False) as arrays:
            if (version := int(arrays["format"])) != FORMAT:
                raise Error(
                    f"{name} has map format {version}, and this bigalign reads format {FORMAT}. "
                    "Upgrade bigalign."
                )
            return _contents(arrays)
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        MemoryError,
        TypeError,
        ValueError,
    ) as error:
        cause = str(error.args[0] if error.args else error).rstrip(".")
        raise Error(
            f"{name} is not a bigalign map, or is damaged ({cause}). Make one with `bigalign fit`."
        ) from None


def _contents(arrays: Any) -> Contents:
    flags = bool(arrays["normalize_input"]), bool(arrays["normalize_output"])
    source = _affine(arrays["matrix"], arrays["offset"], *flags)
    target = IDENTITY
    if "target_matrix" in arrays:
        target = _affine(arrays["target_matrix"], arrays["target_offset"], *flags)
        if np.array_equal(target.dense_matrix(0), np.eye(len(arrays["offset"]))):
            target = Affine(None, target.dense_offset(len(arrays["offset"])), *flags)
    options, statistics, inputs = (
        json.loads(str(arrays[name])) for name in ("options", "statistics", "inputs")
    )
    statistics = Statistics.from_json(statistics)
    sums = Sums(_moments(arrays, "plain"), _moments(arrays, "weighted"))
    solution = Solution(source, target, statistics.scale)
    sketches = [found for side in _SIDES if (found := _sketch(arrays, side, statistics.pairs))]
    return Contents(solution, options, statistics, inputs, sums if sums.count else None, sketches)


def _sketch(arrays: Any, side: str, pairs: int) -> Sketch | None:
    if f"{side}_pattern" in arrays:
        names = (each.name for each in fields(Sketch) if f"{side}_{each.name}" in arrays)
        parts = {name: arrays[f"{side}_{name}"] for name in names}
        return Sketch(rows=int(parts.pop("rows")), **parts)
    if f"{side}_direction" in arrays:
        return Sketch.of_mean_direction(arrays[f"{side}_direction"], pairs)
    return None


def _affine(matrix: np.ndarray, offset: np.ndarray, *flags: bool) -> Affine:
    matrix, offset = np.asarray(matrix, float), np.asarray(offset, float)
    if matrix.ndim != 2 or offset.shape != matrix.shape[1:]:
        raise ValueError("its matrix and offset have shapes that disagree")
    if not (np.isfinite(matrix).all() and np.isfinite(offset).all()):
        raise ValueError("it holds NaN or infinity")
    return Affine(matrix, offset if offset.any() else None, *flags)


def _moments(arrays: Any, prefix: str) -> Moments | None:
    if f"{prefix}_count" not in arrays:
        return None
    source, target = (
        Side(arrays[f"{side}_mean"], float(arrays[f"{side}_spread"]), arrays.get(f"{side}_gram"))
        for side in (f"{prefix}_source", f"{prefix}_target")
    )
    count, weight, cross = (arrays[f"{prefix}_{name}"] for name in ("count", "weight", "cross"))
    return Moments(int(count), float(weight), source, target, cross)
