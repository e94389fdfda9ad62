"""The one writer of result tables, which programs parse and people open in spreadsheets."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from bigalign.files.compression import by_name
from bigalign.messages.errors import UsageError, printable

# What a spreadsheet would compute. Apostrophes in front count too, so that the guard can be undone.
_FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?\Z)[-=+@].")
_PLAIN = r"^[\pL\pN][\pL\pN._-]*$"  # Such a word needs no guard, escape or quotes.
_BATCH_ROWS = 2**14
_ALL_QUOTED = re.compile(r'"(?:[^"]|"")*+"(?:,"(?:[^"]|"")*+")++\r?')
_NEEDLESSLY_QUOTED = re.compile(r'(?:^|",)"[^",;\t ]+"(?:,"|\r?$)')
LOOKS_GUARDED = r"^'+[-=+@]"  # A reader may take the first apostrophe off.
# Tables of vectors guard fewer cells: only those that compute. `-ing`, `@name` and `-1e+5` stay.
RUNS = r"^'*(=.|[-+@](?s:.)*([(|!*/^&=<>]|[^eE+]\+[^+]))"


def quotes_its_headings(start: str) -> bool:
    """Return whether a CSV's first line quotes every cell, which marks a file with no guards.

    Guarded tables quote only what needs it.
    """
    line = start.partition("\n")[0]
    return bool(_ALL_QUOTED.fullmatch(line) and _NEEDLESSLY_QUOTED.search(line))


def guarded(word: str) -> str:
    return f"'{word}" if _FORMULA.match(word) else word


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def guarded_formulas(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before each text that a spreadsheet would run."""
    guarded = pc.binary_join_element_wise("'", texts, "")
    return pc.if_else(pc.match_substring_regex(texts, RUNS), guarded, texts)


def unguarded_formulas(texts: pa.Array) -> pa.Array:
    is_guarded = pc.and_(pc.starts_with(texts, "'"), pc.match_substring_regex(texts, RUNS))
    return pc.if_else(is_guarded, pc.utf8_slice_codeunits(texts, 1), texts)


@dataclass(frozen=True)
class ResultTable:
    """Parquet or CSV if the file's `name` ends so, and otherwise TSV."""

    name: str
    schema: pa.Schema
    floats: str = ".6g"  # Their format in text.
    tsv_heading: bool = True

    def __post_init__(self) -> None:
        name, compression = by_name(self.name)
        if compression and name.endswith(".parquet"):
            raise UsageError(f"{self.name}: Parquet compresses itself. End the name in .parquet.")

    def write(self, file: IO[bytes], tables: Iterable[pa.Table]) -> None:
        """Write tables to one file, each as it comes."""
        name, compression = by_name(self.name)
        if name.endswith(".parquet"):
            import pyarrow.parquet as pq

            with pq.ParquetWriter(file, self.schema) as writer:
                for table in tables:
                    writer.write_table(table.cast(self.schema))
            return
        for text in self.text(tables, "," if name.endswith(".csv") else "\t"):
            file.write(compression.compress(text.encode()) if compression else text.encode())
        file.flush()

    def text(self, tables: Iterable[pa.Table], separator: str = "\t") -> Iterator[str]:
        # Arrow's CSV writer quotes every string or none, and `cut` must see plain words bare.
        needs_quotes = re.compile(r'["%s]|^\s|\s$|^$' % (",;" if separator == "," else "")).search

        def cell(text: str) -> str:
            word = guarded(printable(text))
            return '"{}"'.format(word.replace('"', '""')) if needs_quotes(word) else word

        def cells(column: pa.Array) -> pa.Array:
            if pa.types.is_floating(column.type):
                printed = ["" if v is None else format(v, self.floats) for v in column.to_pylist()]
                return pa.array(printed, pa.string())
            texts = column.cast(pa.string())
            if pa.types.is_integer(column.type):
                return texts.fill_null("")
            is_odd = pc.invert(pc.match_substring_regex(texts, _PLAIN)).fill_null(False)
            odd = pa.array(map(cell, texts.filter(is_odd).to_pylist()), pa.string())
            return pc.replace_with_mask(texts, is_odd, odd).fill_null("")

        has_heading = self.tsv_heading or separator == ","
        yield (separator.join(self.schema.names) + "\n") * has_heading
        for table in tables:
            for batch in filter(len, table.to_batches(_BATCH_ROWS)):
                rows = pc.binary_join_element_wise(*map(cells, batch), separator)
                yield "\n".join(rows.to_pylist()) + "\n"
