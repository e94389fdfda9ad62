"""Folding one table into another, word by word: what `update` and `average` share."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from bigalign.arguments.signatures import AverageArgs, UpdateArgs
from bigalign.engine.pairing.join import NO_ROW, Matches
from bigalign.engine.pairing.merge import Conformed, Merge, Merged, Weighted
from bigalign.engine.pairing.select import Selected
from bigalign.engine.running.memory import Needs
from bigalign.engine.tables.views import Appended, mapped
from bigalign.fitting.fit_needs import fit_needs
from bigalign.fitting.pair_rules import Pairing, by_position, require_same_dim
from bigalign.geometry.affine import Affine
from bigalign.model.table import Header, Table


def merge_needs(args: AverageArgs | UpdateArgs, new: Header, base: Header) -> Needs:
    by_position(new, base)
    if args.no_align:
        require_same_dim(new, base)
    return Needs() if args.no_align else fit_needs(args, new, base)


def with_shared_words(base: Table, pairing: Pairing, merge: Merge) -> Table:
    """Return the base with each paired source row merged into its partner."""
    return Merged(base, pairing.gathered, merge) if pairing.count else base


def with_new_words(base: Table, pairing: Pairing, transform: Affine, weight: float) -> Table:
    """Return the base, followed by the first row of each word that only the source has."""
    if pairing.index is None:
        return base
    return Appended(base, Conformed(new_words(pairing, transform, weight), base.header.columns))


def new_words(pairing: Pairing, transform: Affine, weight: float) -> Table:
    assert pairing.index is not None
    return Weighted(mapped(Selected(pairing.run, pairing.index, _is_new_word), transform), weight)


def with_nullable_columns(table: Table) -> Table:
    """Allow nulls in a table's other columns, which rows from another table may lack."""
    if (columns := table.header.columns) is None:
        return table
    fields = [f.with_nullable(f.nullable or f.name in columns.others) for f in columns.schema]
    return (
        Conformed(table, replace(columns, schema=pa.schema(fields, columns.schema.metadata)))
        if not columns.schema.equals(pa.schema(fields))
        else table
    )


def _is_new_word(matches: Matches) -> np.ndarray:
    return matches.first & (matches.partners == NO_ROW)
