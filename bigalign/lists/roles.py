"""Finding the titles, the heading and the column of keys in a typed table.

The evidence is a heading, a column's type, a column that is exactly the row numbers, and the
vocabulary. Where it leaves two readings, the error names the setting that picks one.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from bigalign.lists.delimited import Row, Rows, as_number
from bigalign.lists.typed_tables import TypedTable
from bigalign.messages.errors import Error, quote
from bigalign.model.compound_keys import JOINT
from bigalign.model.keys import KEY_NAME, Vocabulary
from bigalign.tabular.schemas import UNNAMED_INDEX

_MISSING = re.compile(r"(?i)|[-?]|#?n/?a|[-+]?(nan|inf(inity)?)|null|none")
_NUMPY_TYPE = re.compile(r"\bnp\.[a-z]+\d+")  # NumPy 2 prints 0.5 as np.float32(0.5).
_LIST_MARKS = str.maketrans("[](){},;|", " " * 9)

# What headings call things.
INDEX = re.compile(rf"|index|level_0|Unnamed: 0|X|row\.names|{UNNAMED_INDEX}")
KEY = re.compile(rf"{KEY_NAME.pattern}|query|source|vocab")
COUNT = re.compile(r"(?i)n|rank|(.*[ _])?(count|freq)[a-z]*")
MEAN = re.compile(r"(?i)mean|average|avg|gold")
SCORE = re.compile(rf"{MEAN.pattern}|simlex|score|sim(ilarity)?$|human|rating|relatedness")
SPREAD = re.compile(r"(?i)(?<![a-z])(sd|std|stdev|dev|var|n|num|count)(?![a-z])|deviation|variance")
SIDE = re.compile(
    r"(?i)(source|src|target|tgt|trg|from|to|old|new|original|translation|word|term|anchor"
    r"|lang(uage)?|neighbou?r|col(umn)?|[a-z]{2,3}(?=[ _-]word))s?"
    r"([ _-]?(word|term|lang(uage)?|id|[1-4a-d]))?"
    r"|ar|cs|de|en|es|fi|fr|hi|it|ja|ko|nl|pl|pt|ru|sv|tr|uk|zh|arabic|chinese|dutch|english"
    r"|french|german|italian|japanese|polish|portuguese|russian|spanish|turkish"
    r"|deutsch|español|français|inglés|italiano"
)


def between_spaces(cell: str) -> str:
    """Return a list of numbers with only spaces between them, and without its brackets."""
    return (_NUMPY_TYPE.sub("", cell) if "np." in cell else cell).translate(_LIST_MARKS).strip()


def values_in(cell: str) -> int:
    """Count the numbers in a cell that is a number or a list of them. Text has none."""
    if _is_number(cell):
        return 1
    items = between_spaces(cell).split()
    if not all(as_number(item) is not None for item in items[:8]):
        return 0
    # Without brackets, two numbers need their points: `5 -1` is what `0,5 -1,5` has between commas.
    is_list = cell.endswith(("]", ")", "}")) or len(items) > 2 or cell.count(".") == len(items) == 2
    return len(items) if is_list else 0


def _is_number(cell: str) -> bool:
    return as_number(between_spaces(cell) if cell.startswith("np.") else cell) is not None


def counts_up(cells: list[str]) -> bool:
    """Return whether the cells are exactly 0, 1, 2 and so on, or the same from 1."""
    counts = (range(start, start + len(cells)) for start in (0, 1))
    return bool(cells) and any(cells == list(map(str, count)) for count in counts)


@dataclass(frozen=True)
class Column:
    """A column's heading and first cells, and what they show of its type."""

    place: int
    name: str | None  # None in a table without headings.
    cells: list[str]  # The filled ones of the sample.

    @property
    def label(self) -> str:
        """The column's name in a setting: its heading, or else its number from 1."""
        return self.name if self.name and "," not in self.name else str(self.place + 1)

    def is_named(self, pattern: re.Pattern[str]) -> bool:
        return self.name is not None and bool(pattern.fullmatch(self.name))

    @cached_property
    def is_numeric(self) -> bool:
        given = [cell for cell in self.cells if not _MISSING.fullmatch(cell)]
        return 2 * sum(map(_is_number, given)) > len(given)

    @cached_property
    def list_length(self) -> int:
        """The usual length of the lists of numbers in the cells, or 0 if most hold none."""
        lengths = Counter(() if self.is_numeric else filter(None, map(values_in, self.cells)))
        return lengths.most_common(1)[0][0] if 2 * lengths.total() > len(self.cells) else 0

    @cached_property
    def is_fractional(self) -> bool:
        return self.is_numeric and any((as_number(cell) or 0) % 1 for cell in self.cells)

    @cached_property
    def is_row_numbers(self) -> bool:
        return counts_up(self.cells)

    @property
    def is_index(self) -> bool:
        """Whether this is the index that pandas or R has added to the table."""
        return self.is_named(INDEX) and self.is_row_numbers

    @property
    def may_be_index(self) -> bool:
        """Whether this is a frame's index, which may hold row numbers with gaps, or keys."""
        return self.name == UNNAMED_INDEX or (self.is_named(INDEX) and self.is_numeric)

    @property
    def repeats(self) -> bool:
        return 2 * len(set(self.cells)) <= len(self.cells)


