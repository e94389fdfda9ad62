"""A folder of Parquet parts: which files are its rows, and the columns in their paths."""

from __future__ import annotations

import operator
import re
from contextlib import suppress
from functools import reduce
from posixpath import dirname
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.files.location import Location
from bigalign.messages.errors import Error, quote

SUCCESS, UNFINISHED = "_SUCCESS", "_UNFINISHED"
_HIDDEN = re.compile(r"(^|/)(\.|_(?![^/]*=))")  # `_name=value` is a partition.
_NAMED = re.compile(r"(?i)\.(parquet|parq|pq)(\.(gzip|snappy|zstd?|lz4|br))?$")
_LEFT_OVER = re.compile(r"(?i)(\.(tmp|temp|bak|old|orig|part|partial|crdownload|_COPYING_)|~)$")
_LOGS = {
    r"_delta_log/": "a Delta",
    r"metadata/[^/]*\.metadata\.json": "an Iceberg",
    r"\.hoodie/": "a Hudi",
    r"_spark_metadata/": "a Spark streaming",
    r"_committed_\d+$": "a Databricks",
}


def _refuse_logged(folder: Location, files: list[str]) -> None:
    """Refuse a folder of a Delta, Iceberg or similar table, whose files include deleted rows."""
    root = folder
    while "=" in root.name:
        root = root.parent
    logs = [root / "_delta_log", root / ".hoodie"] if root is not folder else []
    logs += [root.parent / "metadata"] if root.name == "data" else []
    with suppress(PermissionError):
        files = files + [f"{log.name}/{n}" for log in logs if log.is_folder() for n in log.files()]
    for pattern, kind in _LOGS.items():
        found = [name for name in files if re.search(f"(^|/){pattern}", name)]
        if len(found) > (kind == "a Databricks"):  # Its first commit has replaced nothing.
            remedy = "Export the table's current version as plain Parquet"
            if kind == "a Delta":
                remedy = "Name the table's own folder, which holds _delta_log"
            raise Error(
                f"{folder} belongs to {kind} table, whose files include deleted and replaced "
                f"rows. {remedy}."
            )


def _starts_as_parquet(file: Location) -> bool:
    return file.read(0, 4) == b"PAR1"


def parts_of(folder: Location) -> list[Location]:
    """List the Parquet files below a folder by their numbers. Refuse an unfinished folder."""
    files = folder.files()
    if UNFINISHED in files:
        raise Error(f"{folder} is unfinished. Run the command that writes it again.")
    _refuse_logged(folder, files)
    in_progress = any(re.search(r"(^|/)(_temporary/|\.spark-staging)", name) for name in files)
    if in_progress or (SUCCESS not in files and (folder / "_temporary").exists()):
        raise Error(
            f"{folder} is unfinished: it holds a job's _temporary or staging folder, so rows may "
            "be missing. Let the job finish, or run it again."
        )
    files = [name for name in files if not _HIDDEN.search(name)]
    found = [name for name in files if _NAMED.search(name) or _starts_as_parquet(folder / name)]
    if left_over := next(filter(_LEFT_OVER.search, found), None):
        raise Error(f"{folder}: {quote(left_over)} is a copy or unfinished. Move or rename it.")
    # A damaged part is known by its name, and is reported when it is read.
    patterns = {re.sub(r"\d+", "0", name) for name in found}
    names = [name for name in files if re.sub(r"\d+", "0", name) in patterns]
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [folder / name for name in names]


def partition_columns(paths: list[str]) -> dict[str, pa.Array]:
    """Read the `name=value/` folders in the parts' paths as columns, with a value for each part."""
    names = dict.fromkeys(
        map(unquote, re.findall(r"([^/=]+)=[^/]*/", "/".join(map(dirname, paths)) + "/"))
    )
    if not names:
        return {}
    import pyarrow.dataset as ds

    hive = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    found = [ds.get_partition_keys(hive.parse(path)) for path in paths]
    return {
        name: _typed(pa.array([each.get(name) for each in found], pa.string())) for name in names
    }


def part_name(number: int) -> str:
    return f"part-{number:05}.parquet"


def rows_by_folder(partitions: pa.Table) -> dict[str, np.ndarray]:
    """Group rows by their partition columns. Return each `name=value/` path with its rows."""
    import pyarrow.dataset as ds

    names = partitions.column_names
    hive = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))

    def path(*values: str | None) -> str:
        fields = zip(map(pc.field, names), values, strict=True)
        tests = (field.is_null() if value is None else field == value for field, value in fields)
        return hive.format(reduce(operator.and_, tests))[0] + "/"

    # The columns go by number, since a user's may be named "row".
    texts = {f"{n}": column.cast(pa.string()) for n, column in enumerate(partitions.columns)}
    numbered = pa.table(texts | {"row": np.arange(len(partitions))})
    groups = numbered.group_by(list(texts), use_threads=False).aggregate([("row", "list")])
    paths = map(path, *(groups[number].to_pylist() for number in texts))
    return dict(zip(paths, (rows.values.to_numpy() for rows in groups["row_list"]), strict=True))


def _typed(texts: pa.Array) -> pa.Array:
    """Cast to the first type that gives the same text back. Arrow's own guess makes 7 of `007`."""
    for kind in (pa.int32(), pa.int64(), pa.date32(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            if (typed := texts.cast(kind)).cast(pa.string()).equals(texts):
                return typed
    return texts


def require_one_table(folder: Location, parts: list[Location]) -> None:
    """Refuse parts in subfolders that are neither partitions nor numbered alike."""
    paths = (dirname(part.label.removeprefix(folder.label)) for part in parts)
    names = sorted({re.sub(r"/[^/=]+=[^/]*", "", path).lstrip("/") for path in paths})
    if len({re.sub(r"\d+", "0", name) for name in names}) > 1:
        shown = ", ".join(quote(name or ".") for name in names[:20])
        raise Error(
            f"{folder} has Parquet files in {shown}, which may be different tables, such as a "
            f"recommender's users and items. Name one, as in {folder / names[-1]}. If they are "
            "parts of one table, move them into one folder, or into subfolders named part=NAME."
        )
