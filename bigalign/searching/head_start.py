"""Fetching the beginning of a remote store while a search for a few words looks them up."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from bigalign.engine.running.memory import MB
from bigalign.formats.zarr.store import Store
from bigalign.geometry.topk import pays_to_screen
from bigalign.job.inputs import Input
from bigalign.job.job import Job

_MOST_BYTES = 125 * MB  # Twice as many made a search no faster.
_WORDS_SHARE = 0.25
_LENGTH_BYTES = 4  # Before each stored word.


@contextmanager
def head_start(job: Job, scanned: Input, queries: int) -> Iterator[None]:
    """Fetch a store's words and first vectors during a block, for a single scan that follows it.

    A scan shuffles nothing, so they take the memory of groups. It then reads ahead in that memory.
    """
    run, store, header = job.run, scanned.contents, scanned.header
    if (
        not (queries and isinstance(store, Store) and store.is_as_written)
        or store.location.is_local
        or run.cluster
        or pays_to_screen(queries, header.rows, header.dim, 1)  # That needs the same memory.
    ):
        yield
        return
    room, rows = run.give_up_groups(_MOST_BYTES), range(header.rows)
    if (word_bytes := len(rows) * (header.word_bytes + _LENGTH_BYTES)) < _WORDS_SHARE * room:
        store.download(job.downloads, rows, "words")
        room -= word_bytes
    store.download(job.downloads, rows[: room // header.row_bytes // store.step * store.step])
    yield
    job.downloads.release_once_read(store.members["vectors"].chunks())
    run.plan = replace(run.plan, window=run.plan.window + room // run.plan.threads)