@dataclass(frozen=True)
class Layout:
    """A table's first rows, parted into titles, a heading and columns of data."""

    table: TypedTable
    columns: list[Column]  # Those with a heading or a cell.
    titles: list[Row]  # Rows at the top that aren't shaped like the rest.
    heading: Row | None
    is_certain: bool  # Both its names and the types below them make the heading one.

    @property
    def top(self) -> list[Row]:
        return [*self.titles, *filter(None, [self.heading])]

    @property
    def row_count(self) -> list[Row]:
        """The first line, if it is a lone number above rows of several cells."""
        return [row for row in self.titles[:1] if str(row).isdigit()]

    @cached_property
    def body(self) -> list[Row]:
        """The rows of the sample below the titles and the heading."""
        return [row for row in self.table.sample if not self.top or row.line > self.top[-1].line]

    @cached_property
    def width(self) -> int:
        named = len(self.heading.cells) if self.heading else 0
        return max(named, _usual_width(self.body))

    @property
    def full_columns(self) -> list[Column]:
        """The columns that most rows fill, less an index."""
        rows = len(self.body)
        full = [c for c in self.columns if 2 * len(c.cells) >= rows and not c.may_be_index]
        return full or self.columns

    def named(self, setting: str, label: str) -> Column:
        """Return the column that a setting names by its heading or its number."""
        numbered = {str(each.place + 1): each for each in self.columns}
        if found := next((c for c in self.columns if c.name == label), numbered.get(label)):
            return found
        raise self.unclear(f"it has no column {quote(label)}", setting, self.columns)

    def all_named(self, most: int) -> list[Column]:
        """Return the columns that `#column=A+B` names, if it is given."""
        wanted = self.table.settings.get("column")
        labels = wanted.split("+", most - 1) if wanted else []
        known = {name for each in self.columns for name in (each.name, str(each.place + 1))}
        if unknown := [label for label in labels if label not in known]:
            listed = ", ".join(quote(each.label) for each in self.columns[:20])
            raise Error(
                f"{self.table}: it has no column {quote(unknown[0])}. In #column=, join up to "
                f"{most} of these with +: {listed}."
            )
        return [self.named("column", label) for label in labels]

    def unnamed(self, cause: str, example: Sequence[Column]) -> Error:
        """Return an error that asks for several columns to be named, such as these."""
        if self.table.source is None:
            return Error(f"In {self.table}, {cause}. Pass only the {len(example)} that are meant.")
        labels = "+".join(each.label for each in example)
        return Error(f"{self.table}: {cause}. Name them in the path, as in #column={labels}.")

    def unclear(
        self, cause: str, setting: str, columns: Sequence[Column], mark: str = "#"
    ) -> Error:
        """Return an error that offers a setting for each of these columns."""
        if self.table.source is None:
            names = ", ".join(quote(each.label) for each in columns[:20])
            return Error(f"In {self.table}, {cause}: {names}. Pass only what is meant.")
        mark = "," if self.table.settings.keys() - {setting} else mark
        choices = [
            f"{mark}{setting}={each.label} ({quote(''.join(each.cells[:1]))}, ...)"
            for each in columns
        ]
        return Error(f"{self.table}: {cause}. Add to the path {' or '.join(choices[:20])}.")


