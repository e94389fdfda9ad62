"""Creating, finishing and replacing a store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from bigalign.files.location import Location, Sync
from bigalign.formats.zarr.member import METADATA, Member, write_metadata
from bigalign.formats.zarr.store import FORMAT, Store, record_of
from bigalign.messages.errors import Error
from bigalign.model.table import Header, Table, batch_fields

ForEach = Callable[[Callable[[str], None], Sequence[str]], object]


def _write_record(location: Location, record: dict[str, Any], sync: Sync = "later") -> None:
    write_metadata(location, is_group=True, sync=sync, attributes={"bigalign": record})


def create(
    location: Location, header: Header, provenance: dict[str, Any], maps: Sequence[bytes]
) -> Store:
    """Write an unfinished store's metadata, and the maps that will be applied to its rows."""
    record = {"format": FORMAT, "id": uuid4().hex, "key_type": header.key_type, "complete": False}
    _write_record(location, record)  # First, so that the folder is recognised as a store.
    rows, step = header.rows, min(header.chunk_rows, header.rows)
    Member(location / "vectors", (rows, header.dim), step, header.dtype.name).create("word", "dim")
    Member(location / "word", (rows,), step, "string").create("word")
    if header.weighted:
        Member(location / "weight", (rows,), step, "float64").create("word")
    if maps:
        write_metadata(location / "maps", is_group=True)
    for number, content in enumerate(maps):
        member = Member(location / f"maps/{number}", (len(content),), len(content), "uint8")
        member.create(f"byte{number}").write_chunk(0, np.frombuffer(content, np.uint8))
    # Last, so that a run can be resumed only from a whole layout.
    record |= {
        "shape": [rows, header.dim],
        "weighted": header.weighted,
        **batch_fields(header.batches),
        "word_bytes": header.word_bytes,
        "maps": len(maps),
        **provenance,
    }
    _write_record(location, record)
    return Store(location, record)


def stored_maps(store: Store) -> list[bytes]:
    places = [store.location / f"maps/{n}" for n in range(store.record.get("maps", 0))]
    members = [member for place in places if (member := Member.open(place))]
    if len(members) < len(places):
        raise Error(
            f"{store.location} was changed by another tool. Pass --overwrite to replace it."
        )
    return [member.read_chunk(0).tobytes() for member in members]


def write_chunk(store: Store, table: Table, rows: range, *, link: bool) -> None:
    """Write one chunk of a table into every array of a store.

    It is safe to repeat. A chunk of words that is unchanged in another store is copied from there,
    and with `link` any other too.
    """
    index = rows.start // store.step
    origins = dict.fromkeys(store.members, table.origin(rows) if link else None)
    origins["word"] = table.origin_of_words(rows)
    kept = {
        name: origin.members[name]
        for name, origin in origins.items()
        if isinstance(origin, Store)
        and len(rows) == store.step
        and name in origin.members
        and store.members[name].shares_layout(origin.members[name])
    }
    readers = {"vectors": table.vectors, "word": table.words, "weight": table.weights}
    fresh = {name: readers[name](rows) for name in store.members if name not in kept}
    # A task can outlive its client, and must not write into the next run's store.
    if (record_of(store.location) or {}).get("id") != store.record["id"]:
        raise Error(f"{store.location} was removed or taken over by another run.")
    for name, member in store.members.items():
        if name in fresh:
            member.write_chunk(index, fresh[name])
        else:
            member.copy_chunk(index, kept[name])


def finish(store: Store) -> None:
    if store.location.is_local:
        for name in store.location.files():
            if name.endswith(".tmp"):  # What a killed process was writing.
                (store.location / name).remove()
    if missing := store.missing_chunks():
        raise Error(f"{missing[0]} though it was written. Check --scheduler's workers' storage.")
    store.location.flush()
    _write_record(
        store.location,
        store.record | {"complete": True, "chunk_digest": store.chunk_digest()},
        "now",
    )


def discard(location: Location) -> None:
    """Remove the folder if it is a store. It is marked unfinished before anything is deleted."""
    if (record := record_of(location)) is None:
        return
    _write_record(location, record | {"complete": False, "recipe": None}, "now")
    for name in location.children():
        if name != METADATA:
            (location / name).remove()
    location.remove()


def replace(draft: Location, final: Location, for_each: ForEach) -> None:
    """Publish the finished store `draft` as `final`. One of the two is always whole."""
    if final.is_local:
        previous = draft.plus(".old")
        discard(previous)
        if record_of(final):
            final.move_to(previous)
        draft.move_to(final)
        discard(previous)
        return
    record = record_of(draft)
    assert record is not None
    discard(final)
    _write_record(final, record | {"complete": False, "recipe": None})
    for_each(partial(_copy, draft, final), [name for name in draft.files() if name != METADATA])
    _write_record(final, record | {"chunk_digest": Store(final, record).chunk_digest()})
    discard(draft)


def _copy(draft: Location, final: Location, name: str) -> None:
    (draft / name).copy_to(final / name)
