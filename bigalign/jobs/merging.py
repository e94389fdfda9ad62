"""What `average` and `update` share."""

from __future__ import annotations

import numpy as np

from bigalign.engine.join import NO_ROW, Linked
from bigalign.engine.memory import Needs
from bigalign.engine.merge import Appended, Weighted
from bigalign.engine.select import Selected
from bigalign.engine.tables import mapped
from bigalign.errors import UsageError
from bigalign.geometry.affine import Affine
from bigalign.jobs.fitting import fit_needs
from bigalign.jobs.inputs import Input
from bigalign.jobs.job import Job
from bigalign.jobs.pairing import Match, by_position, require_same_dim
from bigalign.options import FitOptions
from bigalign.table import Table


def refuse_fit_options(job: Job, reason: str) -> None:
    if job.fitting != FitOptions():
        raise UsageError(f"With {reason} nothing is fitted. Drop the fit options.")


def merge_needs(job: Job, source: Input, target: Input, *, no_align: bool) -> Needs:
    by_position(source.header, target.header)
    if no_align:
        require_same_dim(source, target)
    return Needs() if no_align else fit_needs(job, source, target)


def _is_new_word(links: Linked) -> np.ndarray:
    return links.first & (links.partners == NO_ROW)


def with_new_words(job: Job, base: Table, match: Match, transform: Affine, weight: float) -> Table:
    """The base, then the first row of each word that only the match's source has."""
    if match.links is None:
        return base
    new_words = Selected(job.run, match.links, _is_new_word)
    return Appended(base, Weighted(mapped(new_words, transform), weight))
