from contextlib import suppress

from bigalign.arguments.signatures import Open
from bigalign.job.job import start
from bigalign.job.origins import locate
from bigalign.job.plan import make_plan
from bigalign.messages.errors import Error
from bigalign.results.embeddings import Embeddings
from bigalign.results.mapping import maps_in, maps_of
from bigalign.store.reading import Store
from bigalign.verbs import verb


@verb(Open)
def open(args: Open) -> Embeddings:
    """A store, in place, or a vector file or a frame, read once into scratch space."""
    named = {"key": args.key, "vector": args.vector}
    origin = locate(args.input, "input", {k: str(v) for k, v in named.items() if v is not None})
    with start(args, {"input": origin}, [None]) as job:
        (rows,) = job.inputs
        maps = []
        if isinstance(rows.contents, Store):
            with suppress(Error):  # Another tool may have saved the store again without them.
                maps = maps_of(rows.contents)
        elif version := rows.origin.version:
            maps = maps_in(version.maps(), version.location)
        return Embeddings(
            make_plan(job).read(rows, extras=True), maps, reads=rows.origin.read_in_place
        )
