from typing import Any

from bigalign.embeddings import Embeddings
from bigalign.engine.operations.join import join
from bigalign.engine.operations.pool import pooled
from bigalign.errors import Error
from bigalign.job.job import Job, PathName


def pool(input: Any, output: PathName | None = None, **options: Any) -> Embeddings:
    """The mean of each word's rows, in order of first appearance, with the count as its weight.

    A fit on pooled rows equals the fit on all pairs of instances. Takes the output, input and run
    options. Without `output` the result is lazy.
    """
    job = Job("pool", options)
    instances, result = job.input(input), job.output(output)
    instances.expects_repeats = True
    with job:
        if instances.header.key_type == "position":
            raise Error(f"{instances.name} has no words to pool by. Name them with #words=FILE.")
        result.expect(instances, whole=False, columns=None)
        instances.checks.append(result.vet)
        result.needs_weights("hold each word's count")
        job.plan()
        result.write(lambda: pooled(job.run, join(job.run, instances.table, instances.table)))
    return result.result()
