"""Reading a file once, into scratch space, so that it can be read by row range from then on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.running.task import in_order
from bigalign.engine.shuffling.staging import Part, Staged, stage_batches
from bigalign.errors import Error, counted
from bigalign.faults import explain
from bigalign.feedback import warn
from bigalign.formats.base import SKIPPED, Reader
from bigalign.table import Batch, Table


def ingest(run: Run, reader: Reader) -> Table:
    header, source = reader.header, reader.source
    here, segments = source.is_pipe, reader.segments
    scratch = run.scratch(reader.most_bytes)
    promised = reader.promised_rows
    expected = promised if promised and promised < 2 * header.rows + 2 else header.rows
    expected = min(expected, reader.options.limit or expected)
    results = run.map(
        f"Reading {source.name}",
        partial(_read_segment, reader, scratch, run.helper_threads(segments, here=here)),
        range(segments),
        [expected // segments] * segments,
        here=here,
    )
    anomalies = sum((found for _, found in results), Counter[str]())
    table = Staged(header, [part for part, _ in results], scratch, has_gaps=anomalies[SKIPPED] > 0)
    if anomalies[SKIPPED] and header.key_type == "position" and not reader.has_word_list:
        raise Error(
            f"{source} has {counted(anomalies[SKIPPED], 'bad row')} and no words. Skipping a row "
            "would shift all that follow. Repair the file."
        )
    for anomaly, count in anomalies.items():
        warn(f"{source}: {anomaly}: {count:,}.")
    if len(table) < (reader.options.limit or np.inf):
        _check_count(reader, len(table) + anomalies[SKIPPED])
    if not len(table):
        raise Error(f"{source} holds no usable vectors. Download or export it again.")
    return table


def _read_segment(
    reader: Reader, scratch: Scratch | None, threads: int, segment: int
) -> tuple[Part, Counter[str]]:
    anomalies: Counter[str] = Counter()

    def batches() -> Iterator[Batch]:
        wanted = reader.options.limit or np.inf
        for decoded in in_order(reader.blocks(segment), threads):
            anomalies.update(decoded.anomalies)
            yield decoded.batch
            if (wanted := wanted - len(decoded.batch)) <= 0:
                return

    try:
        return stage_batches(scratch, batches()), anomalies
    except OSError as error:
        if reader.source.is_pipe:  # A retry would start in the middle.
            raise explain(error) from error
        raise


def _check_count(reader: Reader, found: int) -> None:
    promised = reader.promised_rows
    if promised is None or promised == found:
        return
    mismatch = (
        f"{reader.source}: the header promises {counted(promised, 'row')}, "
        f"and the file has {found:,}."
    )
    if found < promised and not reader.options.allow_truncated:
        raise Error(
            f"{mismatch} It was probably cut: download it again, or pass --allow-truncated."
        )
    warn(f"{mismatch} All of them were read.")
