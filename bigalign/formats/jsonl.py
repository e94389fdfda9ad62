"""JSON Lines: an object to a line, with a key and a list of numbers among its fields."""

from __future__ import annotations

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import OutputOptions, ReadOptions
from bigalign.engine.running.task import advance
from bigalign.files.input_file import InputFile, as_utf8
from bigalign.files.lines import Lines, head_lines, read_lines
from bigalign.formats.shared.encoder import Encoder
from bigalign.formats.shared.reader import NOT_FINITE, Block, FileReader
from bigalign.formats.text import print_rows
from bigalign.messages.errors import Error
from bigalign.model.keys import as_words, key_type_of
from bigalign.model.table import Batch, Header, non_finite_rows
from bigalign.tabular import records
from bigalign.tabular.records import Decoded
from bigalign.tabular.schemas import find_columns

_SAMPLE_LINES = 200
_LONG_INTEGER = re.compile(rb"[\s:,\[-]\d{19}")


def _parse(lines: list[bytes], schema: pa.Schema | None = None, others: str = "infer") -> pa.Table:
    """Parse lines into a table with a row for each, or raise an ArrowException."""
    import pyarrow.json as pj

    text = b"\n".join(lines)
    table = pj.read_json(
        pa.BufferReader(text),
        pj.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
    )
    table.validate(full=True)
    if len(table) != len(lines):
        raise pa.ArrowInvalid("expected one object to a line")
    return table


