"""The check `two-spaces`: whether inputs that a job takes as aligned really are."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.checks import limits
from bigalign.checks.pairs import are_related
from bigalign.engine.pairing.join import NO_ROW, keys
from bigalign.engine.pairing.lookup import fetch_vectors, find_rows
from bigalign.engine.running.run import Run
from bigalign.geometry.affine import centred_cosine, nonzero, widened
from bigalign.geometry.validation import Validation
from bigalign.job.outcome import JOINT
from bigalign.messages.finding import SHOWN_KEYS, Finding
from bigalign.model.table import Table, joined

DROP_NO_ALIGN = "Drop --no-align."
_SOUGHT_KEYS = 4096  # From each of three places.
_COMPARED_KEYS = 400


def two_spaces(
    run: Run, one: Table, other: Table, way_out: str, ignore_case: bool = False
) -> Finding | None:
    """Find that the rows of shared keys lie far closer after a rotation than as they are."""
    words, source, target = _shared_rows(run, one, other, ignore_case)
    if len(words) < limits.LEAST_SHARED_KEYS:
        return None
    as_given = centred_cosine(source, target)
    if as_given > 1 - limits.GAIN_FROM_ROTATING:
        return None
    with run.on_client("Comparing the spaces"):
        validation = Validation.in_folds(
            source, target, np.arange(len(words)), np.ones(len(words), bool)
        )
    rotated = float(validation.cosines.mean())
    limit = min(
        rotated - limits.GAIN_FROM_ROTATING,
        max(1 - limits.DISTANCE_RATIO**2 * (1 - rotated), limits.SHARE_OF_ROTATED_COSINE * rotated),
    )
    if as_given >= limit or not are_related(source, target, validation):
        return None
    names = one.header.name, other.header.name
    cause = (
        f"{' and '.join(names)} are not in one space: the rows of {len(words):,} shared keys "
        f"have a mean cosine of {as_given:.2f} as they are, and of {rotated:.2f} after a rotation."
    )
    shown = tuple(words[:SHOWN_KEYS].to_pylist())
    return Finding("two-spaces", names, cause, way_out, as_given, limit, shown)


def _shared_rows(
    run: Run, one: Table, other: Table, ignore_case: bool
) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Return some keys that both tables have, with both rows of each, from as few chunks as can."""
    none = pa.array([], pa.string()), np.empty(0), np.empty(0)
    if not (len(one) and len(other)):
        return none
    places = (0, len(one) // 3, 2 * len(one) // 3, len(one))
    parts = [range(a, min(b, a + _SOUGHT_KEYS)) for a, b in pairwise(places) if b > a]
    words = joined(run.map("Sampling keys", partial(keys, one, ignore_case=False), parts))
    rows = np.concatenate(list(map(np.asarray, parts)))
    partners = find_rows(run, other, words, ignore_case=ignore_case, exact=True)
    if not len(shared := np.flatnonzero(partners != NO_ROW)):
        return none
    chunks = partners[shared] // other.step
    draw = np.random.default_rng(run.seed).permutation(len(shared))
    chosen = shared[np.lexsort((draw, chunks, -np.bincount(chunks)[chunks]))[:_COMPARED_KEYS]]
    source, target = (
        fetch_vectors(run, one, rows[chosen]),
        fetch_vectors(run, other, partners[chosen]),
    )
    live = nonzero(source) & nonzero(target)
    return words.take(chosen[live]), widened(source[live]), widened(target[live])


def apart_by_records(names: tuple[str, str], *records: dict[str, Any]) -> Finding | None:
    """Find that two stores' records of their spaces set them apart."""
    spaces = [each.get("name") or "" for each in records]
    has_left = any(
        space in each.get("left", ()) for space, each in zip(spaces[::-1], records, strict=True)
    )
    if not (has_left or (all(each.startswith(JOINT) for each in spaces) and len(set(spaces)) > 1)):
        return None
    cause = (
        f"{' and '.join(names)} are not in one space, by their records of the maps that they went "
        "through."
    )
    way_out = "Use outputs of one map or one unify, or the unmapped inputs with --map."
    return Finding("two-spaces", names, cause, way_out)
