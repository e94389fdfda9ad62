"""Aligning the embeddings that an update's rows bring along in their other columns."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from bigalign.algorithms.fit import fit_map
from bigalign.algorithms.fit_checks import check_fit
from bigalign.algorithms.pairing import Pairing
from bigalign.arguments.checks import refuse
from bigalign.arguments.options import CheckedFit
from bigalign.arguments.signatures import UpdateArgs
from bigalign.engine.fitting.reduce import usable_pairs
from bigalign.engine.merging.other_vectors import MappedColumn, OtherVectors
from bigalign.engine.pairing.gather import Gathered
from bigalign.engine.running.run import Run
from bigalign.formats.other_vectors import can_replace, lengths_in, vector_columns
from bigalign.geometry.affine import Affine
from bigalign.geometry.kinship import kinship
from bigalign.messages.errors import counted, quote
from bigalign.messages.feedback import listener
from bigalign.model.table import MAX_DIM, Columns, Table

_SAMPLE_ROWS = 256
_LEAST_DIM = 8  # Shorter lists are more often boxes, colours or places.
_OF_ONE_LENGTH = 0.9  # The share of an embedding's lists that have its dimension.


def with_aligned_columns(pairing: Pairing, transform: Affine, args: UpdateArgs) -> Pairing:
    """Return the pairing with each further embedding of its source in the target's space."""
    run, new, base = pairing.run, pairing.source, pairing.target
    if not (pairing.extras and base.header.columns):
        return pairing
    columns = dict(enumerate(vector_columns(base.header.columns.carried)))
    given = _dimensions(run, new, columns)
    for place, old_dim in _dimensions(run, base, {n: columns[n] for n in given}).items():
        column, dim = columns[place], given[place]
        sides = OtherVectors(pairing.source, column, dim), OtherVectors(base, column, old_dim)
        paired = replace(over(pairing, sides[0]), target=sides[1], extras=False)
        if found := _map_for(paired, column, pairing, transform, args):
            listener.get().note(f"{new.header.name}: aligned {quote(column.vector)} too.")
            new = MappedColumn(new, column, dim, found)
    return pairing if new is pairing.source else over(pairing, new)


def over(pairing: Pairing, source: Table) -> Pairing:
    """Return the same pairs of rows, with another view of the source."""
    if source is pairing.source:
        return pairing
    index = pairing.index and replace(pairing.index, source=source)
    return replace(pairing, source=source, index=index)


def _dimensions(run: Run, table: Table, columns: dict[int, Columns]) -> dict[int, int]:
    """Return the length of each column's lists, where they have one length as vectors do."""
    work = partial(_first_dimensions, table, columns)
    return run.call("Looking at other columns", work) if columns else {}


def _first_dimensions(table: Table, columns: dict[int, Columns]) -> dict[int, int]:
    found, unseen = {}, dict(columns)
    for rows in table.steps():
        extras = table.extras(rows)
        assert extras is not None
        for place, column in list(unseen.items()):
            if lengths := lengths_in(column, extras):
                dim, count = lengths.most_common(1)[0]
                if 1 < dim <= MAX_DIM and count >= _OF_ONE_LENGTH * lengths.total():
                    found[place] = dim
                del unseen[place]
        if not unseen:
            break
    return found


def _sample(gathered: Gathered) -> tuple[np.ndarray, np.ndarray]:
    new, old = (np.empty((0, side.header.dim)) for side in (gathered.source, gathered.target))
    for source, target in usable_pairs(gathered, gathered.groups):
        stride = max(1, len(target) // _SAMPLE_ROWS)  # A table may be sorted by kind.
        new, old = np.vstack([new, source.vectors[::stride]]), np.vstack([old, target[::stride]])
        if len(new) >= _SAMPLE_ROWS:
            break
    return new, old


def _map_for(
    paired: Pairing, column: Columns, main: Pairing, transform: Affine, args: UpdateArgs
) -> Affine | None:
    """Return the map that one column needs, or None if it is right as it is."""
    run, dims = paired.run, (paired.source.header.dim, paired.target.header.dim)
    is_like_main = dims == (main.source.header.dim, main.target.header.dim)
    kind, rows = "unknown", 0
    if paired.count:
        new, old = run.call(f"Comparing {column.vector}", partial(_sample, paired.gathered))
        kind, rows = kinship(new, old, transform(new) if is_like_main else None), len(new)
    looks_embedded = is_like_main or dims[0] >= _LEAST_DIM
    if kind == "copy" or (kind == "unknown" and not looks_embedded):
        return None
    cause = "is not in a form that can be mapped here"
    if kind == "unknown":
        cause = f"has values on both sides for only {counted(rows, 'key')}"
    elif kind == "same map" and can_replace(column):
        return transform
    elif not looks_embedded:
        cause = f"has only {dims[0]} values to a row"
    elif can_replace(column):
        options = CheckedFit(force=args.force)
        mapping = fit_map(run, paired.source, paired.target, options, None, paired).map
        if mapping.pairs >= dims[0]:
            return check_fit(mapping, options)._solution.source
        cause = f"has too few shared keys for its {dims[0]:,} dimensions"
    fault = (
        f"{main.source.header.name}: {quote(column.vector)} may be an embedding in another space "
        f"than that of {main.target.header.name}, and {cause}. If it is one, drop it from NEW, or "
        f"first `bigalign align` it, as #vector={column.vector}, on enough shared keys. If not, "
        "it is safe to copy."
    )
    refuse([fault], args)
    return None
