"""Suggesting words that are spelt almost like one that wasn't found."""

from functools import partial
from itertools import chain

import pyarrow.compute as pc

from bigalign.engine.running.run import Run
from bigalign.messages.errors import counted, quote
from bigalign.model.table import Table

_WORDS_NAMED, _SUGGESTIONS = 5, 3
_LETTERS_PER_EDIT, _MOST_EDITS = 4, 3

Match = tuple[int, int, str]  # Edits, row and word, so that ties go to the more frequent word.


def with_suggestions(run: Run, table: Table, unknown: list[str]) -> str:
    """Name the first few unknown words, each with its closest spellings, as part of a sentence."""
    named = unknown[:_WORDS_NAMED]
    found = run.map("Searching spellings", partial(_matches, table, named), run.groups(table))

    def described(word: str, *groups: list[Match]) -> str:
        close = list(dict.fromkeys(other for _, _, other in sorted(chain(*groups))))[:_SUGGESTIONS]
        return quote(word) + (f" (did you mean {' or '.join(map(quote, close))}?)" if close else "")

    more = f", and {counted(len(unknown) - len(named), 'other word')}" if unknown != named else ""
    return ", ".join(map(described, named, *found)) + more


def _matches(table: Table, words: list[str], group: range) -> list[list[Match]]:
    """Find each word's closest spellings among some rows, ignoring case."""
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import extract

    found: list[list[Match]] = [[] for _ in words]
    for rows in table.scan(group, "words"):
        vocabulary = table.words(rows)
        lowered = pc.utf8_lower(vocabulary).to_pylist()
        for word, matches in zip(words, found, strict=True):
            most = min(max(1, len(word) // _LETTERS_PER_EDIT), _MOST_EDITS)
            close = extract(
                word.lower(), lowered, scorer=OSA.distance, score_cutoff=most, limit=_SUGGESTIONS
            )
            matches += [(int(edits), rows[at], vocabulary[at].as_py()) for _, edits, at in close]
    return found
