"""Folding one table into another, word by word: what `update` and `average` share."""

from __future__ import annotations

import numpy as np

from bigalign.algorithms.fit_needs import fit_needs
from bigalign.algorithms.pairing import Pairing, by_position, require_same_dim
from bigalign.engine.operations.join import NO_ROW, Matches
from bigalign.engine.operations.merge import Appended, Merged, Weighted
from bigalign.engine.operations.select import Selected
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables import mapped
from bigalign.geometry.affine import Affine
from bigalign.geometry.blending import Combine
from bigalign.signatures import Average, Update
from bigalign.table import Header, Table


def merge_needs(args: Average | Update, new: Header, base: Header) -> Needs:
    by_position(new, base)
    if args.no_align:
        require_same_dim(new, base)
    return Needs() if args.no_align else fit_needs(args, new, base)


def with_shared_words(
    base: Table, pairing: Pairing, transform: Affine, weight: float, combine: Combine
) -> Table:
    """The base, with each paired source row mapped and combined into its partner."""
    return Merged(base, pairing.gathered, transform, weight, combine) if pairing.count else base


def with_new_words(base: Table, pairing: Pairing, transform: Affine, weight: float) -> Table:
    """The base, then the first row of each word that only the source has."""
    if pairing.index is None:
        return base
    new_words = Selected(pairing.run, pairing.index, _is_new_word)
    return Appended(base, Weighted(mapped(new_words, transform), weight))


def _is_new_word(matches: Matches) -> np.ndarray:
    return matches.first & (matches.partners == NO_ROW)
