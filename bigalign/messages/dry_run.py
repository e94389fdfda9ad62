"""What --dry-run reports, and how it ends a verb before any row is read."""

from dataclasses import dataclass

from bigalign.messages.errors import byte_size, counted


@dataclass(frozen=True)
class PlannedOutput:
    name: str
    bytes: int | None  # None where only the rows can tell.
    exists: bool


@dataclass(frozen=True)
class DryRun:
    """What a job would take, estimated from its inputs' headers."""

    threads: int  # Tasks that run at once, on all workers together.
    workers: int | None  # None without a cluster.
    memory: int  # The budget of this process.
    scratch: str
    scratch_bytes: int  # At most.
    input_bytes: int
    remote_bytes: int  # To and from remote storage.
    outputs: list[PlannedOutput]

    def __str__(self) -> str:
        where = f"on {counted(self.workers, 'worker')}" if self.workers else "on this machine"
        lines = [
            f"Threads: {self.threads:,}, {where}",
            f"Memory: {byte_size(self.memory)}" + ", for the client" * bool(self.workers),
            f"Inputs: {byte_size(self.input_bytes)}",
            f"Scratch: up to {byte_size(self.scratch_bytes)}, in {self.scratch}",
            f"To and from remote storage: about {byte_size(self.remote_bytes)}",
        ]
        for each in self.outputs:
            size = "" if each.bytes is None else f", about {byte_size(each.bytes)}"
            lines.append(f"Output: {each.name}{size}" + ", which exists" * each.exists)
        return "\n".join([*lines, "Nothing was written."])


class Planned(Exception):
    """Ends a dry run, once its plan is known."""

    def __init__(self, result: DryRun) -> None:
        self.result = result
