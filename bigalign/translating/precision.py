"""Scoring `translate`, and its confidence, on a test dictionary."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from bigalign.lists.dictionary import Dictionary
from bigalign.searching.evaluation import Translation, score_translation
from bigalign.searching.searcher import Searcher
from bigalign.translating.translator import Translator

CONFIDENT = 0.9


def score_translator(
    translator: Translator, searcher: Searcher, name: str, dictionary: Dictionary, depth: int
) -> tuple[Translation, pa.Table]:
    """Score precision as for any retrieval, and compare the confidence with it."""
    confidences: list[float] = []

    def translations(rows: np.ndarray, k: int) -> Iterator[list[str]]:
        for _, ranked in translator.ranked(rows):
            words = np.reshape(ranked.translations.to_numpy(False), ranked.confidences.shape)
            confidences.extend(np.nan_to_num(ranked.confidences[:, 0]))
            yield from map(list, map(np.compress, ~np.isnan(ranked.confidences), words))

    score, details = score_translation(searcher, name, dictionary, depth, translations)
    if not score.covered:
        return score, details
    ranks = details.filter(details["prediction"].is_valid())["rank"]
    is_right, is_sure = ranks.to_numpy() == 1, np.array(confidences) >= CONFIDENT
    return replace(
        score,
        mean_confidence=float(np.mean(confidences)),
        confident_share=float(is_sure.mean()),
        confident_precision=float(is_right[is_sure].mean()) if is_sure.any() else None,
    ), details
