"""JSON Lines: an object to a line, with a key and a list of numbers among its fields."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.arguments.options import ReadOptions
from bigalign.formats import records
from bigalign.formats.lines import Lines, head_lines, read_lines
from bigalign.formats.records import Decoded
from bigalign.formats.schemas import find_columns, leads_to
from bigalign.messages.errors import Error
from bigalign.model.table import non_finite_rows
from bigalign.sources.base import NOT_FINITE, Block, BlockSource
from bigalign.storage.files import InputFile, as_utf8

_SAMPLE_LINES = 200


def _parse(lines: list[bytes], schema: pa.Schema | None = None, others: str = "infer") -> pa.Table:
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


def _retyped(field: pa.Field, path: str, floats: set[str]) -> pa.Field:
    """Arrow takes strings like 2024-01-31 for times, and a vector's first zeros for integers."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([_retyped(f, f"{path}.{f.name}", floats) for f in kind]))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(_retyped(kind.value_field, path, floats)))
    if path in floats:
        return field.with_type(pa.float64())
    return field.with_type(pa.string()) if pa.types.is_timestamp(kind) else field


def _schema_of(file: InputFile, lines: list[bytes]) -> pa.Schema:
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


class JsonLinesSource(BlockSource):
    format = "jsonl"

    @staticmethod
    def recognises(file: InputFile) -> bool:
        return re.match(rb'\s*\{ *"(?:[^"\\\n]|\\.)*" *:', as_utf8(file.head[:65536])) is not None

    def __init__(self, file: InputFile, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(file, options, precision)
        name, lines = str(file), [line for line in head_lines(file) if line.strip()]
        try:
            schema = pa.schema([_retyped(f, f.name, set()) for f in _schema_of(file, lines)])
        except (UnicodeError, RecursionError):
            raise Error(f"{file}: a field is not UTF-8, or is nested too deeply.") from None
        found = find_columns(name, file.settings, schema)
        floats = set(found.dimensions or [found.vector])
        self._schema = pa.schema([_retyped(field, field.name, floats) for field in schema])
        self._needed = pa.schema([f for f in self._schema if leads_to(f.name, found.used)])
        columns = replace(
            found, schema=pa.schema(_retyped(f, f.name, floats) for f in found.schema)
        )
        rows = (file.size or 0) * len(lines) // len(file.head)
        sample = self._tables(lines[:_SAMPLE_LINES])[0]
        self.header = replace(records.header_of(name, rows, columns, [sample]), dtype=precision)

    def _tables(self, rows: list[bytes]) -> tuple[pa.Table, dict[int, str]]:
        """A row that can't be parsed is all nulls, and has its fault listed."""
        schema, others = (self._schema, "error") if self.keeps_extras else (self._needed, "ignore")
        with suppress(pa.ArrowException):
            return _parse(rows, schema, others), {}
        tables, faults = [], {}
        for number, row in enumerate(rows):
            try:
                tables.append(_parse([row], schema, others))
            except pa.ArrowException as error:
                faults[number] = re.sub(r"\.? in row \d+|\.$", "", str(error))
                tables.append(_parse([b"{}"], schema))
                with suppress(pa.ArrowException):
                    _parse([row], self._needed, "ignore")
                    raise Error(
                        f"{self.file}: a later line has other fields or types than the first "
                        f"lines ({faults[number]}). Give all the same fields, or write a format "
                        "that keeps no columns, such as .zarr."
                    ) from None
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
        table, faults = self._tables(list(rows.values()))
        decoded, cause = records.decode(self.header, table, first_row, extras=self.keeps_extras)
        if not self.options.skip_bad_rows and len(bad := non_finite_rows(decoded.batch.vectors)):
            row = int(bad[0])
            fault = faults.get(row) or cause(row) or NOT_FINITE
            raise self.bad_row(lines.place(list(rows)[row]), fault)
        return self.finite_only(decoded, first_row)
