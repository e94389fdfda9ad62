"""Dictionaries: pairs of words, or one column of words that each pair with themselves."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.lists.delimited import MANY_LINES, SEPARATORS, Row
from bigalign.lists.roles import SIDE, Column, Layout, find_layout
from bigalign.lists.typed_tables import (
    Reserve,
    TextTable,
    TypedTable,
    is_many,
    is_table,
    note_headings,
    open_table,
)
from bigalign.messages.errors import Error, counted, quote
from bigalign.messages.feedback import warn
from bigalign.model.keys import Vocabulary
from bigalign.model.table import word_bytes

_REVERSED = (["target", "source"], ["tgt", "src"])


@dataclass(frozen=True)
class Dictionary:
    """Pairs of a source word and a target word, held as two columns."""

    name: str
    source: pa.Array
    target: pa.Array
    doubtful: int = 0  # So many pairs at the top look like a title or a heading.

    def __len__(self) -> int:
        return len(self.source)

    @property
    def bytes(self) -> int:
        return self.source.nbytes + self.target.nbytes

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for part in (*word_bytes(self.source), *word_bytes(self.target)):
            digest.update(part.data)
        return digest.hexdigest()

    def without_headings(self, source: Vocabulary, target: Vocabulary) -> Dictionary:
        """Drop the doubtful pairs, except those whose words are in the vocabularies."""
        if not self.doubtful:
            return self
        top, kept = slice(self.doubtful), np.ones(len(self), bool)
        kept[top] = source.has(self.source[top]) & target.has(self.target[top])
        note_headings(
            self.name, [f"{self.source[n]} {self.target[n]}" for n in np.flatnonzero(~kept)]
        )
        return Dictionary(self.name, self.source.filter(kept), self.target.filter(kept))


def load_dictionary(given: Any, reserve: Reserve | None = None) -> Dictionary:
    """Read a file, a data frame, a dict (whose values may be lists), or pairs or words."""
    if is_table(given):
        found = _read(open_table(given, 2, reserve))
    else:
        pairs = pa.array(_pairs_of(given), pa.struct({"a": pa.string(), "b": pa.string()}))
        found = Dictionary("the dictionary", *pairs.flatten())
    if not len(found):
        raise Error(
            f"{found.name} holds no word pairs. Put a word and its translation on each line."
        )
    if reserve:
        reserve(found.name, len(found), found.bytes - 8 * len(found))  # Less Arrow's offsets.
    return found


def _pairs_of(given: Any) -> Iterator[tuple[str, str]]:
    if not is_many(given):
        raise Error("The dictionary must be a file, a dict or a list of pairs.")
    for entry in given.items() if isinstance(given, Mapping) else given:
        pair = tuple(entry) if is_many(entry) else (entry, entry)
        if len(pair) != 2:
            raise Error(f"The dictionary entry {quote(str(entry))} is not a pair. Give two words.")
        for translation in pair[1] if is_many(pair[1]) else [pair[1]]:
            yield str(pair[0]), str(translation)


def _read(table: TypedTable) -> Dictionary:
    """Read a table's pairs, and warn of the lines that hold none."""
    named = table.settings.get("column", "").split("+")
    layout = find_layout(table, lambda cells: _names_sides(cells) or _has_all(cells, named))
    name, nothing = str(table) if table.source else "the dictionary", pa.array([], pa.string())
    if not layout.columns and not layout.heading:
        return Dictionary(name, nothing, nothing)
    places = [each.place for each in _sides(layout)] if layout.columns else [0, 1]
    skipped, heading = layout.titles, layout.heading
    names = [heading.cell(place).lower() for place in places] if heading else []
    if heading and (layout.is_certain or names in _REVERSED or not _names_sides(names)):
        skipped = layout.top
    note_headings(table, skipped)

    sources, targets, bad = [nothing], [nothing], list[int]()
    after = skipped[-1].line if skipped else 0
    lone, entries = set[int](), 0
    for rows in table.columns(places, after):
        lone.update(rows.lines[rows.widths == 1].tolist() if table.separator else ())
        entries += len(rows.lines)
        is_pair = np.all([pc.binary_length(c).fill_null(0).to_numpy() for c in rows.columns], 0)
        is_long = rows.widths > max(layout.width, max(places) + 1)
        if table.separator == " ":
            is_pair &= ~is_long
        elif is_long.any() and named == [""]:
            _require_one_separator(table, lone, entries)
            raise Error(
                f"{table}, line {rows.lines[is_long.argmax()]} has more cells than the others. "
                "Give each translation a line, or add to the path "
                f"#column={places[0] + 1}+{places[1] + 1} to ignore the rest."
            )
        bad += rows.lines[~is_pair].tolist()
        source, target = rows.where(is_pair).columns
        sources.append(source)
        targets.append(target)
    if bad:
        _require_one_separator(table, lone, entries)
        shown = "".join(f": {quote(str(row))}" for row in table.sample if row.line == bad[0])
        warn(
            f"{name}: {counted(len(bad), 'line')} skipped for not holding two words. Separate "
            f"phrases with a tab (first at line {bad[0]}{shown})."
        )
    doubtful = (
        _doubtful([row for row in table.sample if row.line > after]) if table.names is None else 0
    )
    source, target = pa.concat_arrays(sources), pa.concat_arrays(targets)
    return Dictionary(name, source, target, min(doubtful, len(source) - 1))


