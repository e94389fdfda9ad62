"""Which columns of a CSV or TSV table hold the vector and the key."""

from __future__ import annotations

import re
from collections import Counter
from functools import partial

from bigalign.lists.delimited import as_number
from bigalign.lists.roles import Column, Layout, counts_up, find_layout, values_in
from bigalign.lists.typed_tables import TypedTable
from bigalign.messages.errors import Error, choose_one
from bigalign.model.compound_keys import key_columns
from bigalign.model.keys import KEY_NAME
from bigalign.tabular.schemas import choose_several


def vector_layout(table: TypedTable) -> Layout:
    """Find the titles and the heading of a table of vectors."""
    return find_layout(table, partial(_has_names, table), top=30)


def _has_names(table: TypedTable, cells: list[str]) -> bool:
    """Return whether a row names a key and holds no values, or numbers its columns 0, 1, 2."""
    start = next((n for n, cell in enumerate(cells) if values_in(cell)), len(cells))
    names, numbers = cells[:start], cells[start:]
    if numbers and not counts_up(numbers):
        return False
    if any(KEY_NAME.fullmatch(name) or name in ("", table.settings.get("key")) for name in names):
        return True
    if len(numbers) < 3 or all(map(_is_whole, table.sample[-1].cells[start:])):
        return False
    if names and all(as_number(cell) is None for cell in table.sample[-1].cells[:start]):
        raise Error(
            f"{table}: the first row counts up from {numbers[0]}, so it may be a heading or a "
            f"vector. If it is a heading, add #key={names[0]}. If not, put one above it."
        )
    return True


def _is_whole(cell: str) -> bool:
    return cell.lstrip("-+−").isdigit()


def label(column: Column) -> str:
    """Return what `#key=` and `#vector=` call a column."""
    return (
        str(column.place + 1) if column.name is None else column.name or f"column{column.place + 1}"
    )


def _choose(
    layout: Layout, setting: str, noun: str, columns: list[Column], likely: list[Column]
) -> Column:
    table, labels = layout.table, list(map(label, columns))
    default = label(likely[0]) if len(likely) == 1 else None
    return columns[
        labels.index(choose_one(str(table), table.settings, setting, noun, labels, default))
    ]


def vector_columns(layout: Layout) -> list[Column]:
    """Return the one column of lists, or else a column for each dimension, in their order."""
    keys = key_columns(layout.table.settings.get("key"), list(map(label, layout.columns)))
    columns = [each for each in layout.columns if label(each) not in keys]
    numeric = [each for each in columns if each.is_numeric and not _has_words(each)]
    if lists := [c for c in columns if c.list_length and not c.is_named(KEY_NAME)]:
        # A word such as `1 2 3` is no rival to more columns of numbers than that.
        longer = [c for c in lists if c.list_length > len(numeric) or c.cells[0][0] in "[({"]
        if longer:
            return [_choose(layout, "vector", "column of lists", longer, [])]
    found = _by_heading(numeric) if layout.heading else _by_type(layout, numeric)
    if not found:
        raise Error(
            f"{layout.table}: can't tell which columns are the vector. Put its numbers side by "
            "side, under headings such as d1, d2, d3."
        )
    return found


def _has_words(column: Column) -> bool:
    """Return whether this is a first column with some words among its numbers, as keys may be."""
    return column.place == 0 and 10 * sum(not values_in(c) for c in column.cells) > len(
        column.cells
    )


def _by_heading(numeric: list[Column]) -> list[Column]:
    """Return the largest set of numbered columns, such as d1 and d2, or else all but the keys."""
    stems = [re.sub(r"\d+", "0", label(each)) for each in numeric]
    for stem, count in Counter(stems).most_common(1):
        if count > 1:
            alike = [c for c, each in zip(numeric, stems, strict=True) if each == stem]
            return sorted(alike, key=lambda c: list(map(int, re.findall(r"\d{1,9}", label(c)))))
    return [each for each in numeric if each.name and not each.is_named(KEY_NAME)]


def _by_type(layout: Layout, numeric: list[Column]) -> list[Column]:
    """Return the columns of numbers, less a first of ids, if they stand side by side."""
    if len(numeric) > 1 and numeric[0].place == 0:
        whole = [all(map(_is_whole, each.cells)) for each in numeric]
        if all(whole) and numeric[1].place == 1:
            if not layout.table.settings.keys() & {"key", "words"}:
                raise whole_numbers_alone(layout.table)
        elif (whole[0] and not any(whole[1:])) or numeric[1].place > 1:
            numeric = numeric[1:]
    return numeric if numeric and numeric[-1].place - numeric[0].place < len(numeric) else []


def whole_numbers_alone(name: object) -> Error:
    """Return the error for a file whose first column could be a key or a dimension."""
    return Error(
        f"{name} has whole numbers alone, so its first column may be the key or a dimension. If "
        "it is the key, add #key=1 to the path; if not, #words=FILE or an empty #key=."
    )


def vector_key(layout: Layout, others: list[Column], has_lists: bool) -> list[Column]:
    """Return which of the other columns make up the key. With none, rows pair by position."""
    settings, noun = layout.table.settings, "column that could hold the words"
    named = {label(each): each for each in others}
    if len(parts := key_columns(settings.get("key"), named)) > 1:
        choose_several(str(layout.table), settings, noun, list(named), parts)
        return [named[part] for part in parts]
    keys = [c for c in others if not (c.is_row_numbers and not c.name)]
    if not keys and "words" not in settings:  # Unless pandas numbered them, they could be ids.
        keys = [c for c in others[:1] if c.name is None or c.cells[0] != "0"]
    if not settings.get("key", keys):
        return []
    texts = [each for each in keys if None in map(as_number, each.cells)]
    likely = texts if len(texts) == 1 and not has_lists else keys
    return [_choose(layout, "key", noun, others, likely)]
