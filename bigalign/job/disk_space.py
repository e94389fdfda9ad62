"""Whether this machine's disks have room for a job."""

import os
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath

import psutil

from bigalign.files.location import Location
from bigalign.messages.errors import Error, byte_size

_USABLE_SHARE = 0.8  # Of a disk that the user didn't choose, and that others need too.


def require_disk(wanted: Iterable[tuple[Location, int]]) -> None:
    """Refuse a job whose bytes for some folders add up to more than one of their disks has free."""
    on_device: Counter[int] = Counter()
    for folder, size in wanted:
        if folder.is_local and size and folder.exists():
            on_device[device := os.stat(folder.url).st_dev] += size
            if on_device[device] > (free := shutil.disk_usage(folder.url).free):
                raise Error(
                    f"The disk that holds {folder} has {byte_size(free)} free, and this job "
                    f"needs about {byte_size(on_device[device])}. Free some space, or move the "
                    "output or --scratch to another disk."
                )


def has_room(folder: Location, size: int) -> bool:
    """Return whether a folder lies on a local disk, not in memory, with so many bytes to spare."""
    if not (folder.is_local and folder.exists()):
        return False
    path, mounts = PurePath(folder.url), psutil.disk_partitions(all=True)
    above = [each for each in mounts if path.is_relative_to(each.mountpoint)]
    nearest = max(reversed(above), key=lambda each: len(each.mountpoint), default=None)
    is_memory = nearest is not None and nearest.fstype in ("tmpfs", "ramfs")
    return not is_memory and size < _USABLE_SHARE * shutil.disk_usage(folder.url).free
