"""A long table of results, kept batch by batch in `OUT.partial` so that a stopped run resumes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from bigalign.files.location import Location
from bigalign.formats.shared.draft import DraftFile
from bigalign.job.job import Job
from bigalign.messages.feedback import listener

Batches = Callable[[int], Iterator[tuple[range, pa.Table]]]
_PART = re.compile(r"([0-9a-f]{16})-(\d+)-(\d+)\.parquet(\.\w+\.tmp)?")


@contextmanager
def resumable(
    job: Job, file: DraftFile | None, batches_from: Batches
) -> Iterator[Iterator[pa.Table]]:
    """Give a block the table of every batch, saved or new, and commit the job after it."""
    if file is None or job.recipe is None:
        yield (table for _, table in batches_from(0))
        return
    folder = file.location.plus(".partial")
    file.how_to_resume = "Run the same command again to go on."
    yield _tables(folder, job.recipe[:16], batches_from)
    job.commit()
    for name in filter(_PART.fullmatch, folder.children()):
        (folder / name).remove()
    if folder.is_folder() and folder.is_empty():
        folder.remove()


def _tables(folder: Location, recipe: str, batches_from: Batches) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    folder.make_folder()
    matches = filter(None, map(_PART.fullmatch, folder.children()))
    kept = {int(m[2]): (int(m[3]), folder / m[0]) for m in matches if m[1] == recipe and not m[4]}
    done = 0
    while done in kept:
        try:
            table = pq.read_table(
                pa.BufferReader(kept[done][1].read()), page_checksum_verification=True
            )
        except (pa.ArrowException, OSError):  # A damaged batch is searched again.
            break
        yield table
        done = kept[done][0]
    if done:
        listener.get().note(f"Resumed {folder}: {done:,} words were already searched.")
    for rows, table in batches_from(done):
        with (folder / f"{recipe}-{rows.start}-{rows.stop}.parquet").create() as stream:
            pq.write_table(table, stream, write_page_checksum=True)
        yield table
