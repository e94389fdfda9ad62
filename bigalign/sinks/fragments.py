"""The tasks that write to a Lance table, and that find its rows by their keys."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.running.run import Run
from bigalign.formats import records
from bigalign.formats.lance import Version, lance_errors, library
from bigalign.messages.errors import Error, quote
from bigalign.model.table import Batch, Table, split
from bigalign.storage.location import Location

_KEYS_PER_QUERY = 2**15
_OFFSET_BITS = 32  # A row's address is its fragment's number, and then its offset.


def write_table(
    run: Run, table: Table, location: Location, mode: str, schema: pa.Schema
) -> list[Any]:
    """The fragments that hold the table's rows, not yet committed."""
    steps = FRAGMENT_BYTES // (table.step * (table.header.row_bytes + table.extra_bytes))
    ranges = list(split(range(len(table)), max(1, steps) * table.step))
    work = partial(_write_rows, table, location, mode, schema)
    return [each for part in run.map(f"Writing {location.name}", work, ranges) for each in part]


def _write_rows(
    table: Table, location: Location, mode: str, schema: pa.Schema, rows: range
) -> list[Any]:
    columns = records.output_columns(table.header)
    context = copy_context()  # Lance asks for rows from a thread of its own.

    def encode(step: range) -> pa.Table:
        batch = Batch(table.words(step), table.vectors(step), table.extras(step))
        try:
            return records.encode(table.header.name, columns, batch).cast(schema)
        except (ValueError, pa.ArrowException) as error:
            raise Error(
                f"{location} can't hold the new rows ({error}). Give them the table's columns "
                "and types."
            ) from None

    tables: Iterator[pa.Table] = (context.run(encode, step) for step in table.steps(rows))
    return write_fragments(location, mode, schema, tables)


def find_rows(
    run: Run, version: Version, key: str, words: Table | pa.Array, *, once: bool = False
) -> list[pa.Table]:
    """The `id` and `address` of the rows with these keys. With `once`, no key may have two."""
    ranges = list(split(range(len(words)), _KEYS_PER_QUERY))
    return run.map("Finding keys", partial(_find, version, key, words, once), ranges)


def _find(version: Version, key: str, words: Table | pa.Array, once: bool, rows: range) -> pa.Table:
    found = version.find(
        key, words.words(rows) if isinstance(words, Table) else words[rows.start : rows.stop]
    )
    if once:
        values, counts = pc.value_counts(found["word"]).flatten()
        if len(repeated := values.filter(pc.greater(counts, 1))):
            raise Error(
                f"{version} has several rows with the key {quote(repeated[0].as_py())}, and an "
                "update in place needs one. Drop the others, or merge them with `bigalign pool`."
            )
    return found.drop_columns("word")


def delete_rows(run: Run, version: Version, addresses: np.ndarray) -> dict[int, Any]:
    """Each fragment that loses rows as it will be, or None if it loses all. Not yet committed."""
    addresses = np.unique(addresses)
    numbers, starts = np.unique(addresses >> _OFFSET_BITS, return_index=True)
    offsets = np.split(addresses.astype(np.uint32), starts[1:])
    items = list(zip(numbers.tolist(), offsets, strict=False))
    left = run.map("Deleting rows", partial(_delete, version), items, unit="files")
    return dict(zip(numbers.tolist(), left, strict=True))


def _delete(version: Version, item: tuple[int, np.ndarray]) -> Any:
    with lance_errors(version.location):
        return version.dataset.get_fragment(item[0]).delete_rows(item[1].tolist())


FRAGMENT_BYTES = 128 * 2**20


def write_fragments(
    location: Location, mode: str, schema: pa.Schema, tables: Iterable[pa.Table]
) -> list[Any]:
    """Files that no version holds until a commit names them, so a task is safe to repeat."""
    failures = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for table in tables:
                yield from table.to_batches()
        except BaseException as failure:  # Lance would keep only its text.
            failures.append(failure)

    with lance_errors(location):
        fragments = library(location).fragment.write_fragments(
            pa.RecordBatchReader.from_batches(schema, batches()),
            location.url,
            schema,
            mode=mode,
            storage_options=location.object_store_options(),
        )
    if failures:
        raise failures[0]
    for file in (file for fragment in fragments for file in fragment.files):
        (location / "data" / file.path).flush()
    return fragments
