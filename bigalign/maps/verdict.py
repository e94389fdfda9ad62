"""What a fit measured, as facts in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bigalign.geometry.chance import HeldOut, share_interval
from bigalign.messages.errors import counted

LEAST_WORDS = 30  # Fewer held-out words can't judge a fit.
_WORTH_SAYING = 0.01
SATURATED = 0.95  # Above this P@1, recall tells maps apart better.


@dataclass(frozen=True)
class Trial:
    """A method's held-out scores."""

    method: str
    flags: str  # All that ask for it.
    precision: float | None
    recall: float | None
    cosine: float | None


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
    margin: float | None = None  # By which frequent words' mutual nearest neighbours stand out.
    is_cross_lingual: bool = False  # Two languages were paired by spelling, which is a poor test.
    settings: dict[str, float] = field(default_factory=dict)  # Chosen on the held-out pairs.
    method: str | None = None
    tried: list[Trial] = field(default_factory=list)  # By --method auto.
    better: Trial | None = None  # A method that would gain over two points.
    outlier_share: float | None = None  # Of all pairs, those that disagree with the rest.
    distant_share: float | None = None  # Of all pairs, those that are no closer than strangers.
    robust: bool | None = None  # Whether the outliers were left out.
    offset_gain: float | None = None  # The share of the squared error, for an offset taken unasked.
    arbitrary_share: float | None = (
        None  # Of the unpaired rows' squares, where no pair fixes the map.
    )

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Statistics:
        nested: dict[str, Any] = {
            "held_out": HeldOut(**fields.get("held_out", {})),
            "tried": [Trial(**each) for each in fields.get("tried", [])],
            "better": Trial(**fields["better"]) if fields.get("better") else None,
        }
        return cls(**fields | nested)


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
    if statistics.offset_gain:
        lines.append(
            f"An offset was added, since it removes {statistics.offset_gain:.0%} of the squared "
            "error. --no-shift leaves it out."
        )
    if statistics.outlier_share:
        fate = " They were left out." if statistics.robust else ""
        share = _percent(statistics.outlier_share).capitalize()
        lines.append(f"{share} of the pairs disagree with the rest.{fate}")
    if (statistics.arbitrary_share or 0) >= _WORTH_SAYING:
        lines.append(
            f"{statistics.arbitrary_share:.0%} of the other rows' squared length lies where no "
            "pair fixes the map."
        )
    if statistics.margin is not None:
        lines.append(
            f"Margin {statistics.margin:.0%}: how clearly frequent words' counterparts stand out "
            "from their other neighbours. Good maps between languages have 18% or more."
        )
    if statistics.is_cross_lingual:
        return "\n".join([*lines, "P@1 needs a dictionary: words spelt alike are a poor test."])
    return "\n".join([*lines, *_held_out_lines(statistics), *_method_lines(statistics)])


def _held_out_lines(statistics: Statistics) -> Iterator[str]:
    scores = statistics.held_out
    if scores.decoy_wins is not None:
        yield (
            f"A held-out word is closer to its partner than to eight strangers "
            f"{scores.decoy_wins:.0%} of the time."
        )
    if scores.beats_chance is False:
        yield "No better than chance."
    if scores.precision is None:
        yield "Too few pairs to measure P@1."
        return
    low, high = share_interval(scores.precision, scores.words)
    yield (
        f"On {counted(scores.words, 'held-out word')}: mean cosine {scores.cosine:.3f}, and "
        f"P@1 {scores.precision:.1%} among {scores.candidates:,} candidates "
        f"(95% interval {low:.1%} to {high:.1%})."
    )
    if scores.recall is not None:
        yield f"A mapped word finds {scores.recall:.0%} of its partner's ten nearest neighbours."
    if statistics.seed_pairs == 0:
        yield (
            f"Converged: two searches agree on {statistics.agreement:.0%} of the frequent words. "
            "The held-out pairs were induced too, so they flatter the map."
        )
    if scores.words < LEAST_WORDS:
        yield f"Too few pairs to measure P@1 closely: that takes about {10 * LEAST_WORDS}."


def _method_lines(statistics: Statistics) -> Iterator[str]:
    if better := statistics.better:
        yield (
            f"{better.flags} would do better, with P@1 {better.precision:.1%} and "
            f"{better.recall:.0%} of the neighbours. --method auto keeps the best."
        )
    if statistics.tried:
        yield f"{'Tried':40}{'P@1':>7}{'recall':>8}{'cosine':>8}"
        for each in statistics.tried:
            is_kept = (each.method, each.cosine) == (statistics.method, statistics.held_out.cosine)
            scores = f"{each.precision:7.1%}{each.recall:8.1%}{each.cosine:8.3f}"
            yield f"  {each.flags:38}{scores}{'  kept' * is_kept}"


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or not share else "under 0.1%"
