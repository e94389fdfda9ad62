"""Whether a fit's pairs belong together: the checks `weak-fit` and `mixed-up-keys`."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bigalign.checks import limits
from bigalign.checks.sample import PairSample
from bigalign.checks.slips import reordered_keys, slipped_keys
from bigalign.engine.pairing.row_hashes import hash_rows
from bigalign.geometry.affine import squared_lengths
from bigalign.geometry.validation import STRANGERS, Validation, beats_shuffles
from bigalign.messages.errors import counted
from bigalign.messages.finding import Finding, listed

_DECOYS = 8
_SHUFFLES = 700
_FOUND = 0.01  # The rank below which a pair has found its partner.


@dataclass(frozen=True)
class Judgement:
    """What held-out pairs say of a fit's pairs."""

    finding: Finding | None = None  # Each mistake also looks like the next, so only one is named.
    beats_chance: bool | None = None
    decoy_wins: float | None = None  # How often a partner is closer than eight strangers.
    mixed_up_share: float = 0.0


def judge_pairs(sample: PairSample, most_mixed_up: float | None, are_listed: bool) -> Judgement:
    """Name the mistake that explains a fit's pairs, if there is one.

    Pairs that `are_listed`, as by a dictionary, may be bad in any share, if the rest give a map.
    """
    validation = sample.validation
    weak, share = weak_fit(sample, are_listed), mixed_up_share(sample)
    finding = slipped_keys(sample, everywhere=are_listed) or weak
    if not (finding or are_listed):
        finding = reordered_keys(sample) or _mixed_up_keys(sample, share, most_mixed_up)
    wins = float(np.mean((1 - validation.ranks[validation.held_out]) ** _DECOYS))
    return Judgement(finding, weak is None, wins, share if share > limits.MIXED_UP_BY_NOISE else 0)


def are_related(source: np.ndarray, target: np.ndarray, validation: Validation) -> bool:
    """Return whether held-out rows land clearly closer to their partners than to strangers."""
    if len(source) <= limits.MOST_PAIRS_TO_SHUFFLE and beats_shuffles(source, target, _SHUFFLES):
        return True
    gain, error = validation.gain_over_strangers()
    if gain <= limits.STANDARD_ERRORS * error:
        return False
    ranks = validation.ranks[validation.held_out]
    found = np.mean(ranks < _FOUND) - _FOUND if len(ranks) >= STRANGERS else 0
    return gain >= limits.LEAST_GAIN_IN_COSINE or found >= limits.LEAST_SHARE_FOUND


def weak_fit(sample: PairSample, are_listed: bool) -> Finding | None:
    """Find that the pairs give no map, because their two sides are unrelated."""
    source, target = sample.vectors
    if are_related(source, target, sample.validation):
        return None
    gain, error = sample.validation.gain_over_strangers()
    limit = max(limits.LEAST_GAIN_IN_COSINE, min(1, limits.STANDARD_ERRORS * error))
    names = " and ".join(sample.names)
    if len(source) <= limits.MOST_PAIRS_TO_SHUFFLE:
        cause = f"{names}: the fit is no better than chance on {counted(len(source), 'pair')}."
        way_out = "Give more pairs."
    else:
        cause = (
            f"{names} are too weak to align: the fit is no better than chance. A held-out row is "
            f"closer to its partner than to strangers by {max(0, gain):.2f} in cosine, and "
            f"{limit:.2f} is needed."
        )
        way_out = (
            "Check that the pairs are right, and that both models were trained."
            if are_listed
            else "Train both for longer or on more data, and check that they embed the same things."
        )
    return Finding("weak-fit", sample.names, cause, way_out, gain, limit)


def mixed_up_share(sample: PairSample) -> float:
    """Estimate the share of pairs that are no closer than strangers, less its standard error.

    Half of such pairs rank in the worse half, and few others do (Storey 2002). A short target row
    counts for less, because a noisy tail is short. Identical source rows count as one.
    """
    validation = sample.validation
    held = np.flatnonzero(validation.held_out)
    held = held[np.unique(hash_rows(sample.vectors[0][held]), return_index=True)[1]]
    squares = squared_lengths((validation.fixed - validation.centre).astype(float))
    usual = squares[validation.trusted] if validation.trusted.any() else squares
    weights = np.minimum(squares[held], np.quantile(usual, limits.FULL_WEIGHT))
    if not weights.any():
        return 0.0
    worse = float(np.average(validation.ranks[held] > 0.5, weights=weights))
    effective_count = weights.sum() ** 2 / (weights @ weights)
    return min(1.0, max(0.0, 2 * (worse - math.sqrt(worse * (1 - worse) / effective_count))))


def _mixed_up_keys(sample: PairSample, share: float, limit: float | None) -> Finding | None:
    if limit is None or share <= limit or len(sample.rows[0]) < limits.LEAST_SHARED_KEYS:
        return None
    keys = sample.keys(np.argsort(-sample.validation.ranks * sample.validation.residuals))
    cause = (
        f"{' and '.join(sample.names)}: {share:.0%} of the pairs disagree with the rest, and are "
        f"no closer than strangers: {listed(keys, len(sample.rows[0]))}. Their keys are mixed up, "
        "or their rows are noise."
    )
    way_out = "Export both again, or if so many really changed, set a limit with --max-outliers."
    return Finding("mixed-up-keys", sample.names, cause, way_out, share, limit, keys)
