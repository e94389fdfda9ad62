"""Reading a file once, into scratch space, so that it can be read by row range from then on."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from bigalign.engine.running.run import Run
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.running.task import in_order
from bigalign.engine.shuffling.staging import Part, Staged, stage_batches
from bigalign.files.faults import explain
from bigalign.formats.shared.reader import SKIPPED, Reader
from bigalign.messages.errors import Error, counted
from bigalign.messages.feedback import warn
from bigalign.model.table import Batch, Table
from bigalign.tabular.records import Decoded


def stage(run: Run, reader: Reader) -> Table:
    """Copy an input to scratch space, and return the copy as a table."""
    return stage_all(run, [reader])[0]


def stage_all(run: Run, readers: list[Reader]) -> list[Table]:
    """Copy the inputs to scratch space in parallel, since only one core can inflate each."""
    pipes = [reader.is_client_only for reader in readers]
    if len(set(pipes)) > 1:  # Only this process can read a pipe.
        return [stage(run, reader) for reader in readers]
    scratches, here = [run.scratch(reader.most_bytes) for reader in readers], any(pipes)
    tasks, sizes = [], []
    for reader, scratch in zip(readers, scratches, strict=True):
        count = reader.segments
        # Files of like size keep a core each busy, and helpers would only get in their way.
        alike = sum(2 * other.header.bytes >= reader.header.bytes for other in readers)
        work = partial(_read_segment, reader, scratch, run.helper_threads(count * alike, here=here))
        tasks += [partial(work, segment) for segment in range(count)]
        sizes += [_expected_rows(reader) // count] * count
    title = f"Reading {', '.join(reader.short_name for reader in readers)}"
    results = iter(run.map(title, operator.call, tasks, sizes, here=here))
    return [
        _staged(reader, list(islice(results, reader.segments)), scratch)
        for reader, scratch in zip(readers, scratches, strict=True)
    ]


def _expected_rows(reader: Reader) -> int:
    promised, estimate = reader.promised_rows, reader.header.rows
    expected = promised if promised and promised < 2 * estimate + 2 else estimate
    return min(expected, reader.options.limit or expected)


def _staged(
    reader: Reader, results: list[tuple[Part, Counter[str]]], scratch: Scratch | None
) -> Table:
    header, file = reader.header, reader.label
    anomalies = sum((found for _, found in results), Counter[str]())
    table = Staged(header, [part for part, _ in results], scratch, has_gaps=anomalies[SKIPPED] > 0)
    if anomalies[SKIPPED] and header.key_type == "position" and not reader.has_word_list:
        raise Error(
            f"{file} has {counted(anomalies[SKIPPED], 'bad row')} and no words. Skipping a row "
            "would shift all that follow. Repair the file."
        )
    for anomaly, count in anomalies.items():
        warn(f"{file}: {anomaly}: {count:,}.")
    if len(table) < (reader.options.limit or np.inf):
        _check_count(reader, len(table) + anomalies[SKIPPED])
    if not len(table):
        raise Error(f"{file} holds no usable vectors. Download or export it again.")
    return table


def _read_segment(
    reader: Reader, scratch: Scratch | None, threads: int, segment: int
) -> tuple[Part, Counter[str]]:
    anomalies: Counter[str] = Counter()

    def batches(blocks: Iterator[Decoded]) -> Iterator[Batch]:
        wanted = reader.options.limit or np.inf
        for decoded in blocks:
            anomalies.update(decoded.anomalies)
            yield decoded.batch
            if (wanted := wanted - len(decoded.batch)) <= 0:
                return

    try:
        with in_order(reader.blocks(segment), threads) as blocks:
            return stage_batches(scratch, batches(blocks), *reader.needed), anomalies
    except OSError as error:
        if reader.is_client_only:  # A retry would start in the middle.
            raise explain(error) from error
        raise


def _check_count(reader: Reader, found: int) -> None:
    promised = reader.promised_rows
    if promised is None or promised == found:
        return
    mismatch = (
        f"{reader.label}: the header promises {counted(promised, 'row')}, "
        f"and the file has {found:,}."
    )
    if found < promised and not reader.options.allow_truncated:
        raise Error(
            f"{mismatch} It was probably cut: download it again, or pass --allow-truncated."
        )
    warn(f"{mismatch} All of them were read.")
