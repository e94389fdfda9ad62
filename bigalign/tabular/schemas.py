"""Finding the columns of an Arrow schema that hold the key and the vector."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from bigalign.messages.errors import Error, choose_one, quote
from bigalign.model.compound_keys import key_columns
from bigalign.model.keys import KEY_NAME, key_type_of
from bigalign.model.table import Columns
from bigalign.tabular.weight_column import WEIGHT, has_weights, without_weights

OUR_COLUMNS = b"bigalign"  # Schema metadata that names the key and the vector.
UNNAMED_INDEX = "__index_level_0__"  # As pandas stores it.

LIKELY_KEY = "likely key"  # A setting that no path can have: the key of the table being updated.

_KEY_NOUN = "column of strings, integers, UUIDs or bytes"
_NUMBER = r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)\s*"
PRINTED_LIST = rf"(?i)^\s*[\[({{]{_NUMBER}(,{_NUMBER})*[\])}}]\s*$"  # As in "[0.1, 0.2]".


def is_list(kind: pa.DataType) -> bool:
    views = pa.ListViewType | pa.LargeListViewType
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | views)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and kind.names == ["type", "size", "indices", "values"]


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def item_type(kind: pa.DataType) -> pa.DataType | None:
    """Return the type of the numbers in a column of vectors, or None for any other column."""
    kind = kind.field("values").type if is_spark_vector(kind) else kind
    kind = getattr(kind, "storage_type", kind)
    if not is_list(kind):
        return None
    item = kind.value_type
    if pa.types.is_struct(item) and item.names in (["element"], ["item"]):  # As BigQuery has them.
        item = item[0].type
    return item if is_number(item) else None


def _children(field: pa.Field) -> list[pa.Field]:
    kind = field.type.value_type if is_list(field.type) else field.type
    if not pa.types.is_struct(kind) or item_type(field.type):
        return []
    return [pa.field(f"{field.name}.{child.name}", child.type) for child in kind]


def leaves_of(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    for field in fields:
        yield from leaves_of(children) if (children := _children(field)) else [field]


def leads_to(column: str, paths: Iterable[str | None]) -> bool:
    """Return whether the column is one of the dotted paths, or a struct that contains one."""
    return any(f"{path}.".startswith(f"{column}.") for path in paths if path is not None)


def unnested(name: str, table: pa.Table, paths: Collection[str | None]) -> pa.Table:
    """Spread the table's structs into columns, as far as is needed to reach some dotted paths."""
    for index, field in enumerate(table.schema):
        if leads_to(field.name, paths) and (children := _children(field)):
            column = table[index].combine_chunks()
            if is_list(field.type):
                lengths = pc.list_value_length(column)
                if (pc.max(lengths).as_py() or 0) > 1:
                    raise Error(
                        f"{name}: a row has several entries in {quote(field.name)}. Export one "
                        "vector to a row, each with its own key."
                    )
                column = pc.list_element(pc.if_else(pc.equal(lengths, 1), column, None), 0)
            table = table.remove_column(index)
            for offset, pair in enumerate(zip(children, column.flatten(), strict=True)):
                table = table.add_column(index + offset, *pair)
            return unnested(name, table, paths)
    return table


def numbered_columns(fields: list[pa.Field]) -> dict[str, tuple[str, ...]]:
    """Find groups of columns such as d0, d1, d2. Return each in order, under a name like `d*`."""
    groups = defaultdict(list)
    for field in fields:
        found = re.fullmatch(r"(.*?)(\d{1,9})(\D*)", field.name)
        if found and is_number(field.type) and not field.name.startswith("__index_level_"):
            groups[f"{found[1]}*{found[3]}"].append((int(found[2]), field.name))
    return {k: tuple(n for _, n in sorted(group)) for k, group in groups.items() if len(group) > 1}


def _printed_lists(name: str, fields: list[pa.Field], sample: Iterable[pa.Table]) -> list[str]:
    """Return the text columns in which most of the first cells are lists, such as "[0.1, 0.2]"."""
    texts = [field.name for field in fields if is_text(field.type)]
    if not texts or (table := next(iter(sample), None)) is None:
        return []
    table = unnested(name, table, texts)
    found = {n: pc.match_substring_regex(table[n].cast(pa.string()), PRINTED_LIST) for n in texts}
    return [column for column, matches in found.items() if (pc.mean(matches).as_py() or 0) > 0.5]


