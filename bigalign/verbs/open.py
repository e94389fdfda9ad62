from typing import Any

from bigalign.embeddings import Embeddings
from bigalign.job.job import Job


def open(input: Any, **options: Any) -> Embeddings:
    """A store, in place, or a vector file, read once into scratch space.

    Takes the input and run options.
    """
    job = Job("open", options)
    rows = job.input(input)
    with job:
        job.plan()
        job.keeps_scratch = rows.keeps_extras = True
        return Embeddings(rows.table, reads=job.read_in_place)
