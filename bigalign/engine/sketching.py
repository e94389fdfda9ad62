"""Reading the few chunks of a table from which its `Sketch` is made."""

from functools import partial

import numpy as np

from bigalign.engine.pairing.join import hash_words
from bigalign.engine.running.run import Run
from bigalign.geometry.affine import nonzero
from bigalign.geometry.sketch import WITNESSES, Sketch
from bigalign.model.table import Table

_CHUNKS = 3
_ROWS_PER_CHUNK = 1024


def sketch_of(run: Run, table: Table, sample: np.ndarray | None = None) -> Sketch:
    """Sketch a table. Its pattern comes from `sample`, if rows from all over it are at hand."""
    found = run.map("Sketching the space", partial(_read, table, sample is None), _spread(table))
    hashes, witnesses, rows = map(np.concatenate, zip(*found, strict=True))
    return Sketch.of(*_witnesses(hashes, witnesses), rows if sample is None else sample)


def rows_from_all_over(run: Run, table: Table) -> np.ndarray:
    """Return some thousands of a table's rows, from a few of its chunks. None is all zeros."""
    found = run.map("Sampling rows", partial(_read, table, True), _spread(table))
    return np.concatenate(
        [np.empty((0, table.header.dim), table.header.dtype), *(rows for _, _, rows in found)]
    )


def _spread(table: Table) -> list[range]:
    steps = list(table.steps())
    return list(dict.fromkeys(steps[n * len(steps) // _CHUNKS] for n in range(_CHUNKS) if steps))


def _read(table: Table, wants_sample: bool, rows: range) -> tuple[np.ndarray, ...]:
    table.expect(rows, "words")
    vectors = table.vectors(rows)
    live = np.flatnonzero(nonzero(vectors))
    hashes, picks = _witnesses(hash_words(table.words(rows))[live], live)
    sample = live[:: len(live) // _ROWS_PER_CHUNK + 1] if wants_sample else live[:0]
    return hashes, vectors[picks], vectors[sample]


def _witnesses(hashes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the lowest hashes, so that tables with the same keys choose the same ones."""
    lowest, firsts = np.unique(hashes, return_index=True)
    return lowest[:WITNESSES], rows[firsts[:WITNESSES]]
