"""The summary of `compare`, and the page that its --report writes."""

from typing import Any

import numpy as np

from bigalign.errors import counted
from bigalign.report.rendering import render

_JUDGEMENTS = {0.95: "nearly identical", 0.7: "close", 0.3: "related, but differ a good deal"}


def summary(comparison: Any) -> list[str]:
    cosine = comparison.cosine
    judgement = next((text for low, text in _JUDGEMENTS.items() if cosine >= low), "far apart")
    lines = [
        f"The two are {judgement}: mean cosine {cosine:.3f} "
        f"over {counted(comparison.pairs, 'pair')}.",
        f"RMSE {comparison.rmse:.5g}, as much as Gaussian noise of "
        f"σ = {comparison.noise_sigma:.3g} in each coordinate.",
    ]
    for overlap in comparison.overlap[:2][-1:]:
        lines.append(
            f"Of a word's {overlap.size} nearest neighbours, {overlap.frequent:.0%} are the "
            f"same on both sides for frequent words, and {overlap.random:.0%} for random ones."
        )
    return lines


def comparison_page(comparison: Any, how: str, words: list[str], places: list[np.ndarray]) -> str:
    return render(
        "comparison.html",
        comparison=comparison,
        summary=summary(comparison),
        how=how,
        cosines=[max(band.cosine, 0) for band in comparison.by_rank],
        norms=[(band.start * band.stop) ** 0.5 for band in comparison.by_norm],
        words=words,
        places=places,
        extent=np.vstack(places),
    )
