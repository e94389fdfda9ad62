import os

from bigalign.arguments.signatures import RestoreArgs
from bigalign.files.input_file import split_settings, with_settings
from bigalign.formats.lance.lance_writer import LanceInPlace
from bigalign.job.job import start
from bigalign.job.plan import written
from bigalign.messages.errors import UsageError
from bigalign.results.embeddings import Embeddings
from bigalign.verbs import verb


@verb(RestoreArgs)
def restore(args: RestoreArgs) -> Embeddings:
    """Commit a new version of a Lance table, with the rows, batches and map of an old one.

    Later batches are forgotten, so they can be applied again. No version is deleted.
    """
    path, settings = split_settings(name := os.fspath(args.table))
    if fixed := settings.keys() & {"version", "limit", "words"}:
        raise UsageError(f"{path} is changed whole, as it is now. Drop #{min(fixed)}=.")
    with start(
        args, {"table": with_settings(name, version=str(args.version))}, in_place=True
    ) as job:
        (old,), (sink,) = job.inputs, job.outputs
        assert isinstance(sink, LanceInPlace)
        sink.restore(old.header, job.provenance["made_by"])
        job.commit()
        table = written(old.header, sink.path_to_read(old.header))
        summary = {"restored": args.version, "version": sink.version}
        return Embeddings(table, old.maps(), summary)
