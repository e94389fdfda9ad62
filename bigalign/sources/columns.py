"""Inferring the layout of a CSV or TSV table from its first lines."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from bigalign.formats.lines import head_lines
from bigalign.formats.result_tables import unguarded_formulas
from bigalign.messages.errors import Error
from bigalign.model.keys import KEY_NAME
from bigalign.sources.base import choose
from bigalign.sources.cells import cells_of, leading_cells
from bigalign.sources.text import NUMBER, whole_numbers_alone
from bigalign.storage.files import InputFile

SAMPLE_LINES = 60
_INTEGER = re.compile(rb"\d+")
_LIST = re.compile(rb"[\[({][-+.,\deE\s]*\d[-+.,\deE\s]*[\])}]")
_FLOAT = rb"[-+]?\d*\.\d+(?:[eE][-+]?\d+)?"
_VALUE = rb"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
# Without brackets, two numbers need their points: 0,5 is one number.
_BARE_LIST = re.compile(rb"%b(?:[,;| ]+%b){2,}+|%b[,;| ]+%b" % (_VALUE, _VALUE, _FLOAT, _FLOAT))
WORD_AND_VALUE = re.compile(rb"(.*[^ \t:|=])[ \t:|=]+(%b)" % _VALUE)
_KEY_NAME = re.compile(KEY_NAME.pattern.encode() + b"|")


def _is_number(cell: bytes) -> bool:
    return NUMBER.fullmatch(cell.replace(b",", b".")) is not None


def _list_length(cell: bytes) -> int:
    return len(re.findall(rb"[^\s,;|(){}[\]]+", cell))


def count_values(line: bytes, separator: bytes) -> int:
    """How many numbers a line holds when it is split in this way."""
    cells = cells_of(line, separator)
    lists = [_list_length(cell) for cell in cells if _LIST.fullmatch(cell)]
    # In text vectors, a word may be a comma or end in one.
    if len(cells) > 1 and not lists and separator + b" " not in line:
        after = cells if separator == b"\t" else cells[1:]
        lists = [_list_length(cell) for cell in after if _BARE_LIST.fullmatch(cell)]
    return sum(lists) + sum(map(_is_number, cells)) if len(cells) > 1 else 0


@dataclass(frozen=True)
class Layout:
    separator: bytes
    skip: int  # Lines of titles and headings.
    key: int | None
    values: range  # Of columns.
    width: int
    dim: int
    in_one_cell: bool  # The vector is written as a list, like "[0.1, 0.2]".
    decimal_comma: bool
    order: list[int] | None  # For headings out of order, as in d1, d10, d2.
    ignored: tuple[str, ...]  # The names of the other columns.
    headings: tuple[str, ...]  # Of every column, if the file has them.
    key_holds_value: bool  # Another separator follows the word, as in "cat 0.1,0.2".
    row_numbers: bool  # The first column seems to hold them, and there is no key.
    literal_quotes: bool  # They are part of the words.


def find_layout(file: InputFile, separator: bytes) -> Layout:
    lines = head_lines(file)[:SAMPLE_LINES]
    numbered = [(n, cells) for n, line in enumerate(lines) if (cells := cells_of(line, separator))]
    numbered = [(n, cells) for n, cells in numbered if not re.fullmatch(rb"sep=.?", cells[0])]
    _restore_empty_cells(numbered, lines, separator)
    widths = Counter(len(cells) for _, cells in numbered if any(map(_holds_values, cells)))
    if not widths:
        raise Error(f"{file}: its first lines hold no numbers. Check that it is a vector file.")
    width = max(widths, key=lambda width: (widths[width], width))

    def is_title(cells: list[bytes]) -> bool:
        return len(cells) != width and (
            not any(map(_holds_values, cells[1:])) or cells[0].startswith(b"# ")
        )

    while is_title(numbered[0][1]):
        del numbered[0]
    first, rows = numbered[0][1], [cells for _, cells in numbered if len(cells) == width]
    names = first if len(first) == width and len(rows) > 1 and _is_heading(file, rows) else None
    columns = list(zip(*rows[1 if names else 0 :], strict=True))
    texts = [name.decode(errors="backslashreplace") for name in names or ()]
    headings = unguarded_formulas(pa.array(texts, pa.string())).to_pylist()
    labels = (
        [name or f"column{n + 1}" for n, name in enumerate(headings)]
        if names
        else [str(n + 1) for n in range(width)]
    )

    lists = [
        labels[n]
        for n, column in enumerate(columns)
        if 2 * sum(bool(_LIST.fullmatch(c)) for c in column) > len(column)
    ]
    numeric = sum(all(map(_is_number, column)) for column in columns)
    lists = lists or [
        labels[n]
        for n, column in enumerate(columns)
        if 2 * sum(bool(_BARE_LIST.fullmatch(c)) and _list_length(c) > numeric for c in column)
        > len(column)
    ]
    if lists:
        start = labels.index(choose(file, "vector", "column of lists", lists))
        values = range(start, start + 1)
        dim = Counter(map(_list_length, columns[start])).most_common(1)[0][0]
    else:
        values = _value_columns(file, columns, names, labels)
        dim = len(values)
    others = [n for n in range(width) if n not in values and any(columns[n])]
    keys = [
        n for n in others if not _is_row_index(columns[n], names[n] if names else None, len(others))
    ]
    if not keys and others and columns[others[0]][0] != b"0" and "words" not in file.settings:
        keys = others[:1]  # Numbered from 1, they could be ids.
    key = None
    if file.settings.get("key") == "":  # Positions, unless a column of keys has that heading.
        key = next(
            (n for n in keys if names and not names[n] and not _is_sequence(columns[n])), None
        )
    elif keys or "key" in file.settings:
        texts = [labels[n] for n in keys if not all(map(_is_number, filter(None, columns[n])))]
        likely = texts if len(texts) == 1 and not lists else [labels[n] for n in keys]
        default = likely[0] if len(likely) == 1 else None
        noun = "column that could hold the words"
        key = labels.index(choose(file, "key", noun, [labels[n] for n in others], default))
    sample = b" ".join(cell for n in values for cell in columns[n])
    key_holds_value = (
        (key, values.start, names, lists) == (0, 1, None, [])
        and "key" not in file.settings
        and _end_in_values(columns[0])
    )
    if key_holds_value:
        _check_values_in_words(file, columns)
    return Layout(
        separator,
        numbered[0][0] + bool(names),
        key,
        values,
        width,
        dim + key_holds_value,
        bool(lists),
        decimal_comma=not lists and sample.count(b",") > sample.count(b"."),
        order=_order(names[values.start : values.stop]) if names else None,
        ignored=tuple(labels[n] for n in keys if n != key),
        headings=tuple(headings),
        key_holds_value=key_holds_value,
        row_numbers=bool(names)
        and others == [0]
        and key is None
        and not file.settings.keys() & {"key", "words"},
        literal_quotes=separator == b"\t" and key is not None and _has_stray_quotes(file, key),
    )


def _restore_empty_cells(
    numbered: list[tuple[int, list[bytes]]], lines: list[bytes], separator: bytes
) -> None:
    """At the end of a row, empty cells that have headings are nulls, not padding."""
    first = next((n for n, row in enumerate(numbered) if any(map(_holds_values, row[1]))), 0)
    width = len(numbered[first - 1][1]) if first else 0
    for number, cells in numbered[first:]:
        if len(cells) < width < len(list(leading_cells(lines[number] + separator, separator))):
            cells += [b""] * (width - len(cells))


def _end_in_values(words: tuple[bytes, ...]) -> bool:
    found = [match[2] for word in words if (match := WORD_AND_VALUE.fullmatch(word))]
    return len(found) == len(words) > 1 and 2 * sum(b"." in value for value in found) > len(found)


def _check_values_in_words(file: InputFile, columns: list[tuple[bytes, ...]]) -> None:
    """Refuse numbers at the ends of the words that are unlike the other values in size."""
    ends = [found[2] for word in columns[0] if (found := WORD_AND_VALUE.fullmatch(word))]
    values = [
        cell.replace(b",", b".") for cells in columns[1:] for cell in cells if _is_number(cell)
    ]
    if max(abs(float(end)) for end in ends) > 2 * max(abs(float(value)) for value in values):
        raise Error(
            f"{file}: every word ends in a number, which may be its first value. Put the same "
            "separator after the word as between the values, or add #key=1 to keep the number."
        )


def _has_stray_quotes(file: InputFile, column: int) -> bool:
    """Whether a word has quotes that no writer of quoted cells would leave, as in "cat"@en."""
    cells = (b"".join(line.split(b"\t", column + 1)[column:][:1]) for line in head_lines(file))
    return any(re.match(rb' *"(?:[^"]|"")*+" *[^ ]', cell) for cell in cells)


def _order(names: list[bytes]) -> list[int] | None:
    found = [re.fullmatch(rb"\D*(\d{1,9})\D*", name) for name in names]
    numbers = [int(match[1]) for match in found if match]
    is_sorted = len(numbers) < len(names) or numbers == sorted(numbers)
    return None if is_sorted else sorted(range(len(names)), key=numbers.__getitem__)


def _holds_values(cell: bytes) -> bool:
    return _is_number(cell) or bool(_LIST.fullmatch(cell) or _BARE_LIST.fullmatch(cell))


def _is_sequence(cells: tuple[bytes, ...] | list[bytes]) -> bool:
    return any(list(cells) == [b"%d" % (start + n) for n in range(len(cells))] for start in (0, 1))


def _is_row_index(column: tuple[bytes, ...], name: bytes | None, others: int) -> bool:
    """Whether this is the index that pandas and R write, rather than a column of integer keys."""
    return _is_sequence(column) and (not name if others > 1 else name == b"")


def _is_heading(file: InputFile, rows: list[list[bytes]]) -> bool:
    first, rest = rows[0], rows[1:]
    numeric = [
        n for n in range(len(first)) if 2 * sum(_holds_values(row[n]) for row in rest) > len(rest)
    ]
    above = [first[n] for n in numeric if first[n]]
    if 2 * sum(map(_holds_values, above)) < len(above):
        return True
    # pandas names columns 0, 1, 2, which could also be a row.
    start = next((n for n, cell in enumerate(first) if _INTEGER.fullmatch(cell)), len(first))
    if start == len(first) or not _is_sequence(first[start:]):
        return False
    if any(map(_KEY_NAME.fullmatch, first[:start])):
        return True
    if len(first) - start < 3 or any(all(map(_INTEGER.fullmatch, row[start:])) for row in rest):
        return False
    if start and file.settings.get("key") not in [
        c.decode(errors="replace") for c in first[:start]
    ]:
        raise Error(
            f"{file}: the first row counts up from {int(first[start])}, so it may be a heading "
            "or a vector. If it is a heading, add #key=NAME. If not, put one above it."
        )
    return True


def _value_columns(
    file: InputFile, columns: list[tuple[bytes, ...]], names: list[bytes] | None, labels: list[str]
) -> range:
    def is_numeric(n: int) -> bool:
        filled = [cell for cell in columns[n] if cell]
        # Words can look like numbers, so in the first column a few real words are enough.
        share = 0.9 if n == 0 else 0.5
        return (
            labels[n] != file.settings.get("key")
            and sum(map(_is_number, filled)) >= share * len(filled) > 0
        )

    numeric = [n for n in range(len(columns)) if is_numeric(n)]
    if names:  # In `word,count,d1,d2`, the count is no dimension.
        stems = {n: re.sub(rb"\d+", b"0", names[n]) for n in numeric}
        stem, count = (Counter(stems.values()).most_common(1) or [(b"", 0)])[0]
        numeric = [
            n
            for n in numeric
            if (stems[n] == stem if count > 1 else not _KEY_NAME.fullmatch(names[n]))
        ]
    elif len(numeric) > 1 and numeric[0] == 0:
        whole = [all(map(_INTEGER.fullmatch, columns[n])) for n in numeric]
        is_whole = all(re.fullmatch(rb"[-+]?\d+", cell) for column in columns for cell in column)
        if is_whole and not file.settings.keys() & {"key", "words"}:
            raise whole_numbers_alone(file)
        if numeric[1] > 1 or (
            whole[0] and not (is_whole or any(whole[1:]))
        ):  # Integer keys, or row numbers.
            del numeric[0]
    if not numeric or numeric != list(range(numeric[0], numeric[-1] + 1)):
        raise Error(
            f"{file}: can't tell which columns are the vector. Put its numbers side by side, "
            "under headings such as d1, d2, d3."
        )
    return range(numeric[0], numeric[-1] + 1)
