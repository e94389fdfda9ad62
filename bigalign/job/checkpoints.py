"""A long table of results, kept batch by batch in `OUT.partial` so that a stopped run resumes."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from bigalign.arguments.signatures import SearchOptions
from bigalign.job.destinations import FileDestination
from bigalign.job.job import Job
from bigalign.messages.feedback import listener
from bigalign.results.mapping import as_map
from bigalign.storage.location import Location

Batches = Callable[[int], Iterator[tuple[range, pa.Table]]]
_PART = re.compile(r"([0-9a-f]{16})-(\d+)-(\d+)\.parquet(\.\w+\.tmp)?")


@contextmanager
def resumable(
    job: Job, file: FileDestination | None, batches_from: Batches
) -> Iterator[Iterator[pa.Table]]:
    """Every batch's table, for a block that writes them to `file`. That is then published."""
    if file is None or not all(each.fingerprint for each in job.inputs):
        yield (table for _, table in batches_from(0))
        return
    folder = file.location.plus(".partial")
    file.how_to_resume = "Run the same command again to go on."
    yield _tables(folder, _recipe(job), batches_from)
    job.commit()
    for name in filter(_PART.fullmatch, folder.children()):
        (folder / name).remove()
    if folder.is_folder() and folder.is_empty():
        folder.remove()


def _recipe(job: Job) -> str:
    options = job.args.changed(SearchOptions)
    if "map" in options:
        options["map"] = hashlib.sha256(as_map(options["map"])._dump()).hexdigest()
    described = options, job.provenance["options"], [each.fingerprint for each in job.inputs]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:16]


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
