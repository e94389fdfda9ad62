"""Translations as the rows of a table, into one language or several in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from bigalign.translating.translator import Ranked, Translator

SCHEMA = pa.schema({"word": pa.string(), "translation": pa.string(), "confidence": pa.float64()})
LANGUAGE = pa.field("language", pa.string())


def lexicon_rows(
    translators: Mapping[str | None, Callable[[], Translator]],
    recalls: list[float],
    rows: np.ndarray | None,
    count: int,
    k: int,
    least: float,
    start: int,
) -> Iterator[tuple[range, pa.Table]]:
    """Translate `count` source words into each language, and yield a table for each batch.

    Batches are numbered on from one language to the next, and those before `start` are skipped.
    The recall of each language's search is appended to `recalls`.
    """
    for number, (language, make_translator) in enumerate(translators.items()):
        if (first := number * count) + count > start:
            translator = make_translator()
            for batch, ranked in translator.ranked(rows, max(0, start - first)):
                table = _best(ranked, k, least)
                if language is not None:
                    table = table.add_column(0, LANGUAGE, pa.repeat(language, len(table)))
                yield range(first + batch.start, first + batch.stop), table
            recalls.append(translator.recall)


def _best(ranked: Ranked, k: int, least: float) -> pa.Table:
    words, places = np.nonzero(ranked.confidences[:, :k] >= least)
    translations = ranked.translations.take(words * ranked.confidences.shape[1] + places)
    confidences = ranked.confidences[words, places].astype(float)
    return pa.table([ranked.words.take(words), translations, confidences], schema=SCHEMA)
