"""The summary of `compare`, and the page that its --report writes."""

from typing import Any

import numpy as np

from bigalign.messages.errors import counted
from bigalign.report.rendering import render


def summary(comparison: Any) -> list[str]:
    lines = [
        f"Mean cosine {comparison.cosine:.3f} over {counted(comparison.pairs, 'pair')}, where "
        f"random words score {comparison.chance_cosine:.3f}.",
        f"RMSE {comparison.rmse:.5g}, as much as Gaussian noise of "
        f"σ = {comparison.noise_sigma:.3g} in each coordinate.",
    ]
    if (held_out := comparison.held_out).precision is not None:
        lines.append(
            f"Of {counted(held_out.words, 'held-out word')}, {held_out.precision:.1%} land nearest "
            f"to their own counterpart among {held_out.candidates:,}."
        )
    for overlap in comparison.overlap[:2][-1:]:
        lines.append(
            f"Of a word's {overlap.size} nearest neighbours, {overlap.frequent:.0%} are the "
            f"same on both sides for frequent words, and {overlap.random:.0%} for random ones."
        )
    return lines


def comparison_page(
    comparison: Any, how: str, sides: list[str], words: list[str], places: list[np.ndarray]
) -> str:
    return render(
        "comparing/comparison.html",
        comparison=comparison,
        summary=summary(comparison),
        how=how,
        sides=sides,
        cosines=[max(band.cosine, 0) for band in comparison.by_rank],
        norms=[(band.start * band.stop) ** 0.5 for band in comparison.by_norm],
        words=words,
        places=places,
        extent=np.vstack(places),
    )