def _require_one_separator(table: TypedTable, lone: set[int], entries: int) -> None:
    """Refuse a file in which many of the `lone` lines, of one cell, have another separator."""
    most, own = MANY_LINES * entries, table.separator
    if not isinstance(table, TextTable) or own is None or len(lone) <= most:
        return
    others = [
        (number, line)
        for first, text in table.blocks()
        for number, line in enumerate(text.split("\n"), first)
        if number in lone and own not in line and any(s in line.strip() for s in SEPARATORS)
    ]
    if len(others) > most:
        raise Error(
            f"{table}, line {others[0][0]}: {quote(others[0][1])} lacks the file's separator, "
            f"{quote(own)}, as do many lines. Each may be a pair, or a phrase without its "
            "translation. Use one separator for all pairs, and take the other lines out."
        )


def _names_sides(cells: list[str]) -> bool:
    """Return whether two cells are headings such as `source` and `target`, or `es` and `en`."""
    return len(set(filter(SIDE.fullmatch, cells))) > 1


def _has_all(cells: list[str], names: list[str]) -> bool:
    return all(name in cells and name and not name.isdigit() for name in names)


def _doubtful(rows: list[Row]) -> int:
    """Count the rows at the top that are comments, stand above a gap, or name the columns."""
    for count, (row, below) in enumerate(pairwise(rows[:4])):
        if _names_sides(row.cells):
            return count + 1
        if not (row.cells[0].startswith("#") or below.line > row.line + 1):
            return count
    return 0


def _sides(layout: Layout) -> list[Column]:
    """Return the columns of the source's words and of the target's."""
    if chosen := layout.all_named(2):
        return [chosen[0], chosen[-1]]
    named = [each for each in layout.columns if each.is_named(SIDE)]
    columns = named if len(named) > 1 else layout.full_columns
    if [each.name for each in columns[:2]] == ["word", "cosine_distance"]:  # Our table of drift.
        columns = columns[:1]
    texts = [each for each in columns if not each.is_numeric]
    unscored = [each for each in columns if not each.is_fractional]
    columns = next((each for each in (texts, unscored) if len(each) > 1), columns)
    if len(columns) > 2:
        labels = ", ".join(quote(each.label) for each in columns[:20])
        remedy = f"Name two in the path, as in #column={columns[0].label}+{columns[1].label}"
        raise Error(
            f"{layout.table}: the columns {labels} could all hold words. "
            f"{remedy if layout.table.source else 'Pass two, and no more'}."
        )
    is_reversed = [(each.name or "").lower() for each in columns] in _REVERSED
    return columns[::-1] if is_reversed else [columns[0], columns[-1]]
