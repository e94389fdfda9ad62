"""Reading only the rows of a Lance table that an update names, through the index on its key."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from bigalign.arguments.signatures import UpdateArgs
from bigalign.engine.running.run import Run
from bigalign.formats.lance.fragments import find_rows
from bigalign.formats.lance.lance_reader import LanceRowsReader, LanceSource
from bigalign.formats.lance.versions import Version, is_blob
from bigalign.formats.shared.copying import stage
from bigalign.job.inputs import Input
from bigalign.messages.errors import Error, UsageError
from bigalign.model.table import Table
from bigalign.tabular.weight_column import without_weights

_FIRST_ROWS = 1000  # Read beside those named, to judge the lengths of new rows by.


class KeyedTable:
    """A Lance table whose rows can be fetched by key."""

    def __init__(self, run: Run, given: Input, version: Version, key: list[str]) -> None:
        self._run, self._given, self._version, self._key = run, given, version, key

    def find(self, words: pa.Array) -> np.ndarray:
        """Return a number from 0 up for each word that is a key, and -1 for the others."""
        found = np.full(len(words), -1)
        found[find_rows(self._run, self._version, self._key, words)["place"].to_numpy()] = 0
        return found

    def read(self, args: UpdateArgs, named: list[Table | pa.Array], columns: list[str]) -> Table:
        """Return the rows with these keys and the first few others, with these other columns."""
        version, key, given = self._version, self._key, self._given
        if args.dictionary is not None or args.ignore_case or args.induces_pairs:
            rows = version.first_rows(key, None)  # Any row may pair.
        else:
            found = [find_rows(self._run, version, key, each) for each in named]
            found = [each.drop_columns("place") for each in found]
            rows = pa.concat_tables([version.first_rows(key, _FIRST_ROWS), *found])
        in_order = np.unique(rows["address"].to_numpy(), return_index=True)[1]
        ids = rows["id"].to_numpy()[in_order]
        table = stage(self._run, LanceRowsReader(version, given.header, columns, ids))
        given.require_numbers(table)
        return table


def keyed_table(run: Run, given: Input) -> KeyedTable | None:
    """Return the input as a `KeyedTable`, if it is a whole Lance table with a plain key column."""
    source, columns = given.source, given.header.columns
    if not (isinstance(source, LanceSource) and columns and columns.key) or given.options.limit:
        return None
    is_flat = columns.schema.names == without_weights(source.version.dataset.schema).names
    return KeyedTable(run, given, source.version, columns.keys) if is_flat else None


def table_to_change(run: Run, base: Input) -> KeyedTable:
    """Return BASE as a `KeyedTable`, or say why it can't be updated in place."""
    if fixed := base.source.settings.keys() & {"version", "limit", "words"}:
        raise UsageError(f"{base.name} is changed whole, as it is now. Drop #{min(fixed)}=.")
    if table := keyed_table(run, base):
        return table
    raise Error(
        f"{base.name} needs a key and a vector in columns of their own to be updated in place. "
        "Name the key with #key=NAME, or an output with -o."
    )


def columns_to_carry(base: Input, new: Input | None) -> list[str]:
    """Return BASE's other columns, less the blobs that NEW lacks, which Lance carries over."""
    assert isinstance(base.source, LanceSource)
    schema, given = base.source.version.dataset.schema, new.other_columns if new else []
    return [name for name in base.other_columns if name in given or not is_blob(schema.field(name))]