def _pieces(lines: list[bytes], schema: pa.Schema, others: str) -> Iterator[tuple[pa.Table, str]]:
    """Parse lines as consecutive tables. A bad line yields a row of nulls, and its fault.

    Arrow fails a whole block for one line, and each call is costly. So bad lines are found by
    halving, and the good ones between them are still parsed in bulk.
    """
    advance(0)  # Lets a run that is being stopped end here.
    try:
        piece = _parse(lines, schema, others), ""
    except pa.ArrowException as error:
        fault = re.sub(r"\.? in row \d+|\.$", "", str(error))
        piece = pa.Table.from_pylist([{}], schema), fault
    if piece[1] and (half := len(lines) // 2):
        yield from _pieces(lines[:half], schema, others)
        yield from _pieces(lines[half:], schema, others)
    else:
        yield piece


def _sample(lines: list[bytes], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield the lines as one table, parsing them only if it is asked for."""
    yield pa.concat_tables(table for table, _ in _pieces(lines, schema, "ignore"))


def _retyped(field: pa.Field, path: str, types: dict[str, pa.DataType]) -> pa.Field:
    """Give the numbers at some dotted paths other `types`, and keep dates as the text they are."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([_retyped(f, f"{path}.{f.name}", types) for f in kind]))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(_retyped(kind.value_field, path, types)))
    is_text = pa.types.is_timestamp(kind) or pa.types.is_string(kind)
    return field.with_type(pa.string() if is_text else types.get(path, kind))


def _with_types(schema: pa.Schema, types: dict[str, pa.DataType]) -> pa.Schema:
    return pa.schema([_retyped(field, field.name, types) for field in schema])


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield every scalar in a parsed JSON value, after its dotted path."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _leaves(each, (*path, name))
    elif isinstance(value, list):
        for each in value:
            yield from _leaves(each, path)
    elif value is not None:
        yield ".".join(path), value


def _wide_integer_types(lines: list[bytes]) -> dict[str, pa.DataType]:
    """Return an exact type for each field with integers beyond int64, which Arrow would round."""
    values = defaultdict(list)
    for line in lines if any(map(_LONG_INTEGER.search, lines)) else ():
        with suppress(ValueError):
            for path, value in _leaves(json.loads(line)):
                values[path].append(value)
    types = {}
    for path, found in values.items():
        if all(type(value) is int for value in found):
            least, most = min(found), max(found)
            if least < -(2**63) or most >= 2**63:
                is_unsigned = least >= 0 and most < 2**64
                types[path] = pa.uint64() if is_unsigned else pa.decimal128(38)
    return types


def _schema_of(file: InputFile, lines: list[bytes]) -> pa.Schema:
    """Infer the fields and their types from a file's first lines, passing over bad ones."""
    with suppress(pa.ArrowException):
        return _parse(lines).schema
    schemas: list[pa.Schema] = []
    for line in lines[:_SAMPLE_LINES]:  # Bad lines are reported in their turn.
        with suppress(pa.ArrowException):
            schemas = [
                pa.unify_schemas([*schemas, _parse([line]).schema], promote_options="permissive")
            ]
    if not schemas:
        raise Error(f"{file} is not JSON Lines. Save one whole object to a line, in UTF-8.")
    return schemas[0]


class JsonLinesReader(FileReader):
    format = "jsonl"

    @staticmethod
    def recognises(file: InputFile) -> bool:
        return re.match(rb'\s*\{ *"(?:[^"\\\n]|\\.)*" *:', as_utf8(file.head[:65536])) is not None

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(file, options, precision)
        name, lines = str(file), [line for line in head_lines(file) if line.strip()]
        try:
            schema = _with_types(_schema_of(file, lines), _wide_integer_types(lines))
        except (UnicodeError, RecursionError):
            raise Error(f"{file}: a field is not UTF-8, or is nested too deeply.") from None
        lines, rows = lines[:_SAMPLE_LINES], (file.size or 0) * len(lines) // len(file.head)
        found = find_columns(name, file.settings, schema, sample=_sample(lines, schema))
        # A vector's first values may all be zeros, which Arrow takes for integers.
        floats = dict.fromkeys(found.dimensions or [found.vector], pa.float64())
        self._schema = _with_types(schema, floats)
        self._needed = pa.schema(map(self._schema.field, found.stored))
        columns = replace(found, schema=_with_types(found.schema, floats))
        header = records.header_of(name, rows, columns, _sample(lines, self._needed))
        self.header = replace(header, dtype=precision)

    def _table(self, rows: list[bytes]) -> tuple[pa.Table, dict[int, str]]:
        """Parse rows into a table, in which a bad one is all nulls. Return their faults too."""
        schema, others = (self._schema, "error") if self.keeps_extras else (self._needed, "ignore")
        tables, faults, row = [], {}, 0
        for table, fault in _pieces(rows, schema, others):
            if fault:
                faults[row] = fault
                with suppress(pa.ArrowException):
                    _parse([rows[row]], self._needed, "ignore")
                    raise Error(
                        f"{self.file}: a later line has other fields or types than the first "
                        f"lines ({fault}). Give all the same fields, or write a format that keeps "
                        "no columns, such as .zarr."
                    )
            tables.append(table)
            row += len(table)
            if fault and not self.options.skip_bad_rows:  # The run ends here.
                break
        return pa.concat_tables(tables), faults

    def blocks(self, segment: int) -> Iterator[Block]:
        limit = None if self.options.skip_bad_rows else self.options.limit
        row = 0
        for lines in read_lines(self.file):
            spans = enumerate(zip(*lines.spans(), strict=True))
            numbered = [(n, text) for n, (a, b) in spans if (text := lines.text[a:b].strip())]
            if numbered := numbered[: limit and limit - row]:
                yield partial(self._decode, lines, dict(numbered), row)
                row += len(numbered)
            if row == limit:
                return

    def _decode(self, lines: Lines, rows: dict[int, bytes], first_row: int) -> Decoded:
        table, faults = self._table(list(rows.values()))
        decoded, cause = records.decode(self.header, table, first_row, extras=self.keeps_extras)
        if not self.options.skip_bad_rows and len(bad := non_finite_rows(decoded.batch.vectors)):
            row = int(bad[0])
            fault = faults.get(row) or cause(row) or NOT_FINITE
            raise self.bad_row(lines.place(list(rows)[row]), fault)
        return self.finite_only(decoded, first_row)


def _finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None throughout a nested value."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class JsonLinesEncoder(Encoder):
    keeps_columns = True
    is_text = True

    def __init__(self, header: Header, options: OutputOptions) -> None:
        super().__init__(header, options)
        self._columns = records.output_columns(header, as_list=True)

    def encode(self, batch: Batch) -> bytes:
        columns, dump = self._columns, json.JSONEncoder(ensure_ascii=False, default=str).encode
        table, cells = records.encode(self.header.name, columns, batch), []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name == columns.vector:
                blank = pa.repeat("", len(batch))
                printed = bytes(print_rows(self, blank, batch.vectors, ","))
                texts = [f"[{line[1:]}]" for line in printed.decode().splitlines()]
            elif key_type_of(column.type) == "integer":
                texts = as_words(column).fill_null("null").to_pylist()
            else:
                column = as_words(column) if key_type_of(column.type) else column
                texts = [dump(_finite(value)) for value in column.to_pylist()]
            label = dump(name)
            cells.append([f"{label}:{text}" for text in texts])
        return "".join(f"{{{','.join(row)}}}\n" for row in zip(*cells, strict=True)).encode()
