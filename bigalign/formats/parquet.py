"""Parquet: a key column and a list column of floats, in one file or a folder of parts."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.errors import Error, counted, quote
from bigalign.formats import base
from bigalign.formats.base import Block, Decoded, Reader, Writer, choose
from bigalign.formats.source import Source
from bigalign.location import Location
from bigalign.options import OutputOptions, ReadOptions
from bigalign.table import Batch, Columns, Header, KeyType, as_lists, float_type, positions

SUCCESS, UNFINISHED = "_SUCCESS", "_UNFINISHED"
_OUR_COLUMNS = b"bigalign"  # Schema metadata that names the key and the vector.


def is_parquet(source: Source) -> bool:
    return source.head.startswith(b"PAR1\x15") or (
        source.head[:4] == b"PAR1" and source.name.endswith(".parquet")
    )


def parts_of(folder: Location) -> list[Location]:
    """The Parquet files below a folder, in the order of their numbers."""
    files = folder.files()
    if UNFINISHED in files:
        raise Error(f"{folder} is unfinished. Run the command that writes it again.")
    names = [
        n
        for n in files
        if n.endswith((".parquet", ".parq", ".pq")) and not re.search(r"(^|/)[._]", n)
    ]
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [folder / name for name in names]


def _is_list(kind: pa.DataType) -> bool:
    return (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def _key_type(kind: pa.DataType) -> KeyType | None:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_integer(kind):
        return "integer"
    return "text" if kind in (pa.string(), pa.large_string(), pa.string_view()) else None


def _find_columns(source: Source, schema: pa.Schema) -> Columns:
    if len(set(schema.names)) < len(schema.names):
        raise Error(f"{source} has two columns of the same name. Rename one.")
    keys = [field.name for field in schema if _key_type(field.type)]
    lists = [f.name for f in schema if _is_list(f.type) and pa.types.is_floating(f.type.value_type)]
    recorded = (schema.metadata or {}).get(_OUR_COLUMNS, b"")
    ours = [(k, v) for k in keys for v in lists if json.dumps([k, v]).encode() == recorded]
    named = [name for name in keys if not name.startswith("__index_level_")]  # Not pandas's own.
    key, vector = ours[0] if ours else (named[0] if len(named) == 1 else None, None)
    vector = choose(source, "vector", "column of float lists", lists, vector)
    if keys or "key" in source.settings:
        key = choose(source, "key", "column of strings or integers", keys, key)
    return Columns(schema, key, vector)


class ParquetReader(Reader):
    needs_seek = True

    def __init__(self, source: Source, options: ReadOptions, precision: np.dtype) -> None:
        super().__init__(source, options, precision)
        self._parts = source.parts or [source.location]
        counts, schemas = [], []
        for part in self._parts:
            with self._opened(part) as file:
                counts.append(file.metadata.num_rows)
                schemas.append(file.schema_arrow)
        self._firsts = np.cumsum([0, *counts]).tolist()
        schema = schemas[0]
        for part, other in zip(self._parts, schemas, strict=True):
            if other.names != schema.names:
                raise Error(
                    f"{part} has other columns than {self._parts[0]}. Move one of them out."
                )
        columns = _find_columns(source, schema)
        # A partitioned folder keeps some columns in the names of its subfolders.
        for name in self._partition(self._parts[0]):
            schema = schema if name in schema.names else schema.append(pa.field(name, pa.string()))
        self._columns = columns = Columns(schema, columns.key, columns.vector)
        if not sum(counts):
            raise Error(f"{source} has no rows. Export it again.")
        dtype = np.dtype(f"f{schema.field(columns.vector).type.value_type.bit_width // 8}")
        key_type = _key_type(schema.field(columns.key).type) if columns.key else None
        dim = self._usual_length(self._parts[np.flatnonzero(counts)[0]])
        self.header = Header(
            str(source),
            sum(counts),
            dim,
            float_type(dtype),
            key_type or "position",
            columns=columns,
        )
        self.segments = 1 if options.limit else len(self._parts)

    @property
    def most_bytes(self) -> int | None:
        return None if self.keeps_extras else 2 * self.header.bytes + 2**20

    def _partition(self, part: Location) -> dict[str, str]:
        below = part.label.removeprefix(self.source.label) if self.source.parts else ""
        return {name: unquote(value) for name, value in re.findall(r"([^/=]+)=([^/]*)/", below)}

    @contextmanager
    def _opened(self, part: Location) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with part.open() as stream:
            try:
                # Unbuffered, a row group is read whole, and one may hold the entire table.
                yield pq.ParquetFile(
                    stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
                )
            except (pa.ArrowException, OSError, UnicodeError) as error:
                if getattr(error, "errno", None):  # The storage's fault, not the file's.
                    raise
                name = part if self.source.parts else self.source
                cause = str(error).strip().rstrip(".")
                raise Error(
                    f"{name} is cut or corrupt Parquet ({cause}). Download or export it again."
                ) from None

    def _usual_length(self, part: Location) -> int:
        with self._opened(part) as file:
            for batch in file.iter_batches(64, columns=[self._columns.vector], use_threads=False):
                if lengths := pc.list_value_length(batch[0]).drop_null().to_pylist():
                    return int(Counter(lengths).most_common(1)[0][0])
        raise Error(f"{part}: the column {quote(self._columns.vector)} is empty. Export it again.")

    def blocks(self, segment: int) -> Iterator[Block]:
        columns = self._columns
        for index in range(len(self._parts)) if self.segments == 1 else [segment]:
            part, row = self._parts[index], self._firsts[index]
            with self._opened(part) as file:
                stored, metadata = file.schema_arrow.names, file.metadata
                names = [n for n in stored if self.keeps_extras or n not in columns.others]
                size = sum(
                    metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups)
                )
                row_bytes = max(self.header.row_bytes, size // max(1, metadata.num_rows))
                for batch in file.iter_batches(
                    max(1, base.BLOCK_BYTES // row_bytes), columns=names, use_threads=False
                ):
                    batch.validate(full=True)
                    yield partial(self._decode, pa.table(batch), part, row)
                    row += len(batch)

    def _decode(self, table: pa.Table, part: Location, first_row: int) -> Decoded:
        columns, dim, count = self._columns, self.header.dim, len(table)
        words = (
            table[columns.key].combine_chunks().cast(pa.string())
            if columns.key
            else positions(range(first_row, first_row + count))
        )
        lists = table[columns.vector].combine_chunks()
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        word_lengths = pc.binary_length(words).fill_null(-1).to_numpy()
        usable = (lengths == dim) & (word_lengths >= 0) & (word_lengths <= base.MAX_WORD_BYTES)
        if usable.all():
            vectors = lists.flatten().to_numpy(zero_copy_only=False).reshape(count, dim)
        else:
            vectors = np.full((count, dim), np.nan, self.header.dtype)
            vectors[usable] = (
                lists.filter(usable).flatten().to_numpy(zero_copy_only=False).reshape(-1, dim)
            )

        def cause(row: int) -> str | None:
            if word_lengths[row] < 0:
                return "the key is null"
            if word_lengths[row] > base.MAX_WORD_BYTES:
                return f"the key is longer than {base.MAX_WORD_BYTES:,} bytes"
            return (
                None
                if usable[row]
                else f"found {counted(int(lengths[row]), 'value')}, expected {dim}"
            )

        batch = Batch(
            words, vectors.astype(self.header.dtype, copy=False), self._extras(table, part)
        )
        anomalies = Counter({base.EMPTY_WORD: int((word_lengths == 0).sum())})
        return self.finite_only(Decoded(batch, anomalies), first_row, cause)

    def _extras(self, table: pa.Table, part: Location) -> pa.Table | None:
        columns, from_path = self._columns, self._partition(part)
        if not (self.keeps_extras and columns.others):
            return None
        schema = pa.schema([columns.schema.field(name) for name in columns.others])
        values = [
            table[n] if n in table.column_names else pa.repeat(from_path.get(n), len(table))
            for n in schema.names
        ]
        try:
            return pa.table(values, schema=schema)
        except pa.ArrowException as error:
            raise Error(
                f"{part} has other types than {self._parts[0]} ({error}). Export them alike."
            ) from None


class ParquetWriter(Writer):
    keeps_columns = True
    is_stream = False

    def __init__(self, header: Header, options: OutputOptions) -> None:
        super().__init__(header, options)
        item = pa.from_numpy_dtype(header.dtype)
        fields = [pa.field("vector", pa.list_(item, header.dim))]
        if header.key_type != "position":
            fields.insert(
                0, pa.field("word", pa.int64() if header.key_type == "integer" else pa.string())
            )
        plain = Columns(pa.schema(fields), "word" if len(fields) > 1 else None, "vector")
        self._columns = columns = header.columns or plain
        old = columns.schema.field(columns.vector)
        element = old.type.value_field.with_type(item)
        if pa.types.is_fixed_size_list(old.type):
            kind = pa.list_(element, header.dim)
        else:
            kind = (pa.large_list if pa.types.is_large_list(old.type) else pa.list_)(element)
        schema = columns.schema.set(
            columns.schema.get_field_index(columns.vector), old.with_type(kind)
        )
        # Other tools' metadata may state the old dimension; pandas's only names the index.
        metadata = {k: v for k, v in (schema.metadata or {}).items() if k == b"pandas"}
        self._schema = schema.with_metadata(
            metadata | {_OUR_COLUMNS: json.dumps([columns.key, columns.vector])}
        )

    def encode(self, batch: Batch) -> pa.Table:
        ours = {self._columns.key: batch.words, self._columns.vector: as_lists(batch.vectors)}
        extras: Any = batch.extras
        try:
            values = [
                ours[f.name].cast(f.type) if f.name in ours else extras[f.name]
                for f in self._schema
            ]
        except pa.ArrowInvalid as error:
            raise Error(
                f"{self.header.name}: {error}. Write a format whose keys are text."
            ) from None
        return pa.table(values, schema=self._schema)

    def write(self, file: IO[bytes], pieces: Iterable[pa.Table]) -> None:
        import pyarrow.parquet as pq

        # Floats gain nothing from a dictionary or from statistics, which cost most of the time.
        others = [name for name in self._schema.names if name != self._columns.vector]
        with pq.ParquetWriter(
            file,
            self._schema,
            use_dictionary=others,
            write_statistics=others,
            write_page_checksum=True,
        ) as writer:
            for piece in pieces:
                writer.write_table(piece)
