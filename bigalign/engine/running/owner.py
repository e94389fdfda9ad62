"""Which process owns a lock or a temporary file, and whether that process still runs."""

import hashlib
import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import psutil

TOKEN = re.compile(r"([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{8}")


@cache
def _this_host() -> str:
    """Containers can share a host name, but not a kernel and its namespace of process ids."""
    identity = socket.gethostname()
    with suppress(OSError):
        identity += Path("/proc/sys/kernel/random/boot_id").read_text()
        identity += os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(identity.encode()).hexdigest()[:8]


def new_token() -> str:
    return f"{_this_host()}-{os.getpid()}-{uuid4().hex[:8]}"


def is_dead_local_process(token: str) -> bool:
    """Return whether the token's process ran on this host and is gone."""
    parts = TOKEN.fullmatch(token)
    if not parts or parts[1] != _this_host():
        return False
    try:
        return bool(psutil.Process(int(parts[2])).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


@contextmanager
def own_cleanup() -> Iterator[ExitStack]:
    """Yield an `ExitStack` that a forked child leaves alone, since its parent is still at work."""
    owner = os.getpid()
    with ExitStack() as cleanup:
        try:
            yield cleanup
        finally:
            if os.getpid() != owner:
                cleanup.pop_all()
