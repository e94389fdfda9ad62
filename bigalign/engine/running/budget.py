"""How much memory a job may take: what --memory says, or else what suits the job and machine."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bigalign.engine.running import memory
from bigalign.engine.running.memory import Needs

_LEAST_DEFAULT = 10**9
_BYTES_PER_CORE = _LEAST_DEFAULT // 2
_SHARE_OF_MACHINE = 0.5  # The rest is for the page cache, and for the caller.
_SHARE_OF_SMALL_MACHINE = 0.9
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Budget:
    """A job takes up to `usual` bytes, and up to `most` if it can't run in that."""

    usual: int
    most: int

    @classmethod
    def of(cls, given: str | int | None, cores: int) -> Budget:
        if given is not None:
            return cls(memory.parse_size(given), memory.parse_size(given))
        usable = usable_memory()
        most = max(
            usable * _SHARE_OF_MACHINE, min(_LEAST_DEFAULT, usable * _SHARE_OF_SMALL_MACHINE)
        )
        return cls(int(min(most, max(_LEAST_DEFAULT, cores * _BYTES_PER_CORE))), int(most))

    def for_job(self, needs: Needs, cores: int) -> int:
        """Return the bytes that a job with these needs is planned in."""
        if memory.least_memory(needs) <= self.usual:
            return self.usual
        return min(self.most, memory.least_memory(needs, cores))


def usable_memory() -> int:
    """Return the machine's memory, or the limit of a container or a batch job if that is less."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files():
        with suppress(OSError, ValueError):  # It is missing, or says "max".
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files() -> list[Path]:
    """List where this process's control group, and each above it, would have its limit."""
    files = []
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups = [own := Path(path.lstrip("/")), *own.parents]
            if not controllers:
                files += [_CGROUPS / each / "memory.max" for each in groups]
            elif "memory" in controllers.split(","):
                files += [_CGROUPS / "memory" / each / "memory.limit_in_bytes" for each in groups]
    return files
