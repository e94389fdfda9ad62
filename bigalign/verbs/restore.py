import os

from bigalign.arguments.signatures import RestoreArgs
from bigalign.files.faults import explained
from bigalign.files.input_file import require_present, split_settings, with_settings
from bigalign.files.location import Location
from bigalign.formats.lance.lance_writer import LanceInPlace
from bigalign.formats.lance.versions import Version, is_lance
from bigalign.job.job import Job, start
from bigalign.job.plan import Lineage, make_plan, written
from bigalign.messages.errors import UsageError
from bigalign.results.embeddings import Embeddings
from bigalign.updating.change_feed import feed_of, feed_writer
from bigalign.updating.rollback import changes_back
from bigalign.verbs import verb


@verb(RestoreArgs)
def restore(args: RestoreArgs) -> Embeddings:
    """Commit a new version of a Lance table, with the rows, batches and map of an old one.

    Later batches are forgotten, so they can be applied again. No version is deleted.
    """
    path, settings = split_settings(name := os.fspath(args.table))
    if fixed := settings.keys() & {"version", "limit", "words"}:
        raise UsageError(f"{path} is changed whole, as it is now. Drop #{min(fixed)}=.")
    inputs, seen = {"table": with_settings(name, version=str(args.version))}, None
    with explained():
        require_present(location := Location.of(path))
        if args.changes is not None and is_lance(location):
            seen = Version(location, str(args.version))
            inputs["latest"] = with_settings(name, version=str(seen.latest_before_restoring()))
    with start(args, inputs, files=[args.changes], in_place=True) as job:
        old, (sink,) = job.inputs[0], job.outputs
        assert isinstance(sink, LanceInPlace)
        summary = {"restored": sink.restore(old.header, job.provenance["made_by"])}
        if seen:
            summary |= _write_feed(job)
            job.last_checks.append(seen.require_latest)
        job.commit()
        table = written(old.header, sink.path_to_read(old.header))
        return Embeddings(table, old.maps(), summary | {"version": sink.version})


def _write_feed(job: Job) -> dict[str, int]:
    (restored, latest), (table,), (file,) = job.inputs, job.outputs, job.files
    assert file
    write = feed_writer(job, file)
    plan = make_plan(job, None, Lineage(table, restored, "some rows", exact=True))
    changes = changes_back(job.run, *plan.read_all([latest, restored], extras=True))
    write(plan.finished(table, feed_of(changes)))
    return {name: len(getattr(changes, name)) for name in ("added", "changed", "removed")}
