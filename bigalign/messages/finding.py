"""What a failed check found."""

from dataclasses import dataclass

from bigalign.messages.errors import quote

SHOWN_KEYS = 5


@dataclass(frozen=True)
class Finding:
    """A mistake that a check has evidence of, or a gate that a fit missed."""

    check: str  # Its name, as --allow takes it.
    inputs: tuple[str, ...]  # The names of those concerned.
    cause: str
    way_out: str
    measured: float | None = None  # None where the evidence is a record, as is `limit`.
    limit: float | None = None
    keys: tuple[str, ...] = ()  # The first few of those concerned.

    def __str__(self) -> str:
        return f"{self.cause} {self.way_out}"


def listed(keys: tuple[str, ...], count: int) -> str:
    """Quote the first few of `count` keys for a message."""
    return ", ".join(map(quote, keys)) + " and others" * (count > len(keys))
