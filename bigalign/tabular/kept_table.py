"""A table of results that outlives its job, without staying in memory."""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

_HELD_BYTES = 4 * 2**20
_BATCH_ROWS = 2**12


class KeptTable:
    """Keeps a small table in memory, and a larger one in a file in `folder`.

    The file has no name, so it goes with this object, or with its process.
    """

    def __init__(
        self, schema: pa.Schema, tables: Iterable[pa.Table], folder: str | None = None
    ) -> None:
        self._file = tempfile.SpooledTemporaryFile(_HELD_BYTES, dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(self._file, schema, options=options) as writer:
            for table in tables:
                writer.write_table(table, _BATCH_ROWS)

    def read(self) -> pa.Table:
        with self._lock:
            self._file.seek(0)
            return pa.ipc.open_stream(self._file).read_all()

    def __reduce__(self) -> tuple[Any, ...]:
        table = self.read()
        return KeptTable, (table.schema, [table])
