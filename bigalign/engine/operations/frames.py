"""Computing a Dask frame once, where the workers are, into scratch space."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import dask
import pyarrow as pa

from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.spill import Spill
from bigalign.faults import with_retries
from bigalign.formats.frames import Frame, Partition, partition_of


def spill_partitions(run: Run, frame: Frame, scratch: Scratch | None) -> list[Partition]:
    """Only a few rows of each partition reach the client."""
    keep = partial(_spill, scratch)
    spill = dask.delayed(partial(partition_of, frame.name, keep=keep), pure=False)
    return run.compute([spill(partition) for partition in frame.data.to_delayed()])


def _spill(scratch: Scratch | None, blocks: list[pa.Table]) -> list[Callable[[], pa.Table]]:
    spill = with_retries(partial(Spill.write, scratch, blocks))
    return [partial(spill.read, number) for number in range(len(blocks))]
