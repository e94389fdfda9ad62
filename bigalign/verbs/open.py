from bigalign.embeddings import Embeddings
from bigalign.job.job import start
from bigalign.job.plan import make_plan
from bigalign.signatures import Open
from bigalign.verbs import verb


@verb(Open)
def open(args: Open) -> Embeddings:
    """A store, in place, or a vector file, read once into scratch space."""
    with start(args, {"input": args.input}, [None]) as job:
        (rows,) = job.inputs
        return Embeddings(make_plan(job).read(rows, extras=True), reads=rows.origin.read_in_place)
