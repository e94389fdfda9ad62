"""Hashes of rows, and a digest of a whole table that doesn't depend on their order."""

import operator
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.engine.pairing.join import hash_integers, hash_words
from bigalign.engine.running.run import Run
from bigalign.model.keys import as_words
from bigalign.model.table import WHOLE_ROWS, Table
from bigalign.tabular.schemas import UNNAMED_INDEX


def hash_rows(vectors: np.ndarray) -> np.ndarray:
    bits = np.ascontiguousarray(vectors).view(f"u{vectors.itemsize}")
    factors = hash_integers(np.arange(bits.shape[1]), 0) | np.uint64(1)
    return np.einsum("ij,j->i", bits, factors, dtype=np.uint64)


def digest_of(run: Run, table: Table) -> int:
    """Return a number that is the same for the same rows, whatever their order or format."""
    work = partial(_digest, table)
    return run.fold(f"Hashing {table.header.name}", work, run.groups(table), operator.add) % 2**64


def _digest(table: Table, group: range) -> int:
    total = 0
    for batch in map(table.batch, table.scan(group, *WHOLE_ROWS)):
        with np.errstate(over="ignore"):
            hashes = hash_words(batch.words) + hash_rows(batch.vectors.astype(np.float32))
        # A frame's row numbers, left by a filter or a shuffle, are no part of its data.
        for name in sorted({*batch.extras.column_names} - {UNNAMED_INDEX}) if batch.extras else ():
            hashes = hash_integers(hashes, 0) + hash_words(_as_text(batch.extras[name]))  # type: ignore[index]
        total += int(hash_integers(hashes, 0).sum())
    return total


def _as_text(column: pa.ChunkedArray) -> pa.Array:
    try:
        return as_words(column).fill_null("")
    except pa.ArrowNotImplementedError:  # Lists and structs.
        return pa.array(map(repr, column.to_pylist()), pa.string())
