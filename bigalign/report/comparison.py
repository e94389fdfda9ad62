"""The page that `compare --report` writes."""

from __future__ import annotations

from typing import Any

import numpy as np

from bigalign.errors import counted
from bigalign.report.markup import Markup, page, table, tag
from bigalign.report.plots import line_plot, pair_plot


def summary(comparison: Any) -> list[str]:
    cosine = comparison.cosine
    judgement = (
        "nearly identical"
        if cosine >= 0.95
        else "close"
        if cosine >= 0.7
        else "related, but differ a good deal"
        if cosine >= 0.3
        else "far apart"
    )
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


def _moved(moved: list[Any]) -> Markup:
    def words(listed: list[str]) -> Markup:
        return tag(
            "span",
            (part for n, word in enumerate(listed) for part in (" · " * (n > 0), tag("bdi", word))),
        )

    rows = (
        (
            tag("b", tag("bdi", each.word)),
            f"{each.cosine_distance:.3f}",
            words(each.before),
            words(each.after),
        )
        for each in moved
    )
    return table(
        ("Word", "Cosine distance", "Neighbours in the source", "Neighbours in the target"), rows
    )


def comparison_page(comparison: Any, how: str, words: list[str], places: list[np.ndarray]) -> str:
    overlap, by_rank, by_norm = comparison.overlap, comparison.by_rank, comparison.by_norm
    ranks, (target, before, after) = [band.stop for band in by_rank], places
    plots = (
        line_plot(
            "Neighbourhood overlap",
            "neighbours",
            [each.size for each in overlap],
            {
                "frequent words": [each.frequent for each in overlap],
                "random words": [each.random for each in overlap],
            },
        ),
        line_plot(
            "Mean cosine by frequency",
            "rank in the target",
            ranks,
            {"": [max(band.cosine, 0) for band in by_rank]},
            log=True,
        ),
        line_plot(
            "Residual (RMSE) by frequency",
            "rank in the target",
            ranks,
            {"": [band.rmse for band in by_rank]},
            log=True,
        ),
        line_plot(
            "Residual (RMSE) by norm",
            "length of the target's row",
            [(band.start * band.stop) ** 0.5 for band in by_norm],
            {"": [band.rmse for band in by_norm]},
        ),
    )
    frame = np.vstack(places)
    pictures = (
        pair_plot("Before", words, target, before, frame),
        pair_plot("After", words, target, after, frame),
    )
    first, *rest = summary(comparison)
    return page(
        f"{comparison.source} compared with {comparison.target}",
        tag("div", tag("p", tag("b", first)), (tag("p", line) for line in rest), class_="verdict"),
        (tag("p", warning, class_="warning") for warning in comparison.warnings),
        tag("p", " ".join(how.splitlines())),
        tag("h2", "Where they differ"),
        tag("div", plots, class_="row"),
        tag("h2", "Sample words"),
        tag("p", "Each word's direction in both embeddings, on the target's two principal axes."),
        tag("div", pictures, class_="row"),
        tag("h2", "Frequent words that moved most"),
        tag("p", f"Among the target's first {counted(comparison.frequent_rows, 'row')}."),
        _moved(comparison.moved_frequent),
        tag("h2", "All words that moved most"),
        tag("p", "Rare words have noisy vectors, so a large move here may mean little."),
        _moved(comparison.moved),
    )
