"""The summary of `track`, and the page that its --report writes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.messages.errors import counted
from bigalign.report.rendering import render

_MOST_POINTS = 3000
_FREQUENCY = {
    "counts": "Each is set against words with like counts.",
    "row order": "Each is set against words of like rank, since row order shows in the noise.",
    None: "Frequency is unknown, so rare words may rank too high. Add #counts=FILE to each era.",
}


@dataclass(frozen=True)
class _Cloud:
    frequencies: list[float]
    scores: list[float]
    is_change: list[bool]
    labels: list[str]  # Of the first points.
    asked: int  # How many of those were asked for. They come first.


def summary(timeline: Any) -> list[str]:
    lines = [
        f"{counted(timeline.words, 'word')} followed through {len(timeline.eras)} eras.",
        _FREQUENCY[timeline.frequency],
    ]
    if timeline.significant is None:
        return [*lines, "Without a control this is a ranking, and says nothing of significance."]
    return [
        *lines,
        f"{counted(timeline.significant, 'word')} changed more than noise does in the control, "
        f"at a false discovery rate of {timeline.false_discovery_rate:.0%}.",
    ]


def q_text(q: float) -> str:
    return "< 0.001" if q < 0.001 else f"{q:.3f}"


def timeline_page(
    timeline: Any, points: pa.Table, labelled: int, is_change: np.ndarray | None
) -> str:
    """Render the page. `points` are scored records, of which the first are `labelled`."""
    has_counts, cloud = timeline.frequency == "counts", None
    if timeline.frequency:
        words = points["word"].to_pylist()
        frequencies = (
            points["least_count"].to_numpy() if has_counts else points["last_row"].to_numpy() + 1
        )
        firsts = np.sort(np.unique(np.array(words, object), return_index=True)[1])
        shown = firsts[: labelled + _MOST_POINTS]
        # A word without a count is scored as one of the rarest.
        rarest = np.fmin.reduce(frequencies)
        frequencies = np.nan_to_num(frequencies, nan=np.nan_to_num(rarest, nan=1))
        cloud = _Cloud(
            frequencies[shown].tolist(),
            points["score"].to_numpy()[shown].tolist(),
            [False] * len(shown) if is_change is None else is_change[shown].tolist(),
            [words[n] for n in shown if n < labelled],
            len(timeline.asked),
        )
    return render(
        "tracking/timeline.html",
        timeline=timeline,
        summary=summary(timeline),
        changes={each.word: each for each in (*timeline.top, *timeline.asked)},
        cloud=cloud,
        has_q=timeline.significant is not None,
        has_counts=has_counts,
        q_text=q_text,
    )
