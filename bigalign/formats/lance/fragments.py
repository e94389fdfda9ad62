"""The tasks that write a Lance table's files, which no version holds until a commit names them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.running.memory import returning_freed_blocks
from bigalign.engine.running.run import Run
from bigalign.files.location import Location
from bigalign.formats.lance.versions import Version, is_blob, lance_errors, library
from bigalign.messages.errors import Error
from bigalign.model.table import WHOLE_ROWS, Table, split
from bigalign.tabular import records

FRAGMENT_BYTES = 128 * 2**20
_MERGE_BYTES = 16 * 2**20  # Lance holds the rows of a merge in memory, several times over.
_KEY_COPIES = 4  # Its keys take so many times more again, as it looks them up and joins them.
_QUERY_BYTES = 2**19  # Of the keys in one filter.
_FOUND = pa.schema({"place": pa.int64(), "id": pa.uint64(), "address": pa.uint64()})
_OFFSET_BITS = 32  # A row's address is its fragment's number, and then its offset.


def write_fragments(
    run: Run, table: Table, location: Location, mode: str, schema: pa.Schema
) -> list[Any]:
    """Write all of a table's rows as new fragments, and return their metadata."""
    work = partial(_write, table, location, mode, schema)
    written = run.map(f"Writing {location.name}", work, _pieces(table, FRAGMENT_BYTES))
    return [fragment for fragments in written for fragment in fragments]


def merge_rows(run: Run, table: Table, version: Version, key: list[str]) -> list[Any]:
    """Run Lance's `merge_insert` on each piece of a table, without committing any."""
    work = partial(_merge, table, version, key)
    pieces = _pieces(table, _MERGE_BYTES, _KEY_COPIES)
    with returning_freed_blocks(run.memory_bytes):
        return run.map(f"Merging into {version.location.name}", work, pieces)


def check_rows(run: Run, table: Table, version: Version) -> None:
    """Raise whatever error a merge of these rows would, without writing anything."""
    run.map("Checking rows", partial(_check, table, version), run.groups(table))


def _check(table: Table, version: Version, group: range) -> None:
    for rows in table.scan(group, *WHOLE_ROWS):
        _encoded(table, rows, version.location, _merged_schema(table, version))


def _merged_schema(table: Table, version: Version) -> pa.Schema:
    names = records.stored_columns(table.header).schema.names
    return pa.schema([column for column in version.dataset.schema if column.name in names])


def _pieces(table: Table, size: int, key_copies: int = 1) -> list[range]:
    header = table.header
    rows = max(1, size // (header.row_bytes + key_copies * header.word_bytes + table.extra_bytes))
    return list(split(range(len(table)), rows - rows % table.step or rows))


def _write(table: Table, location: Location, mode: str, schema: pa.Schema, rows: range) -> list:
    write = partial(
        library(location).fragment.write_fragments,
        dataset_uri=location.url,
        schema=schema,
        mode=mode,
        storage_options=location.object_store_options(),
    )
    return _flushed(location, _feed(write, table, rows, location, schema))


def _merge(table: Table, version: Version, key: list[str], rows: range) -> Any:
    schema = _merged_schema(table, version)
    merge = version.dataset.merge_insert(key).write_mode("rewrite_rows")
    merge = merge.when_matched_update_all().when_not_matched_insert_all()
    transaction, _ = _feed(merge.execute_uncommitted, table, rows, version.location, schema)
    _flushed(version.location, transaction.operation.new_fragments)
    return transaction.operation


def _feed(
    consume: Callable[[pa.RecordBatchReader], Any],
    table: Table,
    rows: range,
    location: Location,
    schema: pa.Schema,
) -> Any:
    """Stream rows to a Lance call, and raise our own exceptions, of which Lance keeps only text."""
    context, failures = copy_context(), []  # Lance asks for rows from a thread of its own.

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for step in table.steps(rows):
                yield from context.run(_encoded, table, step, location, schema).to_batches()
        except BaseException as failure:
            failures.append(failure)

    with lance_errors(location):
        result = consume(pa.RecordBatchReader.from_batches(schema, batches()))
    if failures:
        raise failures[0]
    return result


def _encoded(table: Table, rows: range, location: Location, schema: pa.Schema) -> pa.Table:
    batch = table.batch(rows)
    try:
        plain = records.encode(table.header.name, records.stored_columns(table.header), batch)
        columns = [
            library(location).blob_array(plain[column.name].to_pylist())
            if is_blob(column) and isinstance(column.type, pa.BaseExtensionType)
            else plain[column.name]
            for column in schema
        ]
        return pa.table(columns, schema.names).cast(schema)
    except (ValueError, pa.ArrowException) as error:
        raise Error(
            f"{location} can't hold the new rows ({error}). Give them the table's columns "
            "and types."
        ) from None


def _flushed(location: Location, fragments: list[Any]) -> list[Any]:
    for file in (file for fragment in fragments for file in fragment.files):
        (location / "data" / file.path).flush()
    return fragments


def find_rows(run: Run, version: Version, key: list[str], words: Table | pa.Array) -> pa.Table:
    """Return `id`, `address` and its key's `place` in `words` for each row with one of them."""
    size = words.header.word_bytes if isinstance(words, Table) else words.nbytes // (len(words) + 1)
    ranges = list(split(range(len(words)), _QUERY_BYTES // max(16, size) or 1))
    found = run.map("Finding keys", partial(_find, version, key, words), ranges) if ranges else []
    return pa.concat_tables([_FOUND.empty_table(), *found])


def _find(version: Version, key: list[str], words: Table | pa.Array, rows: range) -> pa.Table:
    wanted = words.words(rows) if isinstance(words, Table) else words[rows.start : rows.stop]
    found = version.find(key, wanted)
    return found.set_column(0, "place", pc.add(found["place"], rows.start))


def delete_rows(run: Run, version: Version, addresses: np.ndarray) -> dict[int, Any]:
    """Write deletion files, and return each fragment's new metadata, or None if it loses all."""
    addresses = np.unique(addresses)
    numbers, starts = np.unique(addresses >> _OFFSET_BITS, return_index=True)
    offsets = np.split(addresses.astype(np.uint32), starts[1:])
    items = list(zip(numbers.tolist(), offsets, strict=False))
    left = run.map("Deleting rows", partial(_delete, version), items, unit="files")
    return dict(zip(numbers.tolist(), left, strict=True))


def _delete(version: Version, item: tuple[int, np.ndarray]) -> Any:
    with lance_errors(version.location):
        return version.dataset.get_fragment(item[0]).delete_rows(item[1].tolist())
