from bigalign.arguments.signatures import OpenArgs
from bigalign.job.job import start
from bigalign.job.plan import make_plan
from bigalign.results.embeddings import Embeddings
from bigalign.verbs import verb


@verb(OpenArgs)
def open(args: OpenArgs) -> Embeddings:
    """Open a store in place, or read a vector file or a frame once into scratch space."""
    with start(args, {"input": args.input}, [None]) as job:
        (rows,) = job.inputs
        table = make_plan(job).read(rows, extras=True)
        return Embeddings(table, rows.maps(), reads=rows.read_in_place)
