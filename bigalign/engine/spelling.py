"""Words that are spelt almost like one that wasn't found."""

import re
from difflib import SequenceMatcher, get_close_matches
from functools import partial

import pyarrow.compute as pc

from bigalign.engine.run import Run
from bigalign.table import Table

_FREQUENT_ROWS = 20_000  # These are compared loosely. The rest must be one slip away.
_LONGEST = 40


def close_spellings(run: Run, table: Table, words: list[str], count: int = 3) -> list[list[str]]:
    found = run.map("Searching spellings", partial(_close, table, words), run.groups(table))

    def ranked(word: str, candidates: list[str]) -> list[str]:
        def likeness(other: str) -> float:
            return SequenceMatcher(None, word.lower(), other.lower()).ratio()

        return sorted(dict.fromkeys(candidates), key=likeness, reverse=True)[:count]

    return [ranked(word, [c for group in found for c in group[n]]) for n, word in enumerate(words)]


def _one_slip(word: str) -> str:
    """A pattern for the word with a letter added, changed, dropped or swapped."""
    letters = [letter if re.match(r"\w", letter) else f"\\x{{{ord(letter):x}}}" for letter in word]
    forms = [[*letters, ".?"]]
    for at, letter in enumerate(letters):
        before, after = letters[:at], letters[at + 1 :]
        forms += [
            [*before, ".?", *after],
            [*before, ".", letter, *after],
            [*before, *after[:1], letter, *after[1:]],
        ]
    return f"^({'|'.join(map(''.join, forms))})$"


def _close(table: Table, words: list[str], group: range) -> list[list[str]]:
    found: list[list[str]] = [[] for _ in words]
    for rows in table.steps(group):
        vocabulary = table.words(rows)
        frequent = vocabulary[: max(0, _FREQUENT_ROWS - rows.start)].to_pylist()
        for word, close in zip(words, found, strict=True):
            if len(word) <= _LONGEST:
                slips = pc.match_substring_regex(vocabulary, _one_slip(word), ignore_case=True)
                close += vocabulary.filter(slips)[:20].to_pylist()
                close += get_close_matches(word, frequent, cutoff=0.75)
    return found
