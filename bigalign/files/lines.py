"""Cutting text into blocks of whole lines."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from bigalign.files.input_file import InputFile, as_utf8
from bigalign.messages.errors import Error

BLOCK_BYTES = 4 * 2**20
MAX_LINE_BYTES = 2**20


@dataclass
class Lines:
    """A block of a file's lines, each of which ends in a newline."""

    text: bytes
    source: InputFile
    origin: int  # The byte at which counting began.
    lines_before: int  # Since that byte.
    newlines: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        # A stream finds the ends of lines in a third of the time that NumPy takes.
        self.newlines = np.fromiter(map(len, io.BytesIO(self.text)), np.int64).cumsum() - 1

    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Return where each line starts and ends, without its LF or CRLF."""
        text, ends = np.frombuffer(self.text, np.uint8), self.newlines
        starts = np.concatenate([[0], ends[:-1] + 1])
        if (too_long := ends - starts > MAX_LINE_BYTES).any():
            raise self.too_long(int(too_long.argmax()))
        return starts, ends - (text[ends - 1] == ord("\r"))

    def place(self, line: int) -> str:
        """Name a line by its number in the file, for an error. This may read all before it."""
        number = self.lines_before + line + 1
        if self.origin:
            with self.source.open() as stream:
                for start in range(0, self.origin, BLOCK_BYTES):
                    number += stream.read(min(BLOCK_BYTES, self.origin - start)).count(b"\n")
        return f"line {number}"

    def too_long(self, line: int) -> Error:
        return Error(
            f"{self.source}, {self.place(line)}: the line is longer than the limit of "
            f"{MAX_LINE_BYTES:,} bytes. Check that this is a vector file with one word to a line."
        )


def head_lines(source: InputFile) -> list[bytes]:
    """Return the whole lines among the file's first bytes."""
    lines = as_utf8(source.head).split(b"\n")
    if source.size != len(source.head) and len(lines) > 1:
        lines.pop()
    return [line.removesuffix(b"\r") for line in lines]


def read_lines(
    source: InputFile, skip: int = 0, start: int = 0, stop: int | None = None
) -> Iterator[Lines]:
    """Yield the lines that begin from byte `start` up to `stop`, less the file's first `skip`."""
    with source.open(stop) as stream:
        if start:
            stream.seek(start - 1)
            start += len(stream.readline(MAX_LINE_BYTES + 2)) - 1
            skip = 0
        position = start + sum(len(stream.readline(MAX_LINE_BYTES + 2)) for _ in range(skip))
        lines_before = skip
        while stop is None or position < stop:
            text = stream.read(BLOCK_BYTES if stop is None else min(BLOCK_BYTES, stop - position))
            if not text:
                return
            if not text.endswith(b"\n"):
                text += stream.readline(MAX_LINE_BYTES + 2)
            at_start, position = position == 0, position + len(text)
            text = as_utf8(text) if at_start else text
            lines = Lines(
                text if text.endswith(b"\n") else text + b"\n", source, start, lines_before
            )
            lines_before += len(lines.newlines)
            yield lines
