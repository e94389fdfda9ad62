"""Keeping the version of a Lance table that nights are fitted onto."""

from __future__ import annotations

from bigalign.formats.lance.lance_reader import LanceSource
from bigalign.job.job import Job


def keep_anchor(job: Job) -> None:
    """Tag the anchor's version, if this job commits to its table or that cleans up by itself."""
    for given in job.inputs:
        source = given.source
        if given.role == "anchor" and isinstance(source, LanceSource):
            version, places = source.version, job.outputs[0].places
            is_written = any(place.holds(version.location) for place in places)
            if "version" in source.settings and (is_written or version.cleans_up_by_itself()):
                version.tag(f"bigalign-anchor-{version.number}")
