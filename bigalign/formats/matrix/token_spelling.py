"""One spelling for the tokens of all language models: a word as text, and any other as ##piece."""

from __future__ import annotations

import re
from dataclasses import dataclass

PIECE = "##"

# Byte-level BPE writes a printable Latin-1 byte as itself, and the others from U+0100 on, in order.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + place): byte
    for place, byte in enumerate(sorted(set(range(0x100)).difference(_PRINTABLE)))
}
BYTE_SPACE = "Ġ"
_BLANK = re.compile(r"[\x00-\x20\x7f]")


@dataclass(frozen=True)
class Marks:
    """How a vocabulary shows where its words begin or end. It uses at most one of the three."""

    space: str = ""  # Before a token that begins a word.
    continuing: str = ""  # Before any other token.
    ending: str = ""  # After a token that ends a word.
    is_byte_level: bool = False

    def spell(self, token: str) -> str:
        """Return the key of a token's row. Different tokens get different keys."""
        if self.continuing:
            text = token.removeprefix(self.continuing) or token
            return self._word(text) if text == token else PIECE + self._text(text)
        if self.ending:  # Nothing tells whether it begins a word, but without the mark it is none.
            text = token.removesuffix(self.ending) or token
            return self._text(text) + PIECE if text == token else self._word(text)
        if not self.space:
            return self._word(token)
        text = token.removeprefix(self.space)
        if text and text != token and not text.startswith(self.space):
            return self._word(text)
        return PIECE + self._text(token)

    def _word(self, token: str) -> str:
        text = self._text(token)
        # Otherwise the word ### would have the key of the piece #.
        return rf"\x23{text[1:]}" if text.startswith(PIECE) else text

    def _text(self, token: str) -> str:
        if not self.is_byte_level:
            return escaped(token.replace(self.space, " ") if self.space else token)
        if all(letter in _BYTES for letter in token):
            token = bytes(map(_BYTES.__getitem__, token)).decode(errors="backslashreplace")
        return escaped(token)


def escaped(text: str) -> str:
    """Write spaces and control characters as escapes, which every output format can hold."""
    return _BLANK.sub(lambda found: rf"\x{ord(found[0]):02x}", text)
