"""What a fit measured, and what that means in plain words."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from bigalign.errors import counted
from bigalign.geometry.chance import HeldOut
from bigalign.geometry.induction import LEAST_AGREEMENT


@dataclass(frozen=True)
class Statistics:
    pairs: int = 0
    scale: float = 1.0
    rmse: float | None = None
    held_out: HeldOut = field(default_factory=HeldOut)
    source_share: float | None = None  # Of the source's rows, those that have a pair.
    target_share: float | None = None
    dictionary_pairs: int | None = None  # Listed, whether or not both words were found.
    seed_pairs: int | None = None  # Where pairs were induced: how many were given.
    agreement: float | None = None  # Between two runs of self-learning.
    settings: dict[str, float] = field(default_factory=dict)  # Chosen on the held-out pairs.

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Statistics:
        return replace(cls(**fields), held_out=HeldOut(**fields.get("held_out", {})))


def verdict(statistics: Statistics) -> str:
    if statistics.rmse is None:
        return "This map was derived from others, and has no fit of its own."
    used = counted(statistics.pairs, "pair")
    if statistics.dictionary_pairs is not None:
        used = (
            f"{statistics.pairs:,} usable pairs of the dictionary's {statistics.dictionary_pairs:,}"
        )
    if statistics.seed_pairs is not None:
        used += f", grown from {statistics.seed_pairs:,}"
    if statistics.source_share is not None and statistics.target_share is not None:
        used += (
            f": {_percent(statistics.source_share)} of the source's words and "
            f"{_percent(statistics.target_share)} of the target's"
        )
    lines = [f"Fitted on {used}.", f"Scale {statistics.scale:.5g}, RMSE {statistics.rmse:.5g}."]
    held_out = statistics.held_out
    if held_out.precision is None:
        return "\n".join([*lines, "No pairs were held out, so the fit is untested."])
    lines.append(
        f"On {counted(held_out.words, 'held-out word')}: mean cosine {held_out.cosine:.3f}, and "
        f"P@1 {held_out.precision:.1%} among {held_out.candidates:,} candidates."
    )
    if statistics.seed_pairs == 0:
        judgement = (
            f"Converged: two searches agree on {statistics.agreement:.0%} of the frequent words. "
            "The held-out pairs were induced too, so they flatter the map."
        )
    elif held_out.beats_chance is None:
        judgement = "Too few pairs were held out to judge the fit."
    elif not held_out.beats_chance:
        judgement = "No better than chance: don't rely on this map."
    elif held_out.precision >= 0.6:
        judgement = "A good fit: most words land nearest to their own counterpart."
    elif held_out.precision >= 0.2:
        judgement = "A partial fit: many words land nearer to some other word."
    else:
        judgement = "A weak fit: better than chance, but few words land on their counterpart."
    return "\n".join([*lines, judgement])


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or not share else "under 0.1%"


def concerns(statistics: Statistics, source_dim: int, target_dim: int) -> list[str]:
    found = []
    if statistics.pairs < (dim := min(source_dim, target_dim)):
        found.append(
            f"There are fewer pairs ({statistics.pairs:,}) than dimensions ({dim:,}), so part of "
            "the map is arbitrary. Use more pairs."
        )
    if statistics.agreement is not None and statistics.agreement < LEAST_AGREEMENT:
        found.append(
            f"Self-learning did not converge: two searches agree on only "
            f"{statistics.agreement:.0%} of the frequent words. Give more pairs."
        )
    if statistics.held_out.beats_chance is False:
        found.append(
            "On held-out pairs the fit is no better than chance. Check that paired words mean the "
            "same thing on both sides."
        )
    return found
