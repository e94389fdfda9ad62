"""Tables as Dask arrays, and Dask arrays as tables."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import pyarrow as pa
from dask.task_spec import DataNode, Task, TaskRef

from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.staging import Part, Staged, checkpoint, stage_batches
from bigalign.engine.tables.views import InMemory
from bigalign.files.faults import with_retries
from bigalign.model.table import Batch, Header, Table, positions, require_finite, within


def is_dask_array(value: object) -> bool:
    return "dask.array" in sys.modules and isinstance(value, dask.array.Array)


def as_dask_array(table: Table) -> Any:
    import dask.array

    name, steps = f"bigalign-{uuid4().hex}", list(table.steps())
    graph: dict[Any, Any] = {f"table-{name}": DataNode(f"table-{name}", table)}
    for index, rows in enumerate(steps):
        key = (name, index, 0)
        graph[key] = Task(key, type(table).vectors, TaskRef(f"table-{name}"), rows)
    chunks = (tuple(map(len, steps)), (table.header.dim,))
    return dask.array.Array(graph, name, chunks, meta=np.empty((0, 0), table.header.dtype))


def map_rows(array: Any, transform: Callable, dim: int, dtype: np.dtype) -> Any:
    array = array.rechunk({array.ndim - 1: -1})
    chunks = (*array.chunks[:-1], (dim,))
    name = f"transform-{uuid4().hex}"
    return array.map_blocks(
        transform, chunks=chunks, meta=np.empty((0,) * array.ndim, dtype), name=name
    )


def materialise(run: Run, table: Table) -> Table:
    """Put the caller's arrays where tasks can reach them. A Dask array is computed once."""
    if not isinstance(table, InMemory):
        return table
    if not is_dask_array(table.array):
        return checkpoint(run, table, here=True) if run.cluster else table
    scratch, steps = run.scratch(table.header.bytes), list(table.steps())
    blocks = table.array.rechunk((table.step, -1)).to_delayed()[:, 0]
    words = (table.words(rows) if table.header.key_type != "position" else None for rows in steps)
    stage = dask.delayed(partial(_stage_block, scratch, table.header), pure=False)
    parts = run.compute([stage(*block) for block in zip(steps, words, blocks, strict=True)])
    return Staged(table.header, parts, scratch)


def _stage_block(
    scratch: Scratch | None, header: Header, rows: range, words: pa.Array | None, block: np.ndarray
) -> Part:
    words = positions(rows) if words is None else words
    vectors = np.ascontiguousarray(block, header.dtype)
    require_finite(header.name, rows, vectors, lambda row: words[within(row, rows.start)])
    return with_retries(partial(stage_batches, scratch, [Batch(words, vectors)]))


def map_partitions(run: Run, work: Callable[[Any], Any], frame: Any) -> list[Any]:
    """Return what `work` gives for each partition of a Dask frame, computed on the workers."""
    return run.compute([dask.delayed(work, pure=False)(each) for each in frame.to_delayed()])
