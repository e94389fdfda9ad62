"""Creating, finishing and replacing a store."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from bigalign.engine.running.task import advance
from bigalign.files import transfers
from bigalign.files.location import Location, Sync
from bigalign.files.survey import consulting
from bigalign.files.transfers import together
from bigalign.formats.zarr.member import METADATA, Member, write_metadata
from bigalign.formats.zarr.store import ARRAY_OF, FORMAT, Store, record_of
from bigalign.messages.errors import Error
from bigalign.model.table import Header, Table, batch_fields

ForEach = Callable[[Callable[[list[str]], None], Sequence[list[str]]], object]
_COPIED_TOGETHER = 64


def _write_record(location: Location, record: dict[str, Any], sync: Sync = "later") -> None:
    write_metadata(location, is_group=True, sync=sync, attributes={"bigalign": record})


def create(
    location: Location, header: Header, provenance: dict[str, Any], maps: Sequence[bytes]
) -> Store:
    """Write an unfinished store's metadata, and the maps that will be applied to its rows."""
    record = {"format": FORMAT, "id": uuid4().hex, "key_type": header.key_type, "complete": False}
    _write_record(location, record)  # First, so that the folder is recognised as a store.
    rows, step = header.rows, min(header.chunk_rows, header.rows)
    vectors = Member(location / "vectors", (rows, header.dim), step, header.dtype.name)
    columns = {"word": "string"} | ({"weight": "float64"} if header.weighted else {})
    members = {name: Member(location / name, (rows,), step, kind) for name, kind in columns.items()}
    layout: list[Callable[[], object]] = [partial(vectors.create, "word", "dim")]
    layout += [partial(each.create, "word") for each in members.values()]
    if maps:
        layout.append(partial(write_metadata, location / "maps", is_group=True))
    for number, content in enumerate(maps):
        member = Member(location / f"maps/{number}", (len(content),), len(content), "uint8")
        layout.append(partial(member.create, f"byte{number}"))
        layout.append(partial(member.write_chunk, 0, np.frombuffer(content, np.uint8)))
    together(layout)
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
    return Store(location, record, {"vectors": vectors, **members})


def stored_maps(store: Store) -> list[bytes]:
    places = [store.location / f"maps/{n}" for n in range(store.record.get("maps", 0))]
    members = [member for place in places if (member := Member.open(place))]
    if len(members) < len(places):
        raise Error(
            f"{store.location} was changed by another tool. Pass --overwrite to replace it."
        )
    return [member.read_chunk(0).tobytes() for member in members]


def write_chunks(store: Store, table: Table, chunks: Iterable[range], *, link: bool) -> None:
    """Write some chunks of a table into every array of a store.

    It is safe to repeat. A chunk of words that is unchanged in another store is copied from there,
    and with `link` any other too.
    """
    if not store.location.is_local:
        transfers.current().expect_writes()
    planned = [(rows, _unchanged_members(store, table, rows, link)) for rows in chunks]
    for rows, kept in planned:
        for reading, name in ARRAY_OF.items():
            if name in store.members and name not in kept:
                table.expect(rows, reading)
    readers = {"vectors": table.vectors, "word": table.words, "weight": table.weights}
    for rows, kept in planned:
        fresh = {name: readers[name](rows) for name in store.members if name not in kept}
        write = partial(_write_chunk, store, rows.start // store.step, fresh, kept)
        if store.location.is_local:
            write()
        else:
            transfers.current().write_behind(write, sum(each.nbytes for each in fresh.values()))
        advance(len(rows))


def _unchanged_members(store: Store, table: Table, rows: range, link: bool) -> dict[str, Member]:
    origins = dict.fromkeys(store.members, table.origin(rows) if link else None)
    origins["word"] = table.origin_of_words(rows)
    return {
        name: origin.members[name]
        for name, origin in origins.items()
        if isinstance(origin, Store)
        and len(rows) == store.step
        and name in origin.members
        and store.members[name].shares_layout(origin.members[name])
    }


def _write_chunk(store: Store, index: int, fresh: dict[str, Any], kept: dict[str, Member]) -> None:
    # A task can outlive its client, and must not write into the next run's store.
    if (record_of(store.location) or {}).get("id") != store.record["id"]:
        raise Error(f"{store.location} was removed or taken over by another run.")
    writes = [partial(store.members[name].write_chunk, index, fresh[name]) for name in fresh]
    writes += [partial(store.members[name].copy_chunk, index, kept[name]) for name in kept]
    if store.location.is_local:
        for write in writes:
            write()
    else:
        together(writes)


def finish(store: Store) -> None:
    if store.location.is_local:
        for name in store.location.files():
            if name.endswith(".tmp"):  # What a killed process was writing.
                (store.location / name).remove()
    store.location.flush()
    with consulting([store.location.survey(with_metadata=False)]):
        missing, digest = store.missing_chunks(), store.chunk_digest()
    if missing:
        raise Error(f"{missing[0]} though it was written. Check --scheduler's workers' storage.")
    store.record = store.record | {"complete": True, "chunk_digest": digest}
    _write_record(store.location, store.record, "now")


def discard(location: Location) -> None:
    """Remove the folder if it is a store. It is marked unfinished before anything is deleted."""
    if (record := record_of(location)) is None:
        return
    _write_record(location, record | {"complete": False, "recipe": None}, "now")
    together((location / name).remove for name in location.children() if name != METADATA)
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
    names = [name for name in draft.files() if name != METADATA]
    batches = [names[n : n + _COPIED_TOGETHER] for n in range(0, len(names), _COPIED_TOGETHER)]
    for_each(partial(_copy, draft, final), batches)
    _write_record(final, record | {"chunk_digest": Store(final, record).chunk_digest()})
    discard(draft)


def _copy(draft: Location, final: Location, names: list[str]) -> None:
    together(partial((draft / name).copy_to, final / name) for name in names)
