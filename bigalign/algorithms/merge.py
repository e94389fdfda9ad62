"""What `average` and `update` share."""

from __future__ import annotations

import numpy as np

from bigalign.algorithms.fit import fit_needs
from bigalign.algorithms.pairing import Match, by_position, require_same_dim
from bigalign.engine.operations.join import NO_ROW, Matches
from bigalign.engine.operations.merge import Appended, Weighted
from bigalign.engine.operations.select import Selected
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables import mapped
from bigalign.errors import UsageError
from bigalign.geometry.affine import Affine
from bigalign.job.inputs import Input
from bigalign.job.job import Job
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


def _is_new_word(links: Matches) -> np.ndarray:
    return links.first & (links.partners == NO_ROW)


def with_new_words(job: Job, base: Table, match: Match, transform: Affine, weight: float) -> Table:
    """The base, then the first row of each word that only the match's source has."""
    if match.links is None:
        return base
    new_words = Selected(job.run, match.links, _is_new_word)
    return Appended(base, Weighted(mapped(new_words, transform), weight))
