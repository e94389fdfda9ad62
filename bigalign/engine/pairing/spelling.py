"""Words that are spelt almost like one that wasn't found."""

import re
from difflib import SequenceMatcher, get_close_matches
from functools import partial
from itertools import chain

import pyarrow.compute as pc

from bigalign.engine.running.run import Run
from bigalign.messages.errors import counted, quote
from bigalign.model.table import Table

_FREQUENT_ROWS = 20_000  # These are compared loosely. The rest must be one edit away.
_LONGEST = 40
_WORDS_NAMED, _SUGGESTIONS = 5, 3


def with_suggestions(run: Run, table: Table, unknown: list[str]) -> str:
    """The first few unknown words, each with its closest spellings, as part of a sentence."""
    named = unknown[:_WORDS_NAMED]
    found = run.map("Searching spellings", partial(_close, table, named), run.groups(table))

    def described(word: str, *groups: list[str]) -> str:
        def similarity(other: str) -> float:
            return SequenceMatcher(None, word.lower(), other.lower()).ratio()

        close = sorted(dict.fromkeys(chain(*groups)), key=similarity, reverse=True)[:_SUGGESTIONS]
        return quote(word) + (f" (did you mean {' or '.join(map(quote, close))}?)" if close else "")

    more = f", and {counted(len(unknown) - len(named), 'other word')}" if unknown != named else ""
    return ", ".join(map(described, named, *found)) + more


def _one_edit(word: str) -> str:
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
                one_edit = pc.match_substring_regex(vocabulary, _one_edit(word), ignore_case=True)
                close += vocabulary.filter(one_edit)[:20].to_pylist()
                close += get_close_matches(word, frequent, cutoff=0.75)
    return found