def _find_vector(
    name: str,
    settings: dict[str, str],
    fields: list[pa.Field],
    recorded: str | None,
    sample: Iterable[pa.Table],
) -> tuple[str, tuple[str, ...]]:
    """Return the vector's column, or the name of a group of columns and the columns in it."""
    if any(field.name == settings.get("vector") and is_text(field.type) for field in fields):
        return settings["vector"], ()
    items = {field.name: item for field in fields if (item := item_type(field.type))}
    keys = key_columns(settings.get("key"), [field.name for field in fields])
    groups = numbered_columns([field for field in fields if field.name not in keys])
    if not items and not groups and "*" not in (settings.get("vector"), recorded):
        items = dict.fromkeys(_printed_lists(name, fields, sample), pa.float64())
    if not items and not groups:
        if nested := [f.name for f in fields if is_list(f.type) and item_type(f.type.value_type)]:
            raise Error(
                f"{name}: {quote(nested[0])} holds a list of lists, where one vector is expected. "
                "Save one key and one vector to a row; in JSON, one object to a line."
            )
        floats = [f.name for f in fields if pa.types.is_floating(f.type)]
        if len(floats := [n for n in floats if not KEY_NAME.fullmatch(n)]) > 1:
            groups = {"*": tuple(floats)}
            if "vector" not in settings and recorded != "*":
                raise Error(
                    f"{name} has no column of number lists, and no numbered columns. If the vector "
                    f"is {', '.join(map(quote, floats[:20]))}, add #vector=* to the path, or open "
                    "a frame with vector='*'."
                )
    likely = [column for column, item in items.items() if pa.types.is_floating(item)]
    default = recorded if recorded in items else likely[0] if len(likely) == 1 else None
    noun = "column of number lists, or set of numbered columns"
    vector = choose_one(name, settings, "vector", noun, [*items, *groups], default)
    return vector, () if vector in items else groups[vector]


def choose_several(
    name: str, settings: dict[str, str], noun: str, candidates: list[str], parts: list[str]
) -> None:
    """Refuse a key of several columns unless each is a different one of the candidates."""
    for part in parts:
        choose_one(name, settings | {"key": part}, "key", noun, candidates)
        if parts.count(part) > 1:
            raise Error(f"{name}: its key names {quote(part)} twice. Name each column once.")


def find_key(
    name: str,
    settings: dict[str, str],
    fields: list[pa.Field],
    recorded: str | None = None,
    partitions: Collection[str] = (),
    setting: str = "key",
) -> str | None:
    """Return the name of the key's column, or None to pair by position. Refuse if it is unclear."""
    if settings.get(setting) == "":
        return None
    types = {field.name: field.type for field in leaves_of(fields)}
    keys = [column for column, kind in types.items() if key_type_of(kind)]
    recorded = recorded or settings.get(LIKELY_KEY)
    wanted = settings.get(setting, recorded)
    parts = key_columns(wanted, types) if setting == "key" else []
    if len(parts) > 1 and (setting in settings or set(parts) <= set(keys)):
        choose_several(name, settings, _KEY_NOUN, keys, parts)
        return wanted
    likely = [f.name for f in fields if f.name in keys and f.name not in partitions]
    if len(likely) > 1 and key_type_of(types.get(UNNAMED_INDEX, pa.null())) == "integer":
        likely.remove(UNNAMED_INDEX)  # Row numbers, left by a filter or a shuffle.
    if {"id", "custom_id", "response"} <= {field.name for field in fields}:
        likely = ["custom_id"]  # In OpenAI's batch output, `id` is the request's.
    unfit = [
        column
        for column, kind in types.items()
        if column not in likely and not is_list(kind) and kind not in (pa.null(), pa.bool_())
    ]
    rivals = [column for column in unfit if column not in keys and KEY_NAME.fullmatch(column)]
    default = recorded if recorded in keys else likely[0] if len(likely) == 1 else None
    if setting in settings or recorded in keys or (likely and not rivals):
        return choose_one(name, settings, setting, _KEY_NOUN, keys, default)
    if unfit and "words" not in settings:
        listed = ", ".join(f"{quote(n)} ({types[n]})" for n in [*likely, *unfit][:20])
        raise Error(
            f"{name}: can't tell whether the key is one of {listed}. Name it with #{setting}=NAME; "
            "it must hold strings, integers, UUIDs or bytes. An empty #key= pairs by position."
        )
    return None


def find_columns(
    name: str,
    settings: dict[str, str],
    schema: pa.Schema,
    partitions: Collection[str] = (),
    sample: Iterable[pa.Table] = (),
) -> Columns:
    """Find the key's and the vector's columns, or refuse with the setting that would settle it.

    The first table of `sample` is read only if no column of numbers fits, to seek lists in text.
    """
    is_weighted, schema = has_weights(schema), without_weights(schema)
    leaves = list(leaves_of(schema))
    if len({field.name for field in leaves}) < len(leaves):
        raise Error(f"{name} has two columns of the same name. Rename one.")
    try:
        key, vector = map(json.dumps, json.loads((schema.metadata or {})[OUR_COLUMNS]))
    except (KeyError, ValueError, TypeError):
        key = vector = ""
    names = {json.dumps(field.name): field.name for field in leaves} | {'"*"': "*"}
    vector, dimensions = _find_vector(name, settings, leaves, names.get(vector), sample)
    paths = dimensions or (vector,)
    rest = [field for field in schema if field.name not in paths]
    settings = {"key": ""} | settings if key == "null" else settings
    recorded = json.loads(key) if key.startswith('"') else None
    is_there = set(key_columns(recorded, names.values())) <= set(names.values())
    found = find_key(name, settings, rest, recorded if is_there else None, partitions)
    used = {*key_columns(found, [field.name for field in leaves]), *paths}
    stored = tuple(column for column in schema.names if column in used or leads_to(column, used))
    stored += (WEIGHT.name,) * is_weighted
    schema = unnested(name, _no_rows(schema), used).schema
    return Columns(schema, found, vector, dimensions, stored=stored, has_weights=is_weighted)


def _no_rows(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)
