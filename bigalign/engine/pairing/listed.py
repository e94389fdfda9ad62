"""Matching a table's rows with a list of words of any length."""

from __future__ import annotations

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.pairing.join import JoinIndex, join, keys
from bigalign.engine.pairing.lookup import vocabulary_of
from bigalign.engine.pairing.select import Selected, unmatched
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import Appended, View
from bigalign.model.keys import other_spellings
from bigalign.model.table import KeyType, Table

_SUSPECTS = 2**14  # Of the words that match nothing, so many are checked for lost digits.


class _Respelled(View):
    """The words in one of their other spellings."""

    def __init__(self, base: Table, key_type: KeyType, form: int) -> None:
        super().__init__(base)
        self._key_type, self._form = key_type, form

    def words(self, rows: range) -> pa.Array:
        return other_spellings(self.base.words(rows), self._key_type)[self._form]


def match_listed(run: Run, table: Table, listed: Table) -> JoinIndex:
    """Join a table with a list of words, trying other spellings for those that are missing."""
    index, key_type = join(run, table, listed), table.header.key_type
    if index.pairs == len(listed) - (listed.repeats or 0):
        return index
    if not any(run.map("Checking words", partial(_has_doubtful, listed), run.groups(listed))):
        return index
    missing = Selected(run, join(run, listed, table), unmatched)
    if not len(missing):
        return index
    first = keys(missing, range(min(len(missing), _SUSPECTS)), False)
    found = vocabulary_of(run, table).keys_for(first, listed.header.name)
    if len(first) == len(missing) and not len(found):
        return index
    forms = range(len(other_spellings(first[:0], key_type)))
    return join(run, table, Appended(listed, *(_Respelled(missing, key_type, n) for n in forms)))


def _has_doubtful(listed: Table, rows: range) -> bool:
    """Return whether any word is a number, or has an accent or an escape."""
    doubtful = pc.match_substring_regex(
        keys(listed, rows, False), r"[^ -~]|\\|^[-+.,' \deE]*\d\.?$"
    )
    return bool(pc.any(doubtful).as_py())
