"""Keys of any Arrow type as the text by which rows are paired, and back."""

from __future__ import annotations

import re
from uuid import UUID

import pyarrow as pa

from bigalign.table import KeyType

KEY_NAME = re.compile(r"(?i)(.*[ _])?(word|token|term|key|(uu)?id|index|name|label|text)s?")
_UUIDS = (pa.uuid(), pa.binary(16))  # Some writers leave out the logical type.


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _is_bytes(kind: pa.DataType) -> bool:
    varying = (pa.binary(), pa.large_binary(), pa.binary_view())
    return kind in varying or pa.types.is_fixed_size_binary(kind)


def key_type_of(kind: pa.DataType) -> KeyType | None:
    """None for a type that can't hold keys."""
    kind = _plain(kind)
    if pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and not kind.scale):
        return "integer"
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view(), *_UUIDS)
    return "text" if is_text or _is_bytes(kind) else None


def as_words(keys: pa.Array | pa.ChunkedArray) -> pa.Array:
    keys = keys.combine_chunks() if isinstance(keys, pa.ChunkedArray) else keys
    keys = keys.dictionary_decode() if pa.types.is_dictionary(keys.type) else keys
    if keys.type in _UUIDS:
        raw = getattr(keys, "storage", keys).to_pylist()
        return pa.array([key and str(UUID(bytes=key)) for key in raw], pa.string())
    if _is_bytes(keys.type):  # What looks like an escape is escaped too, so no two keys merge.
        raw = [key and key.replace(b"\\x", b"\\x5cx") for key in keys.to_pylist()]
        return pa.array([key and key.decode(errors="backslashreplace") for key in raw], pa.string())
    return keys.cast(pa.string())


def as_keys(words: pa.Array, kind: pa.DataType) -> pa.Array:
    """The inverse of `as_words`. Raises ValueError for a word that the type can't hold."""
    if pa.types.is_dictionary(kind):
        return as_keys(words, kind.value_type).dictionary_encode().cast(kind)
    if kind in _UUIDS:
        return pa.array([UUID(word).bytes for word in words.to_pylist()], kind)
    if _is_bytes(kind):
        return pa.array(list(map(_unescaped, words.to_pylist())), kind)
    return words.cast(kind)


def _unescaped(word: str) -> bytes:
    return re.sub(rb"\\x([0-9a-f]{2})", lambda found: bytes([int(found[1], 16)]), word.encode())
