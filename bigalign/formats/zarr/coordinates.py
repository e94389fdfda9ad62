"""Finding the array of a Zarr group that holds a matrix's keys, by shapes and dimension names."""

from __future__ import annotations

import re

from bigalign.formats.zarr.decoding import ZarrArray
from bigalign.messages.errors import Error, choose_one, quote
from bigalign.model.keys import KEY_NAME

_FEATURES = re.compile(r"(?i)(.*_)?(dim(ension)?|feature|component|embedding|vector)s?")


def along(matrix: ZarrArray, axis: int, arrays: dict[str, ZarrArray]) -> dict[str, ZarrArray]:
    """Return the arrays that have one value for each of the matrix's rows (axis 0) or columns."""
    name = matrix.dimensions[axis]
    return {
        key: array
        for key, array in sorted(arrays.items())
        if array.shape == (matrix.shape[axis],)
        and (not name or array.dimensions[0] in (None, name))
    }


def find_keys(
    name: str, settings: dict[str, str], matrix: ZarrArray, arrays: dict[str, ZarrArray]
) -> str | None:
    """Return the name of the array that holds the matrix's keys, or None to pair by position."""
    if settings.get("key") == "" or ("words" in settings and "key" not in settings):
        return None
    down, across = (dimension or "" for dimension in matrix.dimensions)
    rows = along(matrix, 0, arrays)
    keys = [key for key, array in rows.items() if array.can_hold_keys]
    if "key" not in settings:
        labels = [key for key, a in along(matrix, 1, arrays).items() if a.can_hold_keys]
        if (
            (labels := [key for key in labels if key not in rows])
            and not (KEY_NAME.fullmatch(down) or _FEATURES.fullmatch(across))
            and (not keys or KEY_NAME.fullmatch(across) or _FEATURES.fullmatch(down))
        ):
            raise Error(
                f"{name}: {quote(labels[0])} labels the columns, so the matrix may be transposed. "
                "Write it with a row to a word, or add #key=NAME; an empty #key= pairs by position."
            )
        if unfit := [k for k in rows if k not in keys and (k == down or KEY_NAME.fullmatch(k))]:
            raise Error(
                f"{name}: {quote(unfit[0])} may be the key, but holds floats or times. Write it as "
                "strings or integers, or add #key=NAME; an empty #key= pairs by position."
            )
        if not keys:
            return None
    is_text = down in keys and rows[down].dtype.kind not in "iu"
    return choose_one(name, settings, "key", "array of words", keys, down if is_text else None)
