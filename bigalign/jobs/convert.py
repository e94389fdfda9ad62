from typing import Any

from bigalign.embeddings import Embeddings
from bigalign.jobs.job import Job, PathName


def convert(input: Any, output: PathName | None = None, **options: Any) -> Embeddings:
    """The same words and vectors in another format.

    Takes the output, input and run options. Without `output` the result is lazy.
    """
    job = Job("convert", options)
    rows, result = job.input(input), job.output(output)
    with job:
        result.expect(rows)
        job.plan()
        result.write(lambda: rows.table)
    return result.result()


def open(input: Any, **options: Any) -> Embeddings:
    """A store, in place, or a vector file, read once into scratch space.

    Takes the input and run options.
    """
    job = Job("open", options)
    rows = job.input(input)
    with job:
        job.plan()
        job.keeps_scratch = True
        return Embeddings(rows.table)
