"""A key of several columns, as the one word by which rows are paired: `acme+1042`."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

JOINT = "+"
_ESCAPES = ("%", "%25"), (JOINT, "%2B")  # As in a URL, so that no two keys get the same word.


def key_columns(key: str | None, names: Collection[str]) -> list[str]:
    """Return the columns that `#key=` names. A column that has a plus in its name comes first."""
    return [] if key is None else [key] if key in names else key.split(JOINT)


def joined_key(parts: Sequence[pa.Array]) -> pa.Array:
    """Join columns of text into one word for each row. A null part makes a null word."""
    if len(parts) == 1:
        return parts[0]
    for mark, escape in _ESCAPES:
        parts = [pc.replace_substring(each, mark, escape) for each in parts]
    return pc.binary_join_element_wise(*parts, JOINT)


def key_parts(words: pa.Array, names: Sequence[str]) -> dict[str, pa.Array]:
    """Split words into the columns with these names, or raise ValueError."""
    if len(names) < 2:
        return dict.fromkeys(names, words)
    lists = pc.split_pattern(words, JOINT)
    if len(odd := words.filter(pc.not_equal(pc.list_value_length(lists), len(names)))):
        raise ValueError(f"the key {odd[0].as_py()!r} is not of the form {JOINT.join(names)}")
    parts = [pc.list_element(lists, place) for place in range(len(names))]
    for mark, escape in reversed(_ESCAPES):
        parts = [pc.replace_substring(each, escape, mark) for each in parts]
    return dict(zip(names, parts, strict=True))


def as_word(key: object) -> str:
    """Return the word for a key in Python, which is a tuple if it has several columns."""
    if not isinstance(key, tuple):
        return str(key)
    return joined_key([pa.array([str(part)]) for part in key])[0].as_py()
