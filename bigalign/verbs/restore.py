from bigalign.arguments.signatures import Restore
from bigalign.job.in_place import restore_version
from bigalign.results.embeddings import Embeddings
from bigalign.verbs import verb
from bigalign.version import __version__


@verb(Restore)
def restore(args: Restore) -> Embeddings:
    """Commit a new version of a Lance table, with the rows, batches and map of an old one.

    Later batches are forgotten, so they can be applied again. No version is deleted.
    """
    return restore_version(args.table, args.version, f"bigalign {__version__} restore")
