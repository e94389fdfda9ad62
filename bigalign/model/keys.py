"""Keys as the text by which rows are paired, and the other ways in which users spell them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from unicodedata import normalize
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.messages.errors import Error, UsageError, quote, unescaped
from bigalign.model.compound_keys import as_word, joined_key
from bigalign.model.table import KeyType

KEY_NAME = re.compile(r"(?i)(.*[ _])?(word|token|term|key|(uu)?id|index|name|label|text)s?")
_UUIDS = (pa.uuid(), pa.binary(16))  # Some writers leave out the logical type.
_WHOLE_NUMBER = r"^\+?(-?)0*(\d+)(\.(0|00|0000+)?)?$"  # 12.000 may be twelve thousand.
# From 2⁵³, which has 16 digits, a float can't tell neighbouring integers apart.
_ROUNDED = r"^-?(\d\.\d+[eE]\+\d\d|(9\d{15}|\d{17,})\.0)$"
_MOST_DIGITS = 20
_SUSPECTS = 2_000  # Of the numbers that match no key, so many are tried in other forms.


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _is_bytes(kind: pa.DataType) -> bool:
    varying = (pa.binary(), pa.large_binary(), pa.binary_view())
    return kind in varying or pa.types.is_fixed_size_binary(kind)


def key_type_of(kind: pa.DataType) -> KeyType | None:
    """Return the kind of key that an Arrow type holds, or None if it can't hold keys."""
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


def words_of(table: pa.Table, keys: Sequence[str]) -> pa.Array:
    """Return the word of each row, from the columns of its key."""
    return joined_key([as_words(table[name]) for name in keys])


def as_keys(words: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert words to keys of an Arrow type, or raise ValueError for one that doesn't fit."""
    if pa.types.is_dictionary(kind):
        return as_keys(words, kind.value_type).dictionary_encode().cast(kind)
    if kind in _UUIDS:
        return pa.array([UUID(word).bytes for word in words.to_pylist()], kind)
    if _is_bytes(kind):
        return pa.array(list(map(_unescaped, words.to_pylist())), kind)
    return words.cast(kind)


def _unescaped(word: str) -> bytes:
    return re.sub(rb"\\x([0-9a-f]{2})", lambda found: bytes([int(found[1], 16)]), word.encode())


def other_spellings(words: pa.Array, key_type: KeyType) -> list[pa.Array]:
    """Return the forms in which to seek words that aren't found as they were typed, best first.

    `500.0` is the integer 500. Some systems save é as e and an accent, and result tables escape
    control characters."""
    if key_type != "text":
        return [pc.replace_substring_regex(words, _WHOLE_NUMBER, r"\1\2")]
    may_differ = pc.match_substring_regex(words, r"[^ -~]|\\")
    plain = list(map(unescaped, words.filter(may_differ).to_pylist()))
    forms = ([normalize(form, word) for word in plain] for form in ("NFC", "NFD"))
    return [pc.replace_with_mask(words, may_differ, pa.array(form, pa.string())) for form in forms]


def find_spelled(
    words: pa.Array, key_type: KeyType, find: Callable[[pa.Array], np.ndarray]
) -> tuple[np.ndarray, pa.Array]:
    """Look each word up as it is, or else in its other spellings.

    Return what `find` gave, which is negative for a missing word, and the words as they were found.
    """
    found = find(words)
    for spelled in other_spellings(words, key_type) if (found < 0).any() else ():
        retried = (found < 0) & pc.not_equal(spelled, words).to_numpy(zero_copy_only=False)
        if retried.any():
            found[retried] = find(spelled.filter(retried))
            words = pc.if_else(retried & (found >= 0), spelled, words)
    return found, words


@dataclass(frozen=True)
class Vocabulary:
    """An embedding's keys, as a user's list meets them."""

    name: str
    key_type: KeyType
    column: str | None  # The name of their column, in a table.
    find: Callable[[pa.Array], np.ndarray]  # Negative for a word that isn't there exactly.

    def has(self, words: pa.Array) -> np.ndarray:
        return find_spelled(words, self.key_type, self.find)[0] >= 0

    def has_any(self, words: Sequence[str]) -> bool:
        return bool(words) and bool(self.has(pa.array(words, pa.string())).any())

    def keys_for(self, words: pa.Array, listed_in: str) -> pa.Array:
        """Return the keys that these words name, as the embedding spells them."""
        found, spelled = find_spelled(words, self.key_type, self.find)
        self._refuse_mangled(words, found < 0, listed_in)
        return spelled.filter(found >= 0)

    def _refuse_mangled(self, words: pa.Array, is_missing: np.ndarray, listed_in: str) -> None:
        """Refuse ids that have lost digits or zeros by being handled as numbers."""
        remedy = "Export the ids as text, or take this one out"
        is_mangled = pc.match_substring_regex(words, _ROUNDED)
        if self.key_type == "integer":
            is_number = pc.match_substring_regex(words, r"^-?\d[\d.,'\pZ]*$")
            is_whole = pc.match_substring_regex(words, _WHOLE_NUMBER)
            is_mangled = pc.or_(is_mangled, pc.and_not(is_number, is_whole))
        else:
            is_mangled = pc.and_(is_mangled, is_missing)
        if len(mangled := words.filter(is_mangled)):
            raise Error(
                f"{listed_in}: {quote(mangled[0].as_py())} is an id written as a rounded or "
                f"formatted number. {remedy}."
            )
        missing = words.filter(is_missing)
        numbers = missing.filter(pc.match_substring_regex(missing, r"^\d+(\.0)?$"))[:_SUSPECTS]
        originals = {
            digits.zfill(width): word
            for word in (numbers.to_pylist() if self.key_type == "text" else ())
            for digits in [word.removesuffix(".0")]
            for width in range(len(digits), _MOST_DIGITS + 1)
        }
        if originals and (is_key := self.find(pa.array(originals.keys())) >= 0).any():
            key = list(originals)[is_key.argmax()]
            fate = "gained a decimal point" if "." in originals[key] else "lost its leading zeros"
            raise Error(
                f"{listed_in} has {quote(originals[key])} where {self.name} has {quote(key)}, so "
                f"the id has {fate}. {remedy}."
            )


def named_words(given: object) -> list[str]:
    """Return the words of --word, which in Python may be one key, several, or None."""
    if isinstance(given, np.ndarray) and given.dtype.kind == "f":
        raise UsageError("Words can't be floats. Give a vector to search for as --vectors.")
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    words = given if is_several else [] if given is None else [given]
    try:
        encoded = [as_word(word).encode() for word in words]  # type: ignore[attr-defined]
    except UnicodeEncodeError as error:
        raise UsageError(
            f"The word {quote(error.object)} has bytes that aren't UTF-8. Switch the terminal "
            "or the script that names it to UTF-8."
        ) from None
    return [word.decode() for word in encoded]


def listed_words(given: object) -> pa.Array:
    return pa.array(named_words(given), pa.string())
