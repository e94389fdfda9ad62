"""The keys that --remove names."""

from __future__ import annotations

import io
import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.pairing.lookup import vocabulary_of
from bigalign.engine.running.run import Run
from bigalign.formats.lance import Version
from bigalign.job.inputs import Input
from bigalign.job.job import Job
from bigalign.job.lists import PAIR_BYTES
from bigalign.lists.key_lists import KeyList
from bigalign.lists.typed_tables import is_many, is_table
from bigalign.messages.errors import Error, quote
from bigalign.messages.feedback import warn
from bigalign.model.keys import Vocabulary
from bigalign.model.table import Table, split
from bigalign.storage.files import InputFile, open_file

_KEYS_PER_QUERY = 2**15


@dataclass(frozen=True)
class Listed:
    """An open list of keys to remove, and the input that they are for."""

    keys: KeyList
    base: Input


class Removal:
    """The value of --remove. An empty file or list is a night with none."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, str | os.PathLike):
            given = open_file(given)
        elif not is_table(given):
            given = list(map(str, given if is_many(given) else [] if given is None else [given]))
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

    def listed(self, job: Job, base: Input) -> Listed:
        """Open the list, and reserve its memory before the job is planned."""
        return Listed(KeyList(self._given, job.lists.reserve(PAIR_BYTES)), base)


def _digest(lines: Iterable[bytes]) -> str:
    return f"{sum(zlib.crc32(line.strip()) ** 2 for line in lines):x}"


def keys_to_remove(
    run: Run, listed: Listed, base: Table | Version, new: Table | None, key: str = ""
) -> pa.Array:
    """Return the listed keys that `base` or `new` has, as they spell them. `key` is the column
    in which a Lance table is searched."""
    header, column = listed.base.header, listed.base.key_column
    if isinstance(base, Version):
        find = partial(_find_in_lance, run, base, key)
        vocabulary = Vocabulary(header.name, header.key_type, column, find)
    else:
        vocabulary = vocabulary_of(run, base, column)
    words = listed.keys.read(vocabulary)
    if len(words) and vocabulary.key_type == "position":
        raise Error(f"{header.name} has no keys to --remove. Name them with #words=FILE.")
    vocabularies = [vocabulary] if new is None else [vocabulary, vocabulary_of(run, new)]
    keys = pa.concat_arrays([each.keys_for(words, listed.keys.name) for each in vocabularies])
    if len(words) and not len(keys):
        warn(
            f"{header.name} has none of the keys in {listed.keys.name}, whose first is "
            f"{quote(words[0].as_py())}, so nothing is removed."
        )
    return keys.unique()


def _find_in_lance(run: Run, version: Version, key: str, words: pa.Array) -> np.ndarray:
    parts = [words[each.start : each.stop] for each in split(range(len(words)), _KEYS_PER_QUERY)]
    found = run.map("Finding keys", partial(version.find, key), parts) if parts else []
    present = pa.chunked_array([c for each in found for c in each["word"].chunks], pa.string())
    return pc.index_in(words, present.combine_chunks()).fill_null(-1).to_numpy().astype(np.int64)
