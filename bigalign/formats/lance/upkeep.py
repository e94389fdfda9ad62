"""What a Lance table needs after a commit: a lasting record, few fragments, and full indexes."""

from __future__ import annotations

import json
from functools import partial
from typing import Any

import pyarrow as pa

from bigalign.engine.running.memory import returning_freed_blocks
from bigalign.engine.running.run import Run
from bigalign.files.location import Location
from bigalign.formats.lance.fragments import FRAGMENT_BYTES
from bigalign.formats.lance.frugality import sort_on_disk
from bigalign.formats.lance.versions import RECORD_KEY, Version, lance_errors
from bigalign.messages.errors import Error, TryLater
from bigalign.messages.feedback import warn
from bigalign.model.table import Header
from bigalign.tabular.records import output_columns
from bigalign.tabular.schemas import OUR_COLUMNS

MOST_SMALL_FRAGMENTS = 24  # Each update adds at least one.
_MOST_DELETED = 0.25  # Of a table's rows, which a full read still pays for.
_TRIES = 3  # Against another writer's commits.
# A look-up loads many pages of an index at once, and Lance sizes a page in keys, not in bytes.
_PAGE_BYTES, _LEAST_PAGE_KEYS, _USUAL_PAGE_KEYS = 2**17, 16, 4096


def keep_fit_to_serve(run: Run, location: Location, header: Header) -> None:
    """Do whatever upkeep is due. The rows are committed, so a failure is only a warning."""
    for tries_left in reversed(range(_TRIES)):
        try:
            with returning_freed_blocks(run.memory_bytes):
                run.call(f"Indexing {location.name}", partial(_maintain, location, header))
            return
        except Error as error:
            if not (tries_left and isinstance(error, TryLater)):
                warn(f"The rows are committed, but not yet indexed. {error.message}")
                return


def _maintain(location: Location, header: Header) -> None:
    version, columns = Version(location), output_columns(header)
    lasting = {
        RECORD_KEY: version.record.to_json(),
        OUR_COLUMNS.decode(): json.dumps([columns.key, columns.vector]),
    }
    with lance_errors(location):
        dataset = version.dataset
        if not lasting.items() <= dataset.schema_metadata.items():
            dataset.update_schema_metadata(lasting)
        _compact_if_due(dataset, max(1, FRAGMENT_BYTES // (header.row_bytes + header.word_bytes)))
        for key in filter(dataset.schema.names.__contains__, columns.keys):
            sort_on_disk(partial(_index_key, dataset, key, header.word_bytes), header.word_bytes)
        rows, indexes = dataset.count_rows(), dataset.describe_indices()
        if any(index.num_rows_indexed < rows for index in indexes):
            # Without a number, Lance also splits partitions, which takes much time and memory and
            # changes what the service's `nprobes` covers.
            segments = max(len(index.segments) for index in indexes)
            extend = partial(dataset.optimize.optimize_indices, num_indices_to_merge=segments)
            sort_on_disk(extend, header.word_bytes)


def _compact_if_due(dataset: Any, fragment_rows: int) -> None:
    fragments = dataset.get_fragments()
    small = sum(2 * each.physical_rows < fragment_rows for each in fragments)
    deleted = sum(each.num_deletions for each in fragments)
    is_wasteful = deleted > max(_MOST_DELETED * dataset.count_rows(), fragment_rows)
    if small > MOST_SMALL_FRAGMENTS or is_wasteful:
        dataset.optimize.compact_files(
            target_rows_per_fragment=fragment_rows,
            num_threads=1,
            batch_size=max(1, fragment_rows // 32),
        )


def _index_key(dataset: Any, key: str, key_bytes: int) -> None:
    """Give the key column an index for look-ups, unless it has one, under a name not yet used."""
    indexes = dataset.describe_indices()
    has_one = any(i.field_names == [key] and i.index_type in ("BTree", "Bitmap") for i in indexes)
    if not (has_one or pa.types.is_dictionary(dataset.schema.field(key).type)):
        name = f"{key}_idx"
        while any(index.name == name for index in indexes):
            name += "_btree"
        from lance.indices import IndexConfig

        keys = min(_USUAL_PAGE_KEYS, max(_LEAST_PAGE_KEYS, _PAGE_BYTES // max(1, key_bytes)))
        kind = IndexConfig("btree", {"zone_size": keys})
        dataset.create_scalar_index(key, kind, name, replace=False)