def find_layout(table: TypedTable, has_names: Callable[[list[str]], bool], top: int = 5) -> Layout:
    """Part a table's titles and heading from its data.

    A heading `has_names`, or stands as text above numbers, or leaves an empty cell above an index.
    It is sought among the `top` rows.
    """
    rows = table.sample
    if table.names is not None:
        return Layout(table, _columns(rows, table.names), [], None, True)
    usual, titles = _usual_width(rows), 0
    heading, is_certain = None, False
    for n, row in enumerate(rows[:top]):
        if heading and row.line <= heading.line:
            continue
        below = _columns(rows[n + 1 : n + 50], None)
        numeric = [each.place for each in below if each.is_numeric or each.list_length]
        if not heading and _is_short_heading(row, usual, below, numeric):
            row = Row(row.line, ["", *row.cells])
        above = [row.cell(place) for place in numeric]
        may_head = usual > 1 and _could_be_names(above)
        has_index = may_head and above[:1] == [""] and numeric[0] < _first_filled(row)
        has_types = may_head and any(not (c.isdigit() or _MISSING.fullmatch(c)) for c in above)
        is_misshapen = len(row.cells) < usual or (len(row.cells) > usual and table.separator == " ")
        if is_misshapen or (usual > 1 and sum(map(bool, row.cells)) == 1 and not has_index):
            if heading:
                break
            titles = n + 1
            continue
        if heading and not has_types:
            break
        is_named = has_index or has_names(row.cells)
        if not (is_named or (has_types and not heading)):
            break
        heading, titles = _whole_heading(row, rows[n + 1 :], numeric), n
        is_certain = has_index or (is_named and has_types)
    body = [row for row in rows if row.line > heading.line] if heading else rows[titles:]
    return Layout(
        table, _columns(body, heading and heading.cells), rows[:titles], heading, is_certain
    )


def _could_be_names(cells: list[str]) -> bool:
    """Return whether the cells hold no values, even damaged ones, except numbers that count up."""
    numbers = [cell for cell in cells if values_in(cell) or re.match(r"[\[({]|.*\d\.\d", cell)]
    return not numbers or counts_up(numbers)


def _is_short_heading(row: Row, usual: int, below: list[Column], numeric: list[int]) -> bool:
    """Return whether a row names every column but the row names, as R's `write.table` does."""
    if not (len(row.cells) == usual - 1 > 1 and below):
        return False
    has_row_names = below[0].is_row_numbers or set(numeric) >= set(range(1, usual))
    return has_row_names and _could_be_names(row.cells)


def _whole_heading(first: Row, below: list[Row], numeric: list[int]) -> Row:
    """Join the rows of a heading that has several, as pandas writes a MultiIndex.

    Names that repeat above numbers go on in the next row, and a last row may name only the index.
    """
    heading = first
    for row in below:
        names = [name for place in numeric if (name := heading.cell(place))]
        repeated = {name for name, count in Counter(names).items() if count > 1}
        more = [row.cell(place) for place in numeric if heading.cell(place) in repeated]
        # Among whole numbers, a word and 0, 1, 2 is a row like any other.
        may_be_data = row.cells[0] and all(map(str.isdigit, [*more, *below[-1].cells[-1:]]))
        is_level = more and all(more) and _could_be_names(more) and not may_be_data
        names_index = heading is not first and len(row.cells) == 1
        if not (is_level or names_index):
            break
        pairs = zip_longest(heading.cells, row.cells, fillvalue="")
        heading = Row(row.line, [" ".join(filter(None, pair)) for pair in pairs])
    return heading


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in reversed(rows))  # Titles lose a tie.
    return max(widths, key=widths.__getitem__, default=0)


