"""The keys that --remove names."""

from __future__ import annotations

import io
import os
import zlib
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import Any

import pyarrow as pa

from bigalign.engine.pairing.lookup import vocabulary_of
from bigalign.engine.running.list_memory import PAIR_BYTES
from bigalign.engine.running.run import Run
from bigalign.files.input_file import InputFile, open_file
from bigalign.job.inputs import Input
from bigalign.job.job import Job
from bigalign.lists.key_lists import KeyList
from bigalign.lists.typed_tables import is_many, is_table
from bigalign.messages.errors import Error, quote
from bigalign.messages.feedback import warn
from bigalign.model.compound_keys import as_word
from bigalign.model.keys import Vocabulary
from bigalign.model.table import Table
from bigalign.updating.in_place import KeyedTable


class Removal:
    """The value of --remove. An empty file or list is a night with none."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, str | os.PathLike):
            given = open_file(given)
        elif not is_table(given):
            given = list(
                map(as_word, given if is_many(given) else [] if given is None else [given])
            )
        self._given = given

    @cached_property
    def digest(self) -> str:
        """A hash of the list's lines or entries, whatever their order."""
        given = self._given
        if not isinstance(given, InputFile):
            entries = given if isinstance(given, list) else pa.table(given).to_pylist()
            return _digest(str(each).encode() for each in entries)
        # A pipe can be read only once, so its first megabytes must stand for it.
        with io.BytesIO(given.head) if given.is_pipe else given.open() as stream:
            return _digest(chain(stream, map(str.encode, given.settings.values())))

    def open(self, job: Job) -> KeyList:
        """Open the list, and reserve its memory before the job is planned."""
        return KeyList(self._given, job.lists.reserve(PAIR_BYTES))


def _digest(lines: Iterable[bytes]) -> str:
    return f"{sum(zlib.crc32(line.strip()) ** 2 for line in lines):x}"


def keys_to_remove(
    run: Run, listed: KeyList, base: Input, rows: Table | KeyedTable, new: Table | None
) -> pa.Array:
    """Return the listed keys that the base's `rows` or `new` have, as they spell them."""
    header = base.header
    if isinstance(rows, KeyedTable):
        vocabulary = Vocabulary(header.name, header.key_type, base.key_column, rows.find)
    else:
        vocabulary = vocabulary_of(run, rows, base.key_column)
    words = listed.read(vocabulary)
    if len(words) and vocabulary.key_type == "position":
        raise Error(f"{header.name} has no keys to --remove. Name them with #words=FILE.")
    vocabularies = [vocabulary] if new is None else [vocabulary, vocabulary_of(run, new)]
    keys = pa.concat_arrays([each.keys_for(words, listed.name) for each in vocabularies])
    if len(words) and not len(keys):
        warn(
            f"{header.name} has none of the keys in {listed.name}, whose first is "
            f"{quote(words[0].as_py())}, so nothing is removed."
        )
    return keys.unique()
