"""Reading the few chunks of a table from which its `Sketch` is made."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from bigalign.engine.pairing.join import hash_words
from bigalign.engine.running.run import Run
from bigalign.geometry.affine import nonzero
from bigalign.geometry.sketch import WITNESSES, Sketch
from bigalign.model.table import Table, split_evenly, within

_CHUNKS = 3
_ROWS_PER_CHUNK = 1024

Chunk = tuple[Table, range]
Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # Hashes, their rows, and a sample of rows.


def sketches_of(run: Run, *tables: Table, samples: Sequence[np.ndarray] = ()) -> list[Sketch]:
    """Sketch each table. Patterns come from `samples`, if rows from all over each are at hand."""
    chunks = [_spread(table) for table in tables]
    reads = [(table, rows) for table, own in zip(tables, chunks, strict=True) for rows in own]
    found, sketches = iter(_read_all(run, "Sketching", reads, not samples)), []
    for number, own in enumerate(chunks):
        hashes, witnesses, rows = map(np.concatenate, zip(*islice(found, len(own)), strict=True))
        sample = samples[number] if samples else rows
        sketches.append(Sketch.of(*_witnesses(hashes, witnesses), sample))
    return sketches


def rows_from_all_over(run: Run, table: Table) -> np.ndarray:
    """Return some thousands of a table's rows, from a few of its chunks. None is all zeros."""
    found = _read_all(run, "Sampling rows", [(table, rows) for rows in _spread(table)], True)
    return np.concatenate(
        [np.empty((0, table.header.dim), table.header.dtype), *(rows for _, _, rows in found)]
    )


def _spread(table: Table) -> list[range]:
    steps = list(table.steps())
    return list(dict.fromkeys(steps[n * len(steps) // _CHUNKS] for n in range(_CHUNKS) if steps))


def _read_all(run: Run, title: str, reads: list[Chunk], wants_sample: bool) -> list[Found]:
    """Read some chunks in a task for each slot, which asks for all of its own at once."""
    shares = [
        reads[within(own)] for own in split_evenly(range(len(reads)), len(reads) or 1, run.slots)
    ]
    work = partial(_read_share, wants_sample)
    return list(chain(*run.map(title, work, shares, list(map(len, shares)), unit="chunks")))


def _read_share(wants_sample: bool, reads: list[Chunk]) -> list[Found]:
    for table, rows in reads:
        table.expect(rows, "words")
        table.expect(rows)
    return [_read(table, rows, wants_sample) for table, rows in reads]


def _read(table: Table, rows: range, wants_sample: bool) -> Found:
    vectors = table.vectors(rows)
    live = np.flatnonzero(nonzero(vectors))
    hashes, picks = _witnesses(hash_words(table.words(rows))[live], live)
    sample = live[:: len(live) // _ROWS_PER_CHUNK + 1] if wants_sample else live[:0]
    return hashes, vectors[picks], vectors[sample]


def _witnesses(hashes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the lowest hashes, so that tables with the same keys choose the same ones."""
    lowest, firsts = np.unique(hashes, return_index=True)
    return lowest[:WITNESSES], rows[firsts[:WITNESSES]]