def _first_filled(row: Row) -> int:
    return next(place for place, cell in enumerate(row.cells) if cell)


def _columns(rows: list[Row], names: Sequence[str] | None) -> list[Column]:
    filled: dict[int, list[str]] = {n: [] for n, name in enumerate(names or ()) if name and rows}
    for row in rows:
        for place, cell in enumerate(row.cells):
            if cell:
                filled.setdefault(place, []).append(cell)
    heading = None if names is None else Row(0, list(names))
    return [Column(n, heading and heading.cell(n), filled[n]) for n in sorted(filled)]


def list_layout(table: TypedTable, key: str | None = None) -> Layout:
    """Find the layout of a list of keys. `key` is the name that they have in the embedding."""
    wanted = table.settings.get("column", "")
    named = (each for each in (wanted, *wanted.split(JOINT)) if each == "0" or not each.isdigit())
    known = {key, *(key or "").split(JOINT), *named} - {None, ""}

    def has_names(cells: list[str]) -> bool:
        is_series = cells == ["0"]  # As pandas heads a column without a name.
        return is_series or any(cell in known or KEY.fullmatch(cell) for cell in cells)

    return find_layout(table, has_names)


def key_column(layout: Layout, vocabulary: Vocabulary | None, mark: str = "#") -> Column:
    """Return the column of keys, which a setting or a heading names, or else is the first.

    An index is passed over. The vocabulary never picks another column, since a key may be rightly
    absent from it, but it can show that the choice is in doubt.
    """
    if "column" in layout.table.settings:
        return layout.named("column", layout.table.settings["column"])
    key = vocabulary and vocabulary.column
    if same := [each for each in layout.columns if key and each.name == key]:
        return same[0]
    columns = [c for c in layout.columns if (c.cells or c.is_named(KEY)) and not c.is_index]
    columns = columns or layout.columns
    columns = [c for c in columns if not (c.is_named(COUNT) or c.is_fractional)] or columns

    def is_unlikely(column: Column) -> bool:
        return column.is_row_numbers or column.may_be_index

    def may_hold_keys(column: Column) -> bool:
        return vocabulary.has_any(column.cells) if vocabulary else not column.repeats

    named = [each for each in columns if each.is_named(KEY) and not each.is_named(INDEX)]
    first = min(named or columns, key=is_unlikely)
    others = [each for each in columns if each is not first]
    if not others:
        return first
    if not vocabulary or may_hold_keys(first):
        if named and not is_unlikely(first):
            others = [each for each in others if each in named]
        elif not first.is_numeric:
            others = [each for each in others if not each.is_numeric]
    if rivals := list(filter(may_hold_keys, others)):
        candidates = sorted([first, *rivals], key=lambda each: each.place)
        raise layout.unclear("several columns could hold the keys", "column", candidates, mark)
    return first


def refuse_split_keys(layout: Layout, rows: Rows, mark: str) -> None:
    """Refuse a row with a cell too many, whose key may have been cut at a comma or a space."""
    is_long = (rows.widths > max(layout.width, 1)) & (rows.lines > len(layout.titles))
    if layout.table.separator in (",", ";", " ") and is_long.any():
        raise Error(
            f"{layout.table}, line {rows.lines[is_long.argmax()]} has more cells than the others. "
            f"Put its key in quotes, or add {mark}column=line if each line is one key."
        )
